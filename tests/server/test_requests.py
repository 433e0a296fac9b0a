"""The settings by which a resumed job recognises its beginning."""

from pathlib import Path

from colonnade_common.federation.loading import validate
from colonnade_server.jobs.requests import fingerprint


def test_another_step_or_encoder_is_another_job_even_at_its_defaults():
    tables = [{}, *({"prepare": [{"step": step}]} for step in ("pca", "quantile"))]
    tables += [{"encoder": {"kind": kind}} for kind in ("ddsae", "kernels")]
    configs = [validate({"clients": {"lab": table}}, folder=Path(), source="the test's config") for table in tables]
    assert len(set(map(fingerprint, configs))) == len(tables)
