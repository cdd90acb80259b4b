"""Two chips, or two toolchains, side by side."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from itertools import combinations
from typing import Literal, NamedTuple

from fastapi import APIRouter, Request, Response
from pydantic import Field

from ...core.errors import unknown
from ...core.results import is_estimate
from ...store import Store
from ...store.champions.served import ChipIndex, Served
from ...store.reports.scores import Scope, current, toolchain_scopes
from ..parameters import TheStore, Word
from .charts import comparison_chart
from .figures import Mean
from .rendering import PageRoute, render
from .state import PagedState, Pager

router = APIRouter(route_class=PageRoute)

ALIKE = 0.02
"""Times within this fraction of each other are counted as level."""


class CompareState(PagedState):
    a: str = Field(default="", max_length=1000)
    b: str = Field(default="", max_length=1000)
    op: Word = ""
    sort: Literal["slower", "faster", "workload"] = "slower"
    show: Literal["both", "faster", "slower", "no_ratio", "only_a", "only_b"] = "both"


class Pair(NamedTuple):
    a: Served
    b: Served

    @property
    def speedup(self) -> float:
        """Of B over A. It means something only if both times are by one method."""
        return self.a.time_us / self.b.time_us


Row = tuple[Served | None, Served | None]
"""A workload's champion on A and on B."""


class Comparison(NamedTuple):
    views: dict[str, Sequence[Row]]
    """The rows for each value of `show`, in the order that was asked for."""
    operators: list[str]
    summary: dict[str, object] | None
    """None where there are no ratios."""


@router.get("/compare")
def compare_page(request: Request, store: TheStore) -> Response:
    state = CompareState.of(request)
    indexes = store.served.by_chip()
    sides = _sides(indexes.values())
    for name in (state.a, state.b):
        if name and name not in sides:
            raise unknown("side", name, sides)
    if len(sides) < 2:
        return render("compare.html", sides=sides)
    a, b = _chosen(sides, state.a, state.b)
    of_a, of_b = indexes[sides[a].chip], indexes[sides[b].chip]
    comparison = of_a.remember(_comparison, store, sides[a], sides[b], state.op, state.sort, of_b.etag)
    view = comparison.views[state.show]
    pager = Pager(state.window(), len(view))
    shown = view[pager.window.offset : pager.last]
    ids = [score.id for row in shown for score in row if score]
    stored = {one.id: one for one in store.listing.with_ids(ids)}
    return render(
        "compare.html",
        state=state.model_copy(update={"a": a, "b": b}),
        sides=sides,
        a=sides[a],
        b=sides[b],
        rows=[[score and stored[score.id] for score in row] for row in shown],
        pager=pager,
        counts={name: len(rows) for name, rows in comparison.views.items()},
        operators=comparison.operators,
        summary=comparison.summary,
    )


def _sides(indexes: Iterable[ChipIndex]) -> dict[str, Scope]:
    """By their name in the URL. A chip with several toolchains is also a side as a whole."""
    scopes = [scope for index in indexes for scope in index.remember(toolchain_scopes)]
    toolchains = Counter((scope.chip, scope.source) for scope in scopes)
    sides = {}
    for scope in sorted(scopes, key=lambda one: (is_estimate(one.source), one.chip, one.source)):
        if toolchains[scope.chip, scope.source] > 1:
            sides[f"{scope.chip}/{scope.source}"] = Scope(scope.chip, scope.source)
        sides[f"{scope.chip}/{scope.source}/{scope.toolchain}"] = scope
    return sides


def _chosen(sides: dict[str, Scope], a: str, b: str) -> tuple[str, str]:
    """An open side is filled in: two toolchains of one chip if there are any, or else two chips."""
    if a and b:
        return a, b
    exact = [name for name, scope in sides.items() if scope.toolchain]
    pairs = (
        [(a or name, b or name) for name in exact if name != (a or b)] if a or b else combinations(exact, 2)
    )

    def distance(pair: tuple[str, str]) -> tuple[bool, bool]:
        first, second = sides[pair[0]], sides[pair[1]]
        return first.source != second.source, first.chip != second.chip

    return min(pairs, key=distance)


def _comparison(
    index: ChipIndex, store: Store, a: Scope, b: Scope, op: str, sort: str, _etag_of_b: str
) -> Comparison:
    """A's index remembers it. With B's ETag among the arguments, a change on either chip renews it."""
    sides = current(index, a), current(store.served.of(b.chip), b)
    of_a, of_b = (_by_workload(score for score in side if op in ("", score.op)) for side in sides)
    pairs = [Pair(score, of_b[key]) for key, score in of_a.items() if key in of_b]
    alike: list[Pair] = []
    unlike: list[Pair] = []
    for pair in pairs:
        (alike if (a.source, pair.a.method) == (b.source, pair.b.method) else unlike).append(pair)
    if sort != "workload":
        alike.sort(key=lambda pair: pair.speedup, reverse=sort == "faster")
    return Comparison(
        views={
            "both": pairs if sort == "workload" else alike + unlike,
            "faster": [pair for pair in alike if pair.speedup > 1 + ALIKE],
            "slower": [pair for pair in alike if 1 / pair.speedup > 1 + ALIKE],
            "no_ratio": unlike,
            "only_a": [(score, None) for key, score in of_a.items() if key not in of_b],
            "only_b": [(None, score) for key, score in of_b.items() if key not in of_a],
        },
        operators=sorted({score.op for side in sides for score in side}),
        summary=_summary(alike, a) if alike else None,
    )


def _by_workload(scores: Iterable[Served]) -> dict[str, Served]:
    ordered = sorted(scores, key=lambda one: (one.op, one.width, one.rows, one.workload_key))
    return {score.workload_key: score for score in ordered}


def _summary(pairs: list[Pair], scope: Scope) -> dict[str, object]:
    by_operator = defaultdict(list)
    for pair in pairs:
        by_operator[pair.a.op].append(pair.speedup)
    means = {op: Mean.of(group) for op, group in sorted(by_operator.items())}
    return {
        "mean": Mean.of(pair.speedup for pair in pairs),
        "alike": ALIKE,
        "operators": len(means),
        "chart": comparison_chart(means, scope.source),
    }
