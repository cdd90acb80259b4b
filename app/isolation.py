"""Child processes that can hang or crash without harm, and that never outlive their parent."""

import contextlib
import copyreg
import os
import resource
import signal
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from multiprocessing.connection import Connection, Pipe
from pathlib import Path
from typing import Any, Protocol, TypeVar, TypeVarTuple, cast

from .core.catalogue import BUILTIN_SPECS, OperatorSpec, known_spec, register, registered_spec
from .core.catalogue.launcher import LauncherSpec
from .core.errors import HostError, TiletuneError
from .core.host_memory import USABLE, available_memory, host_memory, process_memory
from .core.workload import Workload

Result = TypeVar("Result")
Arguments = TypeVarTuple("Arguments")

START_SECONDS = 300.0
_LOG_TAIL_BYTES = 1 << 20
_EPITAPH_CHARACTERS = 2000
_WATCH_SECONDS = 0.1


class ChildTimeout(TiletuneError):
    """The call passed its time limit, and the child was killed."""


class ChildCrash(TiletuneError):
    """The child died during the call, or was killed before it could take all of the host's memory."""


class ChildFailure(TiletuneError):
    """The call raised something unexpected. The child lives on."""


def search_path() -> str:
    """A child's PYTHONPATH: a plugin that this process can import must be importable there."""
    return os.pathsep.join(str(Path(entry).absolute()) for entry in sys.path)


def _with_its_operator(workload: Workload) -> tuple[Any, ...]:
    """A child must know the operator of each workload that it is sent, however this process came by it."""
    spec = registered_spec(workload.op)
    # The workload has passed the constraint, which may be a lambda.
    sent = None if spec is None or spec in BUILTIN_SPECS else replace(spec, constraint=None)
    return _received, (sent, vars(workload))


def _received(spec: OperatorSpec | None, fields: dict[str, Any]) -> Workload:
    if isinstance(spec, LauncherSpec):
        # A process that lacks the function imports the plugins first, since they set up what it needs.
        known_spec(spec.name)
    if spec:
        register(spec)
    return Workload(**fields)


copyreg.pickle(Workload, _with_its_operator)


class Processes(Protocol):
    """A command, and all that it starts."""

    process: "subprocess.Popen[bytes]"

    def kill(self) -> None: ...


class ProcessGroup:
    """A command in a process group of its own, all of which dies with `kill` or with this process."""

    def __init__(self, command: Sequence[str], **popen_options: Any) -> None:
        # The leader's pipe closes however this process ends, SIGKILL included.
        self._leader = subprocess.Popen(
            ["/bin/sh", "-c", "read _; kill -9 0"],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            process_group=0,
        )
        try:
            self.process = subprocess.Popen(
                command, stdin=subprocess.DEVNULL, process_group=self._leader.pid, **popen_options
            )
        except BaseException:
            self._leader.communicate()
            raise

    def kill(self) -> None:
        if self._leader.returncode is None:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(self._leader.pid, signal.SIGKILL)
            self._leader.communicate()
        self.process.wait()

    def __enter__(self) -> "ProcessGroup":
        return self

    def __exit__(self, *_: object) -> None:
        self.kill()


class Child:
    """A long-lived Python process that runs module-level functions, one at a time.

    It starts on first use and again after a crash or timeout. `setup` runs at each start, outside
    any call's time limit: it is the place for slow imports.
    """

    def __init__(
        self, setup: Callable[[], object] | None = None, env: Mapping[str, str] | None = None
    ) -> None:
        self._setup = setup
        self._env = dict(env or {})
        self._group: Processes | None = None
        self._ready = False
        self._last_output = ""

    @property
    def is_running(self) -> bool:
        return self._group is not None

    def start(self) -> None:
        """Begin starting up, without waiting for it."""
        if self._group is not None:
            return
        self._connection, theirs = Pipe()
        self._log = tempfile.TemporaryFile()  # noqa: SIM115 (lives as long as the process)
        with theirs:
            self._group = ProcessGroup(
                [sys.executable, "-P", "-c", f"import {__name__} as m; m.serve({theirs.fileno()})"],
                pass_fds=[theirs.fileno()],
                stdout=self._log,
                stderr=subprocess.STDOUT,
                env={**os.environ, "PYTHONPATH": search_path(), **self._env},
            )
        self._set_up(self._group.process.pid)

    def call(self, function: Callable[[*Arguments], Result], *args: *Arguments, timeout: float) -> Result:
        """Run `function` in the child. A `TiletuneError` that it raises is raised here as it is."""
        self.start()
        if not self._ready:
            try:
                self._receive(START_SECONDS)
            except TiletuneError as error:
                self.close()
                if isinstance(error, ChildTimeout | ChildCrash | ChildFailure):
                    raise HostError(f"a child process could not start: {error}") from error
                raise
            self._ready = True
        with contextlib.suppress(ConnectionError):  # a dead child is reported by the read
            self._connection.send((function, args))
        return cast(Result, self._receive(timeout))

    def close(self) -> None:
        group, self._group, self._ready = self._group, None, False
        if group is not None:
            group.kill()
            self._connection.close()
            self._last_output = self._tail()
            self._log.close()

    def output(self) -> str:
        """The end of what the child printed, or the last one did."""
        return self._tail() if self.is_running else self._last_output

    def interrupt(self) -> None:
        """From another thread: end the call in progress with a `ChildCrash`."""
        if group := self._group:
            group.process.kill()

    def _set_up(self, pid: int) -> None:
        """`pid` is the process at the other end of the connection."""
        self._pid = pid
        self._connection.send((self._setup or int, ()))

    def _receive(self, timeout: float) -> object:
        try:
            self._wait(timeout)
            result, error = self._connection.recv()
        except (EOFError, ConnectionError):
            epitaph = self._epitaph()
            self.close()
            raise ChildCrash(epitaph) from None
        except BaseException:
            # A late reply would be taken for the next call's.
            self.close()
            raise
        if error is not None:
            raise error
        return result

    def _wait(self, timeout: float) -> None:
        """Left to itself, the kernel's out-of-memory killer may pick any process."""
        left, at_first = max(timeout, 0), None
        while not self._connection.poll(min(left, _WATCH_SECONDS)):
            if (left := left - _WATCH_SECONDS) <= 0:
                raise ChildTimeout(f"no result within {timeout:.3g} s")
            held = process_memory(self._pid, "RssAnon")
            at_first = held if at_first is None else at_first
            taken = held - at_first
            if held > USABLE * host_memory() or taken > USABLE * (taken + available_memory()):
                raise ChildCrash(f"it was stopped at {held / 2**30:,.1f} GiB, as the host's memory ran low")

    def _epitaph(self) -> str:
        assert self._group is not None
        with contextlib.suppress(subprocess.TimeoutExpired):
            self._group.process.wait(2)
        self._group.kill()
        status = self._group.process.returncode
        ending = f"was killed by signal {-status}" if status < 0 else f"exited with status {status}"
        return f"the process {ending}. {self._tail()[-_EPITAPH_CHARACTERS:]}".strip()

    def _tail(self) -> str:
        # Without seeking, which would move the place where the child writes.
        start = max(0, os.fstat(self._log.fileno()).st_size - _LOG_TAIL_BYTES)
        return os.pread(self._log.fileno(), _LOG_TAIL_BYTES, start).decode(errors="replace")


@contextlib.contextmanager
def memory_limit(more_bytes: int) -> Iterator[None]:
    """In a child: an allocation fails if it would take the process so far past what it has now."""
    before = soft, hard = resource.getrlimit(resource.RLIMIT_DATA)
    limit = process_memory(os.getpid(), "VmData") + more_bytes
    resource.setrlimit(
        resource.RLIMIT_DATA, (limit if soft == resource.RLIM_INFINITY else min(limit, soft), hard)
    )
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_DATA, before)


def serve(descriptor: int) -> None:
    """The child's side of `Child`."""
    connection = Connection(descriptor)
    # A grandchild holding the socket open would turn a crash into a timeout.
    os.set_inheritable(descriptor, False)
    while True:
        reply: tuple[object, TiletuneError | None]
        try:
            function, args = connection.recv()
            reply = function(*args), None
        except TiletuneError as error:
            reply = None, error
        except Exception as error:
            reply = None, ChildFailure(f"{type(error).__name__}: {error}")
        connection.send(reply)
