"""Jobs, workers, nightly runs and untuned demand. These pages fetch themselves again to stay current."""

import shlex
from collections.abc import Iterable
from typing import Any

from fastapi import APIRouter, Request, Response
from fastapi.responses import RedirectResponse

from ...core.chips import OFFLINE_CHIP
from ...jobs.waiting import TOOLS, reasons_to_wait
from ...store import Store
from ...store.db.queries import Window, existing
from ...store.pool.jobs import Job, JobStatus
from ...store.pool.workers import WorkerState
from ..parameters import Id, TheStore, Word
from .rendering import PageRoute, command, render
from .state import PagedState, Pager, State, chosen_chip, known_chips

router = APIRouter(route_class=PageRoute)

JOBS = 20
WORKERS = 50
NIGHTS = 5
DEMAND = 8


class ActivityState(PagedState):
    chip: Word = ""
    status: JobStatus | None = None


class WorkersState(PagedState):
    chip: Word = ""
    state: WorkerState | None = None


@router.get("/activity")
def activity_page(request: Request, store: TheStore) -> Response:
    state, chips = ActivityState.of(request), known_chips(store)
    chip = chosen_chip(state.chip, chips) or None
    jobs = store.jobs.page(state.window(JOBS), state.status, chip)
    nights = store.nightly.page(Window(NIGHTS), chip)
    # Demand that names no chip is tuned or untuned on each chip separately.
    sources = {one: store.demand.best_source(one) for one in ([chip] if chip else chips or [""])}
    demand = {one: store.demand.untuned(one, source, DEMAND + 1) for one, source in sources.items()}
    example_chip = shlex.quote(chip or next(iter(chips), OFFLINE_CHIP))
    return render(
        "activity.html",
        state=state,
        chip=chip,
        chips=chips,
        counts=store.jobs.counts(chip),
        jobs=jobs.items,
        submit=command(request, f"jobs submit rms_norm --shape 4096x1024 --chip {example_chip}"),
        **_about(store, jobs.items, [one.id for one in nights.items]),
        pager=Pager(state.window(JOBS), jobs.total),
        workers=store.workers.page(Window(WORKERS), chip),
        busy=store.workers.page(Window(1), chip, state="busy").total,
        idle=store.workers.page(Window(1), chip, state="idle").total,
        nights=nights,
        demand={one: waiting for one, waiting in demand.items() if waiting},
        demand_sources=sources,
        demand_listed=DEMAND,
    )


@router.get("/jobs")
def jobs_page() -> Response:
    return RedirectResponse("/activity#jobs")


@router.get("/jobs/{job_id}")
def job_page(job_id: Id, request: Request, store: TheStore) -> Response:
    State.of(request)
    job = existing(store.jobs.get(job_id), "job", job_id)
    return render(
        "job.html",
        job=job,
        **_about(store, [job]),
        tools=TOOLS,
        worker=store.workers.get(job.worker_id) if job.worker_id else None,
        commands={verb: command(request, f"jobs {verb} {job.id}") for verb in ("follow", "cancel")},
    )


@router.get("/workers")
def workers_page(request: Request, store: TheStore) -> Response:
    state, chips = WorkersState.of(request), known_chips(store)
    chip = chosen_chip(state.chip, chips)
    found = store.workers.page(state.window(), chip or None, state=state.state)
    pager = Pager(state.window(), found.total)
    return render("workers.html", state=state, chip=chip, chips=chips, workers=found.items, pager=pager)


def _about(store: Store, jobs: list[Job], other_nights: Iterable[int] = ()) -> dict[str, Any]:
    """What a job's own status does not say."""
    nights = {*other_nights, *(job.order.nightly_id for job in jobs if job.order.nightly_id)}
    return {"waits": reasons_to_wait(store, jobs), "findings": store.findings.of(sorted(nights))}
