"""`tiletune worker`, and its health check."""

import socket
import time
from typing import TYPE_CHECKING, Annotated

import typer

from ..core.errors import HostError, InputError, quoted
from . import options, unattended
from .output import exit_on_error

if TYPE_CHECKING:
    from multiprocessing.connection import Connection


def worker(
    backend_name: unattended.NamedBackend,
    flags: unattended.NightFlags,
    chip: options.ChipName = None,
    cann: options.CannName = None,
    method: options.MethodName = None,
    device: options.Device = 0,
    cron: Annotated[
        str | None,
        typer.Option(
            "--nightly",
            metavar="CRON",
            help="When to start a nightly run, in UTC, such as '0 2 * * *'. It starts once per chip, "
            "however many workers have this. Default: TILETUNE_NIGHTLY_CRON, or never.",
        ),
    ] = None,
) -> None:
    """Take tuning jobs for one device, until stopped. Needs PostgreSQL."""
    from ..backends.selection import open_backend
    from ..jobs.schema import migrate_queue
    from ..logs import configure_logging
    from ..settings import load_settings

    backend_name = unattended.named_backend(backend_name, method)
    settings = load_settings()
    nightly = flags.options(settings)
    with options.open_store(settings=settings) as store:
        migrate_queue(store.database)
        cron = _schedule(settings.nightly_cron if cron is None else cron)
        configure_logging(settings)

        def work(intake: "Connection") -> None:
            with exit_on_error(), store, open_backend(backend_name, chip, device, method, cann) as backend:
                from ..jobs.schedule import Schedule
                from ..jobs.worker import Worker

                Worker(backend, device, store, settings, Schedule(cron, nightly, backend, store)).run(intake)

        from ..jobs.intake import supervise

        supervise(work, store, settings)


def worker_health(
    device: Annotated[
        int | None, typer.Option("--device", metavar="N", help="Only this device's worker.")
    ] = None,
) -> None:
    """Check this host's workers. Exit status 0 if one is live, and no device is set aside."""
    from ..store.db.queries import Window

    host = socket.gethostname()
    with options.open_store() as store:
        listed = store.workers.page(Window(1000), host=host).items
    alive = [one for one in listed if one.state not in ("stopped", "lost") and device in (None, one.device)]
    if not alive:
        raise HostError(f"no worker is alive on {host}{'' if device is None else f' for device {device}'}")
    for one in alive:
        if one.state == "set_aside":
            raise HostError(f"the device of worker {one.id} is set aside: {one.last_fault}")
        print(f"worker {one.id} is {one.state}")


def _schedule(cron: str) -> str | None:
    from croniter import croniter  # type: ignore[import-untyped]

    if not (cron := " ".join(cron.split())):
        return None
    try:
        croniter(cron).get_next(float, time.time())
    except ValueError:
        raise InputError(
            f"--nightly or TILETUNE_NIGHTLY_CRON: {quoted(cron)} is not a cron schedule that ever comes due; "
            "give minute, hour, day, month and weekday, such as '0 2 * * *'"
        ) from None
    return cron
