"""A worker's first process. It runs Procrastinate's worker, and passes each ticket to a child that tunes.

The child first sends its worker's id and queues. Then it sends True whenever it can take a ticket, and False
when its device is set aside.
"""

import asyncio
import contextlib
import logging
import multiprocessing
import os
import signal
import threading
from collections.abc import Callable
from multiprocessing.connection import Connection, wait
from typing import Any, NoReturn

from procrastinate import App, JobContext, PsycopgConnector
from procrastinate.jobs import Status

from ..core.errors import describe_error
from ..settings import Settings
from ..store import Store
from .attempts import Attempts
from .heartbeat import BEATS, heartbeat
from .tickets import TASK

_STOPPED = 128 + signal.SIGTERM
_DAY = 86400
"""Our heartbeat says who is lost. Procrastinate's only says when its own rows can be thrown away."""

_log = logging.getLogger(__name__)


def poll_seconds(settings: Settings) -> float:
    return min(settings.worker_lost_seconds / 20, 1)


def supervise(work: Callable[[Connection], object], store: Store, settings: Settings) -> NoReturn:
    """Until the child ends, with its exit status. Ctrl-C and SIGTERM stop it."""
    pipe, theirs = multiprocessing.Pipe()
    store.close()  # No connection may be shared. Each process opens its own.
    child = multiprocessing.get_context("fork").Process(target=_child, args=(work, theirs))
    child.start()
    theirs.close()
    try:
        with contextlib.suppress(EOFError):
            worker_id, queues = pipe.recv()
            intake = _Intake(pipe, store, settings, queues)
            thread = threading.Thread(target=asyncio.run, args=[intake.run(child.sentinel)], daemon=True)
            # The heartbeat is here, where a busy tuner cannot delay it.
            with heartbeat(store, worker_id, settings, crashed=lambda: child.exitcode != _STOPPED):
                try:
                    thread.start()
                    child.join()
                finally:
                    child.terminate()
                    child.join()
                    thread.join(5)
                    _log.info("worker stopped", extra={"worker": worker_id})
        child.join()
    finally:
        child.terminate()
    status = child.exitcode or 0
    raise SystemExit(status if status >= 0 else 128 - status)


def _child(work: Callable[[Connection], object], pipe: Connection) -> None:
    def stop(*_: object) -> NoReturn:
        signal.signal(signal.SIGTERM, lambda *_: None)
        raise KeyboardInterrupt

    def follow_parent(parent: Any) -> None:
        parent.join()
        os._exit(1)

    # A signal to the whole group would otherwise arrive twice, and cut the cleanup short.
    signal.signal(signal.SIGINT, lambda *_: None)
    signal.signal(signal.SIGTERM, stop)
    threading.Thread(target=follow_parent, args=[multiprocessing.parent_process()], daemon=True).start()
    try:
        work(pipe)
    except KeyboardInterrupt:
        raise SystemExit(_STOPPED) from None


class _Intake:
    def __init__(self, pipe: Connection, store: Store, settings: Settings, queues: list[str]) -> None:
        self._pipe = pipe
        self._settings = settings
        self._queues = queues
        self._attempts = Attempts(store, settings)
        url = store.database.url
        self._database = url.get_dialect()().create_connect_args(url)[1]
        self._ready = False

    async def run(self, sentinel: int) -> None:
        """Procrastinate's worker stops in an outage, and is stopped while the device is set aside."""
        ended: asyncio.Task[Any] = asyncio.create_task(asyncio.to_thread(wait, [sentinel]))
        while not ended.done():
            try:
                if self._ready or await self._hear():
                    await self._take_tickets(ended)
            except EOFError:
                return
            except Exception as error:
                _log.warning("waiting for the queue", extra={"error": describe_error(error)})
                await asyncio.wait([ended], timeout=2 * poll_seconds(self._settings))

    async def _take_tickets(self, ended: "asyncio.Task[Any]") -> None:
        app = App(connector=PsycopgConnector(kwargs=self._database, min_size=1, max_size=1, timeout=5))

        # A ticket that the child did not answer goes back.
        @app.task(name=TASK, pass_context=True, retry=True)
        async def attempt(context: JobContext, job_id: int) -> None:
            self._ready = False
            try:
                self._pipe.send((job_id, context.job.id))
                await self._hear()
            finally:
                if not self._ready:
                    stop()

        def stop() -> None:
            if not worker.cancelling():
                worker.cancel()

        async with app.open_async():
            running = app.run_worker_async(
                queues=self._queues,
                fetch_job_polling_interval=poll_seconds(self._settings),
                listen_notify=False,
                delete_jobs="always",
                install_signal_handlers=False,
                update_heartbeat_interval=_DAY / 24,
                stalled_worker_timeout=_DAY,
            )
            worker = asyncio.create_task(running)
            try:
                while not (worker.done() or ended.done()):
                    await self._replace_lost_tickets(app)
                    pause = self._settings.worker_lost_seconds / BEATS
                    await asyncio.wait([worker, ended], timeout=pause, return_when=asyncio.FIRST_COMPLETED)
            finally:
                stop()
                with contextlib.suppress(asyncio.CancelledError):
                    await worker

    async def _replace_lost_tickets(self, app: App) -> None:
        """A worker can die, or wait for its device, between taking a ticket and claiming the job."""
        taken = {ticket.id or 0 for ticket in await app.job_manager.list_jobs_async(status="doing")}
        await asyncio.to_thread(self._attempts.offer_again, taken)
        for ticket in await app.job_manager.get_stalled_jobs(seconds_since_heartbeat=_DAY):
            if ticket.id in taken:
                await app.job_manager.finish_job(ticket, Status.FAILED, delete_job=True)

    async def _hear(self) -> bool:
        self._ready = bool(await asyncio.to_thread(self._pipe.recv))
        return self._ready
