"""The tuned families of undecorated launchers, and the way into the program that calls each."""

import contextlib
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Self, TypeVar

from ..backends.base import Backend
from ..backends.in_program import in_program
from ..backends.selection import open_backend, open_screen
from ..compiler.screen import Screen
from ..core.catalogue import register
from ..core.config import Config
from ..core.errors import InputError
from ..core.results import is_estimate
from ..core.workload import Workload
from ..launchers import planning
from ..launchers.found_records import Program, Record, Records, family_key
from ..launchers.knobs.knob import Knob
from ..launchers.programs.stopped import StoppedProgram
from ..store import Store
from ..store.champions.served import Served
from ..tuner.patching.pieces import piece_of
from .output import note, printable

Result = TypeVar("Result")


@dataclass(frozen=True, eq=False)
class Family:
    record: Record
    chip: str
    champions: list[Served]

    @cached_property
    def workload(self) -> Workload:
        return self.champions[0].workload

    @property
    def program(self) -> Program:
        return self.record.programs[family_key(self.workload)]

    @property
    def may_gain(self) -> bool:
        """Otherwise its program need not be run."""
        return bool(self.record.autotuned) or any(
            piece_of(*one.suits, one).gains_enough for one in self.champions
        )

    @property
    def label(self) -> str:
        return self.record.spec.launcher

    def __str__(self) -> str:
        return f"{self.label}, called as {self.workload} on {self.chip}"


def tuned_families(store: Store, chip: str | None, allow_estimates: bool) -> list[Family]:
    """In the order in which their programs call them. Raises `InputError` if there are none."""
    records, indexes = Records(store.database.name).load(), store.served.by_chip(chip)
    grouped: dict[tuple[str, str, str], list[Served]] = {}
    others, estimates = set(), 0
    for name, index in indexes.items():
        for one in index.champions():
            record = records.get(one.op)
            if record is None or (key := family_key(one.workload)) not in record.programs:
                others.add(one.op)
            elif one.target.kernel_hash == record.origin.code.known_hash:
                if is_estimate(one.source) and not allow_estimates:
                    estimates += 1
                else:
                    grouped.setdefault((name, one.op, key), []).append(one)
    if estimates and not grouped:
        raise InputError(
            "the champions are estimates, and none was measured. Give --allow-estimates to take them"
        )
    if estimates:
        note(f"Champions left out, since they are estimates: {estimates}. --allow-estimates takes them.")
    if not grouped:
        whose = f"{f' for {chip}' * bool(chip)} of an undecorated launcher"
        left_out = f" Built in, decorated or tuned elsewhere: {', '.join(sorted(others)[:8])}."
        raise InputError(
            f"{store.database.name} has no champion{whose} that "
            f"this host tuned. Run `tiletune tune --run COMMAND` first.{printable(left_out) * bool(others)}"
        )
    found = [Family(records[op], name, some) for (name, op, _), some in grouped.items()]
    return sorted(found, key=lambda one: (one.chip, one.record.tuned_at.get(family_key(one.workload), 0)))


class Visits(contextlib.AbstractContextManager["Visits"]):
    """One chip's backend and one program at a time. Each is kept for as long as the families share it."""

    backend: Backend

    def __init__(self, cann: str | None) -> None:
        self._cann = cann
        self._of_chip, self._of_program = contextlib.ExitStack(), contextlib.ExitStack()
        self._chip: str | None = None
        self._program: Program | None = None
        self._screens: dict[str | None, Screen] = {}

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        with self._of_chip:
            self._of_program.close()

    def go_to(self, family: Family) -> None:
        """Raises `TiletuneError`."""
        if family.chip != self._chip:
            self.__exit__()
            self._chip = self._program = None
            self._screens.clear()
            self.backend = self._of_chip.enter_context(open_backend("auto", family.chip, cann=self._cann))
            self._chip = family.chip
        if (program := family.program) != self._program:
            self._of_program.close()
            self._program = None
            if not Path(program.folder).is_dir():
                raise InputError(f"{program.folder}, where its program ran, is gone")
            self._of_program.enter_context(contextlib.chdir(program.folder))
            variables = {**program.variables, "PYTHONDONTWRITEBYTECODE": "1"}
            self._stopped = StoppedProgram(program.command, variables, program.seconds, None, note)
            self._of_program.enter_context(in_program(self.backend, self._stopped))
            self._program = program
        record = family.record
        knobs = tuple(
            Knob(name, "given", "", values=tuple(some[:1])) for name, some in record.choices.items()
        )
        baseline = Config(record.baselines.get(family_key(family.workload)))
        register(replace(record.spec, knobs=knobs, baseline=baseline, chip=self.backend.chip))
        self._stopped.stop_at(family.workload)

    def screen(self, cann: str | None) -> Screen:
        """It judges by that CANN, or by each supported one."""
        if cann not in self._screens:
            self._screens[cann] = open_screen(self._chip, cann)
            self._of_chip.callback(self._screens[cann].close)
        return self._screens[cann]

    def ask(self, function: Callable[..., Result], workload: Workload, *args: object) -> Result:
        return planning.ask(self.backend.chip, function, workload, *args)

    @property
    def device(self) -> str:
        return planning.device_for(self.backend.chip)
