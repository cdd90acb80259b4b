"""What a search and a history show, ready to be listed or drawn."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from itertools import pairwise
from typing import NamedTuple

from ...core.config import COMMON_KEYS, Config
from ...core.results import Cause, Champion, Rejection, search_checks_all
from ...store.champions.current import StoredChampion
from ...store.champions.regressions import describe_change
from ...store.reports.evidence import Attempt, Reading, Search

CAUSES: dict[Cause, str] = {
    "wrong_output": "Wrong output",
    "crash": "Crashed",
    "timeout": "Ran too long",
    "ub_overflow": "Does not fit the Unified Buffer",
    "compile_error": "Does not compile",
    "compile_timeout": "Compiled for too long",
    "measurement_error": "Could not be timed",
    "unchecked": "Its outputs could not be checked",
}
UNCHECKED = "unchecked"
_BY_THE_SCREEN = ("ub_overflow", "compile_error", "compile_timeout")


def has_tiles(config: Config) -> bool:
    """Whether it can be shown in short, as a variant and a tile."""
    has_sizes = all(type(config.get(name)) is int for name in ("BT", "BLOCK_N"))
    return has_sizes and all(name in config for name in COMMON_KEYS)


class Timed(NamedTuple):
    config: Config
    time_us: float


@dataclass(frozen=True)
class Outcomes:
    """Each config once, as its latest trial left it."""

    timed: list[Timed]
    """In the order in which they were first tried."""
    rejected: list[Attempt]
    duplicates: list[Attempt]
    """They compiled to the same code as another config, and were not timed."""
    doubts: dict[Config, str]
    """What speaks against each config that has a time, in the search or in a race."""

    @classmethod
    def of(cls, search: Search, champion: Champion, bans: Mapping[Config, Rejection]) -> "Outcomes":
        """A ban overrules a time, though another run or another row count found the wrong output."""
        latest = {one.config: one for one in search.attempts}
        doubts: dict[Config, str] = {}
        checks_all = search_checks_all(champion.source, search.method)
        checked = {champion.config}
        for one in search.trials:
            if one.cause not in (None, "duplicate"):
                doubts[one.config] = reason(one)
            elif one.time_us and (checks_all or one.phase == "race"):
                checked.add(one.config)
                doubts.pop(one.config, None)
        for config, ban in bans.items():
            doubts[config] = CAUSES[ban.cause]
            if config in latest and latest[config].cause != ban.cause:
                latest[config] = Attempt(config, None, ban.cause, ban.detail)
        timed = [Timed(one.config, one.time_us) for one in latest.values() if one.time_us and not one.cause]
        return cls(
            timed,
            [one for one in latest.values() if one.cause not in (None, "duplicate")],
            [one for one in latest.values() if one.cause == "duplicate"],
            {one.config: UNCHECKED for one in timed if one.config not in checked} | doubts,
        )

    @property
    def tried(self) -> int:
        return len(self.timed) + len(self.rejected) + len(self.duplicates)

    @property
    def screened_out(self) -> int:
        return sum(one.cause in _BY_THE_SCREEN for one in self.rejected)

    @property
    def fastest(self) -> list[Timed]:
        return sorted(self.timed, key=lambda one: one.time_us)

    @property
    def by_cause(self) -> dict[str, list[Attempt]]:
        groups = defaultdict(list)
        for attempt in self.rejected:
            groups[reason(attempt)].append(attempt)
        return groups


def reason(attempt: Attempt) -> str:
    return CAUSES.get(attempt.cause, attempt.cause) if attempt.cause else ""


@dataclass(frozen=True)
class Contender:
    name: str
    time_us: float | None
    samples_us: tuple[float, ...]


def contenders(champion: Champion) -> list[Contender]:
    samples = champion.samples_us
    return [
        Contender("Champion", champion.time_us, samples.get("champion", ())),
        Contender("Default rule", champion.default_time_us, samples.get("default", ())),
        Contender("Vendor operator", champion.vendor_time_us, samples.get("vendor", ())),
    ]


class Change(NamedTuple):
    moment: datetime
    description: str


def target_changes(lineage: Sequence[StoredChampion], readings: Sequence[Reading]) -> list[Change]:
    """Where each target first appears among the readings. Two may take turns while a fleet upgrades."""
    since = readings[0].created_at if readings else None
    return [
        Change(after.created_at, describe_change(before.champion.target, after.champion.target) or "")
        for before, after in pairwise(sorted(lineage, key=lambda one: (one.created_at, one.id)))
        if since and after.created_at >= since
    ]
