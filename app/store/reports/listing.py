"""Champions as people browse them: searched, sorted and paged."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal

from sqlalchemy import ColumnElement, Select, case, exists, func, select

from ..champions.current import StoredChampion, read_stored
from ..db.queries import EVERYTHING, Filter, Page, Window, precedence_of
from ..db.resource import Resource
from ..db.tables import IS_ESTIMATE, IS_SERVED, champions
from .words import finds, has_rows, may_name_rows, names_operator

SortKey = Literal["workload", "chip", "time", "default", "vendor", "updated"]
"""`default` and `vendor` are the speedups over those two."""
Span = tuple[int, int]
"""The least and the most."""
Result = Literal["ahead_of_default", "has_default", "ahead_of_vendor", "behind_vendor", "has_vendor"]

_BATCH = 500
# A speedup between these is written as 1.00.
_BEHIND, _AHEAD = 0.995, 1.005


def is_ahead(baseline_us: float | None, time_us: float) -> bool:
    return baseline_us is not None and baseline_us / time_us > _AHEAD


def is_behind(baseline_us: float | None, time_us: float) -> bool:
    return baseline_us is not None and 0 < baseline_us / time_us <= _BEHIND


@dataclass(frozen=True)
class Selection:
    only: Filter = EVERYTHING
    words: tuple[str, ...] = ()
    """Each must find the champion, by the rules in `words.py`."""
    rows: Span | None = None
    width: Span | None = None
    current_only: bool = False
    sort: SortKey = "workload"
    descending: bool = False
    result: Result | None = None
    retired: bool = False
    """Selects the retired champions in place of the others."""
    chips: tuple[str, ...] = ()
    """Those that a word may find by their family."""
    by_range: bool = False
    """A row count selects the champions that suit it, and not only those that were tuned at it."""


class Listing(Resource):
    def operators(self) -> list[str]:
        """Those that have a champion."""
        with self._database.reading() as connection:
            return sorted(connection.scalars(select(champions.c.op).where(IS_SERVED).distinct()))

    def dtypes(self) -> list[str]:
        """A decorated function may have any."""
        with self._database.reading() as connection:
            return sorted(connection.scalars(select(champions.c.dtype).distinct()))

    def current_among(self, found: Sequence[StoredChampion]) -> set[int]:
        """The ids of those that `current_only` selects."""
        wanted = champions.c.id.in_([one.id for one in found])
        with self._database.reading() as connection:
            return set(connection.scalars(select(champions.c.id).where(wanted, IS_SERVED, _is_current())))

    def widened(self, selection: Selection) -> Selection:
        """By range, if that could find what the tuned row counts do not."""
        if not (selection.rows or any(map(may_name_rows, selection.words))):
            return selection
        with self._database.reading() as connection:
            found = connection.scalar(_ordered_ids(selection).order_by(None).limit(1))
        return replace(selection, by_range=found is None)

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
    query = select(column.id).where(
        ~IS_SERVED if selection.retired else IS_SERVED,
        *selection.only.conditions(champions),
        *(finds(word, selection.chips, selection.by_range) for word in selection.words),
    )
    if rows := selection.rows:
        is_one = rows[0] == rows[1]
        query = query.where(
            has_rows(rows[0], selection.by_range) if is_one else column.row_count.between(*rows)
        )
    if selection.width:
        query = query.where(column.width.between(*selection.width))
    if selection.current_only:
        query = query.where(_is_current())
    if selection.result:
        query = query.where(_has_result(selection.result))
    if selection.words and selection.sort == "workload":
        query = query.order_by(case((names_operator(selection.words), 0), else_=1))
    return query.order_by(*_order(selection.sort, selection.descending), column.id)


def _speedup_over(baseline: str) -> ColumnElement[Any]:
    """NULL where the baseline has no time."""
    return func.nullif(champions.c[f"{baseline}_time_us"], 0) / func.nullif(champions.c.time_us, 0)


def _has_result(result: Result) -> ColumnElement[bool]:
    relation, _, baseline = result.rpartition("_")
    speedup = _speedup_over(baseline)
    return {"ahead_of": speedup > _AHEAD, "behind": speedup <= _BEHIND, "has": speedup.is_not(None)}[relation]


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
        "default": _speedup_over("default"),
        "vendor": _speedup_over("vendor"),
    }
    if sort in figures:
        figure = figures[sort].desc() if descending else figures[sort].asc()
        # Estimates are ranked among themselves, after the measurements.
        return [IS_ESTIMATE, figure.nulls_last()]
    workload = column["op", "width", "row_count", "dtype", "workload_key"]
    keys = {"chip": [column.chip, *workload], "updated": [column.updated_at]}.get(sort, list(workload))
    return [key.desc() if descending else key.asc() for key in keys]
