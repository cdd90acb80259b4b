"""Reading a live kernel, and all that it reaches, into a `KernelSource`."""

import ast
import enum
import inspect
import re
import sys
import textwrap
from collections.abc import Callable, Iterator, Mapping
from functools import reduce
from types import FunctionType, ModuleType
from typing import Any, Literal
from weakref import WeakKeyDictionary

from .source import Constexpr, Function, KernelSource, Member, Namespace, Opaque, Reference, Symbol

_SCALARS = (bool, int, float, str, bytes, type(None))
_DECORATOR_ARGUMENTS = ("do_not_specialize", "do_not_specialize_on_alignment", "debug", "noinline")
_LANGUAGE_MODULES = ("triton.language", "triton.language.math", "triton.language.core")

Names = dict[str, "Names"]
"""Dotted names as a tree: `tl.math.exp` is {"tl": {"math": {"exp": {}}}}."""


_SOURCES: WeakKeyDictionary[Any, KernelSource] = WeakKeyDictionary()


def source_of(kernel: Any) -> KernelSource:
    """Read once for each kernel: Triton too refuses one whose globals have changed."""
    if kernel.fn not in _SOURCES:
        reader = _Reader()
        reader.function(kernel)
        _SOURCES[kernel.fn] = reader.source()
    return _SOURCES[kernel.fn]


def is_jit_function(value: object) -> bool:
    return any(kind.__name__ in ("JITFunction", "InterpretedFunction") for kind in type(value).__mro__)


def decorator_arguments(kernel: Any) -> dict[str, Any]:
    given = kernel.rewriter.kwargs if hasattr(kernel, "rewriter") else vars(kernel)
    return {name: given[name] for name in _DECORATOR_ARGUMENTS if given.get(name)}


def carry(value: Any, other: Callable[[Any], object] | None = None) -> object:
    """`value` as data that can be pickled and has a stable repr. `other` takes what is not a constant."""
    language = sys.modules["triton.language"]
    if type(value) in _SCALARS:
        return value
    if isinstance(value, enum.Enum):
        mixin = next(
            (Symbol("builtins", kind.__name__) for kind in (int, str) if isinstance(value, kind)), None
        )
        members = tuple((one.name, carry(one.value)) for one in type(value))
        return Member(type(value).__name__, value.name, mixin, members)
    if isinstance(value, language.constexpr):
        return Constexpr(carry(value.value, other))
    if isinstance(value, tuple | list):
        return (list if isinstance(value, list) else tuple)(carry(one, other) for one in value)
    if type(value).__module__ == "numpy" and getattr(value, "shape", None) == ():
        return value.item()
    if symbol := _symbol(value):
        return symbol
    if other:
        return other(value)
    return source_of(value) if is_jit_function(value) else _opaque(value)


class _Reader:
    """Follows the names in a kernel's text to every function and constant that it can reach."""

    def __init__(self) -> None:
        self._indexes: dict[int, int] = {}
        self._functions: list[Function] = []
        self._scopes: dict[int, tuple[dict[str, Any], Names]] = {}

    def source(self) -> KernelSource:
        # Carrying a scope can find more functions, which name more of any scope.
        while True:
            known = len(self._functions)
            scopes = tuple(self._scope(*one) for one in list(self._scopes.values()))
            if len(self._functions) == known:
                return KernelSource(tuple(self._functions), scopes)

    def function(self, value: Any) -> Reference:
        if id(value) not in self._indexes:
            function = self._read(value)
            self._indexes[id(value)] = len(self._functions)
            self._functions.append(function)
        return Reference(self._indexes[id(value)])

    def _read(self, value: Any) -> Function:
        kind = _kind(value)
        plain = inspect.unwrap(value) if isinstance(value, FunctionType) else value.fn
        lines, first_line = inspect.getsourcelines(plain)
        whole = textwrap.dedent("".join(lines))
        start = re.search(r"^def\s+\w+\s*\(", whole, re.MULTILINE)
        if start is None:
            raise OSError(f"{plain.__name__} is not defined by a def statement")
        text = getattr(value, "src", None) or whole[start.start() :]
        values, key = plain.__globals__, id(plain.__globals__)
        # Triton 3.2 does not look into closures.
        sees_closures = hasattr(sys.modules["triton"].JITFunction, "get_capture_scope")
        if plain.__closure__ and (kind != "jit" or sees_closures):
            values, key = {**values, **inspect.getclosurevars(plain).nonlocals}, id(plain)
        _add_names(ast.parse(text).body[0], self._scopes.setdefault(key, (values, {}))[1], values)
        return Function(
            plain.__name__,
            plain.__qualname__,
            plain.__module__,
            kind,
            text,
            plain.__code__.co_filename,
            getattr(value, "starting_line_number", first_line),
            first_line + whole.count("\n", 0, start.start()),
            {name: _spelled(annotation) for name, annotation in plain.__annotations__.items()},
            tuple(map(carry, plain.__defaults__ or ())),
            {name: carry(default) for name, default in (plain.__kwdefaults__ or {}).items()},
            {k: carry(_ordered(v)) for k, v in decorator_arguments(value).items()} if kind == "jit" else {},
            list(self._scopes).index(key),
        )

    def _scope(self, values: dict[str, Any], names: Names) -> dict[str, object]:
        scope = {name: self._value(values[name], names[name]) for name in sorted(names) if name in values}
        annotations = values.get("__annotations__", {})
        scope["__annotations__"] = {
            name: _spelled(annotations[name]) for name in scope if name in annotations
        }
        return scope

    def _value(self, value: Any, attributes: Names) -> object:
        if isinstance(value, ModuleType) or (isinstance(value, type) and not _symbol(value)):
            if (symbol := _symbol(value)) and not _was_extended(value, attributes):
                return symbol
            members = {
                name: self._value(getattr(value, name), attributes[name])
                for name in sorted(attributes)
                if hasattr(value, name)
            }
            return Namespace(value.__name__, isinstance(value, ModuleType), members)
        return carry(value, self._callable)

    def _callable(self, value: Any) -> object:
        if is_jit_function(value):
            return self.function(value)
        try:
            is_function = isinstance(value, FunctionType) or _kind(value) == "constexpr"
            return self.function(value) if is_function else _opaque(value)
        except (OSError, SyntaxError, TypeError):
            return _opaque(value)


def _kind(value: Any) -> Literal["jit", "builtin", "constexpr", "plain"]:
    if is_jit_function(value):
        return "jit"
    if type(value).__name__ == "ConstexprFunction":
        return "constexpr"
    return "builtin" if getattr(value, "__triton_builtin__", False) else "plain"


def _opaque(value: object) -> Opaque:
    return Opaque(type(value).__name__)


def _ordered(value: object) -> object:
    return sorted(value, key=str) if isinstance(value, set | frozenset) else value


def _spelled(annotation: object) -> str:
    """As Triton reads an annotation."""
    if isinstance(annotation, type):
        return annotation.__name__
    return annotation if isinstance(annotation, str) else repr(annotation)


def _add_names(definition: Any, names: Names, values: Mapping[str, Any]) -> None:
    """A script's tensors often share their names with a kernel's variables, and are left out."""
    parameters = {node.arg for node in ast.walk(definition.args) if isinstance(node, ast.arg)}
    stored = (node for node in ast.walk(definition) if isinstance(getattr(node, "ctx", None), ast.Store))
    variables = {node.id for node in stored if isinstance(node, ast.Name)}
    hidden = parameters | {name for name in variables if not callable(values.get(name))}
    in_body = (path for statement in definition.body for path in _dotted(statement) if path[0] not in hidden)
    for path in (*_dotted(definition.args), *in_body):
        reduce(lambda tree, name: tree.setdefault(name, {}), path, names)


def _dotted(tree: ast.AST) -> Iterator[list[str]]:
    for node in ast.walk(tree):
        path: list[str] = []
        while isinstance(node, ast.Attribute):
            path.insert(0, node.attr)
            node = node.value
        if isinstance(node, ast.Name):
            yield [node.id, *path]


def _is_importable(module: object) -> bool:
    package = module.partition(".")[0] if isinstance(module, str) else ""
    return package in ("triton", "torch", "numpy") or package in sys.stdlib_module_names


def _symbol(value: Any) -> Symbol | None:
    if isinstance(value, ModuleType):
        # The stand-in device makes modules that no file holds.
        is_real = value.__spec__ is not None and value.__spec__.loader is not None
        return Symbol(value.__name__) if is_real and _is_importable(value.__name__) else None
    if type(value).__module__ == "torch" and type(value).__name__ == "dtype":
        return Symbol("torch", str(value).removeprefix("torch."))
    inner = value.fn if is_jit_function(value) else value
    module, path = getattr(inner, "__module__", None), getattr(inner, "__qualname__", "<")
    if not _is_importable(module):
        return None
    if "<" not in path:
        return Symbol(str(module), path)
    # A dtype, or what the interpreter has put in the place of a function.
    is_dtype = isinstance(value, sys.modules["triton.language"].dtype)
    for name in _LANGUAGE_MODULES:
        for key, member in vars(sys.modules[name]).items():
            if member is value or (is_dtype and type(member) is type(value) and member == value):
                return Symbol(name, key)
    return None


def _was_extended(module: object, attributes: Names) -> bool:
    """Kernel libraries add functions of their own to Triton's modules."""
    for name, inner in attributes.items():
        member = getattr(module, name, None)
        if isinstance(member, ModuleType) and (not _symbol(member) or _was_extended(member, inner)):
            return True
        if is_jit_function(member) and not _symbol(member):
            return True
    return False
