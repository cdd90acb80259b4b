"""Which names a function's bytecode uses, and which values its source spells."""

import ast
import dis
import enum
import importlib.util
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache
from itertools import pairwise
from pathlib import Path
from types import CodeType
from typing import Any

from ...core.source_names import definitions, module_at
from .kinds import is_dtype, is_object, is_tensor

_CHANGING_METHODS = frozenset(
    {"append", "appendleft", "extend", "insert", "add", "update", "setdefault", "pop", "remove", "clear"}
)
_IN_PLACE_NAME = re.compile(r"[a-z]\w*[a-z\d]_|out|inplace|ops|torch_npu")


@dataclass(frozen=True)
class Names:
    variables: frozenset[str]
    attributes: frozenset[str]
    optional: frozenset[str]
    """The attributes that may be absent, as in `getattr(config, "window", 0)`."""
    assigned: frozenset[str]
    """Globals, and variables of its closure."""
    changed: frozenset[str]
    """Those of the lists and dictionaries that the code itself fills."""
    may_write: bool
    counts_up: bool
    """Whether it has a statement like `self.step += 1`."""
    sets_attributes: bool
    """Other than those of a `ctx`."""
    modules: tuple[str, ...]

    def imports(self, scope: Mapping[str, Any]) -> Iterator[str]:
        """The modules that it imports when it runs."""
        for name in self.modules:
            with suppress(ImportError):
                yield importlib.util.resolve_name(name, scope.get("__package__"))


@lru_cache(4096)
def names_in(code: CodeType) -> Names:
    steps = list(_instructions(code))
    # `calls += 1` loads and stores at one position, and does not use the value.
    stored = {one.positions for one in steps if one.opname.startswith("STORE_")}
    loads = [one for one in steps if one.opname.startswith("LOAD_") and one.positions not in stored]
    filled = {_start(one) for one in steps if one.opname in ("STORE_SUBSCR", "DELETE_SUBSCR")}
    variables = [one for one in loads if one.opname in ("LOAD_GLOBAL", "LOAD_DEREF")]
    attributes = [one for one in loads if one.opname in ("LOAD_ATTR", "LOAD_METHOD")]
    changed = {one.argval for one in (*variables, *attributes) if _start(one) in filled}
    called = (one for one, after in pairwise(steps) if str(after.argval) in _CHANGING_METHODS)
    changed |= {one.argval for one in called if one in variables or one in attributes}
    constants = [one.argval for one in steps if one.opname == "LOAD_CONST"] + list(code.co_consts)
    words = [word for one in constants for word in (one if type(one) is tuple else [one])]
    words += [one.argval for one in (*variables, *attributes)]
    may_write = any(type(word) is str and _IN_PLACE_NAME.fullmatch(word) for word in words)
    may_write |= bool(filled) or any(one.opname == "BINARY_OP" and one.argrepr.endswith("=") for one in steps)
    # The attribute's name comes soon after the function's.
    after_asking = (
        steps[at + 2 : at + 8] for at, one in enumerate(steps) if one.argval in ("getattr", "hasattr")
    )
    optional = [one.argval for near in after_asking for one in near if one.opname == "LOAD_CONST"]
    assigned = [one.argval for one in steps if one.opname == "STORE_GLOBAL"]
    assigned += [
        one.argval for one in steps if one.opname == "STORE_DEREF" and one.argval in code.co_freevars
    ]
    # An import follows its level and the names that it takes.
    modules = [
        "." * steps[at - 2].argval + one.argval for at, one in enumerate(steps) if one.opname == "IMPORT_NAME"
    ]
    return Names(
        frozenset(one.argval for one in variables),
        frozenset(one.argval for one in steps if one in attributes or one.opname == "IMPORT_FROM"),
        frozenset(name for name in optional if type(name) is str and name.isidentifier()),
        frozenset(assigned),
        frozenset(changed),
        may_write,
        any(one.opname == "LOAD_ATTR" and one.positions in stored for one in steps),
        any(
            (after.opname in ("STORE_ATTR", "DELETE_ATTR") and one.argval != "ctx") or one.argval == "setattr"
            for one, after in pairwise(steps)
        ),
        tuple(modules),
    )


def _instructions(code: CodeType) -> Iterator[dis.Instruction]:
    yield from (one for one in dis.get_instructions(code) if one.opname != "EXTENDED_ARG")
    for inner in code.co_consts:
        if isinstance(inner, CodeType):
            yield from _instructions(inner)


def _start(step: dis.Instruction) -> object:
    return step.positions and (step.positions.lineno, step.positions.col_offset)


@lru_cache(4096)
def computed_defaults(code: CodeType) -> list[tuple[str, str, str]]:
    """The parameters whose default is no literal, as in `group=group`: where each is kept, and its text."""
    with suppress(OSError, SyntaxError):
        for node in ast.walk(module_at("", Path(code.co_filename)).tree):
            if isinstance(node, ast.FunctionDef) and code.co_firstlineno == min(
                [node.lineno, *(one.lineno for one in node.decorator_list)]
            ):
                found = node.args
                last = [*found.posonlyargs, *found.args][-len(found.defaults) :]
                steps = [f".__defaults__[{at}]" for at in range(len(found.defaults))]
                defaults: list[Any] = [*zip(last, steps, found.defaults, strict=False)]
                for one, default in zip(found.kwonlyargs, found.kw_defaults, strict=True):
                    defaults.append((one, f".__kwdefaults__[{one.arg!r}]", default))
                return [
                    (one.arg, step, ast.unparse(given))
                    for one, step, given in defaults
                    if given and any(isinstance(part, ast.Name) for part in ast.walk(given))
                ]
    return []


def names_its_value(text: str, value: Any) -> bool:
    """As `torch.float32` and `Mode.FAST` do."""
    if isinstance(value, enum.Enum):
        return text.endswith(f".{value.name}")
    return is_dtype(value) and text.startswith(("torch.", "tl."))


def is_as_written(scope: Mapping[str, Any], name: str) -> bool:
    """Whether a global has the one value that the source spells for it."""
    module, file = getattr(scope.get("__spec__"), "name", scope.get("__name__")), scope.get("__file__")
    value = scope.get(name)
    spelt = _spelt(module, file, name) if file and not is_tensor(value) else ()
    return bool(spelt) and all(_spells(node, value, scope) for node in spelt)


def _spells(node: ast.expr, value: Any, scope: Mapping[str, Any]) -> bool:
    """A literal or a dtype, also in `tl.constexpr`, or a table of those and of other such globals."""
    value = value.value if type(value).__name__ == "constexpr" else value
    match node:
        case ast.Call(func, [inner]) if ast.unparse(func).endswith("constexpr"):
            return _spells(inner, value, scope)
        case ast.Dict(keys, values) if type(value) is dict and None not in keys:
            return _spells(ast.List([*filter(None, keys), *values]), [*value, *value.values()], scope)
        case ast.List(items) | ast.Tuple(items) if type(value) in (list, tuple) and len(items) == len(value):
            return all(_spells(item, one, scope) for item, one in zip(items, value, strict=True))
        case ast.Name(other) | ast.Attribute(ast.Name(other), "value") if other in scope:
            named = getattr(scope[other], "value", scope[other])
            return repr(named) == repr(value) and is_as_written(scope, other)
        case ast.Attribute(ast.Name(library), member) if is_dtype(value):
            return getattr(scope.get(library), member, None) is value
    with suppress(ValueError, TypeError):
        return not is_object(value) and repr(ast.literal_eval(node)) == repr(value)
    return False


@lru_cache(4096)
def _spelt(module: str, file: str, name: str) -> list[ast.expr]:
    """What a module's source assigns to a name, also through an import."""
    with suppress(OSError, SyntaxError):
        values = (
            getattr(one, "value", None) for _, one in definitions(module_at(module, Path(file)), (name,))
        )
        return [
            one for one in values if one and name not in (getattr(part, "id", "") for part in ast.walk(one))
        ]
    return []
