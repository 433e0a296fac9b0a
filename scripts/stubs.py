"""Generate the protobuf stubs from protos/, or with --check fail if they are out of date."""

import re
import sys
import tempfile
from pathlib import Path

from grpc_tools import protoc

ROOT = Path(__file__).parents[1]
STUBS = ROOT / "common" / "colonnade_common" / "wire"


def generate() -> dict[str, str]:
    protos = ROOT / "protos"
    with tempfile.TemporaryDirectory() as folder:
        files = sorted(map(str, protos.rglob("*.proto")))
        if protoc.main(["protoc", f"-I{protos}", f"--python_out={folder}", f"--pyi_out={folder}", *files]):
            sys.exit("protoc failed")
        # protoc names Python modules after the proto path, but `colonnade` is the command line's package.
        return {
            path.name: re.sub(
                r"(from |')colonnade\.v1(?= import|\.\w+_pb2')", r"\1colonnade_common.wire", path.read_text()
            )
            for path in Path(folder).rglob("*_pb2.py*")
        }


def main() -> None:
    wanted = generate()
    present = {path.name: path.read_text() for path in STUBS.glob("*_pb2.py*")}
    stale = sorted(name for name in wanted.keys() | present.keys() if wanted.get(name) != present.get(name))
    if "--check" in sys.argv:
        sys.exit(f"Out of date: {', '.join(stale)}. Run `make stubs`." if stale else 0)
    for name in stale:
        if name in wanted:
            (STUBS / name).write_text(wanted[name])
        else:
            (STUBS / name).unlink()


if __name__ == "__main__":
    main()
