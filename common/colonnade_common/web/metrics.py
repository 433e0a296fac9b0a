"""Metrics for Prometheus, at a party that has no other HTTP interface. They are counts, and name no person or study."""

import logging
import math
from collections.abc import Callable

from prometheus_client import Gauge, start_http_server

from colonnade_common.certificates import Credentials
from colonnade_common.config.links import parse_address
from colonnade_common.errors import ColonnadeError, ConfigError

log = logging.getLogger(__name__)


def expose(address: str, read_credentials: Callable[[], Credentials | None]) -> None:
    """Serve every metric of this process from a thread, until the process ends."""

    def expiry() -> float:
        try:
            credentials = read_credentials()
        except ColonnadeError:
            return 0
        return credentials.certificate.not_valid_after_utc.timestamp() if credentials else math.inf

    host, port = parse_address(address, option="--metrics")
    Gauge("colonnade_certificate_expiry_timestamp_seconds", "When the certificate ends; 0 if unusable.").set_function(
        expiry
    )
    try:
        start_http_server(port, host)
    except OSError as error:
        raise ConfigError(f"cannot listen on {address}: {error.strerror}. Choose another --metrics.") from None
    log.info("Metrics are at http://%s/metrics.", address)
