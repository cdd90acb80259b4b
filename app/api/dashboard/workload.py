"""One champion, with the evidence that it is the best config for its workload."""

from fastapi import APIRouter, Request, Response
from pydantic import Field

from ...core.chips import CHIPS
from ...core.curl import curl_line
from ...core.results import Champion
from ...store import Store
from ...store.champions.records import StoredChampion
from ...store.db.queries import NotFound, Window, existing
from ...store.reports.evidence import MAX_EVENTS
from ..parameters import MAX_INTEGER, Id, TheStore
from . import charts
from .findings import Outcomes, contenders, target_changes
from .rendering import PageRoute, render
from .state import State

router = APIRouter(route_class=PageRoute)


class WorkloadState(State):
    run: int | None = Field(default=None, ge=1, le=MAX_INTEGER)
    """Shows the search of this run alone."""


@router.get("/champions/{champion_id}")
def workload_page(champion_id: Id, request: Request, store: TheStore) -> Response:
    state = WorkloadState.of(request)
    stored = existing(store.champions.get(champion_id), "champion", champion_id)
    champion = stored.champion
    if state.run and not _is_run_of(store, state.run, champion):
        raise NotFound(f"champion {champion_id} has no run {state.run}")
    search = store.evidence.search(champion, state.run)
    outcomes = Outcomes.of(search.attempts)
    race = store.trials.page(stored.run_id, Window(20), phase="race").items if stored.run_id else []
    race_run = store.runs.get(stored.run_id) if stored.run_id else None
    rivals = contenders(champion)
    return render(
        "workload.html",
        state=state,
        stored=stored,
        champion=champion,
        chip=CHIPS.get(champion.target.chip),
        regressions=store.regressions.of_every_method(
            champion.workload, champion.target.chip, champion.source
        ),
        contenders=rivals,
        finalists=sorted((one.trial for one in race), key=lambda trial: trial.time_us or float("inf")),
        finalists_method=race_run and race_run.method,
        search=search,
        outcomes=outcomes,
        race_chart=charts.race_chart(rivals, champion.source),
        search_chart=charts.search_chart(outcomes, champion),
        progress_chart=charts.progress_chart(outcomes, champion, search.method),
        relatives=[one for one in store.evidence.relatives(champion.workload) if one.id != stored.id],
        curl=curl_line(
            champion,
            str(request.base_url),
            with_token=bool(request.app.state.settings.client_token),
            with_target=True,
        ),
        **_history(store, stored),
    )


def _is_run_of(store: Store, run_id: int, champion: Champion) -> bool:
    run = store.runs.get(run_id)
    subject = (champion.workload, champion.target, champion.source)
    return run is not None and (run.workload, run.target, run.source) == subject


def _history(store: Store, stored: StoredChampion) -> dict[str, object]:
    """Across the chip's toolchains and kernel versions, and never across sources."""
    champion = stored.champion
    on_chip = store.evidence.relatives(champion.workload, champion.target.chip)
    lineage = {one.id: one for one in (*on_chip, stored) if one.champion.source == champion.source}
    readings = store.evidence.readings(list(lineage))
    changes = target_changes(list(lineage.values()), readings)
    return {
        "lineage": lineage,
        "readings": readings,
        "history_has_two_methods": len({reading.method for reading in readings}) > 1,
        "history_is_cut": len(readings) == MAX_EVENTS,
        "history_chart": charts.history_chart(readings, list(lineage.values()), changes, champion.source),
    }
