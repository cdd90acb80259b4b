"""What stands behind one champion. Every read is bounded, so none slows as runs and trials pile up."""

from dataclasses import dataclass
from datetime import datetime
from typing import NamedTuple

from sqlalchemy import Connection, select

from ...core.config import Config
from ...core.results import Cause, Champion, Method, SpaceCounts
from ...core.workload import Workload
from ..champions.current import StoredChampion, read_stored
from ..champions.history import EventKind
from ..db.queries import Page, Window, equalities, is_subject
from ..db.resource import Resource
from ..db.tables import IS_SERVED, champion_events, champions, runs, trials
from ..runs.runs import search_method

ENOUGH_TRIALS = 200
"""Older runs are left out once the newer ones have given this many."""
MAX_TRIALS = 2000
MAX_RUNS = 200
MAX_EVENTS = 120
MAX_TARGETS = 24


class Attempt(NamedTuple):
    """A trial without its samples."""

    config: Config
    time_us: float | None
    cause: Cause | None
    detail: str | None
    phase: str = "search"

    @property
    def is_searched(self) -> bool:
        """A rejection in a race counts: it strikes out a config that the search had timed."""
        return self.phase == "search" or self.cause is not None


@dataclass(frozen=True)
class Search:
    trials: list[Attempt]
    """Oldest first, with the races' times."""
    is_complete: bool
    counts: SpaceCounts | None
    """Of the latest run that had the most candidates. They include the trials that it took up."""
    method: Method | None = None
    """Of every time in it, and not always the champion's."""
    fresh_run_id: int | None = None
    """The run that began it anew, if that leaves earlier runs out."""

    @property
    def attempts(self) -> list[Attempt]:
        return [one for one in self.trials if one.is_searched]


class RunSummary(NamedTuple):
    id: int
    started_at: datetime
    method: Method | None
    fresh: bool
    trial_count: int


class Reading(NamedTuple):
    """A champion's times after one event of its history."""

    id: int
    champion_id: int
    run_id: int | None
    created_at: datetime
    kind: EventKind
    note: str | None
    time_us: float
    default_time_us: float | None
    vendor_time_us: float | None
    method: Method | None = None


class Evidence(Resource):
    def relatives(self, workload: Workload, chip: str | None = None) -> list[StoredChampion]:
        """The workload's champions on every target and source, the latest first."""
        query = select(champions).where(champions.c.workload_key == workload.key, IS_SERVED)
        if chip:
            query = query.where(champions.c.chip.concat("") == chip)
        query = query.order_by(champions.c.updated_at.desc(), champions.c.id.desc()).limit(MAX_TARGETS)
        return self._all(query, read_stored)

    def search(self, champion: Champion, run_id: int | None = None) -> Search:
        """The trials of one run, or else of the latest ones, since each takes up those before it.

        Those are the runs by the method of the latest search, from its latest fresh run on.
        """
        subject = is_subject(runs, champion.workload, champion.target, champion.source)
        wanted = [subject, *equalities(runs, id=run_id)]
        with self._database.reading() as connection:
            method = search_method(connection, *wanted)
            query = select(*runs.c["id", "trial_count", "fresh", "counts"])
            query = query.where(*wanted, *equalities(runs, method=method)).order_by(runs.c.id.desc())
            latest = connection.execute(query.limit(MAX_RUNS + 1)).all()
            fresh_run_id = next((run.id for run in latest[:-1] if run.fresh), None)
            unread = [run for run in latest if run.id >= (fresh_run_id or 0)]
            too_many = len(unread) > MAX_RUNS
            # A run that only times the champion again, or tries one config, reports just those.
            reported = (SpaceCounts(**run.counts) for run in unread if run.counts)
            counts = max(reported, key=lambda one: one.candidates, default=None)
            attempts: list[Attempt] = []
            while unread and len(attempts) < MAX_TRIALS:
                run_ids, expected = [], sum(one.is_searched for one in attempts)
                if expected >= ENOUGH_TRIALS:
                    break
                while unread and expected < ENOUGH_TRIALS:
                    run = unread.pop(0)
                    run_ids.append(run.id)
                    expected += run.trial_count
                attempts += _newest_attempts(connection, run_ids, MAX_TRIALS - len(attempts))
        is_complete = not (unread or too_many) and len(attempts) < MAX_TRIALS
        return Search(attempts[::-1], is_complete, counts, method or champion.method, fresh_run_id)

    def runs(self, champion: Champion, window: Window) -> Page[RunSummary]:
        """Those on the champion's workload, target and source, newest first."""
        subject = is_subject(runs, champion.workload, champion.target, champion.source)
        query = select(*runs.c[RunSummary._fields]).where(subject).order_by(runs.c.id.desc())
        return self._page(query, window, lambda row: RunSummary(*row.values()))

    def readings(self, champion_ids: list[int]) -> list[Reading]:
        """The latest `MAX_EVENTS` of these champions together, oldest first."""
        column = champion_events.c
        query = select(*column[Reading._fields]).order_by(column.id.desc()).limit(MAX_EVENTS)
        found: list[Reading] = []
        with self._database.reading() as connection:
            for champion_id in champion_ids:
                oldest = found[0].id if len(found) == MAX_EVENTS else 0
                theirs = query.where(column.champion_id == champion_id, column.id > oldest)
                found = sorted([*found, *map(Reading._make, connection.execute(theirs).all())])[-MAX_EVENTS:]
        return found


def _newest_attempts(connection: Connection, run_ids: list[int], limit: int) -> list[Attempt]:
    column = trials.c
    query = select(*column[Attempt._fields]).where(column.run_id.in_(run_ids))
    rows = connection.execute(query.order_by(column.run_id.desc(), column.id.desc()).limit(limit)).all()
    return [Attempt(Config(config), *outcome) for config, *outcome in rows]
