"""Every regression, open or closed, and the commands that close one."""

from collections.abc import Sequence
from typing import Literal, NamedTuple

from fastapi import APIRouter, Request, Response

from ...core.results import Source
from ...store import Store
from ...store.champions.regressions import Regression
from ..parameters import TheStore, Word
from .rendering import PageRoute, command, render
from .state import PagedState, Pager, chosen_chip

router = APIRouter(route_class=PageRoute)

LISTED = 20


class RegressionsState(PagedState):
    chip: Word = ""
    source: Source | None = None
    status: Literal["open", "closed"] | None = None


class Remedy(NamedTuple):
    accept: str
    roll_back: str | None
    """None if the champion has had no other config."""


@router.get("/regressions")
def regressions_page(request: Request, store: TheStore) -> Response:
    state = RegressionsState.of(request)
    chips = list(store.served.by_chip())
    chip = chosen_chip(state.chip, chips)
    is_open = state.status == "open" if state.status else None
    window = state.window(LISTED)
    found = store.regressions.page(window, chip or None, state.source, is_open=is_open)
    return render(
        "regressions.html",
        state=state,
        chip=chip,
        chips=chips,
        regressions=found.items,
        remedies=remedies(request, store, found.items),
        pager=Pager(window, found.total),
    )


def remedies(request: Request, store: Store, regressions: Sequence[Regression]) -> dict[int, Remedy]:
    """By id, for the open ones."""
    # After an upgrade, the champion that was found slow is the old target's. The new one's is now served.
    champions = {}
    for one in regressions:
        if one.resolution is None:
            served = store.champions.find(one.workload, one.target, one.source)
            champions[one.id] = served.id if served else one.champion_id
    reversible = store.findings.with_earlier_config(list(champions.values()))
    return {
        regression_id: Remedy(
            command(request, f"regressions --accept {regression_id}"),
            command(request, f"rollback --id {champion_id}") if champion_id in reversible else None,
        )
        for regression_id, champion_id in champions.items()
    }
