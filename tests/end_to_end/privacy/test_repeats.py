"""A job is free only if it shows just what an earlier one did."""

import pytest

from end_to_end.privacy.test_bits import LINEAR, federation, spent

pytestmark = pytest.mark.slow


@pytest.fixture
def run(trial, tmp_path):
    def run(config, name, **settings):
        """Return the server's summary, and the bits that it has been shown in the study."""
        found = trial.run(config, out=tmp_path / name, ledgers=tmp_path, settings=LINEAR | settings, report=False)
        return found.summary, spent(tmp_path)["server"]

    return run


def test_a_repeat_gets_no_published_figures_that_the_limit_left_out(run):
    config = federation(publish=True, max_bits_per_row=0.8)
    (first, used), (again, total) = run(config, "first"), run(config, "again")
    assert first["linear"]["coefficients"] and not again["published"]
    assert (again["opened"], total) == (first["opened"], used)


def test_a_job_under_another_key_of_the_labels_noise_is_no_repeat(run, tmp_path):
    config = federation() | {"privacy": {"label_epsilon": 2}}
    first, used = run(config, "first")
    (tmp_path / "server" / "label-noise.key").unlink()
    other, total = run(config, "other")
    assert other["test"] != first["test"] and total > 1.8 * used


def test_a_job_in_which_a_client_draws_noise_is_no_repeat(run):
    noisy = {"job.model": "trees", "trees.rounds": 1, "trees.depth": 1, "clients.lab.privacy.bin_epsilon": 2}
    (_, used), (_, total) = (run(federation(), name, **noisy) for name in ("first", "again"))
    assert total == 2 * used
