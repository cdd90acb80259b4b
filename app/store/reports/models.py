"""For each model: what its calls ran, and the device time that champions saved against the default."""

from dataclasses import dataclass, field
from datetime import datetime
from typing import Literal, get_args

from ...core.results import is_estimate
from ...core.usage import UNKNOWN, Ran
from ..champions.served import ChipIndex, Served, ServedChampions
from ..db.queries import FIRST_PAGE, Page, Window
from ..db.rows import family_key
from ..demand.production import Share
from ..demand.records import Demand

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

    def add(self, share: Share, calls: float, champion: Served | None) -> None:
        self.calls += calls
        self.ran[share.ran if share.ran and share.ran in self.ran else UNKNOWN] += calls
        if share.ran == "default":
            why = share.why or UNKNOWN
            self.why_default[why] = self.why_default.get(why, 0) + calls
        if champion and champion.default_time_us:
            basis: Basis = "measured" if champion.rows == share.workload.rows else "extrapolated"
            saving = self.savings["estimated" if is_estimate(champion.source) else basis]
            # Fewer rows are taken to save less in proportion, and more rows to save no more.
            races = calls * min(share.workload.rows / champion.rows, 1)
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


class Models:
    def __init__(self, demand: Demand, served: ServedChampions) -> None:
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
        index = self._served.of(chip)
        reports: dict[str | None, ModelReport] = {}
        for share in self._demand.today(chip, by_model=True):
            if share.model not in reports:
                reports[share.model] = ModelReport(chip, share.model, share.last_seen_at)
            report, champion = reports[share.model], _champion(share, index)
            report.last_seen_at = max(report.last_seen_at, share.last_seen_at)
            report.total.add(share, share.calls, champion)
            report.daily.add(share, share.daily_calls, champion)
        return list(reports.values())


def _champion(share: Share, index: ChipIndex) -> Served | None:
    """Today's, of the kind that the calls ran. A stale champion's times do not hold for its client."""
    if not share.client or share.ran not in ("measured", "estimate"):
        return None
    found = index.for_client(family_key(share.workload), share.workload.rows, share.client)
    return found if found and is_estimate(found.source) == (share.ran == "estimate") else None
