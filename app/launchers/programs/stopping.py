"""In a user's program: stopping at the call that the tuner wants, and being the tuner's child there."""

import contextlib
import copy
import fcntl
import hashlib
import importlib
import os
import random
import signal
import socket
import sys
import threading
import traceback
import warnings
from collections.abc import Callable, Iterator
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any, NamedTuple

import torch

from ... import isolation
from ...core.config import Config
from ...core.snapshot import family_of
from ...core.workload import Workload
from ...operators import processes
from .. import loading, lookup
from ..decorated import Arguments, Tuned
from . import found_calls, startup

PID_BYTES = 8


class Meeting:
    """The private folder through which the tuner and the processes of one run find each other."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.wanted = folder / "wanted"
        """Holds the `name_of` the call to stop at."""
        self.device = folder / "device"
        """Holds the number of the only device whose calls count, or nothing."""
        self.reached = folder / "reached"
        """Has a file for each call that the program has come to."""

    @contextlib.contextmanager
    def address(self) -> Iterator[str]:
        """By way of a descriptor, since a socket's path may have only about 100 characters."""
        with self._opened() as descriptor:
            yield f"/proc/self/fd/{descriptor}/socket"

    @contextlib.contextmanager
    def turn(self) -> Iterator[None]:
        with self._opened() as descriptor:
            fcntl.flock(descriptor, fcntl.LOCK_EX)
            try:
                yield
            finally:
                fcntl.flock(descriptor, fcntl.LOCK_UN)  # A forked process may share the descriptor.

    @contextlib.contextmanager
    def _opened(self) -> Iterator[int]:
        descriptor = os.open(self.folder, os.O_RDONLY)
        try:
            yield descriptor
        finally:
            os.close(descriptor)


def name_of(workload: Workload) -> str:
    """The same for its whole family."""
    return hashlib.sha256(repr(family_of(workload)).encode()).hexdigest()


class _GoOn(BaseException):
    """Ends `isolation.serve`, which answers any `Exception`."""


def go_on() -> None:
    """The tuner's last request at a stop. It gets no reply."""
    raise _GoOn


class Relayed(NamedTuple):
    """In place of a reply: a call that the tuner is to pass on to the program's copy under the stand-in."""

    function: Callable[..., object]
    arguments: tuple[object, ...]
    timeout: float


class _Relay(isolation.Child):
    def __init__(self, tuner: Connection) -> None:
        super().__init__()
        self._tuner = tuner

    def call(self, function: Callable[..., Any], *args: Any, timeout: float) -> Any:  # type: ignore[override]
        self._tuner.send((Relayed(function, args, timeout), None))
        result, error = self._tuner.recv()
        if error is not None:
            raise error
        return result


def observe(folder: Path) -> None:
    """The hook in each process of the program."""
    found_calls.start()
    lookup.observers.append(_Stopper(Meeting(folder)))


class _Stopper:
    def __init__(self, meeting: Meeting) -> None:
        self._meeting = meeting
        self._device = meeting.device.read_text()
        self._waiting: set[threading.Thread] | None = None
        """During a stop, the program's other threads. Any other call is the tuner's own."""

    def __call__(self, function: Tuned, arguments: Arguments, workload: Workload) -> None:
        if not self._can_stop(device := function.main_tensor(arguments).device):
            return
        reached = self._meeting.reached / name_of(workload)
        if (waiting := self._waiting) is not None and threading.current_thread() not in waiting:
            reached.touch()  # Its lookup will not tell of it again.
            return
        # While one is stopped, the other threads and processes wait here, and so keep their own calls.
        with self._meeting.turn():
            reached.touch()
            if self._meeting.wanted.read_text() != reached.name:
                return
            self._waiting = set(threading.enumerate()) - {threading.current_thread()}
            loading.live_calls[workload] = _with_torch_defaults(function), arguments
            try:
                with _set_aside(device):
                    self._serve()
            except BaseException:
                # The tuner has gone, or a launcher has left by `sys.exit`. The program must not catch that.
                traceback.print_exc(file=sys.__stderr__)
                os._exit(1)
            loading.live_calls.clear()
            self._waiting = None

    def _can_stop(self, device: torch.device) -> bool:
        """A capture would take in the tuner's launches, and `torch.compile` traces with no real tensors."""
        is_ours = not self._device or device.index in (None, int(self._device))
        if device.type == "meta" or not is_ours or torch.compiler.is_compiling():
            return False
        return not getattr(torch.get_device_module(device), "is_current_stream_capturing", bool)()

    def _serve(self) -> None:
        with socket.socket(socket.AF_UNIX) as line, self._meeting.address() as address:
            line.setblocking(True)
            line.connect(address)
            line.sendall(os.getpid().to_bytes(PID_BYTES))
            descriptor = line.detach()
        with Connection(os.dup(descriptor)) as tuner, contextlib.suppress(_GoOn):
            processes.lent_interpreters[:] = [_Relay(tuner)] if self._device else []
            isolation.serve(descriptor)
        processes.lent_interpreters.clear()


@contextlib.contextmanager
def _set_aside(device: torch.device) -> Iterator[None]:
    """Turns off what would disturb the tuner, and afterwards puts back what tuning changes.

    Grad mode, inference mode and autocast stay as they are, since the call is made under them.
    """
    numpy = importlib.import_module("numpy")
    api: Any = torch.get_device_module(device)
    with contextlib.ExitStack() as undo:
        undo.callback(random.setstate, random.getstate())
        undo.callback(numpy.random.set_state, numpy.random.get_state())
        undo.callback(torch.set_rng_state, torch.get_rng_state())
        if device.type != "cpu":
            undo.callback(api.set_rng_state, api.get_rng_state(device), device)
            undo.enter_context(api.device(device))
        undo.callback(torch.set_grad_enabled, torch.is_grad_enabled())
        undo.enter_context(_torch_defaults(torch.float32, torch.device("cpu")))
        # Such as the alarm of pytest-timeout.
        undo.callback(signal.setitimer, signal.ITIMER_REAL, *signal.setitimer(signal.ITIMER_REAL, 0))
        undo.callback(sys.setprofile, sys.getprofile())
        sys.setprofile(None)
        undo.enter_context(warnings.catch_warnings(action="ignore"))
        undo.callback(_set_environment, dict(os.environ))
        os.environ[startup.SETTINGS] = ""  # The tuner's own children are not part of the program.
        yield


@contextlib.contextmanager
def _torch_defaults(dtype: torch.dtype, device: torch.device) -> Iterator[None]:
    before = torch.get_default_dtype()
    torch.set_default_dtype(dtype)
    try:
        with contextlib.nullcontext() if device == torch.get_default_device() else device:
            yield
    finally:
        torch.set_default_dtype(before)


def _with_torch_defaults(function: Tuned) -> Tuned:
    """The launcher keeps the program's default dtype and device, under which the tuner's code cannot run."""
    dtype, device = torch.get_default_dtype(), torch.get_default_device()
    if (dtype, device.type) == (torch.float32, "cpu"):
        return function
    kind = type(function)

    def invoke(self: Tuned, arguments: Arguments, config: Config) -> object:
        with _torch_defaults(dtype, device):
            return kind.invoke(self, arguments, config)

    # A subclass, so that copies of it keep this.
    made = copy.copy(function)
    made.__class__ = type(kind.__name__, (kind,), {"invoke": invoke})
    return made


def _set_environment(variables: dict[str, str]) -> None:
    for name in os.environ.keys() - variables.keys():
        del os.environ[name]
    os.environ.update(variables)
