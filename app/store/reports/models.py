"""For each model: what its calls ran, and the device time that champions saved against the default."""

from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, get_args

from sqlalchemy import Select, func, select

from ...core.usage import UNKNOWN, Ran
from ..champions.served import ServedChampions
from ..db.columns import now
from ..db.database import Database
from ..db.queries import FIRST_PAGE, Page, Window
from ..db.resource import Resource
from ..demand.counts import Demand
from ..demand.decay import daily_calls
from ..demand.savings import AMOUNTS, EARLIER
from ..demand.savings import Basis as Basis
from ..demand.tables import EVERY_CHIP, demand, savings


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
    """They are never added up. A call is in none if no stored race held for it when it was reported."""
    earlier_calls: float = 0
    """They ran a champion before savings were added up, so what they saved is not known."""

    def count(self, ran: str | None, why: str | None, calls: float) -> None:
        self.calls += calls
        self.ran[ran if ran and ran in self.ran else UNKNOWN] += calls
        if ran == "default":
            self.why_default[why or UNKNOWN] = self.why_default.get(why or UNKNOWN, 0) + calls

    def save(self, basis: Basis, calls: float, default_us: float, champion_us: float) -> None:
        self.savings[basis] = Saving(calls, default_us, default_us - champion_us)


@dataclass
class ModelReport:
    chip: str | None
    """None for a profile that names no chip, while no chip is known."""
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
        chips = [chip] if chip else sorted({*self._demand.chips(), *self._served.by_chip()}) or [EVERY_CHIP]
        reports = [one for name in chips for one in self._of(name) if model in (None, one.model)]
        reports.sort(key=lambda one: -one.daily.calls)
        return Page(reports[window.offset : window.offset + window.limit], len(reports))

    def _of(self, chip: str) -> list[ModelReport]:
        with self._database.reading() as connection:
            saved = connection.execute(_savings(chip)).all()
            outcomes = connection.execute(_outcomes(chip)).all()
        reports: dict[str | None, ModelReport] = {}
        for model, ran, why, calls, daily, last_seen_at in outcomes:
            report = reports.setdefault(model, ModelReport(chip or None, model, last_seen_at))
            report.last_seen_at = max(report.last_seen_at, last_seen_at)
            report.total.count(ran, why, int(calls))
            report.daily.count(ran, why, daily)
        for model, basis, last_seen_at, *amounts in saved:
            # A saving outlives its demand, which may have made room for other.
            report = reports.setdefault(model or None, ModelReport(chip, model or None, last_seen_at))
            if basis == EARLIER:
                report.total.earlier_calls = amounts[0]
            else:
                report.total.save(basis, *amounts[: len(AMOUNTS)])
                report.daily.save(basis, *amounts[len(AMOUNTS) :])
        return list(reports.values())


def _outcomes(chip: str) -> Select[*tuple[Any, ...]]:
    column = demand.c
    split = column["model", "ran", "why"]
    sums = func.sum(column.calls), func.sum(daily_calls(column.log_weight, now()))
    query = select(*split, *sums, func.max(column.last_seen_at)).where(column.chip.in_([chip, EVERY_CHIP]))
    return query.group_by(*split).order_by(func.min(column.id))


def _savings(chip: str) -> Select[*tuple[Any, ...]]:
    column = savings.c
    daily = (daily_calls(column[f"log_{name}"], now()) for name in AMOUNTS)
    return select(*column[("model", "basis", "last_seen_at", *AMOUNTS)], *daily).where(column.chip == chip)
