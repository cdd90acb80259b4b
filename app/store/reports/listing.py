"""Champions as people browse them: searched, sorted and paged."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Literal

from sqlalchemy import ColumnElement, Select, exists, func, or_, select

from ..champions.records import StoredChampion, read_stored
from ..db.queries import EVERYTHING, Filter, Page, Window, precedence_of
from ..db.resource import Resource
from ..db.tables import IS_ESTIMATE, IS_SERVED, champions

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


class Listing(Resource):
    def operators(self) -> list[str]:
        """Those that have a champion."""
        with self._database.reading() as connection:
            return sorted(connection.scalars(select(champions.c.op).where(IS_SERVED).distinct()))

    def page(self, selection: Selection, window: Window) -> Page[StoredChampion]:
        # Ids are sorted first, since whole rows are a kilobyte each.
        ids = self._page(_ordered_ids(selection), window, lambda row: int(row["id"]))
        return Page(self.with_ids(ids.items), ids.total)

    def batches(self, selection: Selection) -> Iterator[list[StoredChampion]]:
        """All of them. No transaction stays open while a slow reader takes its time."""
        with self._database.reading() as connection:
            ids = connection.scalars(_ordered_ids(selection)).all()
        return (self.with_ids(ids[start : start + _BATCH]) for start in range(0, len(ids), _BATCH))

    def with_ids(self, ids: Sequence[int]) -> list[StoredChampion]:
        """In the order given."""
        found = {
            one.id: one for one in self._all(select(champions).where(champions.c.id.in_(ids)), read_stored)
        }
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
        query = query.where(_is_current())
    return query.order_by(*_order(selection.sort, selection.descending), column.id)


def _is_current() -> ColumnElement[bool]:
    """Of a workload's champions on one chip and source, the one for a caller that names no target."""
    rival = champions.alias("rival")
    return ~exists().where(
        ~rival.c.retired,
        rival.c.workload_key == champions.c.workload_key,
        # Compared as an expression, or a planner without statistics scans all of the chip's champions.
        rival.c.chip.concat("") == champions.c.chip,
        rival.c.source == champions.c.source,
        precedence_of(rival) > precedence_of(champions),
    )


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
        return [IS_ESTIMATE, figure.nulls_last()]
    workload = column["op", "width", "row_count", "dtype", "workload_key"]
    keys = {"chip": [column.chip, *workload], "updated": [column.updated_at]}.get(sort, list(workload))
    return [key.desc() if descending else key.asc() for key in keys]
