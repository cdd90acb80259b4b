"""`tiletune tune --run`."""

import contextlib
import math
from collections.abc import Iterator
from typing import TYPE_CHECKING

from ..backends.device_lock import lent_lock
from ..backends.numbering import mask_showing
from ..core.deadline import seconds_left
from ..core.errors import InputError, TiletuneError
from ..core.workload import Workload
from .output import note

if TYPE_CHECKING:
    from ..backends.base import Backend
    from ..store import Store


def workloads_of_program(
    command: str, backend: "Backend", store: "Store", deadline: float | None, one_device: bool, keep: bool
) -> list[Workload]:
    """Run it, and store the descriptions of its calls, so that workers can time their champions again.

    With `one_device` it sees only the backend's. Otherwise it sees what this process does, as ranks need.
    Without `keep`, nothing is stored.
    """
    from ..launchers.programs.decorated_calls import collect

    with _lent_device(backend, deadline, one_device) as variables:
        # A program that never ends, such as a server, must leave time to tune its calls.
        seconds = None if deadline is None else seconds_left(deadline, math.inf) / 2
        stand_in_for = None if backend.spec.device else backend.chip.name
        collected = collect(command, stand_in_for, variables, seconds, keep)
    for problem in collected.problems:
        note(problem)
    ending = f"ended with exit status {collected.status}"
    if collected.status is None:
        ending = "used up its half of the time budget"
    if not collected.calls and collected.status != 0:
        raise TiletuneError(f"the program {ending} before any call to tune")
    if not collected.calls:
        raise InputError(
            "the program made no call to tune. Put `@tiletune.tunable` on a launcher, or "
            "`@tiletune.autotune` on a kernel, and call it with tensors on the device"
        )
    if collected.status != 0:
        # A config that does not fit is a reason to tune, and on a device it ends the program.
        note(f"The program {ending}. Its calls until then are tuned.")
    if keep:
        store.calls.keep(collected.calls)
    return list(collected.calls)


@contextlib.contextmanager
def _lent_device(backend: "Backend", deadline: float | None, one_device: bool) -> Iterator[dict[str, str]]:
    """Gives what to add to the program's environment."""
    from ..backends.device_backend import DeviceBackend

    if not isinstance(backend, DeviceBackend):
        yield {}
        return
    with lent_lock(backend.worker.identity.serial, deadline) as variables:
        yield variables | (mask_showing(backend.device.kind, backend.device.index) if one_device else {})
