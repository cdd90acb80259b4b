"""For each model: what its calls ran, and the device time that champions saved against the default."""

from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, Literal, get_args

from sqlalchemy import Select, func, select

from ...core.results import is_estimate
from ...core.usage import UNKNOWN, Ran
from ..champions.served import Served, ServedChampions
from ..db.columns import now
from ..db.database import Database
from ..db.queries import FIRST_PAGE, Page, Window
from ..db.resource import Resource
from ..demand.counts import Demand
from ..demand.decay import daily_calls
from ..demand.ranking import CALLER, champion_finder
from ..demand.tables import EVERY_CHIP, demand

Basis = Literal["measured", "extrapolated", "estimated"]
"""The champion was measured at the calls' bucket of rows, measured at another, or only estimated."""


@dataclass
class Saving:
    calls: float = 0
    default_us: float = 0
    """What the calls would have taken with the default."""
    saved_us: float = 0


@dataclass
class Tally:
    calls: float = 0
    ran: dict[str, float] = field(default_factory=lambda: dict.fromkeys((*get_args(Ran), UNKNOWN), 0))
    why_default: dict[str, float] = field(default_factory=dict)
    savings: dict[Basis, Saving] = field(default_factory=lambda: {one: Saving() for one in get_args(Basis)})
    """They are never added up. A call is in none if no stored race holds for its client's target."""

    def count(self, ran: str | None, why: str | None, calls: float) -> None:
        self.calls += calls
        self.ran[ran if ran and ran in self.ran else UNKNOWN] += calls
        if ran == "default":
            self.why_default[why or UNKNOWN] = self.why_default.get(why or UNKNOWN, 0) + calls

    def save(self, champion: Served, rows: int, calls: float) -> None:
        if not champion.default_time_us:
            return
        basis: Basis = "measured" if champion.rows == rows else "extrapolated"
        saving = self.savings["estimated" if is_estimate(champion.source) else basis]
        # Fewer rows are taken to save less in proportion, and more rows to save no more.
        races = calls * min(rows / champion.rows, 1)
        saving.calls += calls
        saving.default_us += races * champion.default_time_us
        saving.saved_us += races * (champion.default_time_us - champion.time_us)


@dataclass
class ModelReport:
    chip: str
    model: str | None
    """None for the processes and profiles that name none."""
    last_seen_at: datetime
    total: Tally = field(default_factory=Tally)
    daily: Tally = field(default_factory=Tally)
    """At today's rate."""


class Models(Resource):
    def __init__(self, database: Database, demand: Demand, served: ServedChampions) -> None:
        super().__init__(database)
        self._demand, self._served = demand, served

    def page(
        self, window: Window = FIRST_PAGE, chip: str | None = None, model: str | None = None
    ) -> Page[ModelReport]:
        """An item for each model and chip, the most called today first."""
        chips = [chip] if chip else sorted({*self._demand.chips(), *self._served.by_chip()})
        reports = [one for name in chips for one in self._of(name) if model in (None, one.model)]
        reports.sort(key=lambda one: -one.daily.calls)
        return Page(reports[window.offset : window.offset + window.limit], len(reports))

    def _of(self, chip: str) -> list[ModelReport]:
        find = champion_finder(self._served.of(chip))
        with self._database.reading() as connection:
            tuned = connection.execute(_tuned_calls(chip)).all()
            outcomes = connection.execute(_outcomes(chip)).all()
        reports: dict[str | None, ModelReport] = {}
        for model, ran, why, calls, daily, last_seen_at in outcomes:
            report = reports.setdefault(model, ModelReport(chip, model, last_seen_at))
            report.last_seen_at = max(report.last_seen_at, last_seen_at)
            report.total.count(ran, why, int(calls))
            report.daily.count(ran, why, daily)
        for model, ran, calls, daily, *caller in tuned:
            # Today's, if it is of the kind that the calls ran. Demand may change between the two reads.
            champion = find(tuple(caller))
            if champion and is_estimate(champion.source) == (ran == "estimate") and model in reports:
                reports[model].total.save(champion, caller[1], calls)
                reports[model].daily.save(champion, caller[1], daily)
        return list(reports.values())


def _outcomes(chip: str) -> Select[*tuple[Any, ...]]:
    column = demand.c
    split = column["model", "ran", "why"]
    sums = func.sum(column.calls), func.sum(daily_calls(column.log_weight, now()))
    query = select(*split, *sums, func.max(column.last_seen_at)).where(column.chip.in_([chip, EVERY_CHIP]))
    return query.group_by(*split).order_by(func.min(column.id))


def _tuned_calls(chip: str) -> Select[*tuple[Any, ...]]:
    """A stale champion's times do not hold for its client, so its calls are left out."""
    column = demand.c
    return select(
        *column["model", "ran", "calls"], daily_calls(column.log_weight, now()), *column[CALLER]
    ).where(
        column.chip.in_([chip, EVERY_CHIP]),
        column.ran.in_(("measured", "estimate")),
        column.triton.is_not(None),
    )
