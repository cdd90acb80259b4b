"""What screening, measuring and tuning produce."""

from collections.abc import Mapping
from dataclasses import KW_ONLY, asdict, dataclass, field, fields
from statistics import median
from typing import Any, Final, Literal

from .config import Config
from .diagnosis import SlowestLaunch
from .row_ranges import RowRange, checked_bounds
from .target import Target
from .workload import Workload

Source = Literal["msprof", "cuda", "estimate"]
ESTIMATE: Final = "estimate"
Method = Literal["trace", "op"]
"""How an `msprof` time was taken. The other sources have one way each, and so no method."""

Cause = Literal[
    "ub_overflow",
    "compile_error",
    "compile_timeout",
    "duplicate",
    "wrong_output",
    "crash",
    "timeout",
    "measurement_error",
    "unchecked",
]
"""`unchecked` is for a config whose outputs nothing here could judge. It is not served, and not banned."""


def is_estimate(source: Source) -> bool:
    """An estimate is labelled, is served only on request, ranks below any measurement, and has no spread."""
    return source == ESTIMATE


def search_checks_all(source: Source, method: Method | None) -> bool:
    """Whether a search checks the outputs of every config that it times. A race always does."""
    return source == "cuda" or method == "op"


def timed_by(source: Source, method: Method | None = None) -> str:
    """For people, such as `msprof trace` or `cuda`."""
    return f"{source} {method}" if method else source


@dataclass(frozen=True)
class Rejection:
    """Why a config has no time."""

    cause: Cause
    detail: str

    def __str__(self) -> str:
        return f"{self.cause}: {self.detail}"


@dataclass(frozen=True)
class Verdict:
    """The compiler's word on a config, over all its launches. None is where it does not tell."""

    rejection: Rejection | None = None
    ub_bytes: int | None = None
    """Used by the largest launch, or needed if it overflows."""
    multibuffer: bool | None = None
    """As compiled, which may not be as asked."""
    scalar_fallback: bool | None = None
    code_hash: str | None = None
    """Over the compiled code and the grid: configs that share it run alike."""

    @property
    def fits(self) -> bool:
        return self.rejection is None


@dataclass(frozen=True)
class Measurement:
    """Repeated times of one config or vendor call, in microseconds, or why there are none."""

    samples_us: tuple[float, ...] = ()
    rejection: Rejection | None = None

    @property
    def time_us(self) -> float | None:
        return median(self.samples_us) if self.samples_us else None


@dataclass(frozen=True)
class Trial:
    config: Config
    verdict: Verdict
    measurement: Measurement
    """Holds the rejection too when the screen or the output check gave one."""
    phase: Literal["search", "race"] = "search"

    @property
    def time_us(self) -> float | None:
        return self.measurement.time_us


@dataclass(frozen=True)
class HostTimes:
    """What one eager call costs the host, in microseconds, without waiting for the device."""

    ours_us: float
    vendor_us: float | None


@dataclass(frozen=True, kw_only=True)
class OtherTimes:
    """What is timed beside a champion. A field here reaches the tables, the replies and the snapshot."""

    default_time_us: float | None = None
    vendor_time_us: float | None = None
    host_time_us: float | None = None
    vendor_host_time_us: float | None = None


OTHER_TIMES = tuple(one.name for one in fields(OtherTimes))
TIMES = ("time_us", *OTHER_TIMES)


@dataclass(frozen=True)
class Champion(OtherTimes):
    """The config served for a workload and target, with the race that it won.

    All device times share `source` and `method`. The host's times are by its own clock.
    """

    workload: Workload
    target: Target
    source: Source
    config: Config
    time_us: float
    default_config: Config
    _: KW_ONLY
    min_rows: int
    max_rows: int
    """It serves the row counts from `min_rows` to here, which include its own."""
    samples_us: Mapping[str, tuple[float, ...]] = field(default_factory=dict)
    """The race's readings under `champion`, `default` and `vendor`, where they were taken."""
    min_bytes: int | None = None
    """What the operator must move, from which achieved bandwidth follows."""
    verdict: Verdict = Verdict()
    pipe_utilisation: Mapping[str, float] | None = None
    """Busy fraction of each pipe, such as `vector` or `cube_mte2`, averaged over cores."""
    method: Method | None = None
    diagnoses: Mapping[str, SlowestLaunch] = field(default_factory=dict)
    """Under `champion` and `default`, where compiled code could be read. Estimates, whatever the source."""

    def __post_init__(self) -> None:
        checked_bounds(self.workload.rows, *self.suits)

    @property
    def suits(self) -> RowRange:
        return self.min_rows, self.max_rows

    def to_json(self) -> dict[str, Any]:
        """The fields that tune results, REST replies and snapshot entries share."""
        return entry_json(self.workload.to_json(), self.target.to_json(), vars(self))


def entry_json(workload: dict[str, Any], target: dict[str, Any], result: Mapping[Any, Any]) -> dict[str, Any]:
    """`result` is a champion's fields, or its row in the database."""
    return {
        **workload,
        "chip": target["chip"],
        "target": target,
        "source": result["source"],
        "method": result["method"],
        "config": dict(result["config"]),
        **{name: result[name] for name in (*TIMES, "min_rows", "max_rows")},
    }


@dataclass(frozen=True)
class SpaceCounts:
    """What became of a run's candidates."""

    candidates: int = 0
    collapsed: int = 0
    """Same launches, or same compiled code and grid, as another."""
    rejected_by_screen: int = 0
    failed: int = 0
    """Wrong, crashed, hung or unmeasurable."""
    measured: int = 0

    def to_json(self) -> dict[str, int]:
        return asdict(self)
