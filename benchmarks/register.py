"""A made-up register of households, two sites' faulty extracts of it, and linking in one process. Tests use it too."""

import secrets
import tempfile
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import polars as pl

from colonnade_common.alignment.linkage.chance import Chance
from colonnade_common.alignment.linkage.pairs import KeyIndex, Nominations
from colonnade_common.alignment.linkage.tags import Fields, people_of
from colonnade_common.alignment.linkage.weighing import Links, Weights, fit
from colonnade_common.config.table import TableSettings
from colonnade_common.data.tables import read_table

LINK = {role: role for role in ("first_name", "last_name", "birth_date", "postcode")}
_SYLLABLES = [start + vowel + end for start in "bdfghjklmnprstvw" for vowel in "aeiou" for end in ("", "n", "r", "l")]


def _names(random: np.random.Generator, distinct: int, rows: int, *, flatness: int) -> np.ndarray:
    """Draw by Zipf's law, under which a few names are common."""
    parts = random.choice(_SYLLABLES, (3, distinct))
    names = np.strings.add(np.strings.add(parts[0], parts[1]), np.where(random.random(distinct) < 0.5, parts[2], ""))
    shares = 1 / (np.arange(distinct) + flatness)
    return random.choice(names, rows, p=shares / shares.sum())


def people(count: int, seed: int = 0) -> pl.DataFrame:
    """Households have a man, a wife and up to three children. 3% of children are twins, and 10% of sons juniors."""
    random = np.random.default_rng(seed)
    household = np.repeat(np.arange(count), random.integers(1, 6, count))[:count]
    head = np.searchsorted(household, household)
    place = np.arange(count) - head
    male = np.where(place < 2, place == 0, random.random(count) < 0.5)
    first = np.where(male, *(_names(random, 1500, count, flatness=8) for _ in range(2)))
    born = random.integers(-16_000, 4000, count)[head] + np.select(
        [place == 1, place > 1], [random.integers(-1500, 2500, count), random.integers(7500, 14_000, count)]
    )
    twin = (place == 3) & (random.random(count) < 0.045)
    junior = (place == 2) & male & (random.random(count) < 0.2)
    return pl.DataFrame(
        {
            "person": np.arange(count),
            "household": household,
            "first_name": np.where(junior, first[head], first),
            "last_name": _names(random, 60_000, count, flatness=20)[head],
            "birth_date": np.where(twin, np.roll(born, 1), born).astype("datetime64[D]").astype(str),
            "postcode": random.integers(10_000, 10_000 + max(count // 250, 200), count)[head] * 7 % 89_989 + 10_000,
            "sex": np.where(male, "m", "f"),
        }
    ).cast({"postcode": pl.String})


def extract(register: pl.DataFrame, rows: int, seed: int) -> pl.DataFrame:
    """Return some of the people, with typing errors, swaps, marriages, moves, blanks and placeholders."""
    random, table = np.random.default_rng(seed), register.sample(rows, shuffle=True, seed=seed)
    first, last, born, postcode = map(pl.col, LINK)

    def sometimes(share: float, **changes: pl.Expr) -> None:
        nonlocal table
        chosen = pl.lit(pl.Series(random.random(rows) < share))
        table = table.with_columns(
            pl.when(chosen).then(new).otherwise(pl.col(name)).alias(name) for name, new in changes.items()
        )

    for name in "first_name", "last_name":
        at, letter = pl.Series(random.integers(0, 5, rows)), pl.Series(random.choice([*"aeinrst", ""], rows))
        sometimes(0.04, **{name: pl.col(name).str.slice(0, at) + pl.lit(letter) + pl.col(name).str.slice(at + 1)})
    sometimes(0.005, first_name=first.shuffle(seed))
    sometimes(0.04, last_name=pl.when(pl.col("sex") == "f").then(last.shuffle(seed)).otherwise(last))
    sometimes(0.01, first_name=last, last_name=first)
    sometimes(0.02, birth_date=born.str.replace(r"-(\d\d)-(0\d|1[012])$", "-$2-$1"))
    sometimes(0.01, birth_date=born.str.replace(r"^(\d{3})\d", "${1}5"))
    sometimes(0.01, birth_date=pl.lit("1900-01-01"))
    sometimes(0.06, postcode=postcode.shuffle(seed))
    sometimes(0.02, postcode=pl.lit(None))
    return table


def two_sites(rows: int, seed: int = 0) -> tuple[pl.DataFrame, pl.DataFrame]:
    """Each has half of the register, so half of its people are at the other."""
    register = people(2 * rows, seed)
    return extract(register, rows, seed + 1), extract(register, rows, seed + 2)


def fields_of(table: pl.DataFrame, link: Mapping[str, str], *, at_server: bool) -> tuple[Fields, np.ndarray]:
    """Read a table as its party would. Also return the row of `table` behind each person."""
    with tempfile.TemporaryDirectory() as folder:
        table.select(link.values()).with_row_index("id").write_csv(path := Path(folder, "table.csv"))
        read = read_table(path, TableSettings(id="id", link=dict(link)), section="server")
    return Fields(read.link[rows := people_of(read.ids)], at_server=at_server), rows


def linked(ours: pl.DataFrame, theirs: pl.DataFrame, link: Mapping[str, str] = LINK) -> tuple[Links, Weights]:
    """Do what two parties and the helper do."""
    (server, rows), (client, others) = fields_of(ours, link, at_server=True), fields_of(theirs, link, at_server=False)
    found, secret = Nominations(server.scheme), secrets.token_bytes(32)
    for key in server.scheme.keys:
        wanted, held = (own.tags(key, secret, np.arange(own.rows)) for own in (server, client))
        found.add(key, wanted, KeyIndex(held))
    chance = Chance.from_flat(server.chance().flat() + client.chance().flat(), len(link))
    links, weights = fit(found.pairs(), chance, server.rows, client.rows)
    positions = np.append(others, -1)[links.positions][np.argsort(rows)]
    return Links(positions, links.ambiguous, links.expected_false), weights


@dataclass(frozen=True)
class Quality:
    precision: float
    f1: float
    false: int


def judged(ours: pl.DataFrame, theirs: pl.DataFrame, positions: np.ndarray) -> Quality:
    """The column `person` is the truth."""
    rows, shared = np.flatnonzero(positions >= 0), ours["person"].is_in(theirs["person"].implode()).sum()
    true = int((ours["person"].gather(rows) == theirs["person"].gather(positions[rows])).sum())
    return Quality(true / len(rows), 2 * true / (len(rows) + shared), len(rows) - true)
