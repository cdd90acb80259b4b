"""Every regression, open or closed."""

from typing import Literal

from fastapi import APIRouter, Request, Response

from ...core.results import Source
from ..parameters import TheStore, Word
from .rendering import PageRoute, render
from .state import PagedState, Pager, chosen_chip

router = APIRouter(route_class=PageRoute)

LISTED = 20


class RegressionsState(PagedState):
    chip: Word = ""
    source: Source | None = None
    status: Literal["open", "closed"] | None = None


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
        pager=Pager(window, found.total),
    )
