"""What each chip serves, held in memory so that a lookup needs no query."""

import json
import threading
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cache
from typing import Any, NamedTuple

from sqlalchemy import Connection, Text, cast, select

from ...core.results import Method, Source
from ...core.target import Target, Toolchain
from ...core.values import Value
from ...core.workload import Workload
from ..db.database import Database
from ..db.rows import family_key
from ..db.tables import champions, chip_revisions
from .cursor import Cursor
from .revisions import Revision


class Served(NamedTuple):
    """A champion without its evidence. Equal targets and configs are one object."""

    id: int
    rows: int
    revision: int
    pinned: bool
    source: Source
    target: Target
    config: dict[str, Value]
    time_us: float
    default_time_us: float | None
    vendor_time_us: float | None
    host_time_us: float | None
    vendor_host_time_us: float | None
    retired: bool
    method: Method | None = None


class _Series:
    """The champions that differ only in their row count."""

    def __init__(self, members: Iterable[Served]) -> None:
        by_rows = {member.rows: member for member in members}
        self.row_counts = sorted(rows for rows, member in by_rows.items() if not member.retired)
        self.members = [by_rows[rows] for rows in self.row_counts]

    def around(self, rows: int) -> list[Served]:
        above = bisect_left(self.row_counts, rows)
        return self.members[max(above - 1, 0) : above + 1]


@dataclass
class _Chip:
    cursor: Cursor
    revisions: tuple[Revision, ...] = ()
    """The one that the last refresh was asked for, and the one that it found."""
    families: dict[str, dict[tuple[str, str], _Series]] = field(default_factory=dict)
    """By family key, then by target key and source."""

    def update(self, connection: Connection) -> None:
        for key, changed in _changed_since(connection, self.cursor).items():
            family = dict(self.families.get(key, {}))
            for series, members in changed.items():
                earlier = family[series].members if series in family else []
                family[series] = _Series([*earlier, *members])
            self.families[key] = family
        self.cursor = Cursor.at_end(connection, self.cursor.chip)


class ServedChampions:
    """`best` may run while another thread refreshes: a family is replaced whole, never edited."""

    def __init__(self, database: Database) -> None:
        self._database = database
        self._chips: dict[str, _Chip] = {}
        self._one_refresh = threading.Lock()

    def holds(self, chip: str, revision: Revision) -> bool:
        """Whether nothing has to be read to answer as of `revision`."""
        held = self._chips.get(chip)
        return held is not None and revision in held.revisions

    def refresh(self, chip: str, revision: Revision) -> None:
        """Read the chip's champions that changed since the last call, unless `revision` is held."""
        with self._one_refresh:
            if self.holds(chip, revision):
                return
            with self._database.reading() as connection:
                held = self._chips.get(chip)
                if held is None or not held.cursor.holds(connection):
                    held = _Chip(Cursor(chip))
                held.update(connection)
                counter = connection.execute(select(chip_revisions).where(chip_revisions.c.chip == chip))
                held.revisions = (revision, *(Revision(row.revision, row.changed_at) for row in counter))
            self._chips[chip] = held

    def best(
        self,
        workload: Workload,
        chip: str,
        cann: str | None = None,
        triton: str | None = None,
        kernel_hash: str | None = None,
    ) -> Served | None:
        """As of the last refresh, the one that `Champions.best` would choose with estimates allowed."""
        held = self._chips.get(chip)
        family = held.families.get(family_key(workload)) if held else None
        if not family:
            return None

        def rank(one: Served) -> tuple[float, ...]:
            return (
                one.source == "estimate",
                kernel_hash is not None and kernel_hash != one.target.kernel_hash,
                cann is not None and cann != one.target.toolchain.cann,
                triton is not None and triton != one.target.toolchain.triton,
                max(one.rows / workload.rows, workload.rows / one.rows),
                -one.rows,
                not one.pinned,
                -one.revision,
            )

        near = (one for series in family.values() for one in series.around(workload.rows))
        return min(near, key=rank, default=None)


def _changed_since(connection: Connection, cursor: Cursor) -> dict[str, dict[tuple[str, str], list[Served]]]:
    column = champions.c
    query = select(
        *column["family_key", "target_key", "source", "id", "row_count", "revision", "pinned"],
        cast(column.config, Text),
        *column["time_us", "default_time_us", "vendor_time_us", "host_time_us", "vendor_host_time_us"],
        *column["retired", "method"],
    ).where(cursor.unread())
    read_config, read_target, shared = cache(json.loads), cache(_read_target), cache(_itself)
    found: dict[str, dict[tuple[str, str], list[Served]]] = defaultdict(lambda: defaultdict(list))
    rows = connection.execute(query.execution_options(yield_per=5000))
    for family, target, source, champion_id, row_count, changed, pinned, config, *rest in rows:
        described = (shared(source), read_target(target), read_config(config))
        rest[-1] = shared(rest[-1])  # The method.
        found[family][shared((target, source))].append(
            Served(champion_id, row_count, changed, pinned, *described, *rest)
        )
    return found


def _read_target(key: str) -> Target:
    chip, triton, cann, compiler, kernel_hash = json.loads(key)
    return Target(chip, Toolchain(triton, cann, compiler), kernel_hash)


def _itself(value: Any) -> Any:
    return value
