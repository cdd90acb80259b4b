"""Demand in the order of its cost, and how much of it has a champion."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from datetime import datetime
from operator import itemgetter
from typing import Any, Literal, NamedTuple, cast, get_args

from sqlalchemy import Connection, RowMapping, Select, case, func, select, true

from ...core.breakpoints import Span
from ...core.policy import Policy
from ...core.results import Source, is_estimate
from ...core.row_ranges import RowRange
from ...core.target import Toolchain
from ...core.usage import UNKNOWN, ClientTarget
from ...core.workload import Workload
from ..champions.served import ChipIndex
from ..db import rows
from ..db.columns import now
from ..db.queries import equalities
from ..db.tables import workload_columns
from . import decay, production
from .gaps import Gaps, Spans
from .production import call_us
from .tables import EVERY_CHIP, demand

Tuned = Literal["measured", "estimate"]
Caller = tuple[Any, ...]
"""The `CALLER` columns of a row of demand."""

CALLER = ("workload_key", "row_count", "least_rows", "most_rows", *production.CLIENT)
_CALLER = itemgetter(*CALLER)
_ANSWERS_KEPT = 60_000


@dataclass(frozen=True)
class Demanded:
    workload: Workload
    chip: str | None
    """None where the demand counts for every chip."""
    rows: RowRange
    """The least and the most that were called."""
    calls: int
    daily_calls: float
    """Today's rate, in which older calls count less. The order follows it."""
    cost_us: float
    """The calls times the time of one: a weight, not a measurement."""
    cost_basis: Literal["profile", "bytes"]
    """Whether that time is a profile's mean, or estimated from the tensor's size."""
    champion: Tuned | None
    """What serves these rows, on the target that calls them most today. An estimate, if one serves any."""
    served: float
    """The part of the row counts that champions serve."""
    tuned: Tuned | None
    """Set if none is left to tune, though the default may have won at some."""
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
    champions_today: dict[Tuned, float] = field(default_factory=dict, compare=False)
    """Today's calls a day by the champion that they have now, whatever they ran."""


class Standing(NamedTuple):
    """How the called rows of one row of demand fare now, on its client's target."""

    measured: float = 0
    estimate: float = 0
    """The parts of its row counts that each kind of champion serves."""

    @property
    def champion(self) -> Tuned | None:
        return "estimate" if self.estimate else "measured" if self.measured else None


class Judge:
    """Holds rows of demand against the champions of `chip`, or else of each row's own."""

    def __init__(self, connection: Connection, indexes: Mapping[str, ChipIndex], chip: str | None) -> None:
        self._indexes, self._chip = indexes, chip
        self._gaps = {name: Gaps(connection, index) for name, index in indexes.items()}

    def tuned(self, row: RowMapping) -> Tuned | None:
        chip, caller = self._chip or row["chip"], _CALLER(row)
        if not (index := self._indexes.get(chip)):
            return None
        if (parts := standing(index, caller)).measured == 1:
            return "measured"
        spans, step = _spans(index, caller)
        measured = [span for span in spans if not is_estimate(span.champion.source)]
        if measured and not self._gaps[chip].is_left(caller[2:4], measured, step):
            return "measured"
        is_whole = parts.estimate == 1 or (spans and not self._gaps[chip].is_left(caller[2:4], spans, step))
        return "estimate" if is_whole else None

    def untuned(self, found: Iterable[RowMapping], source: Source) -> Iterator[RowMapping]:
        enough = ("measured", "estimate") if is_estimate(source) else ("measured",)
        return (row for row in found if self.tuned(row) not in enough)

    def read(self, row: RowMapping) -> Demanded:
        index = self._indexes.get(self._chip or row["chip"])
        parts = standing(index, _CALLER(row)) if index else Standing()
        return rows.from_row(
            Demanded,
            row,
            chip=row["chip"] or None,
            rows=(row["least_rows"], row["most_rows"]),
            calls=int(row["calls"]),
            cost_us=float(row["cost"]),
            cost_basis="profile" if row["profiled_calls"] else "bytes",
            champion=parts.champion,
            served=sum(parts),
            tuned=self.tuned(row),
        )


def standing(index: ChipIndex, caller: Caller) -> Standing:
    """The index keeps the answers."""
    answers = index.remember(_no_answers)
    if (known := answers.get(caller)) is None:
        if len(answers) > _ANSWERS_KEPT:
            answers.clear()
        least, most, counts = caller[2], caller[3], [0, 0]
        if least < most:
            spans, step = _spans(index, caller)
        else:
            found = index.for_client(_family(caller), least, production.client_of(*caller[4:]))
            spans, step = [Span(least, most, found)] if found else [], 1
        for first, last, champion in spans:
            counts[is_estimate(champion.source)] += len(range(max(first, least), min(last, most) + 1, step))
        known = answers[caller] = Standing(*(count / len(range(least, most + 1, step)) for count in counts))
    return cast(Standing, known)


def _spans(index: ChipIndex, caller: Caller) -> tuple[Spans, int]:
    """What the client would run if it allowed estimates, and what its row counts are multiples of."""
    answers, key = index.remember(_no_answers), (_family(caller), *caller[4:])
    if (known := answers.get(key)) is None:
        known = (), 1
        if some := [rungs[0][2] for rungs in index.families().get(key[0], {}).values() if rungs]:
            workload = some[0].workload
            client = production.client_of(*caller[4:]) or ClientTarget(Toolchain(UNKNOWN))
            known = index.spans(workload, client, Policy(index.chip, True, False)), workload.row_multiple
        answers[key] = known
    return cast(tuple[Spans, int], known)


def _family(caller: Caller) -> str:
    """Much cheaper than to make the workload, and a chip may have tens of thousands."""
    return str(caller[0].replace(f" {caller[1]}x", " Mx", 1))


def _no_answers(_: ChipIndex) -> dict[Caller, object]:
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
            func.min(each.least_rows).label("least_rows"),
            func.max(each.most_rows).label("most_rows"),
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
    champions_today = dict.fromkeys(get_args(Tuned), 0.0)
    for count, rate, said, *caller in connection.execute(
        select(column.calls, daily, column.ran, *column[CALLER]).where(of_chip)
    ).all():
        parts = standing(index, tuple(caller))
        champions_today["measured"] += rate * parts.measured
        champions_today["estimate"] += rate * parts.estimate
        if said is None:
            ran[kind := parts.champion or UNKNOWN] += count
            today[kind] += rate
    counts = ran.total(), ran["measured"], ran["estimate"]
    return Coverage(*counts, dict(ran), dict(today), dict(defaults), champions_today)
