"""Notices a program's calls of launchers that nobody decorated, and tells `lookup.observers` of them.

A profile hook sees each function's arguments before its first statement, however the function was bound,
wrapped or imported. Coverage tools use the trace hook, and so do not displace it.
"""

import ast
import atexit
import functools
import gc
import inspect
import json
import os
import re
import sys
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass, field
from fnmatch import fnmatchcase
from pathlib import Path
from types import CodeType, FrameType, FunctionType
from typing import Any

import torch

from ...core.catalogue import registered_names
from ...core.errors import describe_error
from ...core.source_names import is_library
from ...core.workload import Workload
from ...kernels.devices import can_run
from .. import lookup
from ..calls.autograd_context import readable
from ..calls.key import Key
from ..calls.roles import rows_parameter
from ..decorated import Arguments, Tuned, instances, module_name, names_for
from ..found import FoundLauncher
from ..knobs import sites
from ..knobs.launching import is_kernel

_VARIABLE = "TILETUNE_LAUNCHERS"
_LAUNCH = re.compile(rb"\]\s*\(")
_SUSPENDED = inspect.CO_GENERATOR | inspect.CO_COROUTINE | inspect.CO_ASYNC_GENERATOR

problems: list[Callable[[str], None]] = []
"""Each is told why a launcher's call cannot be tuned."""


@dataclass(frozen=True)
class Search:
    patterns: Sequence[str] = ()
    """As `--launcher` gives them. With none, every launcher counts."""
    variables: Sequence[str] = ()
    """The knobs that a user has named. A function that has one may leave its launches to others."""
    owners: Mapping[str, str] = field(default_factory=dict)
    """By operator name, the launchers that were found before."""

    def environment(self) -> dict[str, str]:
        return {_VARIABLE: json.dumps(asdict(self))}


def start() -> None:
    """In each process of the program. It does nothing unless a `Search` is in the environment."""
    if _VARIABLE not in os.environ:
        return
    finder = _Finder(Search(**json.loads(os.environ[_VARIABLE])))
    lookup.observers.append(finder.note_decorated)
    threading.setprofile(finder.profile)
    sys.setprofile(finder.profile)
    atexit.register(sys.setprofile, None)
    # On a device, a backward pass runs in a thread that Python did not start.
    _with_profile(torch.autograd.function.BackwardCFunction, "apply", finder.profile)
    if interpreter := sys.modules.get("triton.runtime.interpreter"):
        _with_profile(interpreter.GridExecutor, "__call__", None)


def _with_profile(kind: type, name: str, profile: Any) -> None:
    method = getattr(kind, name)

    @functools.wraps(method)
    def run(*args: Any, **kwargs: Any) -> Any:
        before = sys.getprofile()
        sys.setprofile(profile)
        try:
            return method(*args, **kwargs)
        finally:
            sys.setprofile(before)

    setattr(kind, name, run)


class _Finder:
    def __init__(self, search: Search) -> None:
        self._search, self._owners = search, dict(search.owners)
        # By the id of a code object, whose hash is slow and leaves out its file. `_codes` keeps each alive.
        self._definitions: dict[int, ast.FunctionDef | None] = {}
        self._launchers: dict[int, list[FoundLauncher]] = {}
        self._codes: list[CodeType] = []
        self._seen: set[Workload] = set()
        self._told: set[str] = set()
        self._is_needed = True

    def note_decorated(self, function: Tuned, *_: object) -> None:
        if not (isinstance(function, FoundLauncher) or self._search.patterns):
            self._is_needed = False

    def profile(self, frame: FrameType, event: str, _: object) -> None:
        if event != "call" or (definition := self._definitions.get(id(frame.f_code), self)) is None:
            return
        if not self._is_needed:
            sys.setprofile(None)
            return
        if not isinstance(definition, ast.FunctionDef):
            self._codes.append(frame.f_code)
            definition = self._definitions[id(frame.f_code)] = self._launcher_definition(frame)
        try:
            call = self._call_in(frame, definition) if definition else None
        except Exception as error:
            if (
                problem := f"{frame.f_code.co_qualname} is not tuned: {describe_error(error)}"
            ) not in self._told:
                self._told.add(problem)
                for tell in problems:
                    tell(problem)
        else:
            for observer in list(lookup.observers) if call else ():
                observer(*call)  # type: ignore[misc]

    def _launcher_definition(self, frame: FrameType) -> ast.FunctionDef | None:
        code = frame.f_code
        if code.co_flags & _SUSPENDED or is_library(str(frame.f_globals.get("__name__"))):
            return None
        is_named = bool(self._search.variables) and self._is_named(frame)
        if not (is_named or _may_launch(code.co_filename)) or not (function := sites.definition_of(code)):
            return None
        if is_named and any(sites.variable(function, name) for name in self._search.variables):
            return function
        if sites.launches_in(function):
            return None if _is_given_its_grid(function) else function
        helpers = (frame.f_globals.get(name) for name in sites.names_read(function))
        others = (sites.definition_of(one.__code__) for one in helpers if isinstance(one, FunctionType))
        return function if any(one and _is_given_its_grid(one) for one in others) else None

    def _call_in(
        self, frame: FrameType, definition: ast.FunctionDef
    ) -> tuple[Tuned, Arguments, Workload] | None:
        values = frame.f_locals
        if is_kernel(values.get("self")):  # A decorator of kernels, such as `libentry`.
            return None
        if not (_may_reach_a_kernel(frame, definition) and self._is_wanted(frame)):
            return None
        known = self._launchers.setdefault(id(frame.f_code), [])
        launcher = next((one for one in known if _is_running(one.function, frame)), None)
        function = launcher.function if launcher else _function_of(frame)
        if launcher is None and any(inspect.unwrap(one.function) is function for one in instances.values()):
            return None
        arguments = _arguments(function, values)
        if launcher is None:
            if (rows := rows_parameter(arguments)) is None:
                return None
            known.append(launcher := FoundLauncher(function, self._name_of(function), rows))
            launcher.register()
        main = launcher.main_tensor(arguments)
        if not (can_run(main.device) and main.numel()):
            return None
        values.update(arguments := readable(arguments))
        workload = Key(launcher, arguments).workload
        # No tensor can be read during a capture, so the same call is told of again after it.
        if not getattr(torch.get_device_module(main.device), "is_current_stream_capturing", bool)():
            if workload in self._seen:
                return None
            self._seen.add(workload)
        return launcher, arguments, workload

    def _is_wanted(self, frame: FrameType) -> bool:
        """A user may name the public function, which calls the launcher."""
        return not self._search.patterns or any(map(self._is_named, _callers(frame)))

    def _is_named(self, frame: FrameType) -> bool:
        code, scope = frame.f_code, frame.f_globals
        modules = {module_name(scope), Path(code.co_filename).stem} if "__name__" in scope else set()
        names = {f"{module}:{name}" for module in modules for name in (code.co_name, code.co_qualname)}
        return any(fnmatchcase(name, pattern) for name in names for pattern in self._search.patterns)

    def _name_of(self, function: FunctionType) -> str:
        """The shortest that no other function has."""
        owner = f"{Path(function.__code__.co_filename).resolve()}:{function.__qualname__}"
        if known := next((name for name, one in self._owners.items() if one == owner), None):
            return known
        taken = {*self._owners, *registered_names()}
        self._owners[name := next(one for one in names_for(function) if one not in taken)] = owner
        return name


@functools.cache
def _source(file: str) -> bytes:
    with suppress(OSError):
        return Path(file).read_bytes()
    return b""


def _may_launch(file: str) -> bool:
    """To parse every file whose code runs would take seconds."""
    return bool(_LAUNCH.search(_source(file)))


def _is_given_its_grid(function: ast.FunctionDef) -> bool:
    """Then only its caller can make the grid follow a tile."""
    grids = [ast.unparse(one.grid) for one in sites.launches_in(function)]
    given = [name for name in sites.parameters_of(function) if not sites.values_of(function, name)]
    return bool(grids) and set(grids) <= set(given)


def _may_reach_a_kernel(frame: FrameType, function: ast.FunctionDef) -> bool:
    """`layers[index](x)` looks like a launch. A kernel that is chosen later in the call is not known yet."""
    launches = sites.launches_in(function)
    for launch in launches:
        first, *attributes = ast.unparse(launch.kernel).split(".")
        scope = frame.f_locals if first in (*frame.f_code.co_varnames, *frame.f_locals) else frame.f_globals
        try:
            if is_kernel(functools.reduce(getattr, attributes, scope[first])):
                return True
        except (KeyError, AttributeError):
            if b"triton" in _source(frame.f_code.co_filename) or b"kernel" in first.encode():
                return True
    return not launches


def _callers(frame: FrameType | None) -> Iterator[FrameType]:
    while frame:
        yield frame
        frame = frame.f_back


def _function_of(frame: FrameType) -> FunctionType:
    gc.unfreeze()  # Serving engines hide their objects from the collector.
    holders = gc.get_referrers(frame.f_code)
    return next(one for one in holders if isinstance(one, FunctionType) and _is_running(one, frame))


def _is_running(function: Any, frame: FrameType) -> bool:
    """A factory makes several functions from one code object."""
    cells = zip(frame.f_code.co_freevars, function.__closure__ or (), strict=False)
    return function.__code__ is frame.f_code and all(
        name not in frame.f_locals or cell.cell_contents is frame.f_locals[name] for name, cell in cells
    )


def _arguments(function: FunctionType, values: Mapping[str, Any]) -> Arguments:
    """What the caller passed, as far as that can be told from the defaults."""
    found = {}
    for name, one in inspect.signature(function, follow_wrapped=False).parameters.items():
        is_variadic = one.kind in (one.VAR_POSITIONAL, one.VAR_KEYWORD)
        if values[name] if is_variadic else values[name] is not one.default:
            found[name] = values[name]
    return found
