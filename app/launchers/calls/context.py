"""What a launcher can read besides its arguments: its closure, its globals, and the attributes of objects.

It is found from the names in the launcher's bytecode, and in that of each function that it reaches.
"""

import ast
import dis
import enum
import numbers
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from itertools import pairwise
from pathlib import Path
from types import CodeType, FunctionType, MethodType, ModuleType
from typing import Any, Literal

from ...core.source_names import definitions, is_library, module_at

CONTAINERS = (tuple, list, dict, set, frozenset)
MAX_ITEMS = 256
"""A longer list or dictionary outside the arguments is data, like a tensor's contents."""
_MAX_DEPTH = 4
"""Of attributes, from an argument, a global or a variable of a closure."""
_WRAPPED = frozenset({"__wrapped__", "__call__", "fn", "func", "args", "keywords", "value"})
"""Where decorators, `partial` and `tl.constexpr` keep what they stand for."""
_CHANGING_METHODS = frozenset(
    {"append", "appendleft", "extend", "insert", "add", "update", "setdefault", "pop", "remove", "clear"}
)
_IN_PLACE_NAME = re.compile(r"[a-z]\w*[a-z\d]_|out|inplace|ops|torch_npu")

Origin = Literal["argument", "closure", "global"]


@dataclass(frozen=True)
class Read:
    name: str
    path: str
    """An expression that gives the value, in the context's namespace."""
    value: Any
    origin: Origin
    is_as_written: bool = False
    """Its source spells this very value, so the kernel hash covers it."""
    in_kernel: bool = False

    @property
    def can_be_set(self) -> bool:
        """Triton would keep running what it has compiled from a kernel's old value."""
        return self.origin != "argument" and not self.in_kernel and ".__defaults__" not in self.path


class Context:
    def __init__(self, function: Any, arguments: Mapping[str, Any], paths: Mapping[str, str]) -> None:
        """`paths` are the expressions that give the arguments."""
        self.namespace: dict[str, Any] = {"launcher": function}
        self._attributes, self._changed = set(_WRAPPED), set[str]()
        self.may_write = False
        """Whether its Python has any operation that can change a tensor in place."""
        known = -1
        # A method that is found late may read more of an object that was visited early.
        while known < (known := len(self._attributes) + len(self._changed)):
            self.reads: list[Read] = []
            self._seen: set[int] = set()
            self._enter(Read("", "launcher", function, "closure"), 0)
            for name, value in arguments.items():
                self._enter(Read(name, paths.get(name, name), value, "argument"), 0)

    @contextmanager
    def holding(self, values: Mapping[str, Any]) -> Iterator[None]:
        """For the time of the block, the reads with these names give these values."""
        changed = [one for one in self.reads if one.name in values and one.can_be_set]
        try:
            for one in changed:
                exec(f"{one.path} = value", self.namespace, {"value": values[one.name]})
            yield
        finally:
            for one in changed:
                exec(f"{one.path} = value", self.namespace, {"value": one.value})

    def _visit(self, read: Read, depth: int) -> None:
        value = read.value
        if isinstance(value, CONTAINERS):
            is_own_state = read.name.rpartition(".")[2] in self._changed
            if is_own_state or len(value) > MAX_ITEMS:
                return
        # Other objects count by their kind, unless the source already tells it.
        if not is_object(value) or (read.origin != "global" and not _is_named(value, read.name)):
            self.reads.append(read)
        elif callable(value) and isinstance(getattr(value, "__name__", None), str):
            self.reads += [] if _is_named(value, read.name) else [read]
        self._enter(read, depth)

    def _enter(self, read: Read, depth: int) -> None:
        value = read.value
        if isinstance(value, tuple | list | dict):
            for place, item in value.items() if isinstance(value, dict) else enumerate(value):
                if type(place) in (int, str) and (is_object(item) or isinstance(item, CONTAINERS)):
                    self._enter(_within(read, f".{place}", f"[{place!r}]", item), depth)
        elif is_object(value) and id(value) not in self._seen and depth < _MAX_DEPTH:
            self._seen.add(id(value))
            if isinstance(value, FunctionType) and not is_library(value.__globals__.get("__name__", "")):
                self._enter_function(read)
            elif isinstance(value, MethodType):
                self._enter(_within(read, "", ".__func__", value.__func__), depth)
                self._enter(_within(read, "", ".__self__", value.__self__), depth)
            elif not (isinstance(value, enum.EnumType) or _is_of_a_library(value)):
                self._enter_object(read, depth)

    def _enter_object(self, read: Read, depth: int) -> None:
        value = read.value
        if {"arg_names", "fn"}.issubset(names := dir(value)):
            self._enter(replace(_within(read, "", ".fn", value.fn), in_kernel=True), depth)
            return
        for name in sorted(self._attributes.intersection(names)):
            # A property is read as code, since to run it could change something.
            if isinstance(member := getattr(type(value), name, None), property | cached_property):
                getter = "fget" if isinstance(member, property) else "func"
                self._enter(_within(read, "", f".__class__.{name}.{getter}", getattr(member, getter)), depth)
            elif (member := getattr(value, name, self)) is not self:
                is_inner = name in _WRAPPED and (callable(value) or type(value).__name__ == "constexpr")
                inner = _within(read, "" if is_inner else f".{name}", f".{name}", member)
                if isinstance(value, ModuleType):
                    inner = replace(inner, is_as_written=_is_as_written(vars(value), name))
                if name.startswith("__") or (is_inner and is_object(member)):
                    self._enter(inner, depth + 1)
                else:
                    self._visit(inner, depth + 1)

    def _enter_function(self, read: Read) -> None:
        function = read.value
        code, names = function.__code__, _names_in(function.__code__)
        self._attributes |= names.attributes
        self._changed |= names.changed
        self.may_write |= names.may_write and not read.in_kernel
        wrapped = getattr(function, "__wrapped__", None)
        own = [(name, f".__closure__[{at}].cell_contents") for at, name in enumerate(code.co_freevars)]
        scope = function.__globals__
        given = [(name, step, "") for name, step in own if name in names.variables] + _computed_defaults(code)
        for name, step, text in given:
            with suppress(ValueError):  # An empty cell.
                value = eval(_compiled(f"function{step}"), {"function": function})
                as_written = _names_its_value(text, value) or (
                    code.co_name == code.co_qualname and _is_as_written(scope, text) and scope[text] is value
                )
                found = Read(name, read.path + step, value, "closure", as_written, read.in_kernel)
                (self._enter if wrapped and value is wrapped else self._visit)(found, 0)
        holder = next((name for name, one in self.namespace.items() if one is scope), None)
        self.namespace[holder := holder or f"globals{len(self.namespace)}"] = scope
        for name in sorted(names.variables.intersection(scope).difference(code.co_freevars)):
            if (path := f"{holder}[{name!r}]") not in (one.path for one in self.reads):
                as_written = _is_as_written(scope, name)
                self._visit(Read(name, path, scope[name], "global", as_written, read.in_kernel), 0)


def is_tensor(value: object) -> bool:
    return hasattr(type(value), "untyped_storage")


def is_plain(value: object) -> bool:
    is_dtype = type(value).__name__ == "dtype"  # PyTorch's or Triton's.
    return value is None or is_dtype or isinstance(value, numbers.Number | str | bytes | enum.Enum)


def is_object(value: object) -> bool:
    return not (is_plain(value) or is_tensor(value) or isinstance(value, CONTAINERS))


def _within(read: Read, name: str, step: str, value: Any) -> Read:
    return replace(read, name=read.name + name, path=read.path + step, value=value)


def _is_named(value: Any, name: str) -> bool:
    """As a function, a class or a module is that its own statement has bound."""
    own = getattr(getattr(value, "base_fn", value), "__name__", None)
    return isinstance(value, ModuleType) or own == name.rpartition(".")[2]


def _is_of_a_library(value: Any) -> bool:
    if isinstance(value, ModuleType):
        return is_library(value.__name__)
    return isinstance(value, type) and is_library(value.__module__)


@lru_cache(4096)
def _compiled(expression: str) -> CodeType:
    return compile(expression, "<context>", "eval")


@dataclass(frozen=True)
class _Names:
    variables: frozenset[str]
    attributes: frozenset[str]
    changed: frozenset[str]
    """Those of the lists and dictionaries that the code itself fills."""
    may_write: bool


@lru_cache(4096)
def _names_in(code: CodeType) -> _Names:
    steps = list(_instructions(code))
    # `calls += 1` loads and stores at one position, and does not use the value.
    stored = {one.positions for one in steps if one.opname.startswith("STORE_")}
    loads = [one for one in steps if one.opname.startswith("LOAD_") and one.positions not in stored]
    filled = {_start(one) for one in steps if one.opname in ("STORE_SUBSCR", "DELETE_SUBSCR")}
    variables = [one for one in loads if one.opname in ("LOAD_GLOBAL", "LOAD_DEREF")]
    attributes = [one for one in loads if one.opname in ("LOAD_ATTR", "LOAD_METHOD")]
    changed = {one.argval for one in (*variables, *attributes) if _start(one) in filled}
    changed |= {one.argval for one, after in pairwise(steps) if str(after.argval) in _CHANGING_METHODS}
    constants = [one.argval for one in steps if one.opname == "LOAD_CONST"] + list(code.co_consts)
    words = [word for one in constants for word in (one if type(one) is tuple else [one])]
    words += [one.argval for one in (*variables, *attributes)]
    may_write = any(type(word) is str and _IN_PLACE_NAME.fullmatch(word) for word in words)
    may_write |= bool(filled) or any(one.opname == "BINARY_OP" and one.argrepr.endswith("=") for one in steps)
    # As in `getattr(config, "group", 1)`.
    if any(one.argval in ("getattr", "hasattr") for one in variables):
        attributes += [one for one in loads if type(one.argval) is str and one.argval.isidentifier()]
    return _Names(
        frozenset(one.argval for one in variables),
        frozenset(one.argval for one in attributes),
        frozenset(changed),
        may_write,
    )


def _instructions(code: CodeType) -> Iterator[dis.Instruction]:
    yield from (one for one in dis.get_instructions(code) if one.opname != "EXTENDED_ARG")
    for inner in code.co_consts:
        if isinstance(inner, CodeType):
            yield from _instructions(inner)


def _start(step: dis.Instruction) -> object:
    return step.positions and (step.positions.lineno, step.positions.col_offset)


@lru_cache(4096)
def _computed_defaults(code: CodeType) -> list[tuple[str, str, str]]:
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


def _names_its_value(text: str, value: Any) -> bool:
    """As `torch.float32` and `Mode.FAST` do."""
    if isinstance(value, enum.Enum):
        return text.endswith(f".{value.name}")
    return type(value).__name__ == "dtype" and text.startswith(("torch.", "tl."))


def _is_as_written(scope: Mapping[str, Any], name: str) -> bool:
    module, file = getattr(scope.get("__spec__"), "name", scope.get("__name__")), scope.get("__file__")
    value = scope.get(name)
    value = getattr(value, "value", None) if type(value).__name__ == "constexpr" else value
    literals = _literals(module, file, name) if file and not (is_object(value) or is_tensor(value)) else ()
    return bool(literals) and literals == {repr(value)}


@lru_cache(4096)
def _literals(module: str, file: str, name: str) -> set[str]:
    """The values that a module's source spells for a name, also through an import or in `tl.constexpr`."""
    found = set()
    with suppress(OSError, SyntaxError):
        for _, statement in definitions(module_at(module, Path(file)), (name,)):
            node: Any = getattr(statement, "value", None)
            is_wrapped = isinstance(node, ast.Call) and ast.unparse(node.func).endswith("constexpr")
            with suppress(ValueError, TypeError, IndexError):
                found.add(repr(ast.literal_eval(node.args[0] if is_wrapped else node)))
    return found
