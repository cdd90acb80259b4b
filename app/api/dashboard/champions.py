"""The list of champions, as a page and as a file."""

from typing import Literal

from fastapi import APIRouter, Request, Response
from fastapi.responses import StreamingResponse
from pydantic import Field

from ...core.errors import InputError
from ...core.results import Method, Source
from ...core.values import dtype_name
from ...store.db.queries import Filter
from ...store.reports.listing import Result, Selection, SortKey
from ...store.reports.words import split_words
from ..parameters import TheStore, Word
from .rendering import HEADERS, PageRoute, render
from .spans import parse_span
from .spreadsheet import champions_csv
from .state import PagedState, Pager, chosen_chip

router = APIRouter(route_class=PageRoute)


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
    result: Result | None = None
    targets: Literal["all", "current", "retired"] = "all"
    sort: SortKey = "workload"
    order: Literal["asc", "desc"] = "asc"

    def selection(self, chips: list[str]) -> Selection:
        only = Filter(
            workload_key=self.workload or None,
            op=self.op or None,
            dtype=dtype_name(self.dtype) or None,
            chip=chosen_chip(self.chip, chips) or None,
            source=self.source,
            method=self.method,
        )
        return Selection(
            only,
            words=split_words(self.q),
            rows=parse_span("rows", self.rows),
            width=parse_span("width", self.width),
            current_only=self.targets == "current",
            sort=self.sort,
            descending=self.order == "desc",
            result=self.result,
            retired=self.targets == "retired",
            chips=tuple(chips),
        )


@router.get("/champions")
def champions_page(request: Request, store: TheStore) -> Response:
    state = ChampionsState.of(request)
    chips, dtypes = list(store.served.by_chip()), store.listing.dtypes()
    form = {"state": state, "chips": chips, "dtypes": dtypes, "operators": store.listing.operators()}
    try:
        selection = store.listing.widened(state.selection(chips))
    except InputError as error:
        # The form stays as it was typed, so that one field can be corrected.
        return render("champions.html", 422, **form, only=state, problem=str(error))
    found = store.listing.page(selection, state.window())
    return render(
        "champions.html",
        **form,
        only=selection.only,
        problem=None,
        by_range=selection.by_range,
        champions=found.items,
        current=store.listing.current_among(found.items),
        pager=Pager(state.window(), found.total),
    )


@router.get("/champions.csv")
def champions_file(request: Request, store: TheStore) -> Response:
    selection = ChampionsState.of(request).selection(list(store.served.by_chip()))
    lines = champions_csv(store.listing, store.listing.widened(selection), str(request.base_url))
    headers = {**HEADERS, "Content-Disposition": 'attachment; filename="champions.csv"'}
    return StreamingResponse(lines, 200, headers, "text/csv")
