"""One party of SecretFlow's private set intersection. Runs in .peers/spu."""

import json
import sys
import time
from pathlib import Path

from spu import libspu, psi

PROTOCOLS = {
    "rr22": (psi.PsiProtocol.PROTOCOL_RR22, psi.EllipticCurveType.CURVE_INVALID_TYPE),
    "ecdh": (psi.PsiProtocol.PROTOCOL_ECDH, psi.EllipticCurveType.CURVE_FOURQ),
}

job = json.loads(sys.argv[1])
logging = libspu.logging.LogOptions()
logging.enable_console_logger = False
logging.log_level = libspu.logging.LogLevel.ERROR
libspu.logging.setup_logging(logging)

parties = libspu.link.Desc()
for rank, address in enumerate(job["addresses"]):
    parties.add_party(f"party-{rank}", address)
link = libspu.link.create_brpc(parties, job["rank"])
protocol, curve = PROTOCOLS[job["protocol"]]
output = Path("shared.csv").absolute()
config = psi.PsiExecuteConfig(
    protocol_conf=psi.PsiProtocolConfig(protocol=protocol, broadcast_result=True, ecdh_params=psi.EcdhParams(curve)),
    input_params=psi.InputParams(path=job["ids"], selected_keys=["id"], keys_unique=True),
    output_params=psi.OutputParams(path=str(output), disable_alignment=True),
)

link.barrier()
start = time.perf_counter()
psi.psi_execute(config, link)
seconds = time.perf_counter() - start
link.stop_link()
Path("result.json").write_text(
    json.dumps({"seconds": seconds, "shared": output.read_text().replace('"', "").split()[1:]})
)
