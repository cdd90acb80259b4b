"""The config served for each workload, target and source."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from functools import partial
from typing import Literal

from sqlalchemy import ColumnElement, Connection, insert, select

from ...core import serving
from ...core.errors import InputError
from ...core.results import Champion, Source, is_estimate
from ...core.target import Target
from ...core.workload import Workload
from ..db import rows
from ..db.columns import now
from ..db.database import upsert
from ..db.queries import EVERYTHING, FIRST_PAGE, Filter, Page, Window, equalities, is_subject
from ..db.resource import Resource
from ..db.tables import champion_events, champions, runs, trials
from ..demand.calls import mark_checked
from .bans import Banned, read_bans
from .history import OUT_OF_SERVICE, EventKind
from .regressions import follow
from .revisions import next_revision
from .served import ChipIndex


@dataclass(frozen=True)
class StoredChampion:
    id: int
    run_id: int | None
    revision: int
    created_at: datetime
    updated_at: datetime
    champion: Champion
    pinned: bool = False
    """Tuning never replaces a pinned champion."""
    retired: bool = False
    """Its config gave a wrong output, or waits for a new check, so it is not served."""


@dataclass(frozen=True)
class Match:
    id: int
    champion: Champion
    match: Literal["exact", "nearest"]
    stale: bool | None
    """Whether the champion's target differs from the caller's; None if the caller named no part of one."""
    pinned: bool = False


class Champions(Resource):
    def current(self, workload: Workload, target: Target, source: Source) -> Champion | None:
        stored = self.find(workload, target, source)
        return stored.champion if stored and not stored.retired else None

    def find(self, workload: Workload, target: Target, source: Source) -> StoredChampion | None:
        subject = is_subject(champions, workload, target, source)
        return self._one(select(champions).where(subject), read_stored)

    def get(self, champion_id: int) -> StoredChampion | None:
        return self._one(select(champions).where(champions.c.id == champion_id), read_stored)

    def page(
        self,
        only: Filter = EVERYTHING,
        window: Window = FIRST_PAGE,
        pinned: bool | None = None,
        retired: bool = False,
    ) -> Page[StoredChampion]:
        """In the order of their first promotion, so that pages hold still while tuning goes on."""
        conditions = [*only.conditions(champions), *equalities(champions, pinned=pinned, retired=retired)]
        query = select(champions).where(*conditions).order_by(champions.c.id)
        return self._page(query, window, read_stored)

    def promote(self, run_id: int, champion: Champion) -> Champion:
        """Serve a run's winner and return what is now served.

        That is another config if one is pinned, or if a concurrent run promoted one that this run has
        not beaten. Raises `Banned` if the config gave a wrong output, at any row count.
        """
        if not 0 < champion.time_us < math.inf:
            raise InputError(f"a champion's time must be positive and finite, not {champion.time_us}")
        subject = is_subject(champions, champion.workload, champion.target, champion.source)
        with self._database.writing() as connection:
            began_at = connection.scalar(select(runs.c.start_revision).where(runs.c.id == run_id))
            if began_at is None:
                raise InputError(f"there is no run {run_id}")
            revision = next_revision(connection, champion.target.chip)
            if ban := read_bans(connection, champion.workload, champion.target).get(champion.config):
                raise Banned(f"{champion.config.key} is banned on this target, and cannot be served: {ban}")
            incumbent = _first(connection, subject)
            if incumbent and incumbent.champion.config == champion.config:
                record(
                    connection, champion, "promoted" if incumbent.retired else "confirmed", revision, run_id
                )
            elif (
                incumbent
                and not incumbent.retired
                and (incumbent.pinned or _stays(connection, incumbent, champion, run_id, began_at))
            ):
                return incumbent.champion
            else:
                # A withdrawn champion's pin is not for the config that takes its place.
                record(connection, champion, "promoted", revision, run_id, pinned=False)
            mark_checked(connection, champion.workload)
        return champion

    def best(
        self,
        workload: Workload,
        chip: str,
        allow_estimates: bool = False,
        cann: str | None = None,
        triton: str | None = None,
        kernel_hash: str | None = None,
        *,
        any_rows: bool = False,
    ) -> Match | None:
        """The champion that serves the workload, or with `any_rows` the nearest, by `core.serving`."""
        wanted = serving.Wanted(kernel_hash, cann, triton)
        with self._database.reading() as connection:
            found = ChipIndex.of_family(connection, chip, workload).best(workload, wanted, any_rows)
            stored = found and _first(connection, champions.c.id == found[0].id)
        if not (found and stored) or (is_estimate(found[0].source) and not allow_estimates):
            return None
        stale = serving.is_stale(found[1]) if any(wanted) else None
        exact = stored.champion.workload.rows == workload.rows
        return Match(stored.id, stored.champion, "exact" if exact else "nearest", stale, stored.pinned)


def champion_for(candidates: Sequence[StoredChampion], target: Target) -> StoredChampion:
    """Of one workload's champions, the one on `target`, or else the one that is served in its place."""
    own = [one for one in candidates if one.champion.target == target]
    wanted = serving.Wanted(target.kernel_hash, **vars(target.toolchain))
    size, ladders = candidates[0].champion.workload.rows, []
    for one in own or candidates:
        fit = serving.misfit(one.champion.source, one.champion.target, wanted)
        ladders.append((fit, ((size, serving.precedence(one.pinned, one.revision), one),)))
    found = serving.choose(size, ladders)
    assert found, "a champion serves its own row count"
    return found[0]


def record(
    connection: Connection,
    champion: Champion,
    kind: EventKind,
    revision: int,
    run_id: int | None,
    *,
    pinned: bool | None = None,
    note: str | None = None,
) -> None:
    """Write a champion and its history event. `revision` is this transaction's `next_revision`.

    With `pinned` at None, a pin stays as it is.
    """
    moment = now()
    result = {**rows.result_values(champion), "run_id": run_id}
    changes = {**result, "revision": revision, "updated_at": moment, "retired": kind in OUT_OF_SERVICE}
    if pinned is not None:
        changes["pinned"] = pinned
    statement = (
        upsert(connection, champions)
        .values(
            **rows.subject_values(champion.workload, champion.target, champion.source),
            **changes,
            family_key=rows.family_key(champion.workload),
            created_at=moment,
        )
        .on_conflict_do_update(index_elements=["workload_key", "target_key", "source"], set_=changes)
    )
    champion_id = connection.execute(statement.returning(champions.c.id)).scalar_one()
    connection.execute(
        insert(champion_events).values(
            **result, champion_id=champion_id, kind=kind, note=note, created_at=moment
        )
    )
    follow(connection, champion, kind)


def _stays(
    connection: Connection, incumbent: StoredChampion, challenger: Champion, run_id: int, began_at: int
) -> bool:
    """Whether the incumbent came from a concurrent run, is not known to be slower, and was not in this race.

    Times by two methods say nothing of which config is the faster.
    """
    held = incumbent.champion
    concurrent = incumbent.revision > began_at and incumbent.run_id != run_id
    if not concurrent or (challenger.method == held.method and challenger.time_us < held.time_us):
        return False
    raced = select(trials.c.config).where(trials.c.run_id == run_id, trials.c.phase == "race")
    return held.config not in connection.scalars(raced).all()


def _first(connection: Connection, condition: ColumnElement[bool]) -> StoredChampion | None:
    row = connection.execute(select(champions).where(condition)).mappings().first()
    return read_stored(row) if row else None


read_stored = partial(rows.from_row, StoredChampion)
