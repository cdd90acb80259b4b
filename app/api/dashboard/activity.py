"""Jobs, workers, nightly runs and untuned demand. The page fetches itself again to stay current."""

from fastapi import APIRouter, Request, Response

from ...store.db.queries import Window
from ...store.pool.jobs import JobStatus
from ..parameters import TheStore, Word
from .rendering import PageRoute, render
from .state import PagedState, Pager, chosen_chip

router = APIRouter(route_class=PageRoute)

JOBS = 20
WORKERS = 200
NIGHTS = 5
DEMAND_OF_EACH_CHIP = 8
DEMAND_OF_ONE_CHIP = 100


class ActivityState(PagedState):
    chip: Word = ""
    status: JobStatus | None = None


@router.get("/activity")
def activity_page(request: Request, store: TheStore) -> Response:
    state = ActivityState.of(request)
    pool = store.workers.page(Window(WORKERS))
    chips = sorted(
        {*store.served.by_chip(), *store.demand.chips(), *(one.environment.chip for one in pool.items)}
    )
    chip = chosen_chip(state.chip, chips) or None
    jobs = store.jobs.page(state.window(JOBS), state.status, chip)
    listed = DEMAND_OF_EACH_CHIP if not chip and len(chips) > 1 else DEMAND_OF_ONE_CHIP
    # Demand that names no chip is tuned or untuned on each chip separately.
    demand = {
        one: store.demand.untuned(one, "msprof", listed + 1) for one in ([chip] if chip else chips or [""])
    }
    return render(
        "activity.html",
        state=state,
        chip=chip,
        chips=chips,
        counts=store.jobs.counts(chip),
        jobs=jobs.items,
        pager=Pager(state.window(JOBS), jobs.total),
        workers=store.workers.page(Window(WORKERS), chip) if chip else pool,
        nights=store.nightly.page(Window(NIGHTS), chip).items,
        demand={one: waiting for one, waiting in demand.items() if waiting},
        demand_listed=listed,
    )
