"""One subject's readings so far, under either method."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from ...core.chips import Chip
from ...core.config import Config
from ...core.errors import InputError
from ...core.results import Measurement, Rejection
from ...core.workload import Workload
from ...operators.protocol import tunable_of
from ...operators.request import KernelRequest
from ..base import Subject
from .attribution import CallTime

ATTEMPTS = 3
"""How often a reading is asked for before it is given up."""


@dataclass(eq=False)
class Tally:
    subject: Subject
    launches: Sequence[KernelRequest] = ()
    samples: list[float] = field(default_factory=list)
    pipes: dict[str, float] | None = None
    ended: bool = False
    """Not to be called again: it was rejected, or it is a vendor call that does not exist."""
    rejection: Rejection | None = None
    problem: str = "msprof gave no reading"
    """Why the latest reading was set aside."""
    down_clocked: bool = False
    alone: bool = False
    """It shared a collection that could not be trusted, so it gets its own from now on."""

    def end(self, rejection: Rejection | None) -> None:
        self.ended, self.rejection = True, rejection

    def add(self, call: CallTime) -> None:
        slow = next((reading for reading in call.readings if reading.down_clocked), None)
        self.down_clocked = slow is not None
        if call.problem:
            self.problem = call.problem
        elif slow:
            self.problem = f"the device ran at {slow.current_mhz:g} of its {slow.rated_mhz:g} MHz"
        else:
            self.samples.append(call.time_us)
            self.pipes = call.pipes

    def measurement(self, repeats: int) -> Measurement:
        if self.ended:
            return Measurement(rejection=self.rejection)
        if not self.samples:
            return Measurement(rejection=Rejection("measurement_error", self.problem))
        return Measurement(tuple(self.samples[:repeats]))


def start_tally(subject: Subject, workload: Workload, chip: Chip) -> Tally:
    tally = Tally(subject)
    if isinstance(subject, Config):
        try:
            tally.launches = tunable_of(workload.op).requests(workload, subject, chip)
        except InputError as error:
            tally.end(Rejection("compile_error", str(error)))
    return tally
