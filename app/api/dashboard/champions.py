"""The list of champions, as a page and as a file."""

import re
from typing import Literal

from fastapi import APIRouter, Request, Response
from fastapi.responses import StreamingResponse
from pydantic import Field

from ...core.errors import InputError, quoted
from ...core.results import Method, Source
from ...core.values import FLOAT_DTYPES, parse_dtype
from ...store.db.queries import Filter
from ...store.reports.listing import Selection, SortKey, Span
from ..parameters import TheStore, Word
from .rendering import HEADERS, PageRoute, render
from .spreadsheet import champions_csv
from .state import PagedState, Pager, chosen_chip

router = APIRouter(route_class=PageRoute)

_SPAN = re.compile(r"([0-9]{1,18})(?:\s*[-\u2013]\s*([0-9]{1,18}))?")


class ChampionsState(PagedState):
    q: Word = ""
    workload: str = Field(default="", max_length=2000)
    chip: Word = ""
    op: Word = ""
    dtype: Word = ""
    source: Source | None = None
    method: Method | None = None
    rows: Word = ""
    width: Word = ""
    targets: Literal["all", "current"] = "all"
    sort: SortKey = "workload"
    order: Literal["asc", "desc"] = "asc"

    def selection(self, chips: list[str]) -> Selection:
        only = Filter(
            workload_key=self.workload or None,
            op=self.op or None,
            dtype=parse_dtype(self.dtype) if self.dtype else None,
            chip=chosen_chip(self.chip, chips) or None,
            source=self.source,
            method=self.method,
        )
        return Selection(
            only,
            words=tuple(self.q.replace("\N{MULTIPLICATION SIGN}", "x").split()),
            rows=_span("rows", self.rows),
            width=_span("width", self.width),
            current_only=self.targets == "current",
            sort=self.sort,
            descending=self.order == "desc",
        )


@router.get("/champions")
def champions_page(request: Request, store: TheStore) -> Response:
    state = ChampionsState.of(request)
    chips = list(store.served.by_chip())
    selection = state.selection(chips)
    found = store.listing.page(selection, state.window())
    return render(
        "champions.html",
        state=state,
        only=selection.only,
        chips=chips,
        operators=store.listing.operators(),
        dtypes=FLOAT_DTYPES,
        champions=found.items,
        pager=Pager(state.window(), found.total),
    )


@router.get("/champions.csv")
def champions_file(request: Request, store: TheStore) -> Response:
    selection = ChampionsState.of(request).selection(list(store.served.by_chip()))
    headers = {**HEADERS, "Content-Disposition": 'attachment; filename="champions.csv"'}
    return StreamingResponse(champions_csv(store.listing.batches(selection)), 200, headers, "text/csv")


def _span(name: str, typed: str) -> Span | None:
    if not typed:
        return None
    match = _SPAN.fullmatch(typed)
    if not match:
        raise InputError(
            f"{name} must be a number or a range, such as 4096 or 1024-8192, not {quoted(typed)}"
        )
    ends = int(match[1]), int(match[2] or match[1])
    return min(ends), max(ends)
