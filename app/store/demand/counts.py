"""How often production calls each workload, and which served configs failed there."""

import hashlib
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from functools import lru_cache, partial
from itertools import islice
from operator import itemgetter
from typing import Any

from sqlalchemy import (
    ColumnElement,
    Connection,
    Delete,
    Table,
    case,
    delete,
    func,
    insert,
    select,
)

from ...core.catalogue import spec_of
from ...core.config import Config
from ...core.results import Source, is_estimate
from ...core.row_ranges import RowRange
from ...core.target import Target, Toolchain
from ...core.usage import MAX_CALLS as MAX_CALLS
from ...core.usage import ConfigFailure, Post, Usage, hull
from ...core.values import DTYPE_BYTES
from ...core.workload import Workload
from ..champions.served import ChipIndex, ServedChampions
from ..db import rows
from ..db.columns import now
from ..db.database import Database, upsert
from ..db.queries import FIRST_PAGE, Page, Window, equalities, fetch_page
from ..db.resource import Resource
from . import decay, production, ranking
from .calls import KEYS_AT_ONCE, forget_calls, keep_posted
from .gaps import Gap, Gaps
from .notes import notes
from .production import CallCount, Share, Sighting, call_us
from .ranking import Coverage as Coverage
from .ranking import Demanded as Demanded
from .ranking import Tuned as Tuned
from .savings import add_savings
from .senders import take_new
from .tables import EVERY_CHIP, ORIGIN, config_failures, demand, demand_imports

MAX_WORKLOADS = 50_000
"""Rows over all chips. Past it, those that cost least today are dropped."""
MAX_FAILURES = 2_000
"""Past it, those that were reported longest ago are dropped."""
MAX_REASON_LENGTH = 2_000

_IMPORT_LOCK = int.from_bytes(b"ttdemand")
_TRIM_LOCK = int.from_bytes(b"tt-trim-")
_NEWEST_SPARED = 0.1
"""The share of a full table that is kept for its newest rows, which have had no time to gather calls."""
# Round figures for current chips. They only put unprofiled workloads in order.
_BYTES_PER_US = 1e6
_LAUNCH_US = 2.0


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


@dataclass(frozen=True)
class PostOutcome:
    repeated: bool
    """If so, it was counted before, and nothing was added."""
    dropped: frozenset[Workload]
    """Its workloads that there was no room for."""


class Demand(Resource):
    def __init__(self, database: Database, served: ServedChampions | None = None) -> None:
        super().__init__(database)
        self._served = served or ServedChampions(database)

    def add(
        self,
        chip: str | None,
        usages: Collection[Usage],
        failures: Collection[ConfigFailure] = (),
        model: str | None = None,
        toolchain: Toolchain | None = None,
    ) -> frozenset[Workload]:
        """Add calls, for every chip if none is named. Returns the workloads that there was no room for."""
        return self.add_posts([Post(chip, usages, failures, model, toolchain)])[0].dropped

    def add_posts(self, posts: Sequence[Post]) -> list[PostOutcome]:
        """In one transaction, which writes each row once and locks only the rows that it writes."""
        chips = {post.chip for post in posts if post.chip and post.toolchain}
        indexes = {chip: self._served.of(chip) for chip in chips}
        with self._database.writing() as connection:
            return _add_posts(connection, posts, indexes)

    def add_profile(
        self,
        chip: str | None,
        usages: Collection[Usage],
        fingerprint: str,
        name: str,
        again: bool = False,
        model: str | None = None,
    ) -> ImportOutcome:
        """Add a profile's calls, unless they already count for one of the same chips and not `again`."""
        column = demand_imports.c
        query = select(demand_imports).where(column.fingerprint == fingerprint).order_by(column.id)
        if chip:
            query = query.where(column.chip.in_([chip, EVERY_CHIP]))
        with self._database.writing() as connection:
            if not self._database.is_sqlite:
                connection.execute(select(func.pg_advisory_xact_lock(_IMPORT_LOCK)))
            if not again and (row := connection.execute(query).first()):
                return ImportOutcome(EarlierImport(row.name, row.chip or None, row.created_at))
            record = {"fingerprint": fingerprint, "chip": chip or EVERY_CHIP, "name": name}
            connection.execute(insert(demand_imports).values(**record, created_at=now()))
            (outcome,) = _add_posts(connection, [Post(chip, usages, model=model)], {})
            return ImportOutcome(dropped=outcome.dropped)

    def today(self, chip: str, by_model: bool = False) -> list[Share]:
        """A chip's demand with that for every chip, the most costly today first."""
        return self._all(production.shares(chip, by_model), production.read_share)

    def sightings(self, chip: str | None = None) -> list[Sighting]:
        """When a client last reported each toolchain and kernel hash."""
        return self._all(production.sightings(chip), production.read_sighting)

    def untuned(
        self,
        chip: str,
        source: Source,
        limit: int | None = None,
        toolchain: Toolchain | None = None,
        kernel_hashes: Mapping[str, str] | None = None,
    ) -> list[Demanded]:
        """What a backend with this source has left to tune, most costly today first.

        With the backend's `toolchain` and its `kernel_hashes` by operator, the calls of clients that could
        not use its champions are left out.
        """
        indexes, query = self._served.by_chip(chip), ranking.ranked(chip, None, toolchain, kernel_hashes)
        with self._database.reading() as connection:
            judge = ranking.Judge(connection, indexes, chip)
            left = judge.untuned(connection.execute(query).mappings(), source)
            return list(map(judge.read, islice(left, limit)))

    def gaps(
        self,
        chip: str,
        called: Mapping[Workload, RowRange],
        targets: Mapping[str, Target],
        source: Source,
        reach: float | None = None,
    ) -> list[Gap]:
        """What a host should tune so that these calls are covered. See `Gaps.to_tune`."""
        index = self._served.of(chip)
        with self._database.reading() as connection:
            return Gaps(connection, index).to_tune(called, targets, source, reach)

    def best_source(self, chip: str) -> Source:
        """What to hold the chip's demand against: without a device, an estimate is all that it can get."""
        sources = {source for (source, _), _ in self._served.of(chip).ladders()}
        return next((source for source in sorted(sources) if not is_estimate(source)), "estimate")

    def page(
        self,
        chip: str | None = None,
        window: Window = FIRST_PAGE,
        *,
        op: str | None = None,
        untuned_for: Source | None = None,
    ) -> Page[Demanded]:
        """In the same order. A chip's demand includes that for every chip; with no chip, none is merged."""
        indexes, query = self._served.by_chip(chip), ranking.ranked(chip, op)
        with self._database.reading() as connection:
            judge = ranking.Judge(connection, indexes, chip)
            if not untuned_for:
                return fetch_page(connection, query, window, judge.read)
            left = list(judge.untuned(connection.execute(query).mappings(), untuned_for))
            return Page(list(map(judge.read, left[window.offset :][: window.limit])), len(left))

    def notes(self, chip: str | None, workloads: Iterable[Workload]) -> dict[Workload, str]:
        """Which argument tells each from the calls that were tuned."""
        return notes(self._served.by_chip(chip).values(), workloads)

    def coverage(self, chip: str) -> Coverage:
        index = self._served.of(chip)
        with self._database.reading() as connection:
            return ranking.coverage(connection, index)

    def outcomes(self) -> list[CallCount]:
        """Of all chips, as clients reported them."""
        query = production.outcomes().where(
            demand.c.chip != EVERY_CHIP, demand.c.calls > demand.c.profiled_calls
        )
        return self._all(query, lambda row: rows.from_row(CallCount, row, calls=int(row["calls"])))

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


def nominal_time_us(workload: Workload) -> float:
    """A launch that reads and writes the first tensor once."""
    # A decorated function declares none: its attributes are its own arguments, and may mean anything.
    declared = {attribute.name for attribute in spec_of(workload.op).attributes}
    attrs = {name: value for name, value in workload.attrs if name in declared}
    elements = workload.rows * workload.width
    for name in ("inner", "ngroups"):
        if isinstance(factor := attrs.get(name), int):
            elements *= factor
    return _LAUNCH_US + 2 * elements * DTYPE_BYTES.get(workload.dtype, 4) / _BYTES_PER_US


def _add_posts(
    connection: Connection, posts: Sequence[Post], indexes: Mapping[str, ChipIndex]
) -> list[PostOutcome]:
    """Tables, and the rows of each, are always written in one order, so that writers cannot deadlock."""
    news = take_new(connection, posts)
    new_posts = [post for post, is_new in zip(posts, news, strict=True) if is_new]
    _add_failures(connection, new_posts)
    has_grown = _add_usages(connection, new_posts)
    add_savings(connection, new_posts, indexes)
    keep_posted(connection, {workload: call for post in new_posts for workload, call in post.calls.items()})
    gone = _make_room(connection) if has_grown else set()

    def dropped(post: Post) -> Iterable[Workload]:
        for usage in post.usages if gone else ():
            if (usage.workload.key, post.chip or EVERY_CHIP, _origin_key(_origin(post, usage))) in gone:
                yield usage.workload

    return [PostOutcome(not new, frozenset(dropped(post))) for post, new in zip(posts, news, strict=True)]


def _origin(post: Post, usage: Usage) -> tuple[str | None, ...]:
    """The values of `ORIGIN`."""
    tools = post.toolchain
    versions = (tools.triton, tools.cann, tools.compiler) if tools else (None, None, None)
    return post.model, *versions, usage.kernel_hash, usage.ran, usage.why


@lru_cache(maxsize=4096)
def _origin_key(origin: tuple[str | None, ...]) -> str:
    return hashlib.sha256(ascii(origin).encode()).hexdigest()[:32] if any(origin) else ""


def _add_usages(connection: Connection, posts: Iterable[Post]) -> bool:
    """Returns whether a row may be new."""
    totals: dict[tuple[str, tuple[str | None, ...], Workload], list[Usage]] = {}
    for post in posts:
        for usage in post.usages:
            totals.setdefault((post.chip or EVERY_CHIP, _origin(post, usage), usage.workload), []).append(
                usage
            )
    if not totals:
        return False
    statement, moment = upsert(connection, demand), now()
    old, new = demand.c, statement.excluded
    changes = {
        "calls": _capped(old.calls + new.calls),
        "least_rows": case((new.least_rows < old.least_rows, new.least_rows), else_=old.least_rows),
        "most_rows": case((new.most_rows > old.most_rows, new.most_rows), else_=old.most_rows),
        "log_weight": decay.log_sum(old.log_weight, new.log_weight),
        "profiled_calls": _capped(old.profiled_calls + new.profiled_calls),
        "profiled_us": old.profiled_us + new.profiled_us,
    }
    values = []
    for (chip, origin, workload), usages in totals.items():
        calls = min(sum(usage.calls for usage in usages), MAX_CALLS)
        least, most = hull({usage.called for usage in usages})
        values.append(
            {
                **rows.workload_values(workload),
                **dict(zip(ORIGIN, origin, strict=True)),
                "chip": chip,
                "origin_key": _origin_key(origin),
                "least_rows": least,
                "most_rows": most,
                "calls": calls,
                "log_weight": decay.log_weight(calls, moment),
                "profiled_calls": min(sum(usage.profiled_calls for usage in usages), MAX_CALLS),
                "profiled_us": sum(usage.profiled_us for usage in usages),
                "nominal_us": nominal_time_us(workload),
            }
        )
    return _merge(connection, statement, "origin_key", changes, values)


def _make_room(connection: Connection) -> set[tuple[str, ...]]:
    """Returns the workload key, chip and origin key of each row that was dropped."""
    column = demand.c
    # A profile may give a time of 0, which has no logarithm.
    time = call_us(column.profiled_calls, column.profiled_us, column.nominal_us) + 1e-3
    newest = select(column.id).order_by(column.id.desc()).offset(int(MAX_WORKLOADS * _NEWEST_SPARED))
    is_spared = column.id > newest.limit(1).correlate(None).scalar_subquery()
    trim = _trim(connection, demand, MAX_WORKLOADS, is_spared, column.log_weight + func.ln(time))
    if trim is None:
        return set()
    gone = set(map(tuple, connection.execute(trim.returning(*column["workload_key", "chip", "origin_key"]))))
    keys = sorted({key for key, _, _ in gone})
    for start in range(0, len(keys), KEYS_AT_ONCE):
        some = keys[start : start + KEYS_AT_ONCE]
        left = connection.scalars(select(column.workload_key).where(column.workload_key.in_(some)))
        forget_calls(connection, sorted(set(some) - set(left)))
    return gone


def _add_failures(connection: Connection, posts: Iterable[Post]) -> None:
    values: dict[object, dict[str, Any]] = {}
    for post in posts:
        for (workload, config), failure in {(one.workload, one.config): one for one in post.failures}.items():
            key = post.chip, workload, config
            values[key] = {
                **rows.workload_values(workload),
                "chip": post.chip or EVERY_CHIP,
                "config_hash": hashlib.sha256(ascii(config.key).encode()).hexdigest(),
                "config": dict(config),
                "reason": failure.reason[:MAX_REASON_LENGTH],
                "reports": values[key]["reports"] + 1 if key in values else 1,
            }
    if not values:
        return
    statement, old = upsert(connection, config_failures), config_failures.c
    changes = {
        "reason": statement.excluded.reason,
        "reports": _capped(old.reports + statement.excluded.reports),
    }
    _merge(connection, statement, "config_hash", changes, values.values())
    if (trim := _trim(connection, config_failures, MAX_FAILURES, old.last_seen_at)) is not None:
        connection.execute(trim)


def _merge(connection: Connection, into: Any, part: str, changes: Any, values: Iterable[Any]) -> bool:
    """Upsert by workload, chip and `part`, and return whether a row may be new.

    RETURNING also keeps it out of psycopg's pipeline, where a stopped process would keep its locks.
    """
    key, moment = ["workload_key", "chip", part], now()
    seen = dict.fromkeys(("first_seen_at", "last_seen_at"), moment)
    changes = changes | {"last_seen_at": into.excluded.last_seen_at}
    merged = into.on_conflict_do_update(index_elements=key, set_=changes).returning(
        into.table.c.first_seen_at
    )
    ordered = [one | seen for one in sorted(values, key=itemgetter(*key))]
    return moment in connection.scalars(merged, ordered).all()


def _capped(count: ColumnElement[int]) -> ColumnElement[int]:
    return case((count > MAX_CALLS, MAX_CALLS), else_=count)


def _trim(connection: Connection, table: Table, limit: int, *worth: ColumnElement[Any]) -> Delete | None:
    """What deletes the rows of least worth past `limit`. It never waits: a later writer trims the rest."""
    excess = connection.execute(select(func.count()).select_from(table)).scalar_one() - limit
    if excess <= 0:
        return None
    if connection.dialect.name != "sqlite":
        if not connection.scalar(select(func.pg_try_advisory_xact_lock(_TRIM_LOCK))):
            return None
        # Another writer may have trimmed since the count.
        excess = max(connection.execute(select(func.count()).select_from(table)).scalar_one() - limit, 0)
    least = select(table.c.id).order_by(*worth, table.c.id.desc()).limit(excess)
    return delete(table).where(table.c.id.in_(least.with_for_update(skip_locked=True)))
