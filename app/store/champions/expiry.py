"""Which toolchains and kernel sources have gone out of use. Nightly runs and `prune` ask here.

One expires when the chip has been used with others for a set time, and not with it. Nothing is marked, so one
that is used again is back at once. Serving never asks, since a host that reports nothing is not seen.
"""

import json
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from typing import NamedTuple

from sqlalchemy import Column, Connection, Table, Text, func, select

from ...core.results import Source
from ...core.target import Target, Toolchain
from ...core.usage import ClientTarget
from ..db.columns import AnyText, Moment
from ..db.database import Database
from ..db.resource import Resource
from ..db.rows import read_target_key
from ..db.tables import champions, metadata
from ..demand.production import read_sighting, sightings
from ..demand.tables import demand
from ..pool.tables import workers

DEFAULT_DAYS = 30.0

# Only for the chips that had champions before clients named their toolchains. Nothing is known of the
# time before `started_at`, so everything counts as used until then.
expiry_starts = Table(
    "expiry_starts",
    metadata,
    Column("chip", AnyText, primary_key=True),
    Column("started_at", Moment, nullable=False),
)


@dataclass(frozen=True)
class Expired:
    """Of one chip."""

    toolchains: frozenset[tuple[Source, Toolchain]] = frozenset()
    kernels: frozenset[tuple[Source, str, str]] = frozenset()
    """With the operator and its kernel hash."""

    def covers(self, op: str, source: Source, target: Target, pinned: bool) -> bool:
        """Whether such a champion has expired."""
        return not pinned and (
            (source, target.toolchain) in self.toolchains or (source, op, target.kernel_hash) in self.kernels
        )


class _Use(NamedTuple):
    first: datetime
    last: datetime
    source: Source | None
    """None for a client, which may take champions of any."""
    toolchain: Toolchain | None
    """None for a client that does not say, and so may have any."""
    op: str | None = None
    kernel_hash: str | None = None

    def has(self, toolchain: Toolchain) -> bool:
        if self.source or not self.toolchain:
            return self.toolchain in (None, toolchain)
        return ClientTarget(self.toolchain).fits(Target("", toolchain, ""))


class Expiry(Resource):
    def __init__(self, database: Database, days: float = DEFAULT_DAYS) -> None:
        super().__init__(database)
        self.days = days
        """With 0, nothing expires."""

    def of(self, chip: str) -> Expired:
        """It groups all of the chip's champions, so a server should not ask for every request."""
        with self._database.reading() as connection:
            return read_expired(connection, chip, self.days)


def read_expired(connection: Connection, chip: str, days: float) -> Expired:
    if not days:
        return Expired()
    period = timedelta(days=days)
    start = connection.scalar(select(expiry_starts.c.started_at).where(expiry_starts.c.chip == chip))
    tuned = list(_tuned(connection, chip))
    uses = [*tuned, *_workers(connection, chip), *_clients(connection, chip)]
    by_op = defaultdict(list)
    for use in uses:
        by_op[use.op].append(use)

    def is_over(source: Source, uses: Iterable[tuple[_Use, bool]]) -> bool:
        """Each use comes with whether it is of the thing in question."""
        relevant = [(use, own) for use, own in uses if use.source in (None, source)]
        last = max(start or datetime.min.replace(tzinfo=UTC), *(use.last for use, own in relevant if own))
        later = [use for use, _ in relevant if use.last > last]
        if not later:
            return False
        return max(use.last for use in later) - max(last, min(use.first for use in later)) > period

    toolchains = {(use.source, use.toolchain) for use in tuned if use.source and use.toolchain}
    kernels = {
        (one.source, one.op, one.kernel_hash) for one in tuned if one.source and one.op and one.kernel_hash
    }
    return Expired(
        frozenset(
            (source, tools)
            for source, tools in toolchains
            if is_over(source, ((use, use.has(tools)) for use in uses))
        ),
        frozenset(
            (source, op, code)
            for source, op, code in kernels
            if is_over(source, ((use, use.kernel_hash in (None, code)) for use in by_op[op]))
        ),
    )


def _tuned(connection: Connection, chip: str) -> Iterator[_Use]:
    """A champion changes whenever a host with its target tunes it or times it."""
    column = champions.c
    labels = column["source", "op", "target_key"]
    query = select(func.min(column.created_at), func.max(column.updated_at), *labels)
    for first, last, source, op, key in connection.execute(
        query.where(column.chip == chip).group_by(*labels)
    ):
        target = read_target_key(key)
        yield _Use(first, last, source, target.toolchain, op, target.kernel_hash)


def _workers(connection: Connection, chip: str) -> Iterator[_Use]:
    column = workers.c
    labels = column.source, column.toolchain.cast(Text)
    query = select(func.min(column.started_at), func.max(column.alive_at), *labels)
    for first, last, source, tools in connection.execute(query.where(column.chip == chip).group_by(*labels)):
        yield _Use(first, last, source, Toolchain(**json.loads(tools)))


def _clients(connection: Connection, chip: str) -> Iterator[_Use]:
    first, ran = func.min(demand.c.first_seen_at).label("first"), demand.c.ran
    for row in connection.execute(sightings(chip).add_columns(first, ran).group_by(ran)).mappings():
        seen = read_sighting(row)
        toolchain, code = seen.client or (None, None)
        # A client that allows stale champions does not say whose it ran.
        toolchain = None if row["ran"] == "stale" else toolchain
        yield _Use(row["first"], seen.last_seen_at, None, toolchain, seen.op, code)
