"""A person's overrides: pinning a config, and going back to an earlier champion."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from datetime import datetime
from functools import cached_property
from typing import NamedTuple

from sqlalchemy import Connection, RowMapping, select

from ...core.catalogue import spec_of
from ...core.config import Config
from ...core.errors import InputError
from ...core.results import Champion, Method, Rejection, Trial, is_estimate, search_checks_all
from ...core.row_ranges import RowRange, range_from_one_time
from ..db import rows
from ..db.queries import existing, is_subject
from ..db.resource import Resource
from ..db.tables import champion_events, champions, runs, trials
from .bans import read_bans, read_lifted
from .current import StoredChampion, read_stored, record
from .history import EventKind
from .regressions import follow
from .revisions import next_revision

_BLAMELESS = ("duplicate", "measurement_error", "compile_timeout")
"""Rejections that say nothing against the config."""
_HOW_TO_GET_EVIDENCE = (
    "`tiletune pin --measure`, on a host with that chip and toolchain, checks and times it before pinning it"
)


class Earlier(NamedTuple):
    config: Config
    time_us: float | None


class Pins(Resource):
    """Each call returns the champion as it then stands, and raises `InputError` if it cannot be done."""

    def pin(
        self,
        champion_id: int,
        changes: Mapping[str, object] | None = None,
        note: str | None = None,
        checked: RowRange | None = None,
    ) -> StoredChampion:
        """Serve the champion's config with `changes`, whatever tuning finds. It needs stored evidence.

        `checked` says that the caller has just timed it, and that a winner's checks covered those rows.
        """
        with self._editing(champion_id) as edit:
            served = edit.stored.champion
            config = _base_for(changes or {}, served, edit.known_configs()).overridden(
                changes or {}, spec_of(served.workload.op, import_plugins=True).parse_setting
            )
            if fault := edit.fault(config):
                raise InputError(f"{config.key} cannot be pinned, as it was rejected on this target: {fault}")
            champion, run_id = served, edit.stored.run_id
            is_restored = config != served.config or edit.stored.retired or edit.was_raced_by_other_method()
            if is_restored:
                champion, run_id = edit.evidence(config, just_checked=checked is not None)
            if checked and edit.reign(config):
                first, last = max(champion.min_rows, checked[0]), min(champion.max_rows, checked[1])
                champion = replace(champion, min_rows=first, max_rows=last)
            if champion != served or edit.stored.retired or not edit.stored.pinned:
                edit.record("pinned", champion, run_id, pinned=True, note=note)
            if checked and is_restored:
                follow(edit.connection, champion, "confirmed")  # It has just been timed.
            return edit.stored

    def former_range(self, champion_id: int, config: Config) -> RowRange | None:
        """The rows that a pin would give back to the config, if it has been the champion."""
        with self._database.reading() as connection:
            reign = _Evidence(connection, champion_id).reign(config)
        return (reign["min_rows"], reign["max_rows"]) if reign else None

    def unpin(self, champion_id: int, note: str | None = None) -> StoredChampion:
        """The config stays until tuning beats it."""
        with self._editing(champion_id) as edit:
            if edit.stored.pinned:
                kind: EventKind = "withdrawn" if edit.stored.retired else "unpinned"
                edit.record(kind, edit.stored.champion, edit.stored.run_id, pinned=False, note=note)
            return edit.stored

    def roll_back(self, champion_id: int, pin: bool = True, note: str | None = None) -> StoredChampion:
        """Serve the config that this one replaced. Unless pinned, the next tuning may well undo that."""
        with self._editing(champion_id) as edit:
            if (event := edit.predecessor()) is None:
                raise InputError(
                    f"champion {champion_id} has no earlier config that is still usable; "
                    "`tiletune pin --default` serves the default rule's"
                )
            edit.record("rolled_back", *edit.restored(event), pinned=pin, note=note)
            return edit.stored

    def earlier(self, champion_id: int, since: datetime, method: Method | None) -> Earlier | None:
        """What `roll_back` would restore, with its latest time by that method if one was taken `since`."""
        with self._database.reading() as connection:
            evidence = _Evidence(connection, champion_id)
            if (event := evidence.predecessor()) is None:
                return None
            config = Config(event["config"])
            return Earlier(config, evidence.time_since(config, since, method))

    @contextmanager
    def _editing(self, champion_id: int) -> Iterator["_Edit"]:
        with self._database.writing() as connection:
            chip = connection.scalar(select(champions.c.chip).where(champions.c.id == champion_id))
            revision = next_revision(connection, existing(chip, "champion", champion_id))
            yield _Edit(connection, champion_id, revision)


class _Tried(NamedTuple):
    run_id: int
    method: Method | None
    created_at: datetime
    trial: Trial


class _Evidence:
    """One champion, with its history and its target's trials."""

    def __init__(self, connection: Connection, champion_id: int) -> None:
        self.connection, self._id = connection, champion_id
        self.stored = read_stored(self._row())
        served = self.stored.champion
        history = select(champion_events).where(champion_events.c.champion_id == champion_id)
        events = connection.execute(history.order_by(champion_events.c.id)).mappings().all()
        self._withdrawals = [event["created_at"] for event in events if event["kind"] == "withdrawn"]
        self._lifted = read_lifted(connection, served.workload, served.target)
        self.events = [event for event in events if event["kind"] != "unbanned" and self._counts(event)]
        self._bans = read_bans(connection, served.workload, served.target)

    def _counts(self, row: RowMapping) -> bool:
        """A withdrawal voids what was checked before it, and so does the lifting of the config's ban."""
        voided = [*self._withdrawals, self._lifted.get(Config(row["config"]))]
        return all(row["created_at"] > moment for moment in voided if moment)

    @cached_property
    def _trials(self) -> list[_Tried]:
        """Newest first."""
        served = self.stored.champion
        subject = is_subject(runs, served.workload, served.target, served.source)
        tried = select(trials, runs.c.method).join(runs).where(subject).order_by(trials.c.id.desc())
        return [
            _Tried(row["run_id"], row["method"], row["created_at"], rows.read_trial(row))
            for row in self.connection.execute(tried).mappings()
            if self._counts(row)
        ]

    def predecessor(self) -> RowMapping | None:
        """The last event of the latest earlier config that is still usable."""
        served = self.stored.champion.config
        earlier = (event for event in reversed(_succession(self.events)) if event["config"] != served)
        return next((event for event in earlier if not self.fault(Config(event["config"]))), None)

    def time_since(self, config: Config, moment: datetime, method: Method | None) -> float | None:
        later = (one for one in self._trials_of(config) if one.created_at >= moment and one.method == method)
        return next((one.trial.time_us for one in later if one.trial.time_us), None)

    def known_configs(self) -> list[Config]:
        past = [Config(event["config"]) for event in self.events]
        return past + [one.trial.config for one in self._trials]

    def fault(self, config: Config) -> Rejection | None:
        """The config's ban, or a failure that no later time has cleared."""
        rejections = [one.trial.measurement.rejection for one in self._trials_of(config)]
        telling = [one for one in rejections if one is None or one.cause not in _BLAMELESS]
        return self._bans.get(config) or next(iter(telling), None)

    def was_raced_by_other_method(self) -> bool:
        """Whether the served config has newer times than the champion's, as `pin --measure` leaves them."""
        served = self.stored.champion
        latest = next(iter(self._races_of(served.config)), None)
        return bool(latest and latest.method != served.method and latest.created_at > self.stored.updated_at)

    def reign(self, config: Config) -> RowMapping | None:
        """The config's last event as the champion."""
        return next((event for event in reversed(self.events) if event["config"] == config), None)

    def evidence(self, config: Config, just_checked: bool) -> tuple[Champion, int | None]:
        """The config's latest race, or failing that a reading from a search, with its run."""
        served = self.stored.champion
        timed = [one for one in self._trials_of(config) if one.trial.time_us]
        raced = self._races_of(config)
        checked = raced + [one for one in timed if search_checks_all(served.source, one.method)]
        reign = self.reign(config)
        if reign and not (raced and raced[0].run_id > (reign["run_id"] or 0)):
            return self.restored(reign)
        if not checked:
            lack: str | None = "its outputs were never checked" if timed else "it has no stored time"
        elif reign or just_checked or is_estimate(served.source) or config == served.default_config:
            lack = None  # Offline, every check is watched. The default is what the watch compares with.
        else:
            lack = spec_of(served.workload.op, import_plugins=True).lack_of_a_runner_up()
        if not lack:
            return self._from_trial(checked[0], reign), checked[0].run_id
        if config == served.config:
            lack = "it was taken out of service, and has not been checked since"
        raise InputError(
            f"{config.key} cannot be pinned for {served.workload}: {lack} on {served.target.chip} "
            f"with {served.target.toolchain}. {_HOW_TO_GET_EVIDENCE}"
        )

    def restored(self, event: RowMapping) -> tuple[Champion, int | None]:
        return rows.read_champion({**self._row(), **event}), event["run_id"]

    def _from_trial(self, tried: _Tried, reign: RowMapping | None) -> Champion:
        """The default's time comes from the same race, and so by the same method, or not at all.

        A new time says nothing of other row counts, so a former champion keeps the range of its `reign`.
        """
        served, trial = self.stored.champion, tried.trial
        readings = {"champion": trial.measurement}
        for default in self._races_of(served.default_config):
            if default.run_id == tried.run_id and trial.phase == "race":
                readings.setdefault("default", default.trial.measurement)
        assert trial.time_us is not None
        default_us = readings["default"].time_us if "default" in readings else None
        if reign:
            first, last = reign["min_rows"], reign["max_rows"]
        else:
            first, last = range_from_one_time(served.workload, trial.time_us, default_us)
        return Champion(
            served.workload,
            served.target,
            served.source,
            trial.config,
            trial.time_us,
            served.default_config,
            min_rows=first,
            max_rows=last,
            default_time_us=default_us,
            samples_us={role: reading.samples_us for role, reading in readings.items()},
            min_bytes=served.min_bytes,
            verdict=trial.verdict,
            method=tried.method,
        )

    def _trials_of(self, config: Config) -> list[_Tried]:
        return [one for one in self._trials if one.trial.config == config]

    def _races_of(self, config: Config) -> list[_Tried]:
        return [one for one in self._trials_of(config) if one.trial.phase == "race" and one.trial.time_us]

    def _row(self) -> RowMapping:
        return self.connection.execute(select(champions).where(champions.c.id == self._id)).mappings().one()


class _Edit(_Evidence):
    """Under the chip's lock."""

    def __init__(self, connection: Connection, champion_id: int, revision: int) -> None:
        super().__init__(connection, champion_id)
        self._revision = revision

    def record(
        self, kind: EventKind, champion: Champion, run_id: int | None, pinned: bool, note: str | None
    ) -> None:
        record(self.connection, champion, kind, self._revision, run_id, pinned=pinned, note=note)
        self.stored = read_stored(self._row())


def _base_for(changes: Mapping[str, object], served: Champion, known: list[Config]) -> Config:
    """Variants may have different keys, so a config that is given whole need not have the champion's."""
    names = {name.lower() for name in changes}
    return next((one for one in known if {name.lower() for name in one} == names), served.config)


def _succession(events: list[RowMapping]) -> list[RowMapping]:
    """The last event of each config that led to the present one, without those that were rolled back."""
    line: list[RowMapping] = []
    for event in events:
        if event["kind"] == "rolled_back":
            while line and line[-1]["config"] != event["config"]:
                line.pop()
        if line and line[-1]["config"] == event["config"]:
            line.pop()
        line.append(event)
    return line
