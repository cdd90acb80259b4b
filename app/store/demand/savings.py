"""The device time that calls saved. It is added up as they are reported, so no later champion changes it."""

import math
from collections import defaultdict
from collections.abc import Iterable, Mapping
from typing import Literal, cast

from sqlalchemy import Connection, Executable, delete, select, tuple_

from ...core import serving
from ...core.policy import Policy
from ...core.results import is_estimate
from ...core.row_ranges import RowRange
from ...core.usage import MAX_CALLS, ClientTarget, Post
from ...core.workload import Workload
from ..champions.served import ChipIndex, Served
from ..db.columns import now
from ..db.database import upsert
from ..db.rows import family_key
from . import decay
from .tables import savings

Basis = Literal["measured", "extrapolated", "estimated"]
"""The champion was measured at the calls' own row count, measured at another, or only estimated."""
EARLIER = "earlier"
"""In place of a basis, for the calls that ran a champion before savings were added up."""
AMOUNTS = ("calls", "default_us", "champion_us")
MAX_SAVINGS = 50_000
"""Rows over all chips and models. Past it, those that were added to longest ago are dropped."""

_KEY = "chip", "model", "basis"
_GAINS_KEPT = 60_000

Gain = tuple[Basis, float, float]
"""Of one call: its basis, its time with the default, and its time with the champion."""


def add_savings(connection: Connection, posts: Iterable[Post], indexes: Mapping[str, ChipIndex]) -> None:
    totals = _totals(posts, indexes)
    if not totals:
        return
    moment, column = now(), savings.c
    key, weight = column[_KEY], decay.log_weight(1, moment)
    values = [
        dict(zip((*_KEY, *AMOUNTS), (*whose, *sums), strict=True))
        | {f"log_{name}": weight + math.log(one) for name, one in zip(AMOUNTS, sums, strict=True)}
        | {"last_seen_at": moment}
        for whose, sums in sorted(totals.items())
    ]
    stored = connection.execute(_merging(connection), values).all()
    if any(calls == totals[chip, model, basis][0] for chip, model, basis, calls in stored):  # A row is new.
        oldest = select(*key).order_by(column.last_seen_at.desc()).offset(MAX_SAVINGS)
        connection.execute(delete(savings).where(tuple_(*key).in_(oldest.correlate(None))))


def _merging(connection: Connection) -> Executable:
    """To build the statement takes longer than to run it, so the connection keeps it."""
    if "savings" not in connection.info:
        statement = upsert(connection, savings)
        old, new = savings.c, statement.excluded
        changes = {name: old[name] + new[name] for name in AMOUNTS} | {"last_seen_at": new.last_seen_at}
        changes |= {f"log_{name}": decay.log_sum(old[f"log_{name}"], new[f"log_{name}"]) for name in AMOUNTS}
        merged = statement.on_conflict_do_update(index_elements=_KEY, set_=changes)
        connection.info["savings"] = merged.returning(*old[_KEY], old.calls)
    return cast(Executable, connection.info["savings"])


def _totals(
    posts: Iterable[Post], indexes: Mapping[str, ChipIndex]
) -> dict[tuple[str, str, Basis], list[float]]:
    """The `AMOUNTS` by chip, model and basis. A stale champion's times do not hold for its client."""
    totals: dict[tuple[str, str, Basis], list[float]] = defaultdict(lambda: [0.0, 0.0, 0.0])
    for post in posts:
        if not (post.toolchain and (index := indexes.get(post.chip or ""))):
            continue
        gains, versions = index.remember(_no_gains), tuple(vars(post.toolchain).values())
        if len(gains) > _GAINS_KEPT:
            gains.clear()
        for usage in post.usages:
            if usage.ran not in ("measured", "estimate") or not usage.calls:
                continue
            key = usage.workload, usage.rows, usage.ran, usage.kernel_hash, versions
            if (known := gains.get(key)) is None:
                client = ClientTarget(post.toolchain, usage.kernel_hash)
                gain = _gain(index, client, usage.workload, usage.called, usage.ran == "estimate")
                known = gains[key] = (gain,)
            if known[0]:
                basis, default_us, champion_us = known[0]
                calls, sums = min(usage.calls, MAX_CALLS), totals[index.chip, post.model or "", basis]
                sums[0] += calls
                sums[1] += calls * default_us
                sums[2] += calls * champion_us
    return totals


def _no_gains(_: ChipIndex) -> dict[object, tuple[Gain | None]]:
    return {}


def _gain(
    index: ChipIndex, client: ClientTarget, workload: Workload, called: RowRange, estimated: bool
) -> Gain | None:
    """Only champions of the kind that ran count: a client may not have fetched the first measured one yet."""
    policy, family = Policy(index.chip, True, False), index.families().get(family_key(workload), {})
    fits = (
        (policy.judge(client, source, target, ()), rungs)
        for (source, target), rungs in family.items()
        if is_estimate(source) == estimated
    )
    ladders = [(fit, rungs) for fit, rungs in fits if not isinstance(fit, str)]
    for rows in (math.isqrt(called[0] * called[1]), *called):
        if found := serving.choose(rows, ladders, lambda one: one.suits):
            return _gain_of(found[0], rows, called)
    return None


def _gain_of(champion: Served, rows: int, called: RowRange) -> Gain | None:
    if not (champion.default_time_us and champion.time_us):
        return None
    basis: Basis = "measured" if called == (champion.rows, champion.rows) else "extrapolated"
    # Fewer rows are taken to save less in proportion, and more rows to save no more.
    part = min(rows / champion.rows, 1)
    times = part * champion.default_time_us, part * champion.time_us
    return "estimated" if is_estimate(champion.source) else basis, *times
