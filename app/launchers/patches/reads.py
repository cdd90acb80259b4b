"""What a launcher reads besides its arguments, as expressions that work in its own module."""

import ast
import inspect
import re
import sys
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from types import ModuleType
from typing import Any

from ...core.source_names import module_at
from ..calls.context import GRAD_MODE, Read
from ..calls.kinds import CONTAINERS
from ..decorated import SCRIPT_PREFIX, Arguments, Tuned, module_name
from ..knobs import sites
from .plan import SAVED, Term, Unwritable
from .spelling import fresh, is_small_table, literal

_ROOT = re.compile(r"(\w+)(.*)", re.DOTALL)
_GLOBAL = re.compile(r"\['(\w+)'\](.*)", re.DOTALL)
_CELL = re.compile(r"\.__closure__\[(\d+)\]\.cell_contents(.*)", re.DOTALL)
_DEFAULT = re.compile(r"\.__(?:kw)?defaults__\[[^]]+\](.*)", re.DOTALL)
_ABSENT = re.compile(r"hasattr\((.*), '(\w+)'\)")


class Reads:
    def __init__(self, function: Tuned, arguments: Arguments) -> None:
        self._function, self._plain = function, inspect.unwrap(function.function)
        self._context = function.context(arguments)
        definition = sites.definition_of(self._plain.__code__)
        assert definition is not None
        self._definition, self.reads_grad = definition, self._context.reads_grad
        self.unpacks: tuple[str, str] | None = None
        self.values: dict[str, Any] = {
            self._spelt(one.path, one.name): one.value
            for one in function.reads(self._context)
            if not self._is_constant(one)
        }
        absent = filter(None, map(_ABSENT.fullmatch, self._context.guards))
        paths = ((self._spelt(one[1], one[1]), one[2]) for one in absent if self._is_own(one[1]))
        self.guards = [Term(path, f"not hasattr({path}, {literal(name)})") for path, name in paths]

    def _is_own(self, path: str) -> bool:
        """Whether it belongs to an argument."""
        return re.split(r"\W", path)[0] in self._function.parameters

    def _is_constant(self, read: Read) -> bool:
        """Whether the source fixes it. A module's variable that a program could well set is compared."""
        if "defaults__[" in read.path:
            return read.is_as_written
        scope, name, rest = self._global_in(read.path)
        if scope is None or not read.is_as_written:
            return read.is_as_written and not read.path.endswith(")")
        if name in _rebound(scope.get("__file__", "")):
            return False
        is_named = scope is self._plain.__globals__ and name in sites.names_read(self._definition)
        if isinstance(read.value, CONTAINERS):
            return not (is_named and is_small_table(read.value))
        return bool(rest) or (name.isupper() and not is_named)

    def _global_in(self, path: str) -> tuple[dict[str, Any] | None, str, str]:
        root, rest = _parts(path)
        scope = self._context.namespace.get(root)
        found = _GLOBAL.fullmatch(rest) if isinstance(scope, dict) and not self._is_own(path) else None
        return (scope, found[1], found[2]) if found else (None, "", "")

    def _spelt(self, path: str, name: str) -> str:
        (root, rest), code = _parts(path), self._plain.__code__
        if self._is_own(path):
            return (
                self._unpacked(root) + rest.removeprefix(f".{SAVED}")
                if rest.startswith(f".{SAVED}")
                else path
            )
        scope, variable, after = self._global_in(path)
        kept = self._context.namespace[root]
        if scope is self._plain.__globals__ and variable not in (
            *self._function.parameters,
            *code.co_freevars,
        ):
            return variable + after
        if scope is not None:
            return f"{_module(module_name(scope), scope)}.{variable}{after}"
        if name == GRAD_MODE:
            return "torch.is_grad_enabled()"
        if isinstance(kept, ModuleType):
            return ("torch" if kept.__name__ == "torch" else _module(kept.__name__, vars(kept))) + rest
        if kept is self._plain and (cell := _CELL.fullmatch(rest)):
            return str(code.co_freevars[int(cell[1])] + cell[2])
        if kept is self._plain and (default := _DEFAULT.fullmatch(rest)):
            return name.partition(".")[0] + default[1]
        raise Unwritable(f"it reads {name}, which has no name in the launcher")

    def _unpacked(self, ctx: str) -> str:
        """Under checkpointing a second reading raises, so the launcher must share the patch's."""
        if not saved_tensors_in(self._definition, ctx):
            raise Unwritable(f"another function reads {ctx}.{SAVED}, which may be unpacked only once")
        taken = {one.id for one in ast.walk(self._definition) if isinstance(one, ast.Name)}
        self.unpacks = ctx, fresh("saved", {*taken, *self._function.parameters, *self._plain.__globals__})
        return self.unpacks[1]


def saved_tensors_in(function: ast.FunctionDef, ctx: str) -> list[ast.Attribute]:
    attributes = (one for one in ast.walk(function) if isinstance(one, ast.Attribute))
    return [one for one in attributes if ast.unparse(one) == f"{ctx}.{SAVED}"]


def _parts(path: str) -> tuple[str, str]:
    found = _ROOT.fullmatch(path)
    assert found is not None
    return found[1], found[2]


def _module(name: str, scope: dict[str, Any]) -> str:
    if name.startswith(SCRIPT_PREFIX) or getattr(sys.modules.get(name), "__dict__", None) is not scope:
        raise Unwritable(f"it reads a variable of {scope.get('__file__', name)}, which has no module's name")
    return f"sys.modules[{literal(name)}]"


@lru_cache(256)
def _rebound(file: str) -> set[str]:
    """The names in a module's `global` statements."""
    with suppress(OSError, SyntaxError):
        nodes = ast.walk(module_at("", Path(file)).tree)
        return {name for one in nodes if isinstance(one, ast.Global) for name in one.names}
    return set()
