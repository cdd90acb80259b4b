"""What production calls: the models and what they saved, their calls, the demand, and failed configs."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal, cast, get_args

from fastapi import APIRouter, Request, Response

from ...core.results import Source
from ...core.usage import Ran
from ...store import Store
from ...store.reports.models import Basis, Saving, Tally
from ..parameters import TheStore, Word
from .rendering import PageRoute, render
from .state import PagedState, Pager, chosen_chip, known_chips

router = APIRouter(route_class=PageRoute)

Kind = Literal["measured", "estimate", "untuned", "stale", "vendor", "unknown"]
"""What calls ran. Where tuning exists but not for their toolchain, they are stale and not untuned."""
_LACKS: dict[str | None, Source] = {"unmeasured": "msprof", "none": "estimate"}
_TUNED_ELSEWHERE = ("other_toolchain", "other_kernel")


def kind_of(ran: str | None, why: str | None = None) -> Kind:
    if ran == "default":
        return "stale" if why in _TUNED_ELSEWHERE else "untuned"
    return cast(Kind, ran) if ran in get_args(Ran) else "unknown"


@dataclass(frozen=True)
class Worth:
    """The tallies of one or more models, summed."""

    calls: float
    kinds: dict[Kind, float]
    savings: dict[Basis, Saving]
    earlier_calls: float

    @classmethod
    def of(cls, tallies: Iterable[Tally]) -> "Worth":
        kinds: dict[Kind, float] = dict.fromkeys(get_args(Kind), 0)
        savings: dict[Basis, Counter[str]] = {basis: Counter() for basis in get_args(Basis)}
        earlier = 0.0
        for tally in tallies:
            earlier += tally.earlier_calls
            for ran, calls in tally.ran.items():
                kinds[kind_of(ran)] += 0 if ran == "default" else calls
            for why, calls in tally.why_default.items():
                kinds[kind_of("default", why)] += calls
            for basis, saving in tally.savings.items():
                savings[basis].update(vars(saving))
        summed = {basis: Saving(**sums) for basis, sums in savings.items()}
        return cls(sum(kinds.values()), kinds, summed, earlier)

    @property
    def basis(self) -> Basis | None:
        """The most reliable one that has a saving."""
        return next((basis for basis, saving in self.savings.items() if saving.calls), None)

    def share(self, kind: Kind) -> float:
        return self.kinds[kind] / self.calls if self.calls else 0


class ChipState(PagedState):
    chip: Word = ""


class CallsState(ChipState):
    model: Word = ""
    unnamed: bool = False
    """Selects the calls that name no model."""
    ran: Kind | None = None


class DemandState(ChipState):
    champion: Literal["unmeasured", "none"] | None = None


@router.get("/models")
def models_page(request: Request, store: TheStore) -> Response:
    state, chips = ChipState.of(request), known_chips(store)
    chip = chosen_chip(state.chip, chips)
    found = store.models.page(state.window(), chip or None)
    pager = Pager(state.window(), found.total)
    return render(
        "models.html", state=state, chip=chip, chips=chips, models=found.items, worth_of=Worth.of, pager=pager
    )


@router.get("/calls")
def calls_page(request: Request, store: TheStore) -> Response:
    state, chips = CallsState.of(request), known_chips(store)
    chip = _one_chip(store, state.chip, chips)
    shares = [
        one
        for one in store.demand.today(chip, by_model=True)
        if (state.model in ("", one.model) and not (state.unnamed and one.model))
        and state.ran in (None, kind_of(one.ran, one.why))
    ]
    window = state.window()
    shown = shares[window.offset :][: window.limit]
    return render(
        "calls.html",
        state=state,
        chip=chip,
        chips=chips,
        calls=sum(one.calls for one in shares),
        shares=shown,
        notes=store.demand.notes(chip, (one.workload for one in shown)),
        pager=Pager(window, len(shares)),
    )


@router.get("/demand")
def demand_page(request: Request, store: TheStore) -> Response:
    state, chips = DemandState.of(request), known_chips(store)
    chip = _one_chip(store, state.chip, chips)
    found = store.demand.page(chip or None, state.window(), untuned_for=_LACKS.get(state.champion))
    pager = Pager(state.window(), found.total)
    notes = store.demand.notes(chip or None, (one.workload for one in found.items))
    shown = {"demand": found.items, "notes": notes}
    return render("demand.html", state=state, chip=chip, chips=chips, pager=pager, **shown)


@router.get("/failures")
def failures_page(request: Request, store: TheStore) -> Response:
    state, chips = ChipState.of(request), known_chips(store)
    chip = chosen_chip(state.chip, chips)
    found = store.demand.failures(chip or None, state.window())
    pager = Pager(state.window(), found.total)
    return render("failures.html", state=state, chip=chip, chips=chips, failures=found.items, pager=pager)


def _one_chip(store: Store, typed: str, chips: list[str]) -> str:
    """Demand that names no chip is tuned or untuned on each chip separately, so no list spans chips."""
    return chosen_chip(typed, chips) or next(iter([*store.demand.chips(), *chips]), "")
