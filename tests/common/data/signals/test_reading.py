import tracemalloc

import numpy as np
import pytest
import wfdb
from pydantic import ValidationError

from colonnade_common.config.encoders import DdsaeSettings
from colonnade_common.config.signal import SignalSettings
from colonnade_common.data.encoders import build_encoder
from colonnade_common.data.signals import SignalProfile, batches, lead_moments, read_signals
from colonnade_common.errors import DataError
from colonnade_common.storage.state import from_bytes, to_bytes

pytestmark = pytest.mark.filterwarnings("ignore:The inplace keyword")  # wfdb's use of pandas

LEADS = ["I", "aVR", "V1"]
VALUES = np.random.default_rng(0).integers(-2000, 2000, (4, 3, 50)) / 1000


def write_record(folder, name, values, leads=LEADS, hertz=100, unit="mV", gain=1000):
    each = len(leads)
    options = {"fmt": ["16"] * each, "adc_gain": [gain] * each, "baseline": [0] * each, "write_dir": str(folder)}
    wfdb.wrsamp(name, hertz, [unit] * each, leads, p_signal=values.T, **options)


@pytest.fixture
def records(tmp_path):
    for index, values in enumerate(VALUES):
        write_record(tmp_path, f"r{index}", values)
    return lambda references, trained=None, accept_drift=False, **options: read_signals(
        SignalSettings(column="ecg", folder=tmp_path, **options),
        references,
        scratch=tmp_path / "scratch",
        trained=trained,
        accept_drift=accept_drift,
    )


@pytest.fixture
def array(tmp_path):
    np.save(tmp_path / "all.npy", VALUES)
    return lambda references, trained=None, accept_drift=False, **options: read_signals(
        SignalSettings(column="ecg", array=tmp_path / "all.npy", **options),
        references,
        scratch=tmp_path / "scratch",
        trained=trained,
        accept_drift=accept_drift,
    )


@pytest.mark.parametrize("leads", [["V1", "aVR"], ["v1", "AVR"], [2, 1]])
def test_records_come_in_the_order_asked_with_the_chosen_leads_and_leave_no_file(records, tmp_path, leads):
    signals = records(["r2", " r0.hea", "r2.dat"], leads=leads)
    assert (signals.shape, signals[:].dtype) == ((3, 2, 50), np.float32)
    np.testing.assert_allclose(signals[:], VALUES[[2, 0, 2]][:, [2, 1]], atol=1e-6)
    assert list((tmp_path / "scratch").iterdir()) == []


def test_a_record_may_list_its_leads_in_another_order_and_case(records, tmp_path):
    write_record(tmp_path, "other", VALUES[1, ::-1], leads=["V1", "AVR", "I"])
    np.testing.assert_allclose(records(["r0", "other"])[:], VALUES[:2], atol=1e-6)


def saved(signals):
    return SignalProfile.from_state(from_bytes(to_bytes(signals.profile.state())))


@pytest.mark.parametrize("unit", [b"uV", "µV".encode(), "µV".encode("latin-1"), "μV".encode()])
def test_microvolts_among_millivolts_are_converted(records, tmp_path, unit):
    write_record(tmp_path, "micro", 1000 * VALUES[1], unit="uV", gain=1)
    header = tmp_path / "micro.hea"
    header.write_bytes(header.read_bytes().replace(b"uV", unit))
    np.testing.assert_allclose(records(["r0", "micro"])[:], VALUES[:2], atol=1e-6)
    np.testing.assert_allclose(records(["micro"], trained=saved(records(["r0"])))[:], VALUES[1:2], atol=1e-6)


@pytest.mark.parametrize("leads", [None, [0, 1, 2]])
def test_scoring_reads_the_leads_in_the_order_of_training(records, tmp_path, leads):
    write_record(tmp_path, "other", VALUES[1, ::-1], leads=["V1", "AVR", "I"])
    signals = records(["other", "r2"], trained=saved(records(["r0"], leads=leads)), leads=leads)
    np.testing.assert_allclose(signals[:], VALUES[1:3], atol=1e-6)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"hertz": 500}, "500 Hz, but the model was trained on 100 Hz"),
        ({"unit": "mmHg"}, 'lead "I" in mmHg, but the model has it in mV'),
        ({"leads": ["I", "II", "V1"]}, 'no lead "aVR"'),
    ],
)
def test_a_record_that_cannot_be_converted_for_the_model_is_refused(records, tmp_path, options, message):
    write_record(tmp_path, "other", VALUES[1], **options)
    with pytest.raises(DataError, match=message):
        records(["other"], trained=saved(records(["r0"])))


def test_an_array_in_another_unit_or_with_other_leads_is_refused(array, tmp_path):
    rows = ["0", "1", "2"]
    trained = saved(array(rows))
    with pytest.raises(DataError, match=r"leads \[0, 1, 2\] of an array, not \[2, 1, 0\]"):
        array(rows, trained=trained, leads=[2, 1, 0])
    np.save(tmp_path / "all.npy", 1000 * VALUES)
    with pytest.raises(DataError, match=r"1e\+03 times as large"):
        array(rows, trained=trained)
    np.testing.assert_allclose(array(rows, trained=trained, accept_drift=True)[:], 1000 * VALUES[:3], atol=1e-3)


def test_views_of_an_array_compose(array):
    view = array(["3", "1.0", "0"], leads=[2, 0]).take(np.array([2, 0]))
    assert len(view) == 2
    np.testing.assert_allclose(view[np.array([1, 1, 0])], VALUES[[3, 3, 0]][:, [2, 0]], atol=1e-6)
    assert view[np.array([], int)].shape == (0, 2, 50)


def test_moments_over_batches_equal_numpys(monkeypatch):
    monkeypatch.setattr("colonnade_common.data.signals._BATCH_CELLS", 450)
    means, variances = lead_moments(batches(VALUES + 1e8))
    assert means == pytest.approx(VALUES.mean(axis=(0, 2)) + 1e8, abs=1e-6)
    assert variances == pytest.approx(VALUES.var(axis=(0, 2)))


@pytest.mark.parametrize(
    ("reference", "leads", "message"),
    [
        ("absent", None, r"absent\.hea does not exist"),
        (None, None, '"ecg" is blank in 1 of'),
        ("r1", ["V9"], 'no lead "V9"; it has I, aVR, V1'),
        ("fewer", None, 'fewer has no lead "V1"'),
        ("short", None, "short has 20 samples at 100 Hz, but .*r0 has 50"),
        ("fast", None, "fast has 50 samples at 500 Hz"),
        ("gap", None, 'missing or infinite samples in 1 of .*"gap"'),
        ("r2", None, "r2 is not a readable WFDB record"),
        ("r3", None, "r3 is not a readable WFDB record"),
    ],
)
def test_a_bad_record_is_named_to_its_owner_alone(records, tmp_path, reference, leads, message):
    write_record(tmp_path, "fewer", VALUES[0, :2], leads=LEADS[:2])
    write_record(tmp_path, "short", VALUES[0, :, :20])
    write_record(tmp_path, "fast", VALUES[0], hertz=500)
    write_record(tmp_path, "gap", np.where(np.arange(50) == 7, np.nan, VALUES[0]))
    (tmp_path / "r2.dat").write_bytes(bytes(30))
    (tmp_path / "r3.hea").write_text("")
    with pytest.raises(DataError, match=message) as caught:
        records(["r0", reference], leads=leads)
    assert caught.value.public == DataError.default_public


@pytest.mark.parametrize(
    ("content", "reference", "message"),
    [
        (VALUES, "4", "from 0 to 3"),
        (VALUES, "-1", "from 0 to 3"),
        (VALUES[0], "0", "records × leads × samples"),
        (VALUES * 1e300, "1", "infinite samples"),
        (np.array([{}], object), "0", "not a whole .npy file of numbers"),
        (b"a,b\n1,2\n", "0", "not a whole .npy file of numbers"),
        (b"", "0", "not a whole .npy file of numbers"),
    ],
)
def test_a_bad_array_gets_a_message(array, tmp_path, content, reference, message):
    path = tmp_path / "all.npy"
    path.write_bytes(content) if isinstance(content, bytes) else np.save(path, content)
    with pytest.raises(DataError, match=message):
        array([reference])


@pytest.mark.parametrize(
    "options", [{}, {"folder": "a", "array": "b"}, {"array": "b", "leads": ["I"]}, {"folder": "a", "leads": [1, 1]}]
)
def test_contradictory_settings_are_refused(options):
    with pytest.raises(ValidationError):
        SignalSettings(column="ecg", **options)


@pytest.mark.parametrize("source", ["records", "array"])
def test_memory_does_not_grow_with_the_number_of_records(source, request, tmp_path):
    """tracemalloc sees every NumPy allocation, and not mapped pages, which the kernel can drop at will."""
    opener = request.getfixturevalue(source)
    values = np.random.default_rng(0).normal(size=(1, 65_536)).astype(np.float32)
    write_record(tmp_path, "long", values, leads=["I"])
    np.save(tmp_path / "all.npy", np.broadcast_to(values, (80, *values.shape)))
    settings = DdsaeSettings(layers=[1], code=1, window=64, epochs=1, batch_size=8)

    def peak(count):
        tracemalloc.start()
        try:
            signals = opener(["long" if source == "records" else str(row) for row in range(count)])
            encoder = build_encoder(settings, signals.shape[1:], seed=0)
            encoder.pretrain(signals, signals, seed=0, device="cpu", on_epoch=lambda done, total: None)
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    few = peak(24)
    assert peak(80) - few < values.nbytes  # 56 more records cost less than one
