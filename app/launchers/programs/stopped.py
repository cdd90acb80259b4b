"""A user's program, run again and stopped at a call, as the child in which that call is tuned.

program = StoppedProgram(command, variables, first_run_seconds, deadline, note)
with in_program(backend, program):  # Of `backends/in_program.py`.
    for group in groups:  # By family, in the order of the program's calls.
        program.stop_at(group[0])
        ...  # Tune the group.
"""

import contextlib
import math
import socket
import tempfile
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from multiprocessing.connection import Connection, Pipe, wait
from pathlib import Path
from typing import TypeVar, TypeVarTuple, cast

from ...core.deadline import OutOfTime, ensure_time_left, seconds_left
from ...core.errors import TiletuneError
from ...core.workload import Workload
from ...isolation import START_SECONDS, Child, ChildTimeout
from . import stopping
from .command import Program
from .stopping import Meeting, Relayed, name_of

Result = TypeVar("Result")
Arguments = TypeVarTuple("Arguments")

REACH_FACTOR = 3
REACH_SECONDS = 60.0
"""To reach a call, the program gets so many times what its first run took, and so many seconds more."""
_POLL_SECONDS = 0.05
_LAST_WORDS = 300


@dataclass
class StoppedProgram:
    """A program that has run once, and the call that its `ProgramChild`ren are to be stopped at."""

    command: str
    variables: Mapping[str, str]
    """What its first run had added to its environment."""
    first_run_seconds: float
    deadline: float | None
    note: Callable[[str], object]
    wanted: Workload | None = field(default=None, init=False)

    def stop_at(self, workload: Workload) -> None:
        """At the first call of its family. Each child goes there when it is next used."""
        self.wanted = workload


class _NotReached(TiletuneError):
    """The argument says what the program did instead."""


class ProgramChild(Child):
    """The program at its wanted call. Where it cannot be that, it is a plain child, which imports modules.

    `setup` runs at each stop. If `place` is a chip's name, the program gets the stand-in for it. Otherwise
    it is the number of a device, and the program also gets `env`, as a plain child always does.
    `interpreter` then makes the calls that the program would start an interpreter of its own for.
    """

    def __init__(
        self,
        program: StoppedProgram,
        place: str | int,
        setup: Callable[[], object],
        env: Mapping[str, str],
        interpreter: Child | None = None,
    ) -> None:
        super().__init__(setup, env)
        self._program, self._place, self._interpreter = program, place, interpreter
        self._run: _Run | None = None
        self._family: str | None = None
        """Of the latest call that it went to, or failed to."""
        self._reachable: set[str] | None = None
        """The calls of a run that never came to the wanted one. No other is worth another run."""
        self._why_not = ""
        self._noted: set[str] = set()

    def call(self, function: Callable[[*Arguments], Result], *args: *Arguments, timeout: float) -> Result:
        deadline = self._program.deadline if self._go_to_wanted() else None
        try:
            # The caller's limit did not allow for the time that the program has just taken.
            result = super().call(function, *args, timeout=seconds_left(deadline, timeout))
            while isinstance(result, Relayed):
                deadline = self._program.deadline
                result = cast(Result, self._relay(result, timeout))
        except ChildTimeout:
            ensure_time_left(deadline)
            raise
        return result

    def close(self) -> None:
        super().close()
        if run := self._run:
            self._run = None
            run.close()

    def interrupt(self) -> None:
        if run := self._run:
            run.program.process.terminate()
        else:
            super().interrupt()

    def _go_to_wanted(self) -> bool:
        """Whether it had to."""
        if (wanted := self._program.wanted) is None:
            return False
        name, deadline = name_of(wanted), self._program.deadline
        # Once the budget has ended, only a champion's last details are still asked for.
        if name == self._family and (self.is_running or time.monotonic() > (deadline or math.inf)):
            return False
        ensure_time_left(deadline)
        is_there = self._go_on(name) or self._start_afresh(name)
        self._family = name
        if not is_there and wanted.op not in self._noted:
            self._noted.add(wanted.op)
            copy = "" if isinstance(self._place, int) else " under the stand-in"
            self._program.note(
                f"Run again{copy}, the program could not be stopped at {wanted}: {self._why_not}\n"
                "The call's module is imported instead, without what the program sets up."
            )
        return True

    def _go_on(self, name: str) -> bool:
        if self._run is None:
            return False
        if name not in self._run.reached():
            self._run.want(name)
            with contextlib.suppress(_NotReached, ConnectionError):
                self._connection.send((stopping.go_on, ()))
                self._arrive()
                return True
        self.close()
        return False

    def _start_afresh(self, name: str) -> bool:
        if self._reachable is not None and name not in self._reachable:
            return False
        self.close()
        self._log = tempfile.TemporaryFile()  # noqa: SIM115 (lives as long as the process)
        run = self._run = _Run(self._program, self._place, self._env, name, self._log.fileno())
        self._group, self._connection = run.program, Pipe()[0]
        try:
            self._arrive()
        except _NotReached as error:
            self._reachable, self._why_not = run.reached() - {name}, str(error)
            self.close()
            return False
        return True

    def _relay(self, asked: Relayed, timeout: float) -> object:
        """Returns the program's next reply."""
        assert self._interpreter is not None
        deadline = self._program.deadline
        reply: tuple[object, TiletuneError | None]
        try:
            try:
                limit = seconds_left(deadline, asked.timeout)
                reply = self._interpreter.call(asked.function, *asked.arguments, timeout=limit), None
            except TiletuneError as error:
                reply = None, error
            timeout = seconds_left(deadline, timeout)
        except BaseException:
            self.close()  # It still waits for the reply.
            raise
        with contextlib.suppress(ConnectionError):
            self._connection.send(reply)
        return self._receive(timeout)

    def _arrive(self) -> None:
        """Raises `_NotReached`."""
        assert self._run is not None
        self._connection.close()
        seconds = REACH_FACTOR * self._program.first_run_seconds + REACH_SECONDS
        try:
            self._connection, pid = self._run.accept(seconds, self._program.deadline)
            self._set_up(pid)
            self._receive(START_SECONDS)
        except (TiletuneError, ConnectionError) as error:
            if isinstance(error, OutOfTime):
                self.close()
                raise
            words = self.output().strip().rpartition("\n")[2][-_LAST_WORDS:]
            is_told = words and isinstance(error, _NotReached)
            raise _NotReached(f"{error}. Its last line was: {words}" if is_told else f"{error}.") from error
        except BaseException:
            self.close()
            raise
        self._ready = True


class _Run:
    """One start of the program."""

    def __init__(
        self, stopped: StoppedProgram, place: str | int, env: Mapping[str, str], name: str, output: int
    ) -> None:
        self._folder = tempfile.TemporaryDirectory(prefix="tiletune-stop-")
        meeting = self._meeting = Meeting(Path(self._folder.name))
        chip = place if isinstance(place, str) else None
        meeting.reached.mkdir()
        meeting.device.write_text("" if chip else str(place))
        self.want(name)
        self._listener = socket.socket(socket.AF_UNIX)
        with meeting.address() as address:
            self._listener.bind(address)
        self._listener.listen()
        hook, variables = f"{stopping.__name__}:observe", {**({} if chip else env), **stopped.variables}
        self.program = Program(
            stopped.command, chip, hook, meeting.folder, served=False, variables=variables, output=output
        )

    def want(self, name: str) -> None:
        """Only before the start or during a stop, when no process of the program reads it."""
        self._meeting.wanted.write_text(name)

    def reached(self) -> set[str]:
        return {path.name for path in self._meeting.reached.glob("*")}

    def accept(self, seconds: float, deadline: float | None) -> tuple[Connection, int]:
        """The connection to the process that has stopped, and its id. Raises `_NotReached`."""
        end = time.monotonic() + seconds
        while not wait([self._listener], seconds_left(deadline, _POLL_SECONDS)):
            if (status := self.program.process.poll()) is not None:
                raise _NotReached(f"it ended with exit status {status} before that call")
            if time.monotonic() > end:
                raise _NotReached(f"it did not come to that call within {seconds:.0f} s")
        with self._listener.accept()[0] as line:
            pid = int.from_bytes(line.recv(stopping.PID_BYTES, socket.MSG_WAITALL))
            return Connection(line.detach()), pid

    def close(self) -> None:
        self._listener.close()
        self._folder.cleanup()
