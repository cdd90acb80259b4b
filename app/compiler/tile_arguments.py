"""Which constexprs of a kernel size its tiles, and what each one cuts up, read from its source."""

import ast
from collections.abc import Iterator
from functools import lru_cache
from typing import Literal, NamedTuple

from ..operators.request import KernelRequest
from ..operators.source import KernelSource
from ..operators.source_reading import source_of

Role = Literal["tasks", "steps", "whole"]
"""It cuts an axis among programs, as `pid * BT` does, or into the steps of a loop, or covers all of it."""


class TileArgument(NamedTuple):
    name: str
    value: int
    role: Role


def tile_arguments(request: KernelRequest) -> list[TileArgument]:
    """Smallest first."""
    roles = _roles(request.source or source_of(request.kernel()))
    found = (
        TileArgument(name, value, roles[name])
        for name, value in request.arguments.items()
        if name in request.constexprs and name in roles and type(value) is int
    )
    return sorted(found, key=lambda one: one.value)


def _roles(source: KernelSource) -> dict[str, Role]:
    return _roles_in(tuple(one.text for one in source.functions if one.kind == "jit"))


@lru_cache(maxsize=256)
def _roles_in(texts: tuple[str, ...]) -> dict[str, Role]:
    """A helper is taken to call an argument what the kernel does."""
    sizes: set[str] = set()
    cuts: dict[str, Role] = {}
    for node in (node for text in texts for node in ast.walk(ast.parse(text))):
        if isinstance(node, ast.Call):
            sizes.update(_tile_sizes(node))
            if _callee(node) in ("range", "static_range") and len(node.args) > 2:
                for name in _names(node.args[2]):
                    cuts[name] = "steps" if isinstance(node.args[2], ast.Name) else "tasks"
        elif isinstance(node, ast.BinOp) and isinstance(node.op, ast.Mult):
            # `rows[:, None] * N` takes N for a stride.
            for factor, other in ((node.left, node.right), (node.right, node.left)):
                if isinstance(factor, ast.Name) and not isinstance(other, ast.Subscript):
                    cuts.setdefault(factor.id, "tasks")
    return {name: cuts.get(name, "whole") for name in sizes}


def _tile_sizes(call: ast.Call) -> Iterator[str]:
    if _callee(call) == "arange":
        yield from (one.id for one in call.args[1:2] if isinstance(one, ast.Name))
    elif _callee(call) == "make_block_ptr":
        for shape in (*call.args[4:5], *(one.value for one in call.keywords if one.arg == "block_shape")):
            yield from _names(shape)


def _callee(call: ast.Call) -> str:
    return str(getattr(call.func, "attr", getattr(call.func, "id", "")))


def _names(tree: ast.AST) -> Iterator[str]:
    return (node.id for node in ast.walk(tree) if isinstance(node, ast.Name))
