"""What production runs today, and on which targets."""

from dataclasses import dataclass
from datetime import datetime
from functools import lru_cache
from typing import Any

from sqlalchemy import ColumnElement, RowMapping, Select, case, func, null, select

from ...core.row_ranges import RowRange
from ...core.target import Toolchain
from ...core.usage import ClientTarget, Ran, Why
from ...core.workload import Workload
from ..db import rows
from ..db.columns import now
from ..db.queries import equalities
from ..db.tables import workload_columns
from .decay import daily_calls
from .tables import EVERY_CHIP, demand

CLIENT = ("triton", "cann", "compiler", "kernel_hash")


@dataclass(frozen=True)
class Share:
    """The calls of one workload that came from one target and ran one thing."""

    workload: Workload
    rows: RowRange
    """The least and the most that were called."""
    model: str | None
    client: ClientTarget | None
    """None for a profile, and for a client that does not say."""
    ran: Ran | None
    why: Why | None
    """Why the default ran."""
    calls: int
    """Ever."""
    daily_calls: float
    """Today's rate, in which older calls count less."""
    call_us: float
    """A profile's mean, or else estimated from the tensor's size: a weight, not a measurement."""
    last_seen_at: datetime


@dataclass(frozen=True)
class Sighting:
    chip: str
    op: str
    client: ClientTarget | None
    """None for clients that do not say, which may be on any target."""
    last_seen_at: datetime


@dataclass(frozen=True)
class CallCount:
    chip: str
    ran: Ran | None
    why: Why | None
    calls: int
    daily_calls: float


def call_us(profiled_calls: Any, profiled_us: Any, nominal_us: Any) -> ColumnElement[float]:
    return case((profiled_calls > 0, profiled_us / profiled_calls), else_=nominal_us)


def shares(chip: str, by_model: bool) -> Select[Any]:
    column = demand.c
    split = [*column[("workload_key", *CLIENT, "ran", "why")], *([column.model] if by_model else [])]

    def of_workload(name: str) -> ColumnElement[Any]:
        return func.sum(func.sum(column[name])).over(partition_by=column.workload_key).label(name)

    total = (
        select(
            func.min(column.id).label("id"),
            func.min(column.least_rows).label("least"),
            func.max(column.most_rows).label("most"),
            func.sum(column.calls).label("calls"),
            func.sum(daily_calls(column.log_weight, now())).label("daily_calls"),
            func.max(column.last_seen_at).label("last_seen_at"),
            *map(of_workload, ("profiled_calls", "profiled_us")),
        )
        .where(column.chip.in_([chip, EVERY_CHIP]))
        .group_by(*split)
        .subquery()
    )
    time = call_us(total.c.profiled_calls, total.c.profiled_us, column.nominal_us)
    return (
        select(
            *total.c["least", "most", "calls", "daily_calls", "last_seen_at"],
            *column[(*(one.name for one in workload_columns()), *CLIENT, "ran", "why")],
            column.model if by_model else null().label("model"),
            time.label("call_us"),
        )
        .join_from(total, demand, column.id == total.c.id)
        .order_by((total.c.daily_calls * time).desc(), total.c.id)
    )


def read_share(row: RowMapping) -> Share:
    counts = {"rows": (row["least"], row["most"]), "calls": int(row["calls"])}
    return rows.from_row(Share, row, client=read_client(row), call_us=float(row["call_us"]), **counts)


def outcomes() -> Select[Any]:
    split = demand.c["chip", "ran", "why"]
    daily = func.sum(daily_calls(demand.c.log_weight, now())).label("daily_calls")
    return select(*split, func.sum(demand.c.calls).label("calls"), daily).group_by(*split)


def sightings(chip: str | None) -> Select[Any]:
    column = demand.c
    split = column[("chip", "op", *CLIENT)]
    posted = column.chip != EVERY_CHIP, column.calls > column.profiled_calls
    query = select(*split, func.max(column.last_seen_at).label("last_seen_at"))
    return query.where(*posted, *equalities(demand, chip=chip)).group_by(*split)


def read_sighting(row: RowMapping) -> Sighting:
    return rows.from_row(Sighting, row, client=read_client(row))


def read_client(row: RowMapping) -> ClientTarget | None:
    return client_of(*(row[name] for name in CLIENT))


@lru_cache(maxsize=1024)
def client_of(
    triton: str | None, cann: str | None, compiler: str | None, kernel_hash: str | None
) -> ClientTarget | None:
    return None if triton is None else ClientTarget(Toolchain(triton, cann, compiler), kernel_hash)
