"""One chip: is tuning paying off, what got worse, and where to look for the reasons."""

from collections import Counter
from heapq import nlargest, nsmallest
from typing import Any, Literal

from fastapi import APIRouter, Request, Response

from ...core.results import Source
from ...store import Store
from ...store.champions.served import ChipIndex, Served
from ...store.db.queries import Filter, Window
from ...store.demand.counts import MAX_WORKLOADS
from ...store.reports import scores as scoring
from ...store.reports.listing import Selection, is_ahead, is_behind
from ...store.reports.scores import Scope
from ..parameters import TheStore, Word
from .figures import Mean, speedup
from .heatmap import heat_map
from .production import Worth
from .rendering import PageRoute, render
from .state import State, chosen_chip

router = APIRouter(route_class=PageRoute)

LISTED = 5
MODELS_LISTED = 8
_EVERY_MODEL = Window(MAX_WORKLOADS)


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
    named = [one for one in scopes if chip in ("", one.chip) and state.source in (None, one.source)]
    scope = next((one for one in named if _serves_any(indexes[one.chip], one)), next(iter(named), None))
    if scope is None:
        waiting = store.demand.untuned(chip, "msprof", 1)
        return render("empty.html", chip=chip, source=state.source, has_others=bool(scopes), waiting=waiting)
    models = store.models.page(_EVERY_MODEL, scope.chip).items
    regressions = store.regressions.worst_first(scope.chip, scope.source)
    nights = store.nightly.page(Window(1), chip=scope.chip, source=scope.source).items
    return render(
        "overview.html",
        state=state,
        scope=scope,
        chips=chips,
        sources=[one.source for one in scopes if one.chip == scope.chip],
        models=models[:MODELS_LISTED],
        model_count=len(models),
        total=Worth.of(one.total for one in models),
        daily=Worth.of(one.daily for one in models),
        worth_of=Worth.of,
        coverage=store.demand.coverage(scope.chip),
        **indexes[scope.chip].remember(_speedups, store, scope, state.baseline),
        regressions=regressions[:LISTED],
        regression_count=len(regressions),
        night=nights[0] if nights else None,
        findings=store.findings.of([one.id for one in nights]),
        report=store.nightly.report(nights[0].id) if nights else None,
        failures=store.demand.failures(scope.chip, Window(LISTED)),
    )


def _serves_any(index: ChipIndex, scope: Scope) -> bool:
    return any(rungs for (source, _), rungs in index.ladders() if source == scope.source)


def _over_default(score: Served) -> float | None:
    return speedup(score.default_time_us, score.time_us)


def _over_vendor(score: Served) -> float | None:
    return speedup(score.vendor_time_us, score.time_us)


def _speedups(index: ChipIndex, store: Store, scope: Scope, baseline: str) -> dict[str, Any]:
    scores = scoring.current(index, scope)
    ahead = [score for score in scores if is_ahead(score.default_time_us, score.time_us)]
    gains = nlargest(LISTED, ahead, key=lambda score: _over_default(score) or 0)
    behind = [score for score in scores if is_behind(score.vendor_time_us, score.time_us)]
    retired = Selection(Filter(chip=scope.chip, source=scope.source), retired=True)
    furthest = nsmallest(LISTED, behind, key=lambda score: _over_vendor(score) or 1)
    return {
        "workloads": len(scores),
        "methods": Counter(score.method for score in scores if score.method),
        "over_default": Mean.of(map(_over_default, scores)),
        "over_vendor": Mean.of(map(_over_vendor, scores)),
        "heat": heat_map(scores, _over_vendor if baseline == "vendor" else _over_default),
        "gains": store.listing.with_ids([score.id for score in gains]),
        "ahead_count": len(ahead),
        "retired": 0 if scores else store.listing.page(retired, Window(1)).total,
        "behind_vendor": store.listing.with_ids([score.id for score in furthest]),
        "behind_count": len(behind),
    }
