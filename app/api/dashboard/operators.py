"""The operators that have champions, and one operator and width along the row count."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Annotated, Any

from fastapi import APIRouter, Path, Request, Response
from pydantic import Field

from ...core.catalogue import canonical_name, spec_of
from ...core.errors import quoted, unknown
from ...core.results import Source, is_estimate
from ...core.serving import Ladder
from ...core.target import Target
from ...core.values import dtype_name
from ...core.workload import MAX_WIDTH
from ...store.champions.served import ChipIndex, Served
from ...store.db.queries import NotFound
from ..parameters import TheStore, Word
from .breakpoints import rows_chart, served_beside
from .rendering import PageRoute, curve_link, render
from .state import PagedState, Pager, State, chosen_chip

router = APIRouter(route_class=PageRoute)


class OperatorsState(State):
    chip: Word = ""


class OperatorState(PagedState):
    """What is left out is taken from the curve that ranks first."""

    chip: Word = ""
    width: int | None = Field(default=None, ge=1, le=MAX_WIDTH)
    dtype: Word = ""
    attrs: str = Field(default="", max_length=2000)
    source: Source | None = None
    toolchain: str = Field(default="", max_length=2000)
    kernel: Word = ""


@dataclass(frozen=True)
class Curve:
    """One family's champions on one target and source. No line joins the times of two."""

    op: str
    dtype: str
    width: int
    attrs: str
    source: Source
    target: Target
    ladder: Ladder[Served]

    @property
    def rank(self) -> tuple[bool, bool, int]:
        """Measurements first, then those without attributes, then the pinned or the latest."""
        return is_estimate(self.source), bool(self.attrs), -max(rung[1] for rung in self.ladder)

    @property
    def address(self) -> str:
        return curve_link(self.op, self.dtype, self.width, self.attrs, self.target, self.source)

    def is_named_by(self, state: OperatorState) -> bool:
        return (
            state.width in (None, self.width)
            and (not state.dtype or self.dtype in (state.dtype, dtype_name(state.dtype)))
            and state.attrs in ("", self.attrs)
            and state.source in (None, self.source)
            and state.toolchain in ("", str(self.target.toolchain))
            and state.kernel in ("", self.target.kernel_hash)
        )


@router.get("/operators")
def operators_page(request: Request, store: TheStore) -> Response:
    state, indexes = OperatorsState.of(request), store.served.by_chip()
    chip = chosen_chip(state.chip, indexes)
    widths: dict[str, set[int]] = defaultdict(set)
    for index in (one for one in indexes.values() if chip in ("", one.chip)):
        for op, curves in index.remember(_curves).items():
            widths[op].update(one.width for one in curves)
    operators = [(op, spec_of(op, import_plugins=True).label, sorted(widths[op])) for op in sorted(widths)]
    return render("operators.html", chip=chip, chips=list(indexes), operators=operators)


@router.get("/operators/{typed:path}")
def operator_page(typed: Annotated[Word, Path()], request: Request, store: TheStore) -> Response:
    state, indexes = OperatorState.of(request), store.served.by_chip()
    if not typed:
        return operators_page(request, store)
    chip = chosen_chip(state.chip, indexes)
    of_chips = [index.remember(_curves) for index in indexes.values()]
    known = sorted({op for curves in of_chips for op in curves})
    op = typed if typed in known else canonical_name(typed.rstrip("/"))
    if op not in known:
        raise NotFound(str(unknown("tuned operator", typed, known)))
    curves = sorted((one for found in of_chips for one in found.get(op, ())), key=lambda one: one.rank)
    shown = next((one for one in curves if chip in ("", one.target.chip) and one.is_named_by(state)), None)
    if shown is None:
        raise NotFound(f"{op} has champions, but none for {quoted(request.url.query)}")
    champions = [one for _, _, one in shown.ladder]
    parts = served_beside(champions[0], indexes[shown.target.chip])
    window = state.window()
    return render(
        "operator.html",
        state=state,
        curve=shown,
        label=spec_of(op, import_plugins=True).label,
        switches=_switches(curves, shown),
        chart=rows_chart(champions, parts, shown.source),
        stretches=parts,
        knobs=list(dict.fromkeys(name for one in parts for name in one.config or ())),
        champions=champions[window.offset :][: window.limit],
        has_two_methods=len({one.method for one in champions}) > 1,
        pager=Pager(window, len(champions)),
    )


def _curves(index: ChipIndex) -> dict[str, list[Curve]]:
    found = defaultdict(list)
    for family, ladders in index.families().items():
        for (source, target), ladder in ladders.items():
            if ladder:
                one = ladder[0][2]
                dtype, _, attrs = family.removeprefix(f"{one.op} ").partition(f" Mx{one.width}")
                found[one.op].append(Curve(one.op, dtype, one.width, attrs.strip(), source, target, ladder))
    return dict(found)


def _switches(curves: Sequence[Curve], shown: Curve) -> dict[str, list[tuple[str, str, bool]]]:
    """Each offers what exists under the choices before it, and keeps as many later ones as it can."""
    labels: dict[str, Callable[[Curve], Any]] = {
        "Chip": lambda one: one.target.chip,
        "Width": lambda one: one.width,
        "Dtype": lambda one: one.dtype,
        "Attributes": lambda one: one.attrs or "defaults",
        "Source": lambda one: one.source,
        "Toolchain": lambda one: str(one.target.toolchain),
        "Kernel": lambda one: one.target.kernel_hash,
    }
    left = sorted(curves, key=lambda one: [label(one) != label(shown) for label in labels.values()])
    switches = {}
    for name, label in labels.items():
        nearest = {label(one): one for one in reversed(left)}
        if len(nearest) > 1:
            switches[name] = [
                (nearest[one].address, str(one), one == label(shown)) for one in sorted(nearest)
            ]
        left = [one for one in left if label(one) == label(shown)]
    return switches
