"""Making a kernel from a `KernelSource` again, in a compile worker."""

import enum
import importlib
import inspect
import linecache
from functools import reduce
from types import FunctionType, ModuleType
from typing import Any

from .source import Constexpr, Function, KernelSource, Member, Namespace, Reference, Symbol


def rebuild(source: KernelSource) -> Any:
    """The kernel as a new `JITFunction`, whose cache key is that of the original."""
    scopes: list[dict[str, Any]] = [{} for _ in source.scopes]
    built = [
        _define(one, scopes[one.scope], f"{source.digest}-{i}") for i, one in enumerate(source.functions)
    ]
    for scope, carried in zip(scopes, source.scopes, strict=True):
        scope.update({name: restore(value, built) for name, value in carried.items()})
    return built[0]


def restore(value: Any, functions: list[Any] | None = None) -> Any:
    match value:
        case Symbol(module, path):
            return reduce(getattr, filter(None, path.split(".")), importlib.import_module(module))
        case Constexpr(inner):
            return importlib.import_module("triton.language").constexpr(restore(inner, functions))
        case Member(enumeration, name, mixin, members):
            make: Any = enum.Enum
            return make(enumeration, [(k, restore(v)) for k, v in members], type=restore(mixin))[name]
        case Namespace(name, is_module, members):
            holder = ModuleType(name) if is_module else type(name, (), {})
            for key, member in members.items():
                setattr(holder, key, restore(member, functions))
            return holder
        case Reference(index) if functions:
            return functions[index]
        case KernelSource():
            return rebuild(value)
        case tuple() | list():
            return type(value)(restore(one, functions) for one in value)
    return value


def _define(function: Function, scope: dict[str, Any], key: str) -> Any:
    if function.module.startswith("tiletune.kernels."):
        # Safe to import, and some have other constants in a process that interprets.
        return getattr(importlib.import_module(function.module), function.name)
    scope["__name__"] = function.module
    module = compile(function.text, function.file, "exec", dont_inherit=True)
    code = next(one for one in module.co_consts if inspect.iscode(one) and one.co_name == function.name)
    code = code.replace(co_firstlineno=function.first_line)
    # Triton asks `inspect` for the text, which follows `__wrapped__`. The real file may have changed or gone.
    listing = f"{function.file}.{key}"
    lines = ["\n"] * (function.first_line - 1) + ["@decorator\n"] * (function.def_line - function.first_line)
    linecache.cache[listing] = (0, None, lines + function.text.splitlines(keepends=True), listing)
    plain, listed = (FunctionType(one, scope) for one in (code, code.replace(co_filename=listing)))
    for one in (plain, listed):
        one.__qualname__, one.__annotations__ = function.qualified_name, dict(function.annotations)
        one.__defaults__ = restore(function.defaults) or None
        one.__kwdefaults__ = {name: restore(value) for name, value in function.keyword_defaults.items()}
    vars(plain)["__wrapped__"] = listed
    triton = importlib.import_module("triton")
    match function.kind:
        case "jit":
            return triton.JITFunction(plain, **function.decorator)
        case "builtin":
            return triton.language.core.builtin(plain)
        case "constexpr":
            return triton.constexpr_function(plain)
    return plain
