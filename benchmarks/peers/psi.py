"""How long other libraries take to intersect two parties' IDs. Neither uses a helper, and neither uses TLS here."""

import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Literal

from benchmarks.peers.environments import free_addresses, install, run_parties

SpuProtocol = Literal["rr22", "ecdh"]


def spu_seconds(ours: Sequence[str], theirs: Sequence[str], protocol: SpuProtocol) -> float:
    """Time SecretFlow's `psi_execute`, from a file of IDs to both parties' results, once they are connected.

    Its search for repeated IDs and its sorting of the result are switched off. ECDH uses FourQ, its faster curve here.
    """
    python = install("spu", "spu==0.9.5")
    return _seconds(python, "spu_party.py", ours, theirs, protocol=protocol, addresses=free_addresses(2))


def openmined_seconds(ours: Sequence[str], theirs: Sequence[str]) -> float:
    """Time `openmined.psi`, from IDs in memory to our result. Requests go in parts, so both parties work at once."""
    python = install("openmined", "openmined.psi==2.0.6")
    return _seconds(python, "openmined_party.py", ours, theirs, address=free_addresses(1)[0])


def _seconds(python: Path, program: str, ours: Sequence[str], theirs: Sequence[str], **job: Any) -> float:
    with tempfile.TemporaryDirectory() as folder:
        paths = [Path(folder, f"{rank}.csv") for rank in range(2)]
        for path, ids in zip(paths, (ours, theirs), strict=True):
            path.write_text("\n".join(["id", *ids, ""]))
        results = run_parties(python, program, [job | {"rank": rank, "ids": str(paths[rank])} for rank in range(2)])
    if set(results[0]["shared"]) != set(ours) & set(theirs):
        raise RuntimeError(f"{program} found the wrong IDs.")
    return float(max(result["seconds"] for result in results))


if __name__ == "__main__":

    def overlapping(count: int) -> tuple[list[str], list[str]]:
        ids = [f"P{number:09}" for number in range(count + count // 10)]
        return ids[:count], ids[-count:]

    print("| Library | IDs at each party | Seconds |\n|---|--:|--:|")
    cases: list[tuple[SpuProtocol, int]] = [("rr22", 100_000), ("rr22", 1_000_000), ("ecdh", 100_000)]
    for name, count in cases:
        print(f"| spu, {name} | {count:,} | {spu_seconds(*overlapping(count), name):.2f} |", flush=True)
    print(f"| openmined.psi | 100,000 | {openmined_seconds(*overlapping(100_000)):.2f} |")
