"""The secret behind the split. With it, a client could read labels from where the split cuts each class."""

import hashlib
import json
from pathlib import Path

from colonnade_common.arrays import Floats
from colonnade_common.errors import ConfigError
from colonnade_common.federation.schema import Federation
from colonnade_common.seeds import derive, fresh_seed
from colonnade_common.storage.files import write_atomically

FILE = "split-seeds.json"


def ignores_labels(config: Federation) -> bool:
    """An open job shows its clients the split. Under randomised response, nothing may depend on the true labels."""
    return config.protocol is not None or config.privacy.label_epsilon is not None


def split_seed(config: Federation, labels: Floats, *, home: Path) -> int:
    """Return the one that is set, or the one that the server keeps in `home` for the job's `seed`.

    A seed such as 0 can be guessed, so its split seed is made from all the labels too, and then kept.
    The same table thus gives the same split anywhere, and a corrected label leaves it in place.
    """
    job, path, blind = config.job, home / FILE, ignores_labels(config)
    # It also shuffles the rows, whose order would show a client where the IDs that it lacks lie.
    hides_ids = bool(config.optional_clients) or len(config.groups()) < len(config.clients)
    if job.split_seed is not None or (job.split_column and not hides_ids and not job.folds):
        return job.split_seed or 0
    if job.seed is not None and blind and not hides_ids:
        return derive(job.seed, "split")  # this split ignores the labels
    seed = None if blind else job.seed
    try:
        kept: dict[str, int] = json.loads(path.read_bytes()) if path.exists() else {}
        if (name := str(seed)) not in kept:
            secret = hashlib.sha256(labels.tobytes()).hexdigest()
            kept[name] = fresh_seed() if seed is None else derive(seed, "split", secret)
            write_atomically(path, json.dumps(kept).encode())
    except (OSError, ValueError) as error:
        raise ConfigError(
            f"the secret of the split cannot be kept in {path}: {getattr(error, 'strerror', 'it is damaged')}. "
            "Let the server read and write there, or set split_seed under [job] to a long random number."
        ) from None
    return kept[name]
