"""Runs a patched launcher in the user's program, in place of the one on disk. No file is written."""

import ast
import inspect
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any
from unittest import mock

import torch

from ...core.catalogue import find_spec
from ...core.chips import Chip
from ...core.config import Config
from ...core.errors import InputError, describe_error
from ...core.kernel_hash import hash_of
from ...core.row_ranges import RowRange
from ...core.workload import Workload
from .. import planning
from ..batching import unbatched
from ..calls.key import Key
from ..calls.kinds import is_tensor
from ..checking.verdict import Checker
from ..decorated import Arguments, Options, Settings, Tuned
from ..found import FoundLauncher
from ..knobs import sites
from ..knobs.rewriting import codes_in, with_code
from ..loading import call_of, load_function
from ..recording import RecordedLaunch, recording
from ..tunable import Launcher
from .plan import CHIP_NAME

_PATCHED = Config(tiletune_patched=True)
"""Stands for the patched launcher wherever a config is taken."""
_ORIGINAL = Config()


@dataclass(frozen=True)
class Expectation:
    rows: RowRange
    config: Config
    counts: Sequence[int]
    """Those in the range at which the launches are compared."""

    def covers(self, rows: int) -> bool:
        return self.rows[0] <= rows <= self.rows[1]


def present_source(workload: Workload) -> tuple[str, int]:
    """The launcher's kernel hash as the program now has it, and the line of its `def`."""
    code = replace(find_spec(workload.op).code, known_hash=None)
    definition = sites.definition_of(inspect.unwrap(load_function(workload.op).function).__code__)
    return hash_of(code), definition.lineno if definition else 0


def launch_fault(
    workload: Workload, source: bytes, families: Mapping[Workload, Sequence[Expectation]], device: str
) -> str | None:
    """Why the patched launcher does not launch as its champions do, and elsewhere as the original does.

    `families` are all that the launcher has on this chip, since one call can belong to several.
    """
    step, expected = workload.row_multiple, families[workload]
    wanted = {rows: one.config for one in expected for rows in one.counts}
    beside = (rows for one in expected for rows in (one.rows[0] - step, one.rows[1] + step) if rows > 0)
    outside = [rows for rows in beside if not any(one.covers(rows) for one in expected)]
    outside = [rows for rows in outside if _can_call(workload.with_rows(rows))]
    with _patched(workload, source) as added:
        for rows, config in (wanted | dict.fromkeys(outside, _ORIGINAL)).items():
            fault = _difference(sample := workload.with_rows(rows), config, device)
            if fault and all(_difference(sample, one, device) for one in _serving(sample, families)):
                model = "its champion" if config else "the original"
                return f"at {rows} rows it does not launch as {model} does: {fault}"
        sample = workload.with_rows(min(wanted))
        function, example = call_of(sample)
        for name, arguments in _changed_calls(function, example.on_meta()):
            if _launches(function, arguments, _PATCHED) != _launches(function, arguments, _ORIGINAL):
                return f"with another {name} it does not launch as the original does"
        scope = inspect.unwrap(function.function).__globals__
        scope.update({name: lambda: "another" for name in added if name.startswith(CHIP_NAME)})
        if fault := _difference(sample, _ORIGINAL, device):
            return f"on another chip it does not launch as the original does: {fault}"
    return None


def output_fault(workload: Workload, source: bytes, champion: Config, chip: Chip, device: str) -> str | None:
    with _patched(workload, source):
        fault = (checker := Checker(workload, chip, device)).check(_PATCHED)
        # A config's rounding is measured on fp32 copies, to which the patch does not apply.
        if fault and not checker.check(champion) and checker.gives_same_bits(_PATCHED, champion):
            return None
    return f"at {workload.rows} rows: {fault}" if fault else None


def served_fault(
    workload: Workload, options: Options, choices: Mapping[str, Sequence[int]], configs: Mapping[int, Config]
) -> str | None:
    """Why `tunable` would not run those champions, which are by row count."""
    for rows, config in configs.items():
        function, example = call_of(sample := workload.with_rows(rows))
        decorated, arguments = Launcher(function.function, choices, options, None), example.on_meta()
        decorated.recorded = function.recorded
        if not (key := Key(decorated, arguments)).fits(sample):
            return f"decorated, its call is {key.workload}"
        if (ours := _launches(decorated, arguments, config)) != _launches(function, arguments, config):
            return f"decorated, it does not launch as its champion of {rows} rows does" + (
                f": {ours}" if isinstance(ours, str) else ""
            )
    return None


def _difference(workload: Workload, config: Config, device: str) -> str | None:
    ours, theirs = planning.record(workload, [_PATCHED, config], device)
    if isinstance(ours, str):
        # An error's line has moved.
        return None if isinstance(theirs, str) and config == _ORIGINAL else ours
    return None if ours == theirs else "its kernels, grids or arguments differ"


def _serving(workload: Workload, families: Mapping[Workload, Sequence[Expectation]]) -> Iterator[Config]:
    function, example = call_of(workload)
    key = Key(function, example.on_meta())
    for family, expected in families.items():
        if key.fits(family.with_rows(workload.rows)):
            yield from (one.config for one in expected if one.covers(workload.rows))


def _can_call(workload: Workload) -> bool:
    try:
        call_of(workload)
    except InputError:
        return False
    return True


def _changed_calls(function: Tuned, arguments: Arguments) -> Iterator[tuple[str, Arguments]]:
    """Each differs in one argument, in a way that no other tuned call is likely to."""
    for name, parameter in function.parameters.items():
        if type(value := arguments.get(name, parameter.default)) is float:
            yield name, arguments | {name: value * 1.001 + 1e-9}
        elif is_tensor(value) and value.ndim and value.shape[-1] > 1:
            strides = [7 * one for one in value.stride()]
            yield (
                name,
                arguments
                | {name: torch.empty_strided(value.shape, strides, dtype=value.dtype, device="meta")},
            )


def _launches(function: Tuned, arguments: Arguments, config: Config) -> object:
    launches: list[RecordedLaunch] = []
    try:
        with recording(launches.append, run=False):
            function.invoke(arguments, config)
    except Exception as error:
        return describe_error(error)
    return [one.request for one in launches if not one.is_trial]


@contextmanager
def _patched(workload: Workload, source: bytes) -> Iterator[set[str]]:
    """Gives the names that the patch adds to the launcher's module, which has them for that time."""
    own = inspect.unwrap(load_function(workload.op).function)
    file, scope, tree = own.__code__.co_filename, own.__globals__, ast.parse(source)
    before = sites.module_of(own.__code__).tree
    known = {getattr(one, "name", None) or ast.dump(one) for one in before.body}
    additions = (one for one in tree.body if isinstance(one, ast.FunctionDef | ast.Import))
    new: list[ast.stmt] = [
        one for one in additions if (getattr(one, "name", None) or ast.dump(one)) not in known
    ]
    old_codes, new_codes = (
        [
            one
            for one in codes_in(compile(module, file, "exec", dont_inherit=True))
            if one.co_qualname == own.__qualname__
        ]
        for module in (before, tree)
    )
    code = new_codes[[one.co_firstlineno for one in old_codes].index(own.__code__.co_firstlineno)]
    with_settings = FoundLauncher.with_settings

    def with_patch(launcher: FoundLauncher, settings: Settings) -> Callable[..., Any]:
        if settings != dict(_PATCHED):
            return with_settings(launcher, settings)
        return unbatched(with_code(launcher.function, code))

    names = set(scope)
    try:
        exec(compile(ast.Module(new, []), file, "exec", dont_inherit=True), scope)
        with mock.patch.object(FoundLauncher, "with_settings", with_patch):
            yield scope.keys() - names
    finally:
        for one in new:
            scope.pop(getattr(one, "name", ""), None)
