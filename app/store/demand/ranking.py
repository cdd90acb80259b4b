"""Demand in the order of its cost, and how much of it has a champion."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from datetime import datetime
from operator import itemgetter
from typing import Any, Literal

from sqlalchemy import Connection, RowMapping, Select, case, func, select, true

from ...core.results import Source, is_estimate
from ...core.target import Toolchain
from ...core.usage import UNKNOWN
from ...core.workload import Workload
from ..champions.served import ChipIndex, Served
from ..db import rows
from ..db.columns import now
from ..db.queries import equalities
from ..db.tables import workload_columns
from . import decay, production
from .production import call_us
from .tables import EVERY_CHIP, demand

Tuned = Literal["measured", "estimate"]
IsTuned = Callable[[RowMapping], Tuned | None]

CALLER = ("workload_key", "row_count", *production.CLIENT)
_CALLER = itemgetter(*CALLER)
_ANSWERS_KEPT = 60_000


@dataclass(frozen=True)
class Demanded:
    workload: Workload
    chip: str | None
    """None where the demand counts for every chip."""
    calls: int
    daily_calls: float
    """Today's rate, in which older calls count less. The order follows it."""
    cost_us: float
    """The calls times the time of one: a weight, not a measurement."""
    cost_basis: Literal["profile", "bytes"]
    """Whether that time is a profile's mean, or estimated from the tensor's size."""
    champion: Tuned | None
    """What serves this row count, on the target that calls it most today."""
    first_seen_at: datetime
    last_seen_at: datetime


@dataclass(frozen=True)
class Coverage:
    """Calls by what they ran. Where no client said, they count by what is served for them now."""

    calls: int
    measured_calls: int
    estimated_calls: int
    ran: dict[str, int] = field(default_factory=dict, compare=False)
    """With `unknown` for the calls that no client reported on and no champion serves."""
    today: dict[str, float] = field(default_factory=dict, compare=False)
    """The same as today's calls a day."""
    defaults_today: dict[str, float] = field(default_factory=dict, compare=False)
    """By why the default ran."""


def serving_kind(indexes: Mapping[str, ChipIndex], chip: str | None, row: RowMapping) -> Tuned | None:
    """Of the champion that serves a row of demand, on `chip` or else on the row's own."""
    index = indexes.get(chip or row["chip"])
    return _kind(champion_finder(index)(_CALLER(row))) if index else None


def _kind(found: Served | None) -> Tuned | None:
    return None if found is None else "estimate" if is_estimate(found.source) else "measured"


def champion_finder(index: ChipIndex) -> Callable[[tuple[Any, ...]], Served | None]:
    """From the `CALLER` columns of a row of demand to its champion. The index keeps the answers."""
    answers = index.remember(_no_answers)

    def find(caller: tuple[Any, ...]) -> Served | None:
        if (known := answers.get(caller)) is None:
            if len(answers) > _ANSWERS_KEPT:
                answers.clear()
            key, count, *client = caller
            # Much cheaper than to make the workload, and a chip may have tens of thousands.
            family = key.replace(f" {count}x", " Mx", 1)
            known = answers[caller] = (index.for_client(family, count, production.client_of(*client)),)
        return known[0]

    return find


def _no_answers(_: ChipIndex) -> dict[tuple[Any, ...], tuple[Served | None]]:
    return {}


def ranked(
    chip: str | None,
    op: str | None,
    toolchain: Toolchain | None = None,
    kernel_hashes: Mapping[str, str] | None = None,
) -> Select[Any]:
    """Each workload's rows as one, with the client of the row that weighs most."""
    column = demand.c
    conditions = equalities(demand, op=op)
    if chip:
        conditions.append(column.chip.in_([chip, EVERY_CHIP]))
    for name, version in vars(toolchain).items() if toolchain else ():
        if version:
            conditions.append(func.coalesce(column[name], UNKNOWN).in_([version, UNKNOWN]))
    if kernel_hashes:
        own = case(dict(kernel_hashes), value=column.op)
        conditions.append(func.coalesce(column.kernel_hash == own, true()))
    alike = ["workload_key"] if chip else ["workload_key", "chip"]
    place = func.row_number().over(partition_by=column[tuple(alike)], order_by=column.log_weight.desc())
    each = select(demand, place.label("place")).where(*conditions).subquery().c
    total = (
        select(
            func.min(each.id).label("id"),
            func.max(case((each.place == 1, each.id))).label("heaviest"),
            *(func.sum(each[name]).label(name) for name in ("calls", "profiled_calls", "profiled_us")),
            func.sum(decay.daily_calls(each.log_weight, now())).label("daily_calls"),
            func.min(each.first_seen_at).label("first_seen_at"),
            func.max(each.last_seen_at).label("last_seen_at"),
            func.max(each.chip).label("chip"),
        )
        .group_by(*each[tuple(alike)])
        .subquery()
    )
    time = call_us(total.c.profiled_calls, total.c.profiled_us, column.nominal_us)
    named = column[(*(declared.name for declared in workload_columns()), *production.CLIENT)]
    query = select(total, *named, (total.c.calls * time).label("cost"))
    query = query.join_from(total, demand, column.id == total.c.heaviest)
    return query.order_by((total.c.daily_calls * time).desc(), total.c.id)


def untuned(found: Iterable[RowMapping], tuned: IsTuned, source: Source) -> Iterator[RowMapping]:
    enough = ("measured", "estimate") if is_estimate(source) else ("measured",)
    return (row for row in found if tuned(row) not in enough)


def read(tuned: IsTuned, row: RowMapping) -> Demanded:
    cost = {"cost_us": float(row["cost"]), "cost_basis": "profile" if row["profiled_calls"] else "bytes"}
    chip, calls = row["chip"] or None, int(row["calls"])
    return rows.from_row(Demanded, row, chip=chip, calls=calls, champion=tuned(row), **cost)


def coverage(connection: Connection, index: ChipIndex) -> Coverage:
    column = demand.c
    daily = decay.daily_calls(column.log_weight, now()).label("daily_calls")
    of_chip = column.chip.in_([index.chip, EVERY_CHIP])
    ran: Counter[str] = Counter()
    today: dict[str, float] = defaultdict(float)
    defaults: dict[str, float] = defaultdict(float)
    for one in connection.execute(production.outcomes().where(of_chip, column.ran.is_not(None))):
        ran[one.ran] += int(one.calls)
        today[one.ran] += one.daily_calls
        if one.ran == "default":
            defaults[one.why or UNKNOWN] += one.daily_calls
    unreported = select(column.calls, daily, *column[CALLER]).where(of_chip, column.ran.is_(None))
    find = champion_finder(index)
    for row in connection.execute(unreported).all():
        ran[kind := _kind(find(row[2:])) or UNKNOWN] += row[0]
        today[kind] += row[1]
    return Coverage(ran.total(), ran["measured"], ran["estimate"], dict(ran), dict(today), dict(defaults))
