"""Every regression, open or closed, and the commands that close one."""

from collections.abc import Sequence
from typing import Literal, NamedTuple

from fastapi import APIRouter, Request, Response

from ...core.results import Source
from ...store import Store
from ...store.champions.pins import Earlier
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
    restores: Earlier | None
    why_not: str | None
    """Why no rollback is offered."""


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
    found = {}
    for one in (one for one in regressions if one.resolution is None):
        accept = command(request, f"regressions --accept {one.id}")
        # After an upgrade, the champion that was found slow is the old target's, which is not slow there.
        served = store.champions.find(one.workload, one.target, one.source)
        earlier = store.pins.earlier(served.id, one.opened_at, one.method) if served else None
        if not served:
            why_not = "The toolchain on which it is slow has no champion of its own yet."
        elif served.champion.config != one.latest_config and served.updated_at > one.opened_at:
            why_not = f"{served.champion.config.key} is served now. The next nightly run times it."
        elif not earlier:
            why_not = "This champion has had no other config that is still usable."
        elif earlier.config in (one.config, one.latest_config):
            why_not = "The previous config is the one that was found slow."
        else:
            found[one.id] = Remedy(accept, command(request, f"rollback --id {served.id}"), earlier, None)
            continue
        found[one.id] = Remedy(accept, None, None, why_not)
    return found
