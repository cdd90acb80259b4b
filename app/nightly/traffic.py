"""Today's production as one host sees it: which calls its champions would serve, and what they cost."""

import math
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import asdict, dataclass
from datetime import timedelta
from enum import IntEnum
from typing import Any

from ..core.results import is_estimate
from ..core.snapshot import Family, family_of
from ..core.target import Target, Toolchain
from ..core.workload import Workload
from ..store import Store
from ..store.db.columns import now
from ..store.demand.production import Share
from ..store.pool.workers import Environment

IDLE_AFTER = timedelta(days=10)
"""Longer than a week, so that a weekly job stays live."""
OTHERS_IDLE_AFTER = timedelta(days=2)
"""For the calls of other clients. A model that was retired before an upgrade is not tuned after it."""


class Rank(IntEnum):
    """The parts of a night, in their order."""

    LIVE = 0
    OTHER_CLIENTS = 1
    """Called today, but by clients that this host's champions would not serve as yet."""
    UNCALLED = 2
    FAILING = 3


@dataclass(frozen=True)
class Load:
    rank: Rank = Rank.UNCALLED
    calls: float = 0
    """A day."""
    time_us: float = 0
    """Of those calls, by estimate."""

    def __add__(self, other: "Load") -> "Load":
        """Only the calls of the better rank count."""
        if self.rank != other.rank:
            return min(self, other, key=lambda one: one.rank)
        return Load(self.rank, self.calls + other.calls, self.time_us + other.time_us)


class Traffic:
    def __init__(
        self, store: Store, chip: str, targets: Mapping[str, Target], call_us: Mapping[Workload, float]
    ) -> None:
        """`call_us` has the times that are known better than demand knows them."""
        moment = now()
        since = moment - IDLE_AFTER
        self.has_clients = any(one.last_seen_at > since for one in store.demand.sightings(chip))
        """Whether any report. Only then does a workload's silence say that it is not in use."""
        loads: dict[Workload, Load] = defaultdict(Load)
        for share in store.demand.today(chip):
            if target := targets.get(share.workload.op):
                rank = _rank(share, target, moment - share.last_seen_at)
                time_us = share.daily_calls * call_us.get(share.workload, share.call_us)
                loads[share.workload] += Load(rank, share.daily_calls, time_us)
        self.loads = dict(loads)
        # A profile is imported once, so its age does not say that the model has gone.
        in_use = [
            *store.planning.profiled(chip),
            *(w for w, one in loads.items() if one.rank < Rank.UNCALLED),
        ]
        self.abandoned: set[Family] = set()
        """The families that clients used to call."""
        if self.has_clients:
            self.abandoned = set(map(family_of, loads)) - set(map(family_of, in_use))


def other_toolchains(store: Store, environment: Environment) -> list[dict[str, Any]]:
    """Those of the clients that run defaults, and that tuning in this environment cannot help."""
    if is_estimate(environment.source):
        return []
    # A rate takes days to fade, and a client that was upgraded yesterday needs no more warnings.
    since = now() - timedelta(days=1)
    calls: dict[Toolchain, float] = defaultdict(float)
    for share in store.demand.today(environment.chip):
        if share.client and share.ran == "default" and share.last_seen_at > since:
            here = Target(environment.chip, environment.toolchain, share.client.kernel_hash or "")
            if not share.client.fits(here):
                calls[share.client.toolchain] += share.daily_calls
    busiest = sorted(calls, key=lambda tools: -calls[tools])
    return [{"toolchain": asdict(tools), "daily_calls": math.ceil(calls[tools])} for tools in busiest]


def _rank(share: Share, target: Target, silence: timedelta) -> Rank:
    """A client that does not name its target may be on this one."""
    is_served = share.client is None or share.client.fits(target) or share.ran == "stale"
    if is_served and share.ran != "vendor":
        return Rank.LIVE if silence < IDLE_AFTER else Rank.UNCALLED
    return Rank.OTHER_CLIENTS if silence < OTHERS_IDLE_AFTER else Rank.UNCALLED
