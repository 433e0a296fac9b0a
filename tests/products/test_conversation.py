"""The masked product over gRPC, against Python's own integers and against what each party received."""

import asyncio
import shutil
from types import SimpleNamespace

import numpy as np
import pytest
from scipy import stats

from colonnade_common.errors import ConfigError, PeerError
from colonnade_common.link.link import gather
from colonnade_common.link.tensors import pack, unpack
from colonnade_common.ring import Fixed, arithmetic, decode
from colonnade_common.ring.operands import Grouped, Indicators
from colonnade_common.ring.transfer import receive_share
from colonnade_common.wire.products_pb2 import (
    DealCrossProduct,
    DealProducts,
    MaskedBlock,
    MatrixShape,
    ShareBlock,
)
from colonnade_common.wire.session_pb2 import CloseSession
from colonnade_server import products as server_products


@pytest.fixture(autouse=True)
def small_blocks(monkeypatch):
    monkeypatch.setattr(arithmetic, "_BLOCK_CELLS", 1000)


@pytest.fixture(params=["memory", "disk"])
def storage(request, monkeypatch):
    if request.param == "disk":
        monkeypatch.setattr(server_products, "MEMORY_BYTES", 0)


def unit_columns(seed, rows, columns):
    values = np.random.default_rng(seed).normal(size=(rows, columns))
    return values / np.linalg.norm(values, axis=0)


async def offer(parties, name, operand, **options):
    received = parties.server.receive(name, parties.links[name], rows=operand.rows, columns=operand.columns, **options)
    return await gather([received, parties.clients[name].offer(operand)])


def words(messages, kind):
    return np.concatenate([unpack(message.values).ravel() for message in messages if isinstance(message, kind)])


@pytest.mark.parametrize("batch", [1, 4])
def test_either_side_learns_the_product_whatever_the_widths(parties, storage, batch):
    matrix = unit_columns(0, 777, 9)

    async def scenario(parties):
        masked, own = await offer(parties, "a", Fixed(matrix, 30), batch=batch)
        for step, width in enumerate([1, 3, 130, 1, 2, 5]):
            vectors = unit_columns(step + 1, 777, width)
            if step % 2:
                _, product = await gather([masked.reveal_product(Fixed(vectors, 30)), own.learn_product(width)])
            else:
                product, _ = await gather([masked.learn_product(Fixed(vectors, 30)), own.reveal_product(width)])
            assert decode(product, 60) == pytest.approx(matrix.T @ vectors, abs=1e-8)
            masked.prepare(step)
        await masked.release()

    parties(scenario)


def test_clients_work_at_once_and_a_later_matrix_ignores_shares_left_over(parties):
    async def one_client(parties, name, columns):
        for serial in range(3):
            matrix, vectors = unit_columns(serial, 301, columns), unit_columns(9, 301, 2)
            masked, own = await offer(parties, name, Fixed(matrix, 30), batch=7)
            product, _ = await gather([masked.learn_product(Fixed(vectors, 30)), own.reveal_product(2)])
            assert decode(product, 60) == pytest.approx(matrix.T @ vectors, abs=1e-8)
            masked.prepare(20)

    async def scenario(parties):
        await gather([one_client(parties, "a", 3), one_client(parties, "b", 11)])
        await gather(matrix.release() for matrix in parties.server._matrices)

    parties(scenario)


def test_the_server_learns_the_product_of_two_clients(parties, storage):
    first, second = unit_columns(0, 515, 2), unit_columns(1, 515, 9)

    async def scenario(parties):
        (masked_a, own_a), (masked_b, own_b) = [
            await offer(parties, name, Fixed(values, 30)) for name, values in [("a", first), ("b", second)]
        ]
        for _ in range(2):
            steps = own_a.reveal_cross_product(9, first=True), own_b.reveal_cross_product(2, first=False)
            product, *_ = await gather([masked_a.learn_cross_product(masked_b), *steps])
            assert decode(product, 60) == pytest.approx(first.T @ second, abs=1e-8)

    parties(scenario)
    for name in "ab":
        shares = words(parties.received("server", name), ShareBlock)
        assert len(np.unique(shares)) == len(shares) == 2 * 18


def test_indicators_give_exact_sums_by_category_and_group(parties, storage):
    random = np.random.default_rng(0)
    counts = np.array([2, 1, 7, 3])
    categories = random.integers(counts, size=(900, 4)).astype(np.uint8)
    values, groups = random.integers(-(2**52), 2**52, (2, 900)), random.integers(-1, 3, 900)

    async def scenario(parties):
        masked, own = await offer(parties, "a", Indicators(categories, counts), indicators=True)
        return await gather([masked.learn_product(Grouped(values, groups, 3)), own.reveal_product(6)])

    expected = [
        [sum(map(int, kind[(column == category) & (groups == group)])) for group in range(3) for kind in values]
        for column, count in zip(categories.T, counts, strict=True)
        for category in range(1, count)
    ]
    assert parties(scenario)[0].view(np.int64).tolist() == expected


def test_all_that_travels_is_fresh_and_uniform_and_the_helper_gets_only_shapes(parties):
    # With zeros, what travels is the masks themselves, so a mask used twice shows as a repeated word.
    async def scenario(parties):
        for name in "aba":
            masked, own = await offer(parties, name, Fixed(np.zeros((400, 40)), 30), batch=3)
            for _ in range(5):
                await gather([masked.learn_product(Fixed(np.zeros((400, 8)), 30)), own.reveal_product(8)])
                await gather([masked.reveal_product(Fixed(np.zeros((400, 2)), 30)), own.learn_product(2)])
            await masked.release()

    parties(scenario)
    parties(scenario)  # a second attempt, with new seeds
    views = [words(parties.received("server", "helper"), ShareBlock)]
    for name in "ab":
        for receiver, sender in [("server", name), (name, "server")]:
            views += [words(parties.received(receiver, sender), kind) for kind in (MaskedBlock, ShareBlock)]
    everything = np.concatenate(views)
    assert len(np.unique(everything)) == len(everything)
    for view in views:
        assert stats.chisquare(np.bincount(view.view(np.uint8), minlength=256)).pvalue > 1e-7
    requests = [message for message in parties.received("helper", "server") if not isinstance(message, CloseSession)]
    assert {type(request) for request in requests} == {DealProducts}
    assert {(request.matrix.rows, request.matrix.columns) for request in requests} == {(400, 40)}


def test_repeating_a_message_never_brings_a_pad_back(parties):
    async def scenario(parties):
        _, own = await offer(parties, "a", Fixed(np.zeros((10, 4)), 30))
        shares = []
        for _ in range(2):
            await parties.links["a"].send(MaskedBlock(values=pack(np.zeros((1, 10), np.uint64))))
            shares.append(await own.share(1))
            await parties.helper.send(DealProducts(matrix=MatrixShape(client="a", rows=10, columns=4), vectors=1))
            shares.append(await receive_share(parties.helper, (4, 1)))
        return shares

    assert len(np.unique(parties(scenario))) == 16


def shape(client="a", rows=10, columns=4, serial=0):
    return MatrixShape(client=client, rows=rows, columns=columns, serial=serial)


@pytest.mark.parametrize(
    "request_",
    [
        DealProducts(matrix=shape(client="stranger"), vectors=1),
        DealProducts(matrix=shape(client="server"), vectors=1),
        DealProducts(matrix=shape(rows=2**31), vectors=1),
        DealProducts(matrix=shape(columns=0), vectors=1),
        DealProducts(matrix=shape(columns=2**16), vectors=2**16),
        DealProducts(matrix=shape(serial=10**6), vectors=1),
        DealProducts(matrix=shape(), vectors=0),
        DealCrossProduct(first=shape(), second=shape()),
        DealCrossProduct(first=shape(), second=shape(client="b", rows=11)),
    ],
)
def test_the_helper_refuses_impossible_requests(parties, request_):
    async def scenario(parties):
        await parties.helper.send(request_)
        with pytest.raises(PeerError, match="server broke the protocol"):
            await asyncio.wait_for(parties.dealing, 10)

    parties(scenario)


def test_a_matrix_of_the_wrong_shape_is_refused(parties):
    async def scenario(parties):
        await parties.clients["a"].offer(Fixed(np.zeros((10, 4)), 30))
        with pytest.raises(PeerError, match=r"a broke the protocol.*shape"):
            await parties.server.receive("a", parties.links["a"], rows=10, columns=5)

    parties(scenario)


def test_matrices_that_fit_neither_memory_nor_disk_are_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(shutil, "disk_usage", lambda folder: SimpleNamespace(free=10**9))
    products = server_products.Products(None, b"", tmp_path)
    assert products.check_room([(1000, 100), (10**6, 100)]) == 8 * 10**8
    with pytest.raises(ConfigError, match=r"need 1\.67 GB .* 1\.00 GB free"):
        products.check_room([(10**6, 100)] * 2)
