"""Champions as people browse them: searched, sorted and paged."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Literal

from sqlalchemy import ColumnElement, Select, func, or_, select

from ..champions.records import StoredChampion, read_stored
from ..db.database import Database
from ..db.queries import EVERYTHING, Filter, Page, Window, fetch_page
from ..db.tables import IS_SERVED, champions
from .scores import is_current

SortKey = Literal["workload", "chip", "time", "default", "vendor", "updated"]
"""`default` and `vendor` are the speedups over those two."""
Span = tuple[int, int]
"""The least and the most."""

_BATCH = 500


@dataclass(frozen=True)
class Selection:
    only: Filter = EVERYTHING
    words: tuple[str, ...] = ()
    """Each must occur in the workload's key or in a version of the toolchain."""
    rows: Span | None = None
    width: Span | None = None
    current_only: bool = False
    sort: SortKey = "workload"
    descending: bool = False


class Listing:
    def __init__(self, database: Database) -> None:
        self._database = database

    def operators(self) -> list[str]:
        """Those that have a champion."""
        with self._database.reading() as connection:
            return sorted(connection.scalars(select(champions.c.op).where(IS_SERVED).distinct()))

    def page(self, selection: Selection, window: Window) -> Page[StoredChampion]:
        # Ids are sorted first, since whole rows are a kilobyte each.
        with self._database.reading() as connection:
            ids = fetch_page(connection, _ordered_ids(selection), window, lambda row: int(row["id"]))
        return Page(self.with_ids(ids.items), ids.total)

    def batches(self, selection: Selection) -> Iterator[list[StoredChampion]]:
        """All of them. No transaction stays open while a slow reader takes its time."""
        with self._database.reading() as connection:
            ids = connection.scalars(_ordered_ids(selection)).all()
        return (self.with_ids(ids[start : start + _BATCH]) for start in range(0, len(ids), _BATCH))

    def with_ids(self, ids: Sequence[int]) -> list[StoredChampion]:
        """In the order given."""
        with self._database.reading() as connection:
            rows = connection.execute(select(champions).where(champions.c.id.in_(ids))).mappings()
            found = {row["id"]: read_stored(row) for row in rows}
        return [found[one] for one in ids if one in found]


def _ordered_ids(selection: Selection) -> Select[Any]:
    column = champions.c
    query = select(column.id).where(IS_SERVED, *selection.only.conditions(champions))
    for word in selection.words:
        searched = column["workload_key", "triton", "cann", "compiler"]
        query = query.where(or_(*(text.icontains(word, autoescape=True) for text in searched)))
    for extent, span in ((column.row_count, selection.rows), (column.width, selection.width)):
        if span:
            query = query.where(extent.between(*span))
    if selection.current_only:
        query = query.where(is_current())
    return query.order_by(*_order(selection.sort, selection.descending), column.id)


def _order(sort: SortKey, descending: bool) -> list[ColumnElement[Any]]:
    column = champions.c
    figures: dict[SortKey, ColumnElement[Any]] = {
        "time": column.time_us,
        "default": column.default_time_us / func.nullif(column.time_us, 0),
        "vendor": column.vendor_time_us / func.nullif(column.time_us, 0),
    }
    if sort in figures:
        figure = figures[sort].desc() if descending else figures[sort].asc()
        # Estimates are ranked among themselves, after the measurements.
        return [column.source == "estimate", figure.nulls_last()]
    workload = column["op", "width", "row_count", "dtype", "workload_key"]
    keys = {"chip": [column.chip, *workload], "updated": [column.updated_at]}.get(sort, list(workload))
    return [key.desc() if descending else key.asc() for key in keys]
