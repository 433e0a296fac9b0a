"""A container's health check: `health.py FILE server|helper` asks that party's gRPC health service over mutual TLS."""

import asyncio
import sys
from pathlib import Path

import grpc
from grpc_health.v1 import health_pb2, health_pb2_grpc

from colonnade_common.certificates import Credentials
from colonnade_common.config.links import SERVER
from colonnade_common.errors import ColonnadeError
from colonnade_common.federation.loading import load_config
from colonnade_common.link.transport import make_channel


async def ask(path: Path, party: str) -> None:
    config = load_config(path)
    credentials = Credentials.load(config.tls)
    if address := config.server.address if party == SERVER else config.helper_address:
        name = config.certificate_name(party)
        async with make_channel(
            address, certificate_name=name, credentials=credentials, link_settings=config.network
        ) as to:
            await health_pb2_grpc.HealthStub(to).Check(health_pb2.HealthCheckRequest(), timeout=10)


if __name__ == "__main__":
    try:
        asyncio.run(ask(Path(sys.argv[1]), sys.argv[2]))
    except (ColonnadeError, grpc.RpcError) as error:
        sys.exit(str(error))
