"""A user's kernel as data, so that a compile worker can rebuild it without importing the user's module.

That module may be a script that runs on import, and the kernel may live inside a test function.
"""

import ast
import hashlib
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal, cast


@dataclass(frozen=True)
class Symbol:
    """Something of Triton, torch or the standard library, which a worker can import."""

    module: str
    path: str = ""

    def __repr__(self) -> str:
        return f"{self.module}.{self.path}".rstrip(".").replace("triton.language", "tl")


@dataclass(frozen=True)
class Constexpr:
    value: object


@dataclass(frozen=True)
class Member:
    """Of an enumeration."""

    enumeration: str
    name: str
    mixin: Symbol | None = field(repr=False)
    members: tuple[tuple[str, object], ...]


@dataclass(frozen=True)
class Namespace:
    """A module or class of the user's, with only the attributes that kernels name."""

    name: str
    is_module: bool
    members: Mapping[str, object]


@dataclass(frozen=True)
class Opaque:
    """A value that cannot be carried. A kernel that really uses it fails to compile, with this name."""

    type_name: str


@dataclass(frozen=True)
class Reference:
    function: int


@dataclass(frozen=True)
class Function:
    name: str
    qualified_name: str
    module: str
    kind: Literal["jit", "builtin", "constexpr", "plain"]
    text: str
    """Without decorators."""
    file: str = field(repr=False)
    first_line: int
    """That of the first decorator, which is part of Triton's cache key."""
    def_line: int
    annotations: Mapping[str, str]
    defaults: tuple[object, ...]
    keyword_defaults: Mapping[str, object]
    decorator: Mapping[str, object]
    scope: int


@dataclass(frozen=True, repr=False)
class KernelSource:
    functions: tuple[Function, ...]
    """The kernel, and then all that it reaches outside Triton."""
    scopes: tuple[Mapping[str, object], ...]
    """For each module, the globals that those functions name."""

    @cached_property
    def digest(self) -> str:
        return hashlib.sha256(repr((self.functions, self.scopes)).encode()).hexdigest()[:16]

    @cached_property
    def uses_atomics(self) -> bool:
        nodes = (node for function in self.functions for node in ast.walk(ast.parse(function.text)))
        names = [getattr(node, "attr", "") for node in nodes]
        names += [
            value.path for scope in self.scopes for value in scope.values() if isinstance(value, Symbol)
        ]
        return any(name.startswith("atomic_") for name in names)

    def __repr__(self) -> str:
        return f"{self.functions[0].name}@{self.digest}"

    def place_of(self, error: BaseException) -> str | None:
        """`file:line` of the innermost statement of these functions that Triton's front end refused."""
        place, cause = None, cast(BaseException | None, error)
        while cause is not None:
            line = getattr(getattr(cause, "node", None), "lineno", None)
            for function in self.functions:
                if line and function.text == getattr(cause, "src", None):
                    place = f"{function.file}:{function.def_line + line - 1}"
            cause = cause.__cause__
        return place
