"""One champion, with the evidence that it is the best config for its workload."""

from fastapi import APIRouter, Request, Response
from pydantic import Field

from ...core.chips import CHIPS
from ...core.curl import curl_line, curl_of
from ...core.diagnosis import BOUND_BY
from ...core.results import Champion
from ...core.serving import Wanted
from ...store import Store
from ...store.champions.current import StoredChampion
from ...store.champions.regressions import TIMED_EVENTS, Regression
from ...store.db.queries import NotFound, Window, existing
from ...store.reports.evidence import MAX_EVENTS, MAX_TRIALS
from ..parameters import MAX_INTEGER, Id, TheStore
from . import charts
from .findings import Outcomes, contenders, target_changes
from .rendering import PageRoute, render
from .state import PagedState, Pager

router = APIRouter(route_class=PageRoute)

RUNS_A_PAGE = 10


class WorkloadState(PagedState):
    """`page` is of the list of runs."""

    run: int | None = Field(default=None, ge=1, le=MAX_INTEGER)
    """Shows the search of this run alone."""


@router.get("/champions/{champion_id}")
def workload_page(champion_id: Id, request: Request, store: TheStore) -> Response:
    state = WorkloadState.of(request)
    stored = existing(store.champions.get(champion_id), "champion", champion_id)
    champion = stored.champion
    if state.run and not _is_run_of(store, state.run, champion):
        raise NotFound(f"champion {champion_id} has no run {state.run}")
    relatives = store.evidence.relatives(champion.workload)
    on_chip = store.evidence.relatives(champion.workload, champion.target.chip)
    lineage = {one.id: one for one in (*on_chip, stored) if one.champion.source == champion.source}
    current = store.listing.current_among([*relatives, *lineage.values()])
    rivals = contenders(champion)
    return render(
        "workload.html",
        state=state,
        stored=stored,
        champion=champion,
        chip=CHIPS.get(champion.target.chip),
        current=current,
        successor=next((one for one in lineage.values() if one.id in current - {stored.id}), None),
        regressions=_regressions(store, stored, stored.id in current),
        bound_by=BOUND_BY,
        contenders=rivals,
        race_chart=charts.race_chart(rivals, champion.source),
        relatives=[one for one in relatives if one.id != stored.id],
        **_request(store, stored, request),
        **_search(store, stored, state),
        **_history(store, champion, lineage),
    )


def _is_run_of(store: Store, run_id: int, champion: Champion) -> bool:
    run = store.runs.get(run_id)
    subject = (champion.workload, champion.target, champion.source)
    return run is not None and (run.workload, run.target, run.source) == subject


def _regressions(store: Store, stored: StoredChampion, is_current: bool) -> list[Regression]:
    """Those on its target, and those that it had on a newer one where it is still served."""
    champion = stored.champion
    found = store.regressions.of_every_method(champion.workload, champion.target.chip, champion.source)
    return [
        one
        for one in found
        if store.regressions.bears_on(one, champion.target) or (is_current and one.champion_id == stored.id)
    ]


def _request(store: Store, stored: StoredChampion, request: Request) -> dict[str, object]:
    """A command that fetches this champion and no other."""
    champion, target = stored.champion, stored.champion.target
    wanted = Wanted(target.kernel_hash, **vars(target.toolchain))
    found = store.served.of(target.chip).best(champion.workload, wanted)
    served_id = found[0].id if found else None
    url, with_token = str(request.base_url), bool(request.app.state.settings.client_token)
    if served_id == stored.id:
        curl = curl_line(champion, url, with_token=with_token, with_target=True)
    else:
        curl = curl_of(url, f"/v1/champions/{stored.id}", with_token=with_token)
    return {"curl": curl, "served_id": served_id}


def _search(store: Store, stored: StoredChampion, state: WorkloadState) -> dict[str, object]:
    champion = stored.champion
    search = store.evidence.search(champion, state.run)
    outcomes = Outcomes.of(search, champion, store.bans.of(champion.workload, champion.target))
    race_id = state.run or stored.run_id
    race = store.trials.page(race_id, Window(MAX_TRIALS), phase="race").items if race_id else []
    runs = store.evidence.runs(champion, state.window(RUNS_A_PAGE))
    return {
        "search": search,
        "outcomes": outcomes,
        "finalists": sorted((one.trial for one in race), key=lambda trial: trial.time_us or float("inf")),
        "race_run": store.runs.get(race_id) if race_id else None,
        "runs": runs.items,
        "pager": Pager(state.window(RUNS_A_PAGE), runs.total),
        "search_axes": charts.search_axes(outcomes, champion),
        "search_chart": charts.search_chart(outcomes, champion),
        "progress_chart": charts.progress_chart(outcomes, champion, search.method),
    }


def _history(store: Store, champion: Champion, lineage: dict[int, StoredChampion]) -> dict[str, object]:
    """Across the chip's toolchains and kernel versions, and never across sources."""
    readings = store.evidence.readings(list(lineage))
    changes = target_changes(list(lineage.values()), readings)
    timed = [one for one in readings if one.kind in TIMED_EVENTS]
    return {
        "timed": timed,
        "lineage": lineage,
        "readings": readings,
        "history_has_two_methods": len({reading.method for reading in timed}) > 1,
        "history_is_cut": len(readings) == MAX_EVENTS,
        "history_chart": charts.history_chart(timed, list(lineage.values()), changes, champion.source),
    }
