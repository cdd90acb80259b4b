"""Removes old evidence on request. Bans always stay, and champions go only if they are asked for."""

import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from typing import Any

from sqlalchemy import (
    ColumnElement,
    Connection,
    Select,
    Table,
    delete,
    exists,
    func,
    select,
    true,
    tuple_,
    union,
    update,
)

from ..core.errors import InputError, quoted
from .champions.expiry import Expired, Expiry, read_expired
from .champions.removals import note_removal
from .champions.revisions import lock_chip
from .db.clock import shared_now
from .db.database import Database
from .db.resource import Resource
from .db.rows import read_target_key
from .db.tables import bans, champion_events, champions, runs, trials
from .pool.jobs import UNFINISHED
from .pool.tables import IS_LISTED, jobs, nightly_runs, regressions
from .pool.workers import any_alive, attends_night

MAX_DAYS = 36_500
KEPT_TIMES = 40
"""Of each champion and method, however old. A new time is judged by this many."""
ROWS_AT_ONCE = 2000
PARENTS_AT_ONCE = 50
"""Champions or runs, which take their events or trials with them."""

_TABLES = (champions, champion_events, runs, trials, regressions, nightly_runs, jobs)


@dataclass
class Pruned:
    before: datetime
    rows: dict[str, int] = field(default_factory=lambda: {table.name: 0 for table in _TABLES})
    """By table."""
    expired: dict[str, Expired] = field(default_factory=dict)
    """By chip."""


@dataclass(frozen=True)
class _Old:
    """The ids of one chip's rows that may go."""

    champions: Sequence[int]
    events: list[int]
    runs: list[int]
    regressions: list[int]
    nights: list[int]
    jobs: list[int]


class Pruner(Resource):
    def __init__(self, database: Database, expiry: Expiry) -> None:
        super().__init__(database)
        self._expiry = expiry

    def prune(
        self, days: float, chip: str | None = None, dry_run: bool = False, expired_too: bool = False
    ) -> Pruned:
        """What is older than `days` goes in short transactions. A call that is stopped can be repeated.

        Only a person can know that no unseen host runs the expired champions, and so they need `expired_too`.
        """
        if not 1 <= days <= MAX_DAYS:
            raise InputError(f"the age must be between 1 and {MAX_DAYS} days, not {quoted(days)}")
        with self._database.reading() as connection:
            pruned = Pruned(shared_now(connection) - timedelta(days=days))
            every = union(*(select(table.c.chip) for table in (champions, runs, nightly_runs, jobs)))
            chips = [chip] if chip else sorted(connection.scalars(every))
        for name in chips:
            with self._database.reading() as connection:
                expired = pruned.expired[name] = read_expired(connection, name, self._expiry.days)
                old = _find_old(connection, name, pruned.before, expired if expired_too else Expired())
                if dry_run:
                    _count(connection, old, pruned)
                    continue
            self._remove(name, old, pruned)
        return pruned

    def _remove(self, chip: str, old: _Old, pruned: Pruned) -> None:
        """A champion or a run may have come into use since it was found, so each batch asks again."""

        def remove(connection: Connection, column: Any, ids: Sequence[int]) -> None:
            gone = connection.execute(delete(column.table).where(column.in_(ids)))
            pruned.rows[column.table.name] += gone.rowcount

        for ids in _batches(old.champions, PARENTS_AT_ONCE):
            with self._batch(chip) as connection:
                expired = read_expired(connection, chip, self._expiry.days)
                if ids := _old_champions(connection, chip, pruned.before, expired, champions.c.id.in_(ids)):
                    note_removal(connection, chip)
                    for column in (regressions.c.champion_id, champion_events.c.champion_id, champions.c.id):
                        remove(connection, column, ids)
        for column, found in ((champion_events.c.id, old.events), (regressions.c.id, old.regressions)):
            for ids in _batches(found, ROWS_AT_ONCE):
                with self._batch() as connection:
                    remove(connection, column, ids)
        for ids in _batches(old.runs, PARENTS_AT_ONCE):
            with self._batch(chip) as connection:
                cited = (exists().where(one.c.run_id == runs.c.id) for one in (champions, champion_events))
                free = _old_runs(connection, chip, pruned.before).where(*(~one for one in cited))
                ids = connection.scalars(free.where(runs.c.id.in_(ids))).all()
                for column in (trials.c.run_id, runs.c.id):
                    remove(connection, column, ids)
        for ids in _batches(old.nights, 1):
            with self._batch() as connection:
                connection.execute(update(regressions).filter_by(nightly_id=ids[0]).values(nightly_id=None))
                for column in (jobs.c.nightly_id, nightly_runs.c.id):
                    remove(connection, column, ids)
        for ids in _batches(old.jobs, ROWS_AT_ONCE):
            with self._batch() as connection:
                remove(connection, jobs.c.id, ids)

    @contextmanager
    def _batch(self, locked_chip: str | None = None) -> Iterator[Connection]:
        start = time.monotonic()
        with self._database.writing() as connection:
            if locked_chip:
                lock_chip(connection, locked_chip)
            yield connection
        if self._database.is_sqlite:
            # SQLite's writers poll for the lock, and would never find it free.
            time.sleep(min(time.monotonic() - start, 0.2))


def _find_old(connection: Connection, chip: str, before: datetime, expired: Expired) -> _Old:
    def ids(query: Select[Any]) -> list[int]:
        return list(connection.scalars(query))

    gone = _old_champions(connection, chip, before, expired, true())
    leaving, event, slow = set(gone), champion_events.c, regressions.c
    age = func.row_number().over(partition_by=(event.champion_id, event.method), order_by=event.id.desc())
    history = select(event.id, event.champion_id, event.run_id, event.kind, event.created_at < before, age)
    history = history.join_from(champion_events, champions).where(champions.c.chip == chip)
    events, cited = [], set()
    for event_id, champion_id, run_id, kind, is_old, place in connection.execute(history).yield_per(5000):
        if champion_id in leaving:
            continue
        if kind == "confirmed" and is_old and place > KEPT_TIMES:
            events.append(event_id)
        else:
            cited.add(run_id)
    subject = ("workload_key", "target_key", "source")
    kept = select(*champions.c[("id", "run_id", *subject)]).where(champions.c.chip == chip)
    subjects = set()
    for champion_id, run_id, *key in connection.execute(kept):
        if champion_id not in leaving:
            cited.add(run_id)
            subjects.add(tuple(key))
    old_runs = connection.execute(
        _old_runs(connection, chip, before).add_columns(_is_reused(), *runs.c[subject]).order_by(runs.c.id)
    )
    unused = [
        run_id
        for run_id, is_reused, *key in old_runs
        if run_id not in cited and not (is_reused and tuple(key) in subjects)
    ]
    # An accepted slowdown is its champion's baseline.
    closed = select(slow.id, slow.champion_id).where(
        slow.chip == chip, slow.closed_at < before, slow.resolution != "accepted"
    )
    slowdowns = [one for one, champion_id in connection.execute(closed) if champion_id not in leaving]
    ended = jobs.c.chip == chip, jobs.c.nightly_id.is_(None), jobs.c.status.not_in(UNFINISHED)
    done = ids(select(jobs.c.id).where(*ended, jobs.c.ended_at < before))
    return _Old(gone, events, unused, slowdowns, ids(_old_nights(connection, chip, before)), done)


def _old_champions(
    connection: Connection, chip: str, before: datetime, expired: Expired, only: ColumnElement[bool]
) -> Sequence[int]:
    column, slow = champions.c, regressions.c
    recent = exists().where(slow.champion_id == column.id, func.coalesce(slow.closed_at >= before, true()))
    # `GET /v1/configs/best` serves a workload's latest champion to a caller that names no toolchain.
    later = champions.alias().c
    same = (later[name] == column[name] for name in ("workload_key", "chip", "source"))
    is_replaced = exists().where(*same, later.revision > column.revision, ~later.retired)
    query = select(*column["id", "op", "source", "target_key", "pinned"]).where(
        column.chip == chip,
        column.updated_at < before,
        only,
        ~recent,
        is_replaced | column.retired,
        _is_at_rest(connection, champions, chip),
    )
    found = connection.execute(query.order_by(column.id))
    return [
        one.id
        for one in found
        if expired.covers(one.op, one.source, read_target_key(one.target_key), one.pinned)
    ]


def _old_runs(connection: Connection, chip: str, before: datetime) -> Select[Any]:
    return select(runs.c.id).where(
        runs.c.chip == chip,
        runs.c.alive_at < before,
        runs.c.id.not_in(select(bans.c.run_id)),
        _is_at_rest(connection, runs, chip),
    )


def _is_reused() -> ColumnElement[bool]:
    """Of a run: the next search of its workload would take up its trials, or would begin at it."""
    later = runs.alias()
    same = (later.c[name] == runs.c[name] for name in ("workload_key", "target_key", "source"))
    method = later.c.method.is_not_distinct_from(runs.c.method)
    begun_anew = exists().where(*same, method, later.c.fresh, later.c.id > runs.c.id)
    searched = exists().where(trials.c.run_id == runs.c.id, trials.c.phase == "search")
    return ~begun_anew & (runs.c.fresh | searched)


def _is_at_rest(connection: Connection, table: Table, chip: str) -> ColumnElement[bool]:
    """No run or job is at work on the row's operator and width, whose trials a search may read."""
    moment, tuning = shared_now(connection), runs.alias()
    tonight = select(nightly_runs.c.id).where(nightly_runs.c.chip == chip, nightly_runs.c.status == "running")
    busy = union(
        select(tuning.c.op, tuning.c.width).where(
            tuning.c.chip == chip,
            tuning.c.status == "running",
            tuning.c.alive_at > moment - timedelta(days=1),
        ),
        select(jobs.c.op, jobs.c.width).where(
            jobs.c.chip == chip,
            jobs.c.status.in_(UNFINISHED),
            jobs.c.nightly_id.is_(None)
            | jobs.c.nightly_id.in_(tonight.where(any_alive(moment, attends_night()))),
            jobs.c.op.is_not(None),
        ),
    )
    return tuple_(table.c.op, table.c.width).not_in(busy)


def _old_nights(connection: Connection, chip: str, before: datetime) -> Select[Any]:
    """Each backend's latest finished run stays, for `tiletune nightly --last` and the metrics."""
    night = nightly_runs.c
    finished = select(func.max(night.id)).where(night.chip == chip, night.status == "finished")
    queued = exists().where(jobs.c.nightly_id == night.id, IS_LISTED, jobs.c.status.in_(UNFINISHED))
    attended = (night.status == "running") & any_alive(shared_now(connection), attends_night())
    return select(night.id).where(
        night.chip == chip,
        func.coalesce(night.ended_at, night.started_at) < before,
        night.id.not_in(finished.group_by(night.backend).correlate(None)),
        ~queued,
        ~attended,
    )


def _count(connection: Connection, old: _Old, pruned: Pruned) -> None:
    for ids, columns in (
        (old.champions, (champions.c.id, champion_events.c.champion_id, regressions.c.champion_id)),
        (old.events, (champion_events.c.id,)),
        (old.regressions, (regressions.c.id,)),
        (old.runs, (runs.c.id, trials.c.run_id)),
        (old.nights, (nightly_runs.c.id, jobs.c.nightly_id)),
        (old.jobs, (jobs.c.id,)),
    ):
        for batch in _batches(ids, ROWS_AT_ONCE):
            for column in columns:
                count = connection.execute(select(func.count()).where(column.in_(batch))).scalar_one()
                pruned.rows[column.table.name] += count


def _batches(ids: Sequence[int], size: int) -> Iterator[Sequence[int]]:
    return (ids[start : start + size] for start in range(0, len(ids), size))
