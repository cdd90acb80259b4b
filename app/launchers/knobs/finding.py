"""Follows each tile size of a launcher's kernels back to where the launcher sets it.

It runs where users' code may. Launches that the call did not reach count too, since a tile size often
chooses the kernel.
"""

import ast
import inspect
import math
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from types import CodeType, FrameType
from typing import Any

from ...core.chips import Chip
from ...core.config import Config
from ...core.errors import InputError
from ...core.values import Value
from ...core.workload import Workload
from ...operators.request import KernelRequest
from .. import planning
from ..decorated import Arguments
from ..loading import call_of
from ..recording import RecordedLaunch, recording
from ..running import accepted_storages, copied_to
from . import sites, tiles
from .knob import Knob
from .launching import is_kernel, layers
from .rewriting import knob_names

_GPU_OPTIONS = {"num_warps": (1, 2, 4, 8, 16), "num_stages": (1, 2, 3, 4)}


@dataclass
class Finding:
    knobs: dict[str, Knob] = field(default_factory=dict)
    autotuned: dict[str, tuple[Config, ...]] = field(default_factory=dict)
    """By kernel, the configs of its `triton.autotune`."""
    baseline: Config = field(default_factory=Config)
    """The first of each such list, unless the autotuner has to choose."""
    notes: list[str] = field(default_factory=list)
    launches: bool = False


@dataclass(frozen=True)
class _Step:
    """A function between the launcher and a launch, at the moment of that launch."""

    function: ast.FunctionDef
    line: int
    scope: dict[str, Any]

    def value(self, node: ast.expr) -> Any:
        with suppress(Exception):
            return eval(compile(ast.Expression(node), "<launcher>", "eval"), dict(self.scope))
        return None

    def covers(self, call: ast.Call) -> bool:
        return call.lineno <= self.line <= (call.end_lineno or 0)


def find_knobs(workload: Workload, others: Sequence[int], chip: Chip, device: str) -> Finding:
    """From the call, and from the same call at those other row counts."""
    finding, (function, example) = Finding(), call_of(workload)
    for rows in dict.fromkeys([workload.rows, *others]):
        try:
            seen = _observed(workload.with_rows(rows), device)
        except InputError:
            if rows == workload.rows:
                raise
            continue
        direct = [one for one in seen if len(one[1]) == 1]
        has_own = bool(seen and sites.launches_in(seen[0][1][-1].function))
        finding.launches |= bool(direct if has_own else seen)
        for request, steps in direct if has_own else seen:
            _Tracer(finding, chip, request, steps, len({one.name for one, _ in seen}) > 1).trace()
    for name in finding.knobs.keys() & example.call["arguments"].keys():
        if function.parameters[name].default is not inspect.Parameter.empty:
            del finding.knobs[name]
            finding.notes.append(f"{name} is not tuned, since the caller sets it")
    return finding


def given_knobs(
    workload: Workload, given: Mapping[str, Sequence[Value]], found: Sequence[Knob]
) -> list[Knob]:
    """Those of a user's that this launcher has. A kernel's name for a tile size stands for its variable."""
    function = call_of(workload)[0].function
    names = {name: name for name in knob_names(function)} | {one.name: one.name for one in found}
    definition = sites.definition_of(function.__code__)
    assert definition is not None
    names |= {one.parameter: one.name for one in found if not sites.variable(definition, one.parameter)}
    return [
        Knob(names[one], "given", "from --knob", 0, tuple(given[one]), one) for one in given if one in names
    ]


def _observed(workload: Workload, device: str) -> list[tuple[KernelRequest, list[_Step]]]:
    """Each launch of the unchanged launcher, with its steps from the inside out."""
    function, example = call_of(workload)
    seen: dict[str, tuple[KernelRequest, list[_Step]]] = {}

    def note(launch: RecordedLaunch) -> None:
        if not launch.is_trial and (steps := list(_steps(launch.location, function.function.__code__))):
            seen[launch.location] = launch.request, steps

    def run(arguments: Arguments) -> None:
        with recording(note, run=False):
            function.invoke(arguments, Config())

    try:
        run(example.on_meta())
    except Exception:  # It needs values, or a device.
        if (
            isinstance(problem := planning.record(workload, [Config()], device)[0], str)
            and "raises" in problem
        ):
            raise InputError(problem) from None
        run(copied_to(device, example, accepted_storages(function, example, device)))
    return list(seen.values())


def _steps(location: str, launcher: CodeType) -> Iterator[_Step]:
    frames: list[FrameType] = []
    frame: FrameType | None = sys._getframe()
    while frame and not (frames and frames[-1].f_code is launcher):
        if frames or f"{frame.f_code.co_filename}:{frame.f_lineno}" == location:
            frames.append(frame)
        frame = frame.f_back
    for one in frames if frame else ():
        if function := sites.definition_of(one.f_code):
            yield _Step(function, one.f_lineno, {**one.f_globals, **one.f_locals})


@dataclass
class _Tracer:
    finding: Finding
    chip: Chip
    request: KernelRequest
    steps: list[_Step]
    has_several_kernels: bool

    def trace(self) -> None:
        step = self.steps[0]
        for launch in sorted(sites.launches_in(step.function), key=lambda one: not step.covers(one.call)):
            is_reached = step.covers(launch.call)
            # A call on a path that was not taken must not be made here.
            can_ask = is_reached or not any(isinstance(one, ast.Call) for one in ast.walk(launch.kernel))
            if can_ask and is_kernel(kernel := step.value(launch.kernel)):
                self._trace_launch(launch, kernel, is_reached)

    def _trace_launch(self, launch: sites.Launch, kernel: Any, is_reached: bool) -> None:
        function = self.steps[0].function
        given = _arguments(function, launch.call, kernel.arg_names)
        passed = {one.id for one in given.values() if isinstance(one, ast.Name)}
        autotuner = next((one for one in layers(kernel) if hasattr(one, "configs")), None)
        tuned = {name for config in getattr(autotuner, "configs", ()) for name in config.kwargs}
        can_set = is_reached and len(self.steps) == 1
        for name in (one for one in tiles.tile_parameters(kernel) if one not in tuned):
            own = self.request.arguments.get(name) if is_reached else None
            variable = _variable_in(function, given.get(name), passed, launch.grid)
            is_found = variable and self._add_variable(0, variable, Knob(name, "tile", "", parameter=name))
            if not is_found and can_set and type(own) is int and own > 0:
                place = "an argument of the launch" if name in given else "a default or a heuristic"
                self._add(Knob(self._setting(launch, name), "tile", place, own, parameter=name))
        if is_reached:
            self._trace_programs(launch, kernel, given, can_set)
        if can_set and tuned:
            self._take_configs(launch, autotuner)
        elif can_set and autotuner is None:
            options = {"multibuffer": (True, False)} if self.chip.is_ascend else _GPU_OPTIONS
            for name, values in options.items():
                self._add(Knob(name, "option", "an option of the launch", values=tuple(values)))

    def _trace_programs(
        self, launch: sites.Launch, kernel: Any, given: Mapping[str, ast.expr], can_set: bool
    ) -> None:
        function, grid = self.steps[0].function, launch.grid
        if isinstance(grid, ast.Name) and len(values := sites.values_of(function, grid.id)) == 1:
            grid = values[0]
        sizes: list[ast.expr] = getattr(getattr(grid, "body", grid), "elts", [])
        told = {ast.unparse(given[name]) for name in tiles.loop_steps(kernel) & given.keys()}
        loops = tiles.looping_axes(kernel)
        for axis, count in enumerate(self.request.axes):
            size = sizes[axis] if axis < len(sizes) else None
            knob = Knob(sites.PROGRAMS, "programs", "the grid", math.prod(self.request.axes) // count)
            name = getattr(size, "id", "")
            is_found = (axis in loops or name in told) and self._add_variable(0, name, knob)
            if not is_found and axis == 0 and axis in loops and can_set:
                self._add(replace(knob, name=self._setting(launch, sites.PROGRAMS)))

    def _add_variable(self, depth: int, name: str, knob: Knob) -> bool:
        """If the launcher leaves its launches to a helper, the value is followed out of that."""
        step = self.steps[depth]
        if depth + 1 < len(self.steps):
            outer = self.steps[depth + 1]
            calls = (
                one for one in ast.walk(outer.function) if isinstance(one, ast.Call) and outer.covers(one)
            )
            for call in (one for one in calls if ast.unparse(one.func).endswith(step.function.name)):
                names = sites.parameters_of(step.function)[inspect.ismethod(outer.value(call.func)) :]
                if isinstance(given := _arguments(outer.function, call, names).get(name), ast.Name):
                    return self._add_variable(depth + 1, given.id, knob)
            return False
        own, variable = step.scope.get(name), sites.variable(step.function, name)
        if variable is None or type(own) is not int or own < 1:
            return False
        place = "a parameter" if name in sites.parameters_of(step.function) else "a local variable"
        place = "a constant outside the function" if variable.is_outer else place
        self._add(replace(knob, name=name, place=place, own=knob.own or own))
        return True

    def _take_configs(self, launch: sites.Launch, autotuner: Any) -> None:
        plain = type(autotuner.configs[0])({}).all_kwargs()
        changes = [
            {
                name: one
                for name, one in config.all_kwargs().items()
                if plain.get(name) != one or name in config.kwargs
            }
            for config in autotuner.configs
        ]
        if any(config.pre_hook for config in autotuner.configs) or not all(map(_is_plain, changes)):
            self.finding.notes.append(
                f"{launch.label} keeps its autotuner, whose configs are not plain values"
            )
            return
        usual = {*autotuner.arg_names, *sites.OPTIONS}
        configs = tuple(
            Config({self._setting(launch, name, name not in usual): one for name, one in config.items()})
            for config in changes
        )
        self.finding.autotuned[launch.label] = configs
        # What a pruner drops may be wrong, and so must never judge the others.
        if not autotuner.early_config_prune:
            self.finding.baseline = self.finding.baseline.replace(**configs[0])

    def _setting(self, launch: sites.Launch, name: str, is_unusual: bool = False) -> str:
        """Without its kernel's name wherever that cannot be mistaken."""
        function = self.steps[0].function
        is_taken = sites.variable(function, name) or name in sites.parameters_of(function)
        return f"{launch.label}.{name}" if is_unusual or is_taken or self.has_several_kernels else name

    def _add(self, knob: Knob) -> None:
        self.finding.knobs.setdefault(knob.name, knob)


def _is_plain(config: Mapping[str, Value]) -> bool:
    return all(type(one) in (int, bool) for one in config.values())


def _variable_in(
    function: ast.FunctionDef, argument: ast.expr | None, passed: set[str], grid: ast.expr
) -> str | None:
    """The variable to change, so that the grid follows. None if the argument itself is the place."""
    if isinstance(argument, ast.Name):
        values = sites.values_of(function, argument.id)
        # `BLOCK = N` is no other name for the width, which the kernel gets too.
        others = sites.sources_of(function, grid) - passed - {argument.id}
        if len(values) == 1 and getattr(values[0], "id", None) in others:
            return _variable_in(function, values[0], passed | {argument.id}, grid)
        return argument.id
    shared = (sites.names_read(argument) - passed) & sites.sources_of(function, grid) if argument else ()
    return min((name for name in shared if sites.values_of(function, name)), default=None)


def _arguments(function: ast.FunctionDef, call: ast.Call, names: Sequence[str]) -> dict[str, ast.expr]:
    """By parameter, also through `*args` and `**common` where the function spells those."""

    def spelt(node: ast.expr) -> ast.expr:
        values = sites.values_of(function, node.id) if isinstance(node, ast.Name) else []
        return values[0] if len(values) == 1 else node

    ordered: list[ast.expr] = []
    for one in call.args:
        if isinstance(one, ast.Starred) and not isinstance(one := spelt(one.value), ast.Tuple | ast.List):
            break
        ordered += [one] if one in call.args else getattr(one, "elts", [])
    found = dict(zip(names, ordered, strict=False))
    for keyword in call.keywords:
        if keyword.arg:
            found[keyword.arg] = keyword.value
        elif isinstance(more := spelt(keyword.value), ast.Dict):
            found |= {
                str(getattr(key, "value", "")): one for key, one in zip(more.keys, more.values, strict=True)
            }
        elif isinstance(more, ast.Call) and ast.unparse(more.func) == "dict":
            found |= _arguments(function, more, ())
    return found
