"""One chip: is tuning paying off, what got worse, and where to look for the reasons."""

from collections import Counter
from heapq import nlargest, nsmallest
from typing import Any, Literal

from fastapi import APIRouter, Request, Response

from ...core.results import Source
from ...store import Store
from ...store.champions.served import ChipIndex, Served
from ...store.db.queries import Window
from ...store.reports import scores as scoring
from ...store.reports.scores import Scope
from ..parameters import TheStore, Word
from .figures import Mean, speedup
from .heatmap import heat_map
from .rendering import PageRoute, render
from .state import State, chosen_chip

router = APIRouter(route_class=PageRoute)

LISTED = 5


class OverviewState(State):
    chip: Word = ""
    source: Source | None = None
    baseline: Literal["default", "vendor"] = "default"


@router.get("/")
def overview_page(request: Request, store: TheStore) -> Response:
    state = OverviewState.of(request)
    indexes = store.served.by_chip()
    scopes = scoring.scopes(indexes.values())
    chips = sorted({scope.chip for scope in scopes})
    chip = chosen_chip(state.chip, chips)
    scope = next(
        (one for one in scopes if chip in ("", one.chip) and state.source in (None, one.source)), None
    )
    if scope is None:
        return render("empty.html", chip=chip, source=state.source, has_others=bool(scopes))
    regressions = store.regressions.worst_first(scope.chip, scope.source)
    nights = store.nightly.page(Window(1), chip=scope.chip, source=scope.source).items
    return render(
        "overview.html",
        state=state,
        scope=scope,
        chips=chips,
        sources=[one.source for one in scopes if one.chip == scope.chip],
        coverage=store.demand.coverage(scope.chip),
        **indexes[scope.chip].remember(_speedups, store, scope, state.baseline),
        regressions=regressions[:LISTED],
        regression_count=len(regressions),
        night=nights[0] if nights else None,
        report=store.nightly.report(nights[0].id) if nights else None,
        failures=store.demand.failures(scope.chip, Window(LISTED)),
    )


def _over_default(score: Served) -> float | None:
    return speedup(score.default_time_us, score.time_us)


def _over_vendor(score: Served) -> float | None:
    return speedup(score.vendor_time_us, score.time_us)


def _speedups(index: ChipIndex, store: Store, scope: Scope, baseline: str) -> dict[str, Any]:
    scores = scoring.current(index, scope)
    gains = nlargest(LISTED, scores, key=lambda score: _over_default(score) or 0)
    behind = [score for score in scores if round(_over_vendor(score) or 1, 2) < 1]
    furthest = nsmallest(LISTED, behind, key=lambda score: _over_vendor(score) or 1)
    return {
        "workloads": len(scores),
        "methods": Counter(score.method for score in scores if score.method),
        "over_default": Mean.of(map(_over_default, scores)),
        "over_vendor": Mean.of(map(_over_vendor, scores)),
        "heat": heat_map(scores, _over_vendor if baseline == "vendor" else _over_default),
        "gains": store.listing.with_ids([score.id for score in gains]),
        "behind_vendor": store.listing.with_ids([score.id for score in furthest]),
        "behind_count": len(behind),
    }
