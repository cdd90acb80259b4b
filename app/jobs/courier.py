"""Procrastinate's worker, on a thread of its own. It hands each ticket to the main thread.

The work stays on the main thread because only there can a signal interrupt it at once.
"""

import asyncio
import contextlib
import logging
import threading
from concurrent.futures import Future
from dataclasses import dataclass, field
from datetime import UTC, datetime
from queue import Empty, SimpleQueue
from typing import Self

from procrastinate import App, JobContext, PsycopgConnector
from procrastinate.exceptions import ConnectorException
from sqlalchemy import URL

from ..store.pool.workers import Environment
from .queue import JOB_TASK, NIGHTLY_PRIORITY, queue_name, queues_for
from .timing import Timing

NIGHT_TASK = "tiletune.night"
MAX_LATENESS_SECONDS = 3600
"""A night that could not start by then is left out, so that it never runs in the working day."""
_CONNECT_SECONDS = 5

_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Ticket:
    id: int
    job_id: int | None = None
    night: datetime | None = None
    """In place of a job: the moment for which a nightly run is due."""
    used: Future[None] = field(default_factory=Future)
    """No other ticket is fetched until this is set."""


class Courier:
    def __init__(self, url: URL, place: Environment, schedule: str | None, timing: Timing) -> None:
        self._conninfo = url.set(drivername="postgresql").render_as_string(hide_password=False)
        self._place = place
        self._schedule = schedule
        self._timing = timing
        self._inbox: SimpleQueue[Ticket] = SimpleQueue()
        self._closing: Future[None] = Future()
        self._thread = threading.Thread(target=lambda: asyncio.run(self._run()), name="courier", daemon=True)

    def next_ticket(self, timeout: float) -> Ticket | None:
        with contextlib.suppress(Empty):
            return self._inbox.get(timeout=timeout)
        return None

    def __enter__(self) -> Self:
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._closing.set_result(None)
        self._thread.join(_CONNECT_SECONDS)

    async def _run(self) -> None:
        self._closed = asyncio.wrap_future(self._closing)
        serving = asyncio.create_task(self._serve_for_ever())
        await self._closed
        serving.cancel()
        await asyncio.gather(serving, return_exceptions=True)

    async def _serve_for_ever(self) -> None:
        """Procrastinate's worker ends when it loses the database, so it is started again."""
        while not self._closed.done():
            try:
                await self._serve()
            except Exception as error:
                _log.warning("the queue cannot be reached", extra={"error": error.__cause__ or error})
            await asyncio.sleep(self._timing.reconnect_seconds)

    async def _serve(self) -> None:
        app, queues = self._build()
        async with app.open_async():
            recovery = asyncio.create_task(self._recover_tickets(app))
            try:
                await app.run_worker_async(
                    queues=queues,
                    install_signal_handlers=False,
                    delete_jobs="always",
                    fetch_job_polling_interval=self._timing.poll_seconds,
                    update_heartbeat_interval=self._timing.beat_seconds,
                    stalled_worker_timeout=self._timing.lost_seconds,
                )
            finally:
                recovery.cancel()

    def _build(self) -> tuple[App, list[str]]:
        connector = PsycopgConnector(
            conninfo=self._conninfo, min_size=1, max_size=2, timeout=_CONNECT_SECONDS
        )
        app = App(connector=connector, periodic_defaults={"max_delay": MAX_LATENESS_SECONDS})
        queues = queues_for(self._place)

        @app.task(name=JOB_TASK, pass_context=True)
        async def job(context: JobContext, job_id: int) -> None:
            await self._hand_over(Ticket(context.job.id or 0, job_id=job_id))

        if self._schedule:
            # Every scheduling worker defers it, and Procrastinate keeps one for each id and moment.
            pool = f"night-{queue_name(self._place.chip, self._place.backend, {})}"
            queues.append(pool)

            @app.periodic(cron=self._schedule, periodic_id=pool)
            @app.task(name=NIGHT_TASK, queue=pool, priority=NIGHTLY_PRIORITY, pass_context=True)
            async def night(context: JobContext, timestamp: int) -> None:
                await self._hand_over(
                    Ticket(context.job.id or 0, night=datetime.fromtimestamp(timestamp, UTC))
                )

        return app, queues

    async def _hand_over(self, ticket: Ticket) -> None:
        self._inbox.put(ticket)
        await asyncio.wait([asyncio.wrap_future(ticket.used), self._closed], return_when="FIRST_COMPLETED")

    async def _recover_tickets(self, app: App) -> None:
        """Put back those that a killed worker held. None has a queueing lock, so this cannot collide."""
        while True:
            await asyncio.sleep(self._timing.beat_seconds)
            # Another worker may be quicker, or the database away.
            with contextlib.suppress(ConnectorException):
                for stalled in await app.job_manager.get_stalled_jobs(
                    seconds_since_heartbeat=self._timing.lost_seconds
                ):
                    await app.job_manager.retry_job(stalled)
