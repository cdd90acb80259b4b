"""`tiletune tune --run`."""

from typing import TYPE_CHECKING

from ..core.errors import InputError, TiletuneError
from ..core.workload import Workload
from .output import note

if TYPE_CHECKING:
    from ..backends.base import Backend
    from ..store import Store


def workloads_of_program(command: str, backend: "Backend", store: "Store") -> list[Workload]:
    """Run it, and store the descriptions of its calls, so that workers can time their champions again."""
    from ..custom.collecting import collect

    collected = collect(command, None if backend.spec.device else backend.chip.name)
    for problem in collected.problems:
        note(problem)
    if not collected.calls and collected.status:
        raise TiletuneError(f"the program ended with exit status {collected.status} before any call to tune")
    if not collected.calls:
        raise InputError(
            "the program made no call to tune. Put `@tiletune.tunable` on a launcher, or "
            "`@tiletune.autotune` on a kernel, and call it with tensors on the device"
        )
    if collected.status:
        # A config that does not fit is a reason to tune, and on a device it ends the program.
        note(f"The program ended with exit status {collected.status}. Its calls until then are tuned.")
    store.calls.keep(collected.calls)
    return list(collected.calls)
