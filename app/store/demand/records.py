"""How often production calls each workload, and which served configs failed there."""

import hashlib
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import datetime
from functools import partial
from typing import Any, Literal

from sqlalchemy import (
    ColumnElement,
    Connection,
    RowMapping,
    Select,
    Table,
    case,
    delete,
    exists,
    func,
    insert,
    null,
    select,
)

from ...core.config import Config
from ...core.results import ESTIMATE, Source, is_estimate
from ...core.usage import ConfigFailure, Usage, summed
from ...core.values import DTYPE_BYTES
from ...core.workload import Workload
from ..db import rows
from ..db.columns import now
from ..db.database import upsert
from ..db.queries import FIRST_PAGE, Page, Window, equalities
from ..db.resource import Resource
from ..db.tables import IS_ESTIMATE, IS_SERVED, champions, workload_columns
from .tables import EVERY_CHIP, config_failures, demand, demand_imports

MAX_WORKLOADS = 50_000
"""Over all chips. Past it, the least costly are dropped."""
MAX_FAILURES = 2_000
"""Past it, those that were reported longest ago are dropped."""
MAX_CALLS = 10**14
"""Where a count stops. A full table of these still sums to less than 2**63."""
MAX_REASON_LENGTH = 2_000

_LOCK = int.from_bytes(b"ttdemand")
# Round figures for current chips. They only put unprofiled workloads in order.
_BYTES_PER_US = 1e6
_LAUNCH_US = 2.0

Tuned = Literal["measured", "estimate"]


@dataclass(frozen=True)
class Demanded:
    workload: Workload
    chip: str | None
    """None where the demand counts for every chip."""
    calls: int
    cost_us: float
    """The calls times the time of one: a weight for ordering, not a measurement."""
    cost_basis: Literal["profile", "bytes"]
    """Whether that time is a profile's mean, or estimated from the tensor's size."""
    champion: Tuned | None
    """The best that the chip has for exactly this workload."""
    first_seen_at: datetime
    last_seen_at: datetime


@dataclass(frozen=True)
class Coverage:
    calls: int
    measured_calls: int
    estimated_calls: int
    """Those whose only champion is an estimate."""


@dataclass(frozen=True)
class ReportedFailure:
    workload: Workload
    chip: str
    config: Config
    reason: str
    """The latest."""
    reports: int
    first_seen_at: datetime
    last_seen_at: datetime


@dataclass(frozen=True)
class EarlierImport:
    name: str
    chip: str | None
    created_at: datetime


@dataclass(frozen=True)
class ImportOutcome:
    earlier: EarlierImport | None = None
    """Set if nothing was added, because this profile already counts."""
    dropped: frozenset[Workload] = frozenset()


class Demand(Resource):
    def add(
        self, chip: str | None, usages: Collection[Usage], failures: Collection[ConfigFailure] = ()
    ) -> frozenset[Workload]:
        """Add calls, for every chip if none is named. Returns the workloads that there was no room for."""
        with self._writing() as connection:
            _add_failures(connection, chip or EVERY_CHIP, failures)
            return _add_usages(connection, chip or EVERY_CHIP, usages)

    def add_profile(
        self, chip: str | None, usages: Collection[Usage], fingerprint: str, name: str, again: bool = False
    ) -> ImportOutcome:
        """Add a profile's calls, unless they already count for one of the same chips and not `again`."""
        column = demand_imports.c
        query = select(demand_imports).where(column.fingerprint == fingerprint).order_by(column.id)
        if chip:
            query = query.where(column.chip.in_([chip, EVERY_CHIP]))
        with self._writing() as connection:
            if not again and (row := connection.execute(query).first()):
                return ImportOutcome(EarlierImport(row.name, row.chip or None, row.created_at))
            record = {"fingerprint": fingerprint, "chip": chip or EVERY_CHIP, "name": name}
            connection.execute(insert(demand_imports).values(**record, created_at=now()))
            return ImportOutcome(dropped=_add_usages(connection, chip or EVERY_CHIP, usages))

    def untuned(self, chip: str, source: Source, limit: int | None = None) -> list[Demanded]:
        """What a backend with this source has left to tune, most costly first."""
        return self._all(_ranked(chip, None, source).limit(limit), _read)

    def page(
        self,
        chip: str | None = None,
        window: Window = FIRST_PAGE,
        *,
        op: str | None = None,
        untuned_for: Source | None = None,
    ) -> Page[Demanded]:
        """Most costly first. A chip's demand includes that for every chip; with no chip, none is merged."""
        return self._page(_ranked(chip, op, untuned_for), window, _read)

    def coverage(self, chip: str) -> Coverage:
        best = _best_champion(demand.c.workload_key, chip).label("best")
        each = select(demand.c.calls, best).where(demand.c.chip.in_([chip, EVERY_CHIP])).subquery()
        query = select(each.c.best, func.sum(each.c.calls)).group_by(each.c.best)
        with self._database.reading() as connection:
            calls = {kind: int(total) for kind, total in connection.execute(query)}
        return Coverage(sum(calls.values()), calls.get("measured", 0), calls.get(ESTIMATE, 0))

    def chips(self) -> list[str]:
        """Those that have demand of their own."""
        query = select(demand.c.chip).distinct().where(demand.c.chip != EVERY_CHIP)
        with self._database.reading() as connection:
            return sorted(connection.scalars(query))

    def failures(
        self, chip: str | None = None, window: Window = FIRST_PAGE, *, op: str | None = None
    ) -> Page[ReportedFailure]:
        """The latest report first."""
        query = select(config_failures).where(*equalities(config_failures, chip=chip, op=op))
        query = query.order_by(config_failures.c.last_seen_at.desc(), config_failures.c.id)
        return self._page(query, window, partial(rows.from_row, ReportedFailure))

    @contextmanager
    def _writing(self) -> Iterator[Connection]:
        """One writer at a time, as on SQLite: the limits are then exact, and posts cannot deadlock."""
        with self._database.writing() as connection:
            if not self._database.is_sqlite:
                connection.execute(select(func.pg_advisory_xact_lock(_LOCK)))
            yield connection


def nominal_time_us(workload: Workload) -> float:
    """A launch that reads and writes the first tensor once."""
    attrs = dict(workload.attrs)
    elements = workload.rows * workload.width
    for name in ("inner", "ngroups"):
        if isinstance(factor := attrs.get(name), int):
            elements *= factor
    return _LAUNCH_US + 2 * elements * DTYPE_BYTES.get(workload.dtype, 4) / _BYTES_PER_US


def _add_usages(connection: Connection, chip: str, usages: Iterable[Usage]) -> frozenset[Workload]:
    totals = summed(usages)
    if not totals:
        return frozenset()
    statement = upsert(connection, demand)
    old, new = demand.c, statement.excluded
    changes = {
        "calls": _capped(old.calls + new.calls),
        "profiled_calls": _capped(old.profiled_calls + new.profiled_calls),
        "profiled_us": old.profiled_us + new.profiled_us,
    }
    values = [
        {
            **rows.workload_values(usage.workload),
            "calls": min(usage.calls, MAX_CALLS),
            "profiled_calls": min(usage.profiled_calls, MAX_CALLS),
            "profiled_us": usage.profiled_us,
            "nominal_us": nominal_time_us(usage.workload),
        }
        for usage in totals
    ]
    _merge(connection, statement, chip, ["workload_key", "chip"], changes, values)
    cost = _cost(old.calls, old.profiled_calls, old.profiled_us, old.nominal_us)
    dropped = _trim(connection, demand, MAX_WORKLOADS, cost)
    return frozenset(usage.workload for usage in totals if (chip, usage.workload.key) in dropped)


def _add_failures(connection: Connection, chip: str, failures: Iterable[ConfigFailure]) -> None:
    values = [
        {
            **rows.workload_values(failure.workload),
            "config_hash": hashlib.sha256(ascii(failure.config.key).encode()).hexdigest(),
            "config": dict(failure.config),
            "reason": failure.reason[:MAX_REASON_LENGTH],
            "reports": 1,
        }
        for failure in {(one.workload, one.config): one for one in failures}.values()
    ]
    if not values:
        return
    statement = upsert(connection, config_failures)
    changes = {"reason": statement.excluded.reason, "reports": _capped(config_failures.c.reports + 1)}
    _merge(connection, statement, chip, ["workload_key", "chip", "config_hash"], changes, values)
    _trim(connection, config_failures, MAX_FAILURES, config_failures.c.last_seen_at)


def _merge(connection: Connection, into: Any, chip: str, key: list[str], changes: Any, values: Any) -> None:
    """RETURNING keeps it out of psycopg's pipeline, where a stopped process would keep its locks."""
    seen = {"chip": chip, **dict.fromkeys(("first_seen_at", "last_seen_at"), now())}
    changes = changes | {"last_seen_at": into.excluded.last_seen_at}
    merged = into.on_conflict_do_update(index_elements=key, set_=changes)
    connection.execute(merged.returning(into.table.c.id), [one | seen for one in values])


def _capped(count: ColumnElement[int]) -> ColumnElement[int]:
    return case((count > MAX_CALLS, MAX_CALLS), else_=count)


def _trim(
    connection: Connection, table: Table, limit: int, worth: ColumnElement[Any]
) -> set[tuple[str, str]]:
    """Delete the rows of least worth past `limit`, and return their chips and workload keys."""
    excess = connection.execute(select(func.count()).select_from(table)).scalar_one() - limit
    if excess <= 0:
        return set()
    least = select(table.c.id).order_by(worth, table.c.id.desc()).limit(excess)
    statement = delete(table).where(table.c.id.in_(least)).returning(table.c.chip, table.c.workload_key)
    return {(chip, key) for chip, key in connection.execute(statement)}


def _cost(calls: Any, profiled_calls: Any, profiled_us: Any, nominal_us: Any) -> ColumnElement[float]:
    return case((profiled_calls > 0, calls * profiled_us / profiled_calls), else_=calls * nominal_us)


def _best_champion(workload_key: ColumnElement[str], chip: ColumnElement[str] | str) -> ColumnElement[Any]:
    # The chip is compared as an expression, or a planner without statistics scans all of its champions.
    on_chip = champions.c.chip.concat("") == chip
    found = exists().where(champions.c.workload_key == workload_key, on_chip, IS_SERVED)
    return case((found.where(~IS_ESTIMATE), "measured"), (found, ESTIMATE), else_=null())


def _ranked(chip: str | None, op: str | None, untuned_for: Source | None) -> Select[Any]:
    column = demand.c
    grouped = select(
        func.min(column.id).label("id"),
        *(func.sum(column[name]).label(name) for name in ("calls", "profiled_calls", "profiled_us")),
        func.min(column.first_seen_at).label("first_seen_at"),
        func.max(column.last_seen_at).label("last_seen_at"),
        func.max(column.chip).label("chip"),
    ).where(*equalities(demand, op=op))
    if chip:
        grouped = grouped.where(column.chip.in_([chip, EVERY_CHIP])).group_by(column.workload_key)
    else:
        grouped = grouped.group_by(column.id)
    total = grouped.subquery()
    cost = _cost(total.c.calls, total.c.profiled_calls, total.c.profiled_us, column.nominal_us).label("cost")
    best = _best_champion(column.workload_key, chip or column.chip)
    workload = (column[declared.name] for declared in workload_columns())
    query = select(total, *workload, cost, best.label("champion")).join_from(
        total, demand, column.id == total.c.id
    )
    if untuned_for:
        query = query.where(best.is_(None) if is_estimate(untuned_for) else best.is_distinct_from("measured"))
    return query.order_by(cost.desc(), total.c.id)


def _read(row: RowMapping) -> Demanded:
    cost = {"cost_us": float(row["cost"]), "cost_basis": "profile" if row["profiled_calls"] else "bytes"}
    chip, calls = row["chip"] or None, int(row["calls"])
    return rows.from_row(Demanded, row, chip=chip, calls=calls, champion=row["champion"], **cost)
