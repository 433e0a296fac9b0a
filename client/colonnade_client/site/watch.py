"""The site's rules that hold for as long as a job runs."""

import asyncio
from collections.abc import Awaitable
from contextlib import suppress

from colonnade_client.site import policy
from colonnade_client.site.site import Site
from colonnade_client.site.study import Study
from colonnade_common.errors import ConfigError
from colonnade_common.federation.policy import Policy

_LOOK_SECONDS = 0.5


async def while_allowed(job: Awaitable[None], site: Site, rules: Policy, study: Study) -> None:
    """Run `job`, and end it once its study or the site's policy ends: at midnight, or because the site says so."""
    task = asyncio.ensure_future(job)
    try:
        while not (await asyncio.wait([task], timeout=_LOOK_SECONDS))[0]:
            with suppress(ConfigError, KeyError):  # while the file is being edited, the last rules hold
                rules = site.read_config().clients[site.name].policy
            policy.check_expiry(rules)
            study.check()
        task.result()
    finally:
        task.cancel()
        await asyncio.gather(task, return_exceptions=True)


class TrafficLimit:
    """Counts what crosses a job's links. A forecast covers one program, and rests on what the server says."""

    def __init__(self, rules: Policy) -> None:
        self._rules, self._bytes = rules, 0

    def count(self, size: int) -> None:
        self._bytes += size
        policy.check_traffic(self._rules, self._bytes)
