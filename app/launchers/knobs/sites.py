"""Where a launcher's source sets a value, and where it launches. Running and patching both follow this.

A knob's name means the first of these that the launcher has: a parameter with a default, a variable (a
local, another parameter or a module's constant), or a setting of its launches. `kernel.NAME` is a setting of
that kernel's launches alone.
"""

import ast
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from types import CodeType

from ...core.source_names import Module, module_at

PROGRAMS = "programs"
"""The setting that replaces the first axis of a launch's grid."""
OPTIONS = ("multibuffer", "num_warps", "num_stages")

_SCOPES = ast.FunctionDef, ast.AsyncFunctionDef, ast.Lambda, ast.ClassDef
_ASSIGNMENTS = ast.Assign, ast.AnnAssign, ast.AugAssign
_FILLING = ("setdefault", "update", "append")


@dataclass(frozen=True)
class Launch:
    """A call of the form `kernel[grid](...)`."""

    call: ast.Call
    kernel: ast.expr
    grid: ast.expr

    @property
    def label(self) -> str:
        """What comes before the dot in the name of a knob for this kernel alone."""
        names = (one for one in ast.walk(self.kernel) if isinstance(one, ast.Name | ast.Attribute))
        last = max(names, key=lambda one: (one.end_lineno, one.end_col_offset), default=None)
        return getattr(last, "attr", None) or getattr(last, "id", "kernel")


@dataclass(frozen=True)
class Variable:
    is_outer: bool
    """Whether it is a module's constant or a closure's variable, which only this launcher sees changed."""
    after: Sequence[ast.stmt | None]
    """The statements after which it gets the knob's value. None is the start of the function."""
    escapes: Sequence[ast.Name]
    """Where it is returned or stored. These keep the launcher's own value: nobody checked its other uses."""


def module_of(code: CodeType) -> Module:
    """Raises `OSError` or `SyntaxError`."""
    return module_at("", Path(code.co_filename))


def definition_of(code: CodeType) -> ast.FunctionDef | None:
    place = code.co_name, code.co_firstlineno
    with suppress(OSError, SyntaxError, ValueError):
        for node in ast.walk(module_of(code).tree):
            if isinstance(node, ast.FunctionDef) and (node.name, first_line(node)) == place:
                return node
    return None


def first_line(function: ast.FunctionDef) -> int:
    return min([function.lineno, *(one.lineno for one in function.decorator_list)])


def launches_in(function: ast.FunctionDef) -> list[Launch]:
    """In the order of the source. Some may be other calls, such as `handlers[name](x)`."""
    calls = (one for statement in function.body for one in own_nodes(statement) if isinstance(one, ast.Call))
    return [
        Launch(one, one.func.value, one.func.slice) for one in calls if isinstance(one.func, ast.Subscript)
    ]


def parameters_of(function: ast.FunctionDef) -> list[str]:
    found = function.args
    return [one.arg for one in (*found.posonlyargs, *found.args, *found.kwonlyargs)]


def variable(function: ast.FunctionDef, name: str) -> Variable | None:
    """None unless the launcher reads a variable of that name that a knob can set."""
    if name in _declared(function) or not any(_reads(statement, name) for statement in function.body):
        return None
    is_parameter = name in parameters_of(function)
    is_outer = not is_parameter and not any(_sets(statement, name) for statement in function.body)
    places = list(_places(function.body, name, [None] if is_parameter or is_outer else []))
    escapes = [one for statement in function.body for one in _escapes(statement) if one.id == name]
    kept = (one for one in _kept(function) if one not in escapes)
    if not places or any(name in sources_of(function, one) for one in kept):
        return None
    return Variable(is_outer, places, escapes)


def values_of(function: ast.FunctionDef, name: str) -> list[ast.expr]:
    """What each plain assignment gives the variable."""
    return [
        one.value
        for statement in function.body
        for one in own_nodes(statement)
        if isinstance(one, ast.Assign | ast.AnnAssign) and one.value
        if any(isinstance(target, ast.Name) and target.id == name for target in _targets(one))
    ]


def sources_of(function: ast.FunctionDef, expression: ast.expr) -> set[str]:
    """The names that an expression reads, and those that they were computed from."""
    assignments = [one for one in ast.walk(function) if isinstance(one, _ASSIGNMENTS)]
    found, count = names_read(expression), 0
    while count < (count := len(found)):
        for one in assignments:
            if any(_sets(one, name) for name in found):
                found |= names_read(one)
    return found


def names_read(node: ast.AST) -> set[str]:
    return {one.id for one in ast.walk(node) if isinstance(one, ast.Name) and isinstance(one.ctx, ast.Load)}


def own_nodes(node: ast.AST) -> Iterator[ast.AST]:
    """In the order of the source, without the insides of nested functions."""
    yield node
    for child in () if isinstance(node, _SCOPES) else ast.iter_child_nodes(node):
        yield from own_nodes(child)


def _places(
    block: Sequence[ast.stmt], name: str, waiting: list[ast.stmt | None]
) -> Iterator[ast.stmt | None]:
    """After the last statement that works the value out, and before the first that uses it."""
    for statement in block:
        if _uses(statement, name):
            yield from waiting
            waiting = []
            for inner in _blocks(statement):
                yield from _places(inner, name, [])
        elif _sets(statement, name) and (waiting or not _reads(statement, name)):
            waiting = [statement]
    yield from waiting


def _uses(statement: ast.stmt, name: str) -> bool:
    """Not counting a step of the rule itself, such as `BT = min(BT, 64)` or `if BT > rows: BT = rows`."""
    return _reads(statement, name) and not (_sets(statement, name) and _is_only_rule(statement, name))


def _is_only_rule(statement: ast.stmt, name: str) -> bool:
    if isinstance(statement, _ASSIGNMENTS):
        return all(isinstance(one, ast.Name) and one.id == name for one in _targets(statement))
    if not isinstance(statement, ast.If | ast.While):
        return False
    inner = [*statement.body, *statement.orelse]
    if name in names_read(statement.test):
        return all(_is_only_rule(one, name) for one in inner)
    return not any(_uses(one, name) for one in inner)


def _blocks(statement: ast.AST) -> Iterator[list[ast.stmt]]:
    if not isinstance(statement, _SCOPES):
        yield from (getattr(statement, field, []) for field in ("body", "orelse", "finalbody"))
        for part in (*getattr(statement, "handlers", ()), *getattr(statement, "cases", ())):
            yield part.body


def _targets(assignment: ast.Assign | ast.AnnAssign | ast.AugAssign) -> list[ast.expr]:
    return assignment.targets if isinstance(assignment, ast.Assign) else [assignment.target]


def _sets(statement: ast.stmt, name: str) -> bool:
    stored = (one for one in own_nodes(statement) if isinstance(one, ast.Name))
    return any(one.id == name and isinstance(one.ctx, ast.Store) for one in stored)


def _reads(statement: ast.stmt, name: str) -> bool:
    changed = (one for one in ast.walk(statement) if isinstance(one, ast.AugAssign))
    return name in names_read(statement) or any(_sets(one, name) for one in changed)


def _escapes(statement: ast.stmt) -> Iterator[ast.Name]:
    for node in own_nodes(statement):
        is_stored = isinstance(node, ast.Assign) and any(
            isinstance(part, ast.Attribute) for target in node.targets for part in _items(target)
        )
        if (is_stored or isinstance(node, ast.Return)) and (value := getattr(node, "value", None)):
            yield from (one for one in _items(value) if isinstance(one, ast.Name))


def _declared(function: ast.FunctionDef) -> set[str]:
    statements = (one for one in ast.walk(function) if isinstance(one, ast.Global | ast.Nonlocal))
    return {name for one in statements for name in one.names}


def _kept(function: ast.FunctionDef) -> Iterator[ast.expr]:
    """What it puts into a global or an object's table, as a cache of grids. Other calls would see a knob."""
    stored = (one for one in ast.walk(function) if isinstance(getattr(one, "ctx", None), ast.Store))
    own = {*parameters_of(function), *(getattr(one, "id", None) for one in stored)} - _declared(function)

    def lasts(place: ast.expr) -> bool:
        if isinstance(place, ast.Subscript) and isinstance(place.value, ast.Attribute):
            return True
        if isinstance(place, ast.Attribute | ast.Subscript):
            return lasts(place.value)
        return isinstance(place, ast.Name) and place.id not in own

    for node in ast.walk(function):
        if isinstance(node, _ASSIGNMENTS) and node.value:
            if any(lasts(part) for target in _targets(node) for part in _items(target)):
                yield from _items(node.value)
        elif isinstance(node, ast.Call) and isinstance(method := node.func, ast.Attribute):
            is_lasting = isinstance(method.value, ast.Attribute) or lasts(method)
            if method.attr in _FILLING and is_lasting:
                yield from (*node.args, *(one.value for one in node.keywords))


def _items(node: ast.expr) -> Iterator[ast.expr]:
    if isinstance(node, ast.Tuple | ast.List | ast.Dict):
        for one in node.values if isinstance(node, ast.Dict) else node.elts:
            yield from _items(one)
    else:
        yield node
