"""Stores a fleet's posts of demand in batches, and turns posts away while they come faster than that."""

import asyncio
import logging
import math
from time import monotonic

from fastapi import HTTPException
from starlette.concurrency import run_in_threadpool

from ..core.usage import Post
from ..store.demand.records import Demand, PostOutcome

MAX_WAITING_ITEMS = 30_000
MAX_WAIT_SECONDS = 10.0
"""Well below a client's patience, since a client of an older release sends an abandoned post again."""
RETRY_SECONDS = 5
_LONGEST_REST_SECONDS = 0.5
_WARNING_SECONDS = 60.0

_log = logging.getLogger(__name__)


class Intake:
    """A post is answered only once it is committed. Those that come meanwhile share the next transaction.

    Clients of one model report the same workloads, so a batch costs little more than one post.
    """

    def __init__(self, demand: Demand) -> None:
        self._demand = demand
        self._waiting: dict[asyncio.Future[PostOutcome], Post] = {}
        self._items = 0
        self._writer: asyncio.Task[None] | None = None
        self._writing_since = math.inf
        self._warned_at = -math.inf

    def admit(self) -> None:
        """Raises 503 if there is no room. Call it before any work is spent on a post."""
        if self._items >= MAX_WAITING_ITEMS or monotonic() - self._writing_since > MAX_WAIT_SECONDS:
            raise self._busy()

    async def add(self, post: Post) -> PostOutcome:
        outcome: asyncio.Future[PostOutcome] = asyncio.get_running_loop().create_future()
        size = 1 + len(post.usages) + len(post.failures)
        self._waiting[outcome] = post
        self._items += size
        if self._writer is None or self._writer.done():
            self._writer = asyncio.create_task(self._write())
        await asyncio.wait([outcome], timeout=MAX_WAIT_SECONDS)
        if self._waiting.pop(outcome, None):
            self._items -= size
            raise self._busy()
        return await asyncio.shield(outcome)

    async def _write(self) -> None:
        while self._waiting:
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
            if self._waiting:
                # Leaves the interpreter to the polls for most of the time, and lets the next batch grow.
                await asyncio.sleep(min(3 * (monotonic() - started), _LONGEST_REST_SECONDS))

    def _busy(self) -> HTTPException:
        if monotonic() - self._warned_at > _WARNING_SECONDS:
            self._warned_at = monotonic()
            _log.warning("demand comes faster than the database takes it; clients are asked to post later")
        detail = "the server is busy, and stored nothing of this post; send it again later"
        return HTTPException(503, detail, {"Retry-After": str(RETRY_SECONDS)})
