"""Why a launch takes the time that is estimated for it. `compiler/diagnosis.py` works it out."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, fields
from typing import Any, Literal, Self

Bound = Literal["vector", "scalar", "memory", "launch"]

BOUND_BY: dict[Bound, str] = {
    "vector": "vector work",
    "scalar": "scalar work",
    "memory": "memory transfers",
    "launch": "starting its programs",
}
_NOTABLE_PADDING = 0.1
_FAR_FROM_THE_LIMIT = 0.25


@dataclass(frozen=True)
class Diagnosis:
    """Every figure is an estimate, from compiled code."""

    estimate_us: float
    bound: Bound
    memory_share: float
    """The time that the chip's bandwidth alone would need, over the estimate."""
    idle_cores: int
    """Those that get no program, or only programs that write nothing."""
    padded_share: float
    """Of the elements of the tiles that are loaded, those that a mask leaves out."""
    scalar_loop_location: str | None
    """`file:line` of the statement that became the costliest scalar loop."""
    advice: str
    """The one change most likely to help, or that there is none."""

    def to_json(self) -> dict[str, Any]:
        return asdict(self)

    def sentences(self) -> list[str]:
        """The estimate first, and the advice last."""
        found = [
            f"Estimated at {self.estimate_us:,.1f} us, bound by {BOUND_BY[self.bound]}, "
            f"at {_percent(self.memory_share)} of the memory limit."
        ]
        if self.bound == "memory" and self.memory_share < _FAR_FROM_THE_LIMIT:
            found.append("Its transfers are too small, repeated or on too few cores to fill the bandwidth.")
        if self.idle_cores:
            found.append(f"{self.idle_cores} {'core is' if self.idle_cores == 1 else 'cores are'} idle.")
        if self.padded_share >= _NOTABLE_PADDING:
            found.append(f"Padding fills {_percent(self.padded_share)} of its tiles.")
        if self.scalar_loop_location:
            found.append(f"The statement at {self.scalar_loop_location} runs as a scalar loop.")
        return [*found, self.advice]


@dataclass(frozen=True)
class SlowestLaunch:
    """Of a config's launches, by the estimate."""

    kernel: str
    launches: int
    diagnosis: Diagnosis

    def to_json(self) -> dict[str, Any]:
        return {"kernel": self.kernel, "launches": self.launches, **self.diagnosis.to_json()}

    @classmethod
    def from_json(cls, stored: Mapping[str, Any]) -> Self:
        diagnosis = Diagnosis(**{one.name: stored[one.name] for one in fields(Diagnosis)})
        return cls(stored["kernel"], stored["launches"], diagnosis)

    def sentences(self) -> list[str]:
        which = [f"The slowest of its {self.launches} launches is {self.kernel}."] * (self.launches > 1)
        return [*which, *self.diagnosis.sentences()]


def _percent(share: float) -> str:
    return "under 1%" if share < 0.01 else "over 99%" if share > 0.99 else f"{share:.0%}"
