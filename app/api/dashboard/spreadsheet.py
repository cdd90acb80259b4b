"""Champions as CSV in which no text can become a formula."""

import csv
import io
import re
from collections.abc import Callable, Iterable, Iterator

from ...core.results import Champion
from ...core.values import spell
from ...store.champions.records import StoredChampion
from .figures import speedup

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


def champions_csv(batches: Iterable[list[StoredChampion]]) -> Iterator[str]:
    # The mark tells Excel that this is UTF-8.
    yield "\N{BYTE ORDER MARK}" + _lines([["id", *_COLUMNS, "pinned", "updated_at", "method"]])
    for batch in batches:
        yield _lines(map(_row, batch))


def _row(stored: StoredChampion) -> list[object]:
    cells = (_cell(read(stored.champion)) for read in _COLUMNS.values())
    updated_at = stored.updated_at.isoformat(timespec="seconds")
    # New columns go last, for those who read by position.
    return [stored.id, *cells, str(stored.pinned).lower(), updated_at, stored.champion.method]


def _cell(value: object) -> object:
    if isinstance(value, str):
        return _FORMULA_START.sub(r"\1'", value)
    return round(value, 4) if isinstance(value, float) else value


def _lines(rows: Iterable[list[object]]) -> str:
    text = io.StringIO()
    csv.writer(text).writerows(rows)
    return text.getvalue()
