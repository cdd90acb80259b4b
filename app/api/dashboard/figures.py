"""How figures are worked out and written. Callers see to it that all times share one source and method."""

from collections.abc import Iterable
from dataclasses import dataclass
from datetime import UTC, datetime
from statistics import geometric_mean

from ...store.db.columns import now

TIMES = "\N{MULTIPLICATION SIGN}"
_STEPS = ((86400, "d"), (3600, "h"), (60, "min"))


@dataclass(frozen=True)
class Mean:
    """A geometric mean of speedups."""

    value: float | None
    count: int

    @classmethod
    def of(cls, speedups: Iterable[float | None]) -> "Mean":
        """Missing ones are left out, not taken as 1."""
        known = [one for one in speedups if one]
        return cls(geometric_mean(known) if known else None, len(known))


def speedup(baseline_us: float | None, time_us: float | None) -> float | None:
    return baseline_us / time_us if baseline_us and time_us else None


def microseconds(time_us: float) -> str:
    return f"{time_us:,.2f}"


def short_time(time_us: float) -> str:
    """For where there is room for four or five digits."""
    return f"{time_us:,.{0 if time_us >= 1000 else 1 if time_us >= 10 else 2}f}"


def factor(value: float) -> str:
    return f"{value:,.2f}{TIMES}"


def percent(fraction: float) -> str:
    """Never rounds to all or nothing."""
    if 0 < fraction < 0.001:
        return "<0.1%"
    return ">99.9%" if 0.999 < fraction < 1 else f"{fraction:.1%}".replace(".0%", "%")


def count(number: float, noun: str = "") -> str:
    return f"{number:,.0f} {noun}{'s' if noun and number != 1 else ''}".rstrip()


def duration(seconds: float) -> str:
    for length, unit in _STEPS:
        if seconds >= 2 * length:
            return f"{seconds / length:,.0f} {unit}"
    return f"{max(seconds, 0):.0f} s"


def ago(moment: datetime) -> str:
    seconds = (now() - moment).total_seconds()
    return "just now" if seconds < 5 else f"{duration(seconds)} ago"


def utc(moment: datetime) -> str:
    return f"{moment.astimezone(UTC):%Y-%m-%d %H:%M} UTC"
