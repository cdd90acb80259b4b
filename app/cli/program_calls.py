"""`tiletune tune --run`: the calls of a program, each family made ready for its search."""

import contextlib
import math
import time
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path

from ..backends.base import Backend
from ..backends.device_backend import DeviceBackend
from ..backends.device_lock import lent_lock
from ..backends.in_program import in_program
from ..backends.numbering import mask_showing
from ..core.catalogue import find_spec
from ..core.catalogue.launcher import LauncherSpec
from ..core.deadline import seconds_left
from ..core.errors import InputError, TiletuneError
from ..core.integers import round_up
from ..core.row_ranges import RowRange
from ..core.values import Value
from ..core.workload import Workload
from ..launchers import loading, planning
from ..launchers.found import FoundSpec
from ..launchers.found_records import Program, Records
from ..launchers.knobs.survey import Survey, survey
from ..launchers.programs.decorated_calls import Collected, collect
from ..launchers.programs.found_calls import Search
from ..launchers.programs.stopped import StoppedProgram
from ..store import Store
from ..tuner.calls import ready
from ..tuner.groups import Group, by_family, spanning, spell_group, without_gaps
from .output import note, print_error, printable
from .program_flags import ProgramOptions


@dataclass(frozen=True)
class Prepared:
    """A family of calls. With no row counts in `group`, there is nothing to tune."""

    group: Group
    launcher: str
    knobs: Mapping[str, list[Value]] = field(default_factory=dict)
    dropped: Mapping[str, str] = field(default_factory=dict)


@dataclass
class ProgramCalls:
    families: list[Group]
    """The calls that were recorded, in the program's order."""
    spans: Mapping[Workload, RowRange]
    options: ProgramOptions
    backend: Backend
    store: Store
    stopped: StoppedProgram
    program: Program
    keep: bool
    _used_knobs: set[str] = field(default_factory=set)
    _has_work: bool = False

    def prepare(self, recorded: Group) -> Prepared:
        """Stops the program at the family's first call, and finds its row counts and its knobs."""
        prepared = self._prepared(recorded)
        self._has_work |= bool(prepared.group)
        return prepared

    def described(self) -> dict[Group, Mapping[str, object]]:
        """For a dry run: each search, with its launcher and its knobs."""
        found: dict[Group, Mapping[str, object]] = {}
        for recorded in self.families:
            try:
                if (one := self.prepare(recorded)).group:
                    found[one.group] = {"launcher": one.launcher, "knobs": one.knobs, "dropped": one.dropped}
            except InputError as error:
                print_error(error, spell_group(recorded))
        self.finish()
        return found

    def finish(self) -> None:
        if unused := sorted(self.options.knobs.keys() - self._used_knobs):
            raise InputError(
                f"--knob: no launcher has {', '.join(unused)}. Without it, --dry-run lists the knobs"
            )
        if not self._has_work:
            raise InputError("no call of the program can be tuned")
        if self.keep and self.program.variables:
            note("`tiletune patch` writes these champions into the launchers' source.")

    def _prepared(self, recorded: Group) -> Prepared:
        chip, call = self.backend.chip, recorded[-1]
        self.stopped.stop_at(call)
        ready(call, chip, self.store if self.keep else None)
        spec, group = find_spec(call.op), self._over_the_range(recorded)
        assert isinstance(spec, LauncherSpec)
        launcher = spec.launcher
        if self.options.rows and (other := planning.ask(chip, loading.spoken_for, call)):
            note(f"{call} is left to the range of {other}.")
            return Prepared((), launcher)
        if not isinstance(spec, FoundSpec):
            if self.keep:
                return Prepared(group, launcher)
            _print_knobs(launcher, recorded, knobs := self._knobs([call]), {}, "from its decorator")
            return Prepared(group, launcher, knobs)
        rows = [one.rows for one in group]
        if not (found := survey(call, rows, chip, self.options.knobs, self.stopped.deadline)):
            return Prepared((), launcher)
        knobs = self._knobs([group[0], call, group[-1]]) if found.has_knobs else {}
        _print_survey(launcher, recorded, found, knobs)
        self._used_knobs |= {name for one in found.spec.knobs for name in (one.name, one.parameter)}
        if knobs and self.keep:
            Records(self.store.database.name).add(found.spec, call, self.program, knobs)
        return Prepared(group if knobs else (), launcher, knobs, found.dropped)

    def _over_the_range(self, recorded: Group) -> Group:
        """The program's row counts are one range. With `--rows`, it reaches to those that lie outside."""
        call, asked = recorded[-1], self.options.rows
        first, last = self.spans[call.with_rows(1)]
        if asked is None and first == last:
            return recorded
        if reason := planning.ask(self.backend.chip, loading.why_fixed_rows, call):
            if asked:
                note(
                    f"{spell_group(recorded)} is tuned only at the program's row counts: {printable(reason)}"
                )
            return recorded
        if asked:
            multiple = call.row_multiple
            low = round_up(asked[0], multiple)
            inside = spanning(low, call.with_rows(max(asked[1] - asked[1] % multiple, low)))
            outside = (call.with_rows(rows) for rows in (first, last) if not asked[0] <= rows <= asked[1])
            return without_gaps(by_family([*inside, *outside])[0])
        whole = spanning(first, call.with_rows(last))
        # A few row counts, such as a server's capture sizes, each get their own champion.
        return without_gaps(recorded) if len(recorded) <= len(whole) else whole

    def _knobs(self, calls: list[Workload]) -> dict[str, list[Value]]:
        values: dict[str, set[Value]] = {}
        for call in dict.fromkeys(calls):
            for config in planning.ask(self.backend.chip, planning.space_of, call).candidates:
                for name, value in config.items():
                    values.setdefault(name, set()).add(value)
        return {
            name: sorted(some, key=lambda one: (type(one) is not str, one)) for name, some in values.items()
        }


@contextlib.contextmanager
def calls_of_program(
    options: ProgramOptions,
    backend: Backend,
    store: Store,
    deadline: float | None,
    one_device: bool,
    keep: bool,
) -> Iterator[ProgramCalls]:
    """Run it, and store the descriptions of its calls, so that workers can time their champions again.

    With `one_device` it sees only the backend's. Otherwise it sees what this process does, as ranks need.
    Without `keep`, nothing is stored.
    """
    search = Search(options.launchers, list(options.knobs), Records(store.database.name).owners())
    start = time.monotonic()
    with _lent_device(backend, deadline, one_device) as lent:
        # A program that never ends, such as a server, must leave time to tune its calls.
        seconds = None if deadline is None else seconds_left(deadline, math.inf) / 2
        stand_in_for = None if backend.spec.device else backend.chip.name
        variables = lent | search.environment()
        collected = collect(options.command, stand_in_for, variables, seconds, options.names_launchers)
    _report(collected, options)
    if keep:
        store.calls.keep(collected.calls)
    found = {
        one.name: one.owner
        for one in map(find_spec, {one.op for one in collected.calls})
        if isinstance(one, FoundSpec)
    }
    # Each launcher keeps its name, though a later run may meet them in another order.
    finding = replace(search, owners={**search.owners, **found}).environment() if found else {}
    program = Program(options.command, str(Path.cwd()), finding, time.monotonic() - start)
    stopped = StoppedProgram(options.command, lent | finding, program.seconds, deadline, note)
    with in_program(backend, stopped):
        yield ProgramCalls(
            by_family(collected.calls), collected.spans, options, backend, store, stopped, program, keep
        )


def _report(collected: Collected, options: ProgramOptions) -> None:
    for problem in collected.problems:
        note(printable(problem))
    ending = f"ended with exit status {collected.status}"
    if collected.status is None:
        ending = "used up its half of the time budget"
    if not collected.calls and collected.status != 0:
        raise TiletuneError(f"the program {ending} before any call to tune")
    if not collected.calls and options.launchers:
        raise InputError(
            f"the program launched no kernel from {' or '.join(options.launchers)}. "
            "Without --launcher, --dry-run lists its launchers"
        )
    if not collected.calls:
        raise InputError(
            "the program made no call to tune. It must call a function that takes a tensor on the device "
            "and launches a Triton kernel, as in `kernel[grid](...)`"
        )
    if collected.status != 0:
        # A config that does not fit is a reason to tune, and on a device it ends the program.
        note(f"The program {ending}. Its calls until then are tuned.")


def _print_knobs(
    launcher: str,
    recorded: Group,
    knobs: Mapping[str, list[Value]],
    places: Mapping[str, str],
    elsewhere: str,
) -> None:
    note(f"{launcher}, called as {spell_group(recorded)}")
    for name, values in knobs.items():
        words = [str(one).lower() for one in values]
        shown = ", ".join(words if len(words) <= 12 else [*words[:10], "...", words[-1]])
        note(f"  knob {name} ({places.get(name, elsewhere)}): {shown}")


def _print_survey(launcher: str, recorded: Group, found: Survey, knobs: Mapping[str, list[Value]]) -> None:
    places = {one.name: one.place for one in found.spec.knobs}
    _print_knobs(launcher, recorded, knobs, places, "from its triton.autotune")
    for name, reason in found.dropped.items():
        note(f"  dropped {name}: {printable(reason)}")
    for message in found.notes:
        note(f"  note: {message}")
    if found.spec.baseline:
        note("  note: the baseline is the autotuner's first config, and not the one that it would choose")
    if not knobs:
        note("  note: it has no knob to tune")


@contextlib.contextmanager
def _lent_device(backend: Backend, deadline: float | None, one_device: bool) -> Iterator[dict[str, str]]:
    """Gives what to add to the program's environment."""
    if not isinstance(backend, DeviceBackend):
        yield {}
        return
    with lent_lock(backend.worker.identity.serial, deadline) as variables:
        yield variables | (mask_showing(backend.device.kind, backend.device.index) if one_device else {})
