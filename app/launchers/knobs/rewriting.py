"""A copy of a launcher, compiled from its source, in which knobs set variables and launches."""

import ast
import copy
import inspect
from collections.abc import Callable, Iterator, Mapping
from functools import lru_cache
from pathlib import Path
from types import CellType, CodeType, FunctionType
from typing import Any

from ...core.errors import InputError
from ...core.source_names import definitions, module_at
from . import sites
from .launching import Launches

_KNOBS = "_tiletune_knobs"
_LAUNCHES = "_tiletune_launches"
_SET = """
try:
    _tiletune_own_{name} = {own}
except UnboundLocalError:
    pass
else:
    {name} = {knobs}[{name!r}]
"""


def with_knobs(function: Any, settings: Mapping[str, Any]) -> Callable[..., Any]:
    """Raises `InputError` if its source cannot be had. The function itself stays as it is."""
    if wrapped := getattr(function, "__wrapped__", None):
        return _around(function, wrapped, with_knobs(wrapped, settings))
    code, variables, outer = _rewritten(function.__code__, function.__code__.co_filename, frozenset(settings))
    cells = dict(zip(function.__code__.co_freevars, function.__closure__ or (), strict=True))
    given = {name: settings[name] for name in variables}
    # The launcher's own value is read at each call, as the function itself would.
    given |= {f"own {name}": _reader(function.__globals__, cells, name) for name in outer}
    others = {name: value for name, value in settings.items() if name not in variables}
    made = with_code(function, code)
    made.__kwdefaults__ = {**(function.__kwdefaults__ or {}), _KNOBS: given, _LAUNCHES: Launches(others)}
    return made


def with_code(function: FunctionType, code: CodeType) -> FunctionType:
    """A copy that runs another version of its code, and shares its closure."""
    cells = dict(zip(function.__code__.co_freevars, function.__closure__ or (), strict=True))
    return _copy(function, code, tuple(cells[name] for name in code.co_freevars))


def knob_names(function: Any) -> list[str]:
    """What `with_knobs` can set. It is read from the source, since a kernel may be defined further down."""
    return _knob_names(inspect.unwrap(function).__code__, inspect.unwrap(function).__module__)


@lru_cache(1024)
def _knob_names(code: CodeType, module_name: str) -> list[str]:
    if (function := sites.definition_of(code)) is None:
        return []
    module, settings = module_at(module_name, Path(code.co_filename)), []
    for launch in sites.launches_in(function):
        found = definitions(module, tuple(ast.unparse(launch.kernel).split(".")))
        kernels = (one for _, one in found if isinstance(one, ast.FunctionDef))
        names = [*(one.arg for one in launch.call.keywords if one.arg), *sites.OPTIONS, sites.PROGRAMS]
        names += [name for kernel in kernels for name in sites.parameters_of(kernel)]
        settings += [*names, *(f"{launch.label}.{name}" for name in names)]
    return [
        *(name for name in sorted(sites.names_read(function)) if sites.variable(function, name)),
        *settings,
    ]


def _reader(scope: Mapping[str, Any], cells: Mapping[str, CellType], name: str) -> Callable[[], Any]:
    return lambda: cells[name].cell_contents if name in cells else scope[name]


def _around(wrapper: Any, wrapped: Any, replacement: Callable[..., Any]) -> Callable[..., Any]:
    """A decorator's function, with another one inside it."""
    cells = getattr(wrapper, "__closure__", None) or ()
    holding = [one for one in cells if one == CellType(wrapped)]
    if not holding:
        raise InputError(f"to set a variable of {wrapped.__name__}, put `tunable` right above its `def`")
    closure = tuple(CellType(replacement) if one in holding else one for one in cells)
    return _copy(wrapper, wrapper.__code__, closure)


def _copy(function: FunctionType, code: CodeType, closure: tuple[CellType, ...]) -> FunctionType:
    made = FunctionType(code, function.__globals__, function.__name__, function.__defaults__, closure)
    made.__kwdefaults__ = function.__kwdefaults__
    return made


@lru_cache(1024)
def _rewritten(code: CodeType, file: str, names: frozenset[str]) -> tuple[CodeType, list[str], list[str]]:
    """With the knobs that are variables, and those of them that are not the function's own.

    The file is part of the cache's key, since equal code objects may come from two files.
    """
    if (original := sites.definition_of(code)) is None:
        raise InputError(f"the source of {code.co_qualname} is not in {file} as it was imported")
    # With the class or function around it, on which private names and closures rest.
    kept = [
        one
        for one in sites.module_of(code).tree.body
        if getattr(one, "module", None) == "__future__" or original in ast.walk(one)
    ]
    copies: dict[int, Any] = {}
    module = ast.Module(copy.deepcopy(kept, copies), [])
    function: ast.FunctionDef = copies[id(original)]
    variables = {name: found for name in sorted(names) if (found := sites.variable(function, name))}
    for launch in sites.launches_in(function) if names - variables.keys() else ():
        parts = [launch.kernel, launch.grid, ast.Constant(launch.label)]
        launch.call.func = ast.copy_location(
            ast.Call(ast.Name(_LAUNCHES, ast.Load()), parts, []), launch.call
        )
    for name, found in variables.items():
        _set(function, name, found)
    function.args.kwonlyargs += [ast.arg(_KNOBS), ast.arg(_LAUNCHES)]
    function.args.kw_defaults += [None, None]
    compiled = compile(ast.fix_missing_locations(module), file, "exec", dont_inherit=True)
    made = next(one for one in codes_in(compiled) if _place(one) == _place(code))
    return made, list(variables), [name for name, found in variables.items() if found.is_outer]


def _set(function: ast.FunctionDef, name: str, variable: sites.Variable) -> None:
    """A variable may be unset on a path that does not use it."""
    for escape in variable.escapes:
        escape.id = f"_tiletune_own_{name}"
    own = f"{_KNOBS}['own {name}']()" if variable.is_outer else name
    for after in variable.after:
        [statement] = ast.parse(_SET.format(name=name, own=own, knobs=_KNOBS)).body
        for node in ast.walk(statement):
            ast.copy_location(node, after or function.body[0])
        lists = (value for node in ast.walk(function) for _, value in ast.iter_fields(node))
        block = next(one for one in lists if type(one) is list and after in one) if after else function.body
        block.insert(block.index(after) + 1 if after else 0, statement)


def codes_in(code: CodeType) -> Iterator[CodeType]:
    for one in filter(inspect.iscode, code.co_consts):
        yield from (one, *codes_in(one))


def _place(code: CodeType) -> tuple[str, int]:
    return code.co_qualname, code.co_firstlineno
