"""Stores a fleet's posts of demand in batches, and turns posts away while they come faster than that."""

import asyncio
import logging
import math
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from time import monotonic

from fastapi import HTTPException
from starlette.concurrency import run_in_threadpool

from ..core.usage import Post
from ..store.demand.counts import Demand, PostOutcome

MAX_WAITING_ITEMS = 30_000
MAX_LAST_BYTES = 64 << 20
"""Of the last posts in hand: enough for a fleet of about 3,000 processes that end together."""
MAX_WAIT_SECONDS = 10.0
"""Well below a client's patience, so that it hears that nothing was stored."""
MAX_LAG_SECONDS = 0.1
RETRY_SECONDS = 5
_CROWD = 32
"""With fewer posts waiting, they are not what makes the event loop late."""
_LONGEST_REST_SECONDS = 1.0
_WARNING_SECONDS = 60.0

_log = logging.getLogger(__name__)


class Intake:
    """A post is answered only once it is committed. Those that come meanwhile share the next transaction.

    Clients of one model report the same workloads, so a batch costs little more than one post.
    """

    def __init__(self, demand: Demand) -> None:
        self._demand = demand
        self._waiting: dict[asyncio.Future[PostOutcome], Post] = {}
        self._items = self._last_bytes = 0
        self._one_a_turn = asyncio.Lock()
        self._writer: asyncio.Task[None] | None = None
        self._writing_since = math.inf
        self._rested_at = self._warned_at = -math.inf

    async def admit(self) -> None:
        """Raises 503 if the database or the event loop is behind. Call it before reading a post's items."""
        arrived = monotonic()
        await asyncio.sleep(0)
        is_late = monotonic() - arrived > MAX_LAG_SECONDS and len(self._waiting) >= _CROWD
        is_stuck = monotonic() - self._writing_since > MAX_WAIT_SECONDS
        if is_late or is_stuck or self._items >= MAX_WAITING_ITEMS:
            raise self._busy()

    @asynccontextmanager
    async def admitting_last(self, size: int) -> AsyncIterator[None]:
        """In place of `admit`, for a post of `size` bytes that cannot be sent again."""
        if self._last_bytes + size > MAX_LAST_BYTES:
            raise self._busy()
        self._last_bytes += size
        try:
            # One is read in each turn of the event loop, so polls are answered in between.
            async with self._one_a_turn:
                await asyncio.sleep(0)
            yield
        finally:
            self._last_bytes -= size

    async def add(self, post: Post, is_last: bool = False) -> PostOutcome:
        outcome: asyncio.Future[PostOutcome] = asyncio.get_running_loop().create_future()
        size = 1 + len(post.usages) + len(post.failures)
        self._waiting[outcome] = post
        self._items += size
        if self._writer is None or self._writer.done():
            self._writer = asyncio.create_task(self._write())
        await asyncio.wait([outcome], timeout=None if is_last else MAX_WAIT_SECONDS)
        if self._waiting.pop(outcome, None):
            self._items -= size
            raise self._busy()
        return await asyncio.shield(outcome)

    async def _write(self) -> None:
        while self._waiting:
            await asyncio.sleep(self._rested_at - monotonic())
            batch, self._waiting, self._items = self._waiting, {}, 0
            self._writing_since = started = monotonic()
            try:
                outcomes = await run_in_threadpool(self._demand.add_posts, list(batch.values()))
            except Exception as error:
                for future in batch:
                    future.set_exception(error)
            else:
                for future, outcome in zip(batch, outcomes, strict=True):
                    future.set_result(outcome)
            finally:
                self._writing_since = math.inf
            # This leaves the interpreter to the polls for most of the time, and lets the next batch grow.
            ended = monotonic()
            self._rested_at = ended + min(4 * (ended - started), _LONGEST_REST_SECONDS)

    def _busy(self) -> HTTPException:
        if monotonic() - self._warned_at > _WARNING_SECONDS:
            self._warned_at = monotonic()
            _log.warning("demand comes faster than the database takes it; clients are asked to post later")
        detail = "the server is busy, and stored nothing of this post; send it again later"
        return HTTPException(503, detail, {"Retry-After": str(RETRY_SECONDS)})
