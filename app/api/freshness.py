"""How the busy routes learn of promotions without a query for every request."""

import math
from time import monotonic

from starlette.concurrency import run_in_threadpool

from ..core.errors import HostError
from ..store.champions.served import ChipIndex, ServedChampions
from .shared_work import SharedWork

MAX_AGE_SECONDS = 0.25
FREE_LOOKS = 100
"""A quiet server asks the database every time. It earns one such look back in `MAX_AGE_SECONDS`."""


class IndexWatch:
    """The chips' indexes: exact on a quiet server, and a fraction of a second old on a busy one."""

    def __init__(self, served: ServedChampions) -> None:
        self._served = served
        self._looking = SharedWork()
        self._looked_at = -math.inf
        self._rested_at = -math.inf
        """When the looks made so far will all have been earned back."""
        self._chips: dict[str, ChipIndex] = {}
        self._fault: str | None = None

    async def of(self, chip: str) -> ChipIndex:
        """Raises `HostError` while the database cannot be used."""
        asked_at = monotonic()
        busy = self._rested_at > asked_at + FREE_LOOKS * MAX_AGE_SECONDS
        # One request renews the indexes, and the others wait for it only if it takes long.
        patience = MAX_AGE_SECONDS * (2 if self._looking.is_running() else 1)
        oldest = asked_at - patience if busy else asked_at
        while self._looked_at < oldest:
            await self._looking.join(self._look)
        if self._fault:
            raise HostError(self._fault)
        return self._chips.get(chip) or ChipIndex(chip)

    def expire(self) -> None:
        """After this server's own write, which its caller expects to see at once."""
        self._looked_at = -math.inf

    async def _look(self) -> None:
        started = monotonic()
        try:
            self._chips, self._fault = await run_in_threadpool(self._served.by_chip), None
        except HostError as error:
            # Kept, so that the requests in line do not each wait for a dead database in turn.
            self._fault = str(error)
        self._looked_at = started
        self._rested_at = max(self._rested_at, started) + MAX_AGE_SECONDS
