"""Champions as CSV in which no text can become a formula."""

import csv
import io
import re
from collections.abc import Callable, Iterable, Iterator

from ...core.results import Champion
from ...core.values import spell
from ...store.champions.current import StoredChampion
from ...store.reports.listing import Listing, Selection
from .figures import speedup
from .rendering import operator_link

# Where the separator is a semicolon or a tab, a cell may also begin inside one of ours.
_FORMULA_START = re.compile(r"""(^|[;\t\r\n])(?=[\s"]*[-=+@\uff0d\uff1d\uff0b\uff20])""")

_COLUMNS: dict[str, Callable[[Champion], object]] = {
    "op": lambda one: one.workload.op,
    "dtype": lambda one: one.workload.dtype,
    "rows": lambda one: one.workload.rows,
    "width": lambda one: one.workload.width,
    "attrs": lambda one: spell(one.workload.attrs),
    "chip": lambda one: one.target.chip,
    "triton": lambda one: one.target.toolchain.triton,
    "cann": lambda one: one.target.toolchain.cann,
    "compiler": lambda one: one.target.toolchain.compiler,
    "kernel_hash": lambda one: one.target.kernel_hash,
    "source": lambda one: one.source,
    "config": lambda one: one.config.key,
    "time_us": lambda one: one.time_us,
    "default_time_us": lambda one: one.default_time_us,
    "vendor_time_us": lambda one: one.vendor_time_us,
    "host_time_us": lambda one: one.host_time_us,
    "speedup_over_default": lambda one: speedup(one.default_time_us, one.time_us),
    "speedup_over_vendor": lambda one: speedup(one.vendor_time_us, one.time_us),
}
# New columns go last, for those who read by position.
_LATER_COLUMNS = ("pinned", "updated_at", "method", "min_rows", "max_rows", "current", "operator_page")


def champions_csv(listing: Listing, selection: Selection, server_url: str) -> Iterator[str]:
    # The mark tells Excel that this is UTF-8.
    yield "\N{BYTE ORDER MARK}" + _lines([["id", *_COLUMNS, *_LATER_COLUMNS]])
    for batch in listing.batches(selection):
        current = listing.current_among(batch)
        yield _lines(_row(stored, stored.id in current, server_url.rstrip("/")) for stored in batch)


def _row(stored: StoredChampion, is_current: bool, server_url: str) -> list[object]:
    champion = stored.champion
    updated_at = stored.updated_at.isoformat(timespec="seconds")
    # That page shows only what is served.
    page = (
        ""
        if stored.retired
        else server_url + operator_link(champion.workload, champion.target, champion.source)
    )
    later = stored.pinned, updated_at, champion.method, *champion.suits, is_current, page
    return list(map(_cell, (stored.id, *(read(champion) for read in _COLUMNS.values()), *later)))


def _cell(value: object) -> object:
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, str):
        return _FORMULA_START.sub(r"\1'", value)
    return round(value, 4) if isinstance(value, float) else value


def _lines(rows: Iterable[list[object]]) -> str:
    text = io.StringIO()
    csv.writer(text).writerows(rows)
    return text.getvalue()
