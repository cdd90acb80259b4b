"""What a launcher can read besides its arguments: its closure, its globals, and the attributes of objects.

It is found from the names in the launcher's code, and in that of each function that it reaches.
"""

import copy
import enum
import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from types import CodeType, FunctionType, MethodType, ModuleType
from typing import Any, Literal

from ...core.source_names import is_library
from .autograd_context import SAVED, StillPacked, is_context, is_packed, state_of
from .kinds import CONTAINERS, is_object
from .names import computed_defaults, is_as_written, names_in, names_its_value

MAX_ITEMS = 256
"""A longer list or dictionary outside the arguments is data, like a tensor's contents."""
GRAD_MODE = "grad_enabled"
_MAX_DEPTH = 8
"""Of attributes, from an argument, a global or a variable of a closure."""
_WRAPPED = frozenset({"__wrapped__", "__call__", "forward", "fn", "func", "args", "keywords", "value"})
"""Where decorators, modules, `partial` and `tl.constexpr` keep what they stand for."""
_CONSTRUCTORS = frozenset({"__init__", "__post_init__"})
_READING_ALL = frozenset({"asdict", "astuple", "vars", "__dict__"})
_MODES = ("is_autocast_enabled", "is_inference_mode_enabled", "are_deterministic_algorithms_enabled")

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
    is_on_ctx: bool = False
    """It is kept on an argument that is the `ctx` of an `autograd.Function`, and may follow the rows."""

    @property
    def can_be_set(self) -> bool:
        """Triton would keep running what it has compiled from a kernel's old value."""
        is_fixed = self.in_kernel or ".__defaults__" in self.path or self.path.endswith(")")
        return self.origin != "argument" and not is_fixed


class _GradMode:
    """PyTorch's, as an attribute that can be read and set like any other."""

    @property
    def enabled(self) -> bool:
        return bool(sys.modules["torch"].is_grad_enabled())

    @enabled.setter
    def enabled(self, value: bool) -> None:
        sys.modules["torch"].set_grad_enabled(value)


class Context:
    def __init__(self, function: Any, arguments: Mapping[str, Any], paths: Mapping[str, str]) -> None:
        """`paths` are the expressions that give the arguments. Raises `InputError` if one cannot be read."""
        self.namespace: dict[str, Any] = {"launcher": function}
        self._attributes, self._optional = set(_WRAPPED), set[str]()
        self._changed, self._assigned = set[str](), set[str]()
        self.may_write = False
        """Whether its Python has any operation that can change a tensor in place."""
        self.changes_objects = False
        """Whether it may change an object among its arguments in a way that no key shows."""
        self.memoised: set[CodeType | None] = set()
        """The code of the functions that it reaches whose results `functools` keeps."""
        self._filled: dict[int, Read] = {}
        self._set_globals: list[tuple[dict[str, Any], str]] = []
        self._counts_up = self._reads_all = self._sets_attributes = False
        known, learnt = -1, (self._attributes, self._optional, self._changed, self._assigned)
        # A method that is found late may read more of an object that was visited early.
        while known < (known := sum(map(len, learnt)) + self._reads_all):
            self.reads: list[Read] = []
            self.guards: list[str] = []
            """Expressions for what was left out, whose values change if it must be read after all."""
            self._seen: dict[int, object] = {}
            self._enter(Read("", "launcher", function, "closure"), 0)
            for name, value in arguments.items():
                self._enter(Read(name, paths.get(name, name), value, "argument"), 0)
        self.changes_objects |= self._counts_up and any(map(is_object, arguments.values()))
        self.reads_grad = not self._attributes.isdisjoint({"requires_grad", "needs_input_grad"})
        if "is_grad_enabled" in self._attributes:
            mode = _GradMode()
            self.reads.append(Read(GRAD_MODE, f"{self._kept(mode, 'grad')}.enabled", mode.enabled, "closure"))
        for name in sorted(self._attributes.intersection(_MODES)):
            path = f"{self._kept(sys.modules['torch'], 'torch')}.{name}()"
            is_on = eval(path, self.namespace)
            self.reads.append(Read(name, path, is_on, "closure", is_as_written=not is_on))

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

    @property
    def keeps_state(self) -> bool:
        """Whether it may leave something behind that `putting_back` does not undo."""
        tables = [one.value for one in self._filled.values()]
        items = (item for one in tables for item in (one.values() if isinstance(one, dict) else one))
        return bool(
            self._sets_attributes
            or self._changed - {one.name.rpartition(".")[2] for one in self._filled.values()}
            or self._assigned - {name for _, name in self._set_globals}
            or any(isinstance(item, list | dict | set) for item in items)
        )

    @contextmanager
    def putting_back(self) -> Iterator[None]:
        """After the block, the globals that it sets and the tables that it fills are as they were."""
        tables = [(one.value, copy.copy(one.value)) for one in self._filled.values()]
        variables = [(scope, name, scope[name]) for scope, name in self._set_globals]
        try:
            yield
        finally:
            for table, before in tables:
                table.clear()
                (table.extend if isinstance(table, list) else table.update)(before)
            for scope, name, value in variables:
                scope[name] = value

    def _kept(self, value: Any, name: str | None = None) -> str:
        """A variable of the namespace that holds the value."""
        known = (name for name, one in self.namespace.items() if one is value)
        self.namespace[name := name or next(known, f"kept{len(self.namespace)}")] = value
        return name

    def _visit(self, read: Read, depth: int) -> None:
        value = read.value
        if isinstance(value, CONTAINERS):
            if read.name.rpartition(".")[2] in self._changed:
                self.changes_objects |= read.origin == "argument"
                if isinstance(value, list | dict | set):
                    self._filled[id(value)] = read
                return
            if len(value) > MAX_ITEMS:
                self.guards.append(f"len({read.path}) > {MAX_ITEMS}")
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
                if is_object(item) or isinstance(item, CONTAINERS):
                    index = repr(place) if type(place) in (int, str) else self._kept(place)
                    self._enter(_within(read, f".{place}", f"[{index}]", item), depth)
        elif is_object(value) and id(value) not in self._seen and depth < _MAX_DEPTH:
            self._seen[id(value)] = value  # A bound method would otherwise give its id to the next.
            if isinstance(value, FunctionType) and not is_library(value.__globals__.get("__name__", "")):
                self._enter_function(read)
            elif isinstance(value, MethodType):
                self._enter(_within(read, "", ".__func__", value.__func__), depth)
                self._enter(_within(read, "", ".__self__", value.__self__), depth)
            elif is_context(value):
                self._enter_ctx(read, depth)
            elif isinstance(value, Iterator) or type(value).__name__ in (
                "Generator",
                "Random",
                "RandomState",
            ):
                self.changes_objects = True
            elif not (isinstance(value, enum.EnumType) or _is_of_a_library(value)):
                self._enter_object(read, depth)

    def _enter_ctx(self, read: Read, depth: int) -> None:
        """Only what was put on it, so that a stand-in has the same key."""
        if SAVED in self._attributes:
            if is_packed(read.value):
                raise StillPacked(f"{read.name}.{SAVED} cannot be read ahead; pass the tensors themselves")
            getattr(read.value, SAVED, None)  # A proxy unpacks them.
        state = state_of(read.value)
        self.guards += [f"hasattr({read.path}, {one!r})" for one in sorted(self._optional - state.keys())]
        for name in sorted(self._attributes & state.keys()):
            inner = _within(read, f".{name}", f".{name}", state[name])
            self._visit(replace(inner, is_on_ctx=depth == 0 and read.origin == "argument"), depth + 1)

    def _enter_object(self, read: Read, depth: int) -> None:
        value = read.value
        if {"arg_names", "fn"}.issubset(names := dir(value)):
            self._enter(replace(_within(read, "", ".fn", value.fn), in_kernel=True), depth)
            return
        if {"cache_info", "__wrapped__"}.issubset(names):
            self.memoised.add(getattr(value.__wrapped__, "__code__", None))
        wanted = self._attributes | (_CONSTRUCTORS if isinstance(value, type) else set())
        if not callable(value) and not isinstance(value, ModuleType):
            wanted |= set(getattr(value, "__dict__", ())) if self._reads_all else set()
        if not isinstance(value, FunctionType):
            self.guards += [f"hasattr({read.path}, {one!r})" for one in sorted(self._optional - set(names))]
        for name in sorted(wanted.intersection(names)):
            member = getattr(type(value), name, None)
            # A property is read as code, since to run it could change something.
            if isinstance(member, property | cached_property):
                getter = "fget" if isinstance(member, property) else "func"
                if isinstance(member, cached_property):
                    self.memoised.add(getattr(member.func, "__code__", None))
                self._enter(_within(read, "", f".__class__.{name}.{getter}", getattr(member, getter)), depth)
            elif (member := getattr(value, name, self)) is not self:
                is_inner = name in _WRAPPED and (callable(value) or type(value).__name__ == "constexpr")
                inner = _within(read, "" if is_inner else f".{name}", f".{name}", member)
                if isinstance(value, ModuleType):
                    inner = replace(inner, is_as_written=is_as_written(vars(value), name))
                if name.startswith("__") or (is_inner and is_object(member)):
                    self._enter(inner, depth + 1)
                else:
                    self._visit(inner, depth + 1)

    def _enter_function(self, read: Read) -> None:
        function = read.value
        code, names, scope = function.__code__, names_in(function.__code__), function.__globals__
        self._attributes |= names.attributes | names.optional
        self._optional |= names.optional
        self._changed |= names.changed
        self._assigned |= names.assigned
        self._set_globals += [(scope, one) for one in names.assigned - {*code.co_freevars} if one in scope]
        self._reads_all |= not _READING_ALL.isdisjoint(names.variables | names.attributes)
        self._counts_up |= names.counts_up
        self._sets_attributes |= names.sets_attributes and code.co_name not in _CONSTRUCTORS
        self.may_write |= names.may_write and not read.in_kernel
        # A variable that the function sets itself, as a cache, differs between its first call and the rest.
        variables = names.variables - self._assigned
        cells = [(name, f".__closure__[{at}].cell_contents", "") for at, name in enumerate(code.co_freevars)]
        for name, step, text in [*(one for one in cells if one[0] in variables), *computed_defaults(code)]:
            with suppress(ValueError):  # An empty cell.
                value = eval(_compiled(f"function{step}"), {"function": function})
                as_written = names_its_value(text, value) or (
                    code.co_name == code.co_qualname and is_as_written(scope, text) and scope[text] is value
                )
                found = Read(name, read.path + step, value, "closure", as_written, read.in_kernel)
                is_wrapped = value is getattr(function, "__wrapped__", self)
                (self._enter if is_wrapped else self._visit)(found, 0)
        for name in sorted(variables.intersection(scope).difference(code.co_freevars)):
            if (path := f"{self._kept(scope)}[{name!r}]") not in (one.path for one in self.reads):
                as_written = is_as_written(scope, name)
                self._visit(Read(name, path, scope[name], "global", as_written, read.in_kernel), 0)
        for module in filter(None, (sys.modules.get(name) for name in names.imports(scope))):
            name = module.__name__.rpartition(".")[2]
            self._enter(Read(name, self._kept(module), module, "global"), 0)


def _within(read: Read, name: str, step: str, value: Any) -> Read:
    return replace(read, name=read.name + name, path=read.path + step, value=value, is_on_ctx=False)


def _is_named(value: Any, name: str) -> bool:
    """As a function, a class or a module is that its own statement has bound."""
    own = getattr(getattr(value, "base_fn", value), "__name__", None)
    return isinstance(value, ModuleType) or own == name.rpartition(".")[2]


def _is_of_a_library(value: Any) -> bool:
    if isinstance(value, ModuleType):
        return is_library(value.__name__)
    # A device differs from rank to rank, and from the stand-in's.
    return type(value).__name__ == "device" or (isinstance(value, type) and is_library(value.__module__))


@lru_cache(4096)
def _compiled(expression: str) -> CodeType:
    return compile(expression, "<context>", "eval")
