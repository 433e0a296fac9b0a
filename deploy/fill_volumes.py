"""The `setup` service of compose.yaml: provision a federation, and put each party's files in its own volume."""

import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from colonnade_common.certificates import Authority, Credentials, names_in
from colonnade_common.config.links import HELPER, SERVER
from colonnade_common.errors import ColonnadeError
from colonnade_common.federation.loading import load_config
from colonnade_common.storage.files import write_atomically

SITES, FILES, CONFIG = Path("/sites"), Path("/files"), "federation.toml"
DASK_DAYS = 90
ADDRESSES = {
    "server.address": "server:7400",
    "server.listen": "0.0.0.0:7400",
    "helper.address": "helper:7401",
    "helper.listen": "0.0.0.0:7401",
}


def colonnade(*arguments: str | Path) -> None:
    if status := subprocess.run(["colonnade", *arguments], stdout=subprocess.DEVNULL).returncode:
        sys.exit(status)


def holder(folder: Path) -> frozenset[str]:
    """Return the names in a party's certificate, or none if it has no usable one."""
    try:
        return names_in(Credentials.load(load_config(folder / CONFIG).tls).chain)
    except ColonnadeError:
        return frozenset()


def give_dask_keys(*sites: Path) -> None:
    """The cluster has an authority of its own, so no other party's key opens it."""
    keys = Authority.create(days=DASK_DAYS).issue("cluster.colonnade", days=DASK_DAYS)
    for site in sites:
        write_atomically(site / "dask" / "authority.pem", keys.authority)
        write_atomically(site / "dask" / "member.pem", keys.key + keys.chain)
        subprocess.run(["chown", "-R", "colonnade:", site], check=True)


def main(scratch: Path) -> None:
    source = FILES if os.environ.get("COLONNADE_FILES") else scratch / "demo"
    if source != FILES:
        colonnade("demo", "--out", source, "--files-only")
    made = scratch / "parties"
    try:
        config, settings = load_config(source / CONFIG), dict(ADDRESSES)
    except ColonnadeError as error:
        sys.exit(str(error))
    if with_cluster := "cluster" in os.environ.get("COMPOSE_PROFILES", "").split(","):
        settings[f"clients.{next(iter(config.clients))}.cluster"] = "tls://scheduler:8786"
    asking = ["--ask"] if os.environ.get("COLONNADE_ASK") else []
    colonnade("provision", source / CONFIG, "--out", made, *asking, *(f"--set={k}={v}" for k, v in settings.items()))

    volumes = sorted(SITES.glob("client-*"))
    if not config.helper.enabled:
        sys.exit(f"compose.yaml starts a helper. Remove `enabled = false` from [helper] in {CONFIG}.")
    if len(volumes) != len(config.clients):
        sys.exit(
            f"{CONFIG} has {len(config.clients)} clients and compose.yaml has {len(volumes)}. "
            "Give each client a service, a volume, and a line under the volumes of `setup`."
        )
    sites = {SERVER: SITES / SERVER, HELPER: SITES / HELPER, **dict(zip(config.clients, volumes, strict=True))}
    for party, site in sites.items():
        if (site / CONFIG).exists() and site in volumes and list(load_config(site / CONFIG).clients) != [party]:
            sys.exit(
                f"The volume {site.name} holds another client's table and ledger, so {party} cannot have it. "
                "Start this federation under its own name: docker compose -p NAME ..."
            )
    # Parties that are still running have loaded their keys, so those stay while all of them are good.
    keep_keys = all(holder(site) == holder(made / party) for party, site in sites.items())
    for party, site in sites.items():
        shutil.copytree(made / party, site, dirs_exist_ok=True, ignore=lambda *_: ["keys"] if keep_keys else [])
        subprocess.run(["chown", "-R", "colonnade:", site], check=True)
        print(f"{site.name}: {party}")
    if with_cluster:
        give_dask_keys(volumes[0], SITES / "cluster")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        main(Path(folder))
