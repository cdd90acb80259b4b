"""Two chips, or two toolchains, side by side."""

from collections import Counter, defaultdict
from collections.abc import Iterable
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


class Pair(NamedTuple):
    a: Served
    b: Served

    @property
    def speedup(self) -> float:
        """Of B over A. It means something only if both times are by one method."""
        return self.a.time_us / self.b.time_us


class Comparison(NamedTuple):
    orders: dict[str, list[Pair]]
    only_a: int
    only_b: int
    unlike: int
    """How many pairs were timed in two ways, and so have no ratio."""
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
    comparison = of_a.remember(_comparison, store, sides[a], sides[b], state.op, of_b.etag)
    pairs = comparison.orders[state.sort]
    pager = Pager(state.window(), len(pairs))
    shown = pairs[pager.window.offset : pager.last]
    stored = {one.id: one for one in store.listing.with_ids([score.id for pair in shown for score in pair])}
    return render(
        "compare.html",
        state=state.model_copy(update={"a": a, "b": b}),
        sides=sides,
        a=sides[a],
        b=sides[b],
        rows=[(stored[pair.a.id], stored[pair.b.id]) for pair in shown],
        pager=pager,
        **comparison._asdict(),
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


def _comparison(index: ChipIndex, store: Store, a: Scope, b: Scope, op: str, _etag_of_b: str) -> Comparison:
    """A's index remembers it. With B's ETag among the arguments, a change on either chip renews it."""
    of_a = {score.workload_key: score for score in current(index, a)}
    of_b = {score.workload_key: score for score in current(store.served.of(b.chip), b)}
    shared = [Pair(score, of_b[key]) for key, score in of_a.items() if key in of_b]
    pairs = [pair for pair in shared if op in ("", pair.a.op)]
    pairs.sort(key=lambda pair: (pair.a.op, pair.a.width, pair.a.rows, pair.a.workload_key))
    alike: list[Pair] = []
    unlike: list[Pair] = []
    for pair in pairs:
        (alike if (a.source, pair.a.method) == (b.source, pair.b.method) else unlike).append(pair)
    slower = sorted(alike, key=lambda pair: pair.speedup)
    return Comparison(
        orders={"workload": pairs, "slower": slower + unlike, "faster": slower[::-1] + unlike},
        only_a=len(of_a) - len(shared),
        only_b=len(of_b) - len(shared),
        unlike=len(unlike),
        operators=sorted({pair.a.op for pair in shared}),
        summary=_summary(alike, a) if alike else None,
    )


def _summary(pairs: list[Pair], scope: Scope) -> dict[str, object]:
    by_operator = defaultdict(list)
    for pair in pairs:
        by_operator[pair.a.op].append(pair.speedup)
    speedups = [one for group in by_operator.values() for one in group]
    means = {op: Mean.of(group) for op, group in sorted(by_operator.items())}
    return {
        "mean": Mean.of(speedups),
        "faster": sum(one > 1 + ALIKE for one in speedups),
        "slower": sum(1 / one > 1 + ALIKE for one in speedups),
        "alike": ALIKE,
        "operators": len(means),
        "chart": comparison_chart(means, scope.source),
    }
