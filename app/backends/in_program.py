"""Having a backend do its work inside a user's program, which is stopped at the call that is tuned."""

import contextlib
import os
from collections.abc import Iterator
from dataclasses import replace
from functools import partial

from ..core.errors import DeviceError, HostError
from ..launchers import planning
from ..launchers.programs.autotuners import install_stand_in
from ..launchers.programs.stopped import ProgramChild, StoppedProgram
from ..operators import processes
from . import on_device
from .base import Backend
from .device_backend import DeviceBackend
from .numbering import VISIBLE_GPUS, VISIBLE_NPUS
from .worker import CHILD_ENVIRONMENT, Device, Identity, identify, select


@contextlib.contextmanager
def in_program(backend: Backend, program: StoppedProgram) -> Iterator[None]:
    """Within it, call `program.stop_at(workload)` before each family is tuned, in the program's own order.

    Do not hold the device's lock meanwhile. The backend takes it whenever the program moves.
    """
    chip = backend.chip
    with contextlib.ExitStack() as outer, contextlib.ExitStack() as stack:
        if chip.is_ascend:
            child = ProgramChild(
                program, chip.name, partial(install_stand_in, chip.name), processes.INTERPRETING
            )
            outer.enter_context(processes.interpreting_in(child, chip, install_stand_in))
        if isinstance(backend, DeviceBackend):
            stack.enter_context(_as_worker(backend, program))
            if problem := _problem_with_mask(backend, program):
                stack.close()
                program.note(
                    f"The device cannot be timed under the program's {VISIBLE_NPUS}: {problem}\n"
                    "Its modules are imported instead, without what the program sets up."
                )
        if backend.method == "op":
            program.note("`msprof op` times each launcher in a process that lacks what the program sets up.")
        yield


@contextlib.contextmanager
def _as_worker(backend: DeviceBackend, program: StoppedProgram) -> Iterator[None]:
    worker = backend.worker
    masks = {name: value for name, value in program.variables.items() if name in (VISIBLE_NPUS, VISIBLE_GPUS)}
    # Without a mask of its own, it numbers the devices as this process does.
    seen = replace(worker.device, index=0) if masks else worker.device
    setup, interpreter = partial(_enter, seen, worker.identity), planning.stand_in(backend.chip)
    new_child = partial(ProgramChild, program, seen.index, setup, CHILD_ENVIRONMENT | masks, interpreter)
    before = worker.child, worker.untraced, worker.seen
    worker.close()
    child = new_child()
    untraced = child if worker.untraced is worker.child else new_child()
    worker.child, worker.untraced, worker.seen = child, untraced, seen
    backend.lend_device()
    try:
        yield
    finally:
        worker.close()
        worker.child, worker.untraced, worker.seen = before
        backend.lend_device()


def _problem_with_mask(backend: DeviceBackend, program: StoppedProgram) -> str | None:
    """Huawei lists profiling as unsupported under a mask, so a plain child under it is tried first."""
    if backend.method == "trace" and (VISIBLE_NPUS in program.variables or VISIBLE_NPUS in os.environ):
        try:
            backend.probe(program.deadline)
        except DeviceError as error:
            return str(error)
    return None


def _enter(device: Device, expected: Identity) -> None:
    """At each stop. The program may have another Python environment, or have set a mask itself."""
    select(device)
    if (found := identify(device)) != expected:
        raise HostError(
            f"it has {found.serial} with {found.toolchain}, "
            f"and tiletune has {expected.serial} with {expected.toolchain}"
        )
    on_device.forget()
    device.api.synchronize()
