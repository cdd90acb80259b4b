"""The nightly runs, and one of them with its steps and regressions."""

from typing import get_args

from fastapi import APIRouter, Request, Response

from ...store.db.queries import Window, existing
from ...store.pool.jobs import StepStatus
from ..parameters import Id, TheStore, Word
from .regressions import remedies
from .rendering import PageRoute, render
from .state import PagedState, Pager, chosen_chip, known_chips

router = APIRouter(route_class=PageRoute)


class NightsState(PagedState):
    chip: Word = ""


class NightState(PagedState):
    status: StepStatus | None = None
    """Of the steps."""


@router.get("/nightly")
def nights_page(request: Request, store: TheStore) -> Response:
    state, chips = NightsState.of(request), known_chips(store)
    chip = chosen_chip(state.chip, chips)
    found = store.nightly.page(state.window(), chip or None)
    return render(
        "nights.html",
        state=state,
        chip=chip,
        chips=chips,
        nights=found.items,
        findings=store.findings.of([one.id for one in found.items]),
        pager=Pager(state.window(), found.total),
    )


@router.get("/nightly/{nightly_id}")
def night_page(nightly_id: Id, request: Request, store: TheStore) -> Response:
    state = NightState.of(request)
    night = existing(store.nightly.get(nightly_id), "nightly run", nightly_id)
    found = store.findings.of([night.id])[night.id]
    left_open = store.findings.regressions(found.open_ids)
    steps = store.nightly_steps.page(night.id, state.window(), state.status)
    return render(
        "night.html",
        state=state,
        night=night,
        found=found,
        report=store.nightly.report(night.id),
        left_open=left_open,
        closed=store.findings.regressions(found.closed_ids),
        remedies=remedies(request, store, left_open),
        counts={
            one: store.nightly_steps.page(night.id, Window(1), one).total for one in get_args(StepStatus)
        },
        steps=steps.items,
        pager=Pager(state.window(), steps.total),
    )
