"""Champions without their evidence, one per workload, for figures that span a whole chip."""

from collections import Counter
from dataclasses import asdict, dataclass
from typing import NamedTuple

from sqlalchemy import ColumnElement, exists, func, select

from ...core.results import Method, Source
from ...core.target import Toolchain
from ..db.database import Database
from ..db.tables import IS_SERVED, champions


@dataclass(frozen=True)
class Scope:
    """Champions whose speedups may be averaged together. Their times may be by different methods."""

    chip: str
    source: Source
    toolchain: Toolchain | None = None
    """None spans them all."""


class Score(NamedTuple):
    id: int
    workload_key: str
    op: str
    rows: int
    width: int
    time_us: float
    default_time_us: float | None
    vendor_time_us: float | None
    method: Method | None = None


class Scores:
    def __init__(self, database: Database) -> None:
        self._database = database

    def scopes(self) -> list[Scope]:
        """Each chip and source that has a champion: measurements first, and then by how many it has."""
        # With the operator, an index holds all of it.
        named = champions.c["op", "chip", "source"]
        sizes: Counter[Scope] = Counter()
        with self._database.reading() as connection:
            for row in connection.execute(select(*named, func.count().label("size")).group_by(*named)):
                sizes[Scope(row.chip, row.source)] += row.size
        return sorted(sizes, key=lambda one: (one.source == "estimate", -sizes[one], one.chip, one.source))

    def toolchain_scopes(self) -> list[Scope]:
        """Each chip, source and toolchain that has a champion, in the order of their first."""
        named = champions.c["chip", "source", "triton", "cann", "compiler"]
        query = select(*named).where(IS_SERVED).group_by(*named).order_by(func.min(champions.c.id))
        with self._database.reading() as connection:
            return [
                Scope(chip, source, Toolchain(*tools)) for chip, source, *tools in connection.execute(query)
            ]

    def current(self, scope: Scope) -> list[Score]:
        column = champions.c
        tools = asdict(scope.toolchain) if scope.toolchain else {}
        query = select(
            *column["id", "workload_key", "op", "row_count", "width"],
            *column["time_us", "default_time_us", "vendor_time_us", "method"],
        ).where(
            column.chip == scope.chip,
            column.source == scope.source,
            *(column[name].is_not_distinct_from(version) for name, version in tools.items()),
            is_current(*tools),
        )
        with self._database.reading() as connection:
            return [Score(*row) for row in connection.execute(query).all()]


def is_current(*shared: str) -> ColumnElement[bool]:
    """Of a workload's champions on one chip and source, the one for a caller that names no target.

    That is a pinned one, or else the latest. Only those that agree in the `shared` columns compete.
    """
    ours, rival = champions.c, champions.alias("rival").c
    return IS_SERVED & ~exists().where(
        ~rival.retired,
        rival.workload_key == ours.workload_key,
        # Compared as an expression, or a planner without statistics scans all of the chip's champions.
        rival.chip.concat("") == ours.chip,
        rival.source == ours.source,
        *(rival[name].is_not_distinct_from(ours[name]) for name in shared),
        (rival.pinned & ~ours.pinned) | ((rival.pinned == ours.pinned) & (rival.revision > ours.revision)),
    )
