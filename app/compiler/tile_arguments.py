"""Which constexprs of a kernel size its tiles, and what each one cuts up, read from its source.

Advice changes these without a check of the results. So one that may be a size of the data is left out.
"""

import ast
from collections import defaultdict
from collections.abc import Iterator
from functools import lru_cache
from typing import Literal, NamedTuple

from ..operators.request import KernelRequest, Pointer
from ..operators.source_reading import source_of

Role = Literal["tasks", "steps", "whole"]
"""It cuts an axis among programs, as `pid * BT` does, or into the steps of a loop, or covers all of it."""

LOOPS = ("range", "static_range")
_SHAPES = {
    "arange": (1, "end"),
    "make_block_ptr": (4, "block_shape"),
    "make_tensor_descriptor": (3, "block_shape"),
}
"""The position and the name of the argument that gives a tile its shape."""
_ALONG_AN_AXIS = {
    *("sum", "max", "min", "argmax", "argmin", "xor_sum", "reduce", "softmax"),
    *("cumsum", "cumprod", "associative_scan", "sort", "flip"),
}


class TileArgument(NamedTuple):
    name: str
    value: int
    role: Role


def tile_arguments(request: KernelRequest) -> list[TileArgument]:
    """Smallest first."""
    source = request.source or source_of(request.kernel())
    kernel = _read(tuple(one.text for one in source.functions if one.kind == "jit"))
    widths = {one.row_stride for one in request.arguments.values() if isinstance(one, Pointer)}
    found = (
        TileArgument(name, value, role)
        for name, value in request.arguments.items()
        if name in request.constexprs and type(value) is int and (role := kernel.role(name, value in widths))
    )
    return sorted(found, key=lambda one: one.value)


def tile_shape(call: ast.Call) -> ast.expr | None:
    return argument_of(call, *_SHAPES[callee(call)]) if callee(call) in _SHAPES else None


def callee(call: ast.Call) -> str:
    return str(getattr(call.func, "attr", getattr(call.func, "id", "")))


def argument_of(call: ast.Call, position: int, keyword: str) -> ast.expr | None:
    named = (one.value for one in call.keywords if one.arg == keyword)
    return call.args[position] if position < len(call.args) else next(named, None)


class _Kernel:
    """A helper is taken to call an argument what the kernel does."""

    def __init__(self, texts: tuple[str, ...]) -> None:
        self._trees = [ast.parse(text) for text in texts]
        self._nodes = [node for tree in self._trees for node in ast.walk(tree)]
        self._calls = [node for node in self._nodes if isinstance(node, ast.Call)]
        self._values = {node: values for tree in self._trees for node, values in _assigned(tree)}
        self._axes: dict[str, set[tuple[int, int]]] = defaultdict(set)
        """Where each size stands in a tile: the axis from the front and from the back."""
        for shape in filter(None, map(tile_shape, self._calls)):
            sizes = getattr(shape, "elts", [shape])
            for axis, size in enumerate(sizes):
                if isinstance(size, ast.Name):
                    self._axes[size.id].update([(axis, axis - len(sizes))] * (len(sizes) > 1))
        for node in self._nodes:
            if isinstance(node, ast.Subscript) and isinstance(node.slice, ast.Tuple):
                parts, lanes = node.slice.elts, self._lanes(node.value)
                axes = {(at, at - len(parts)) for at, one in enumerate(parts) if isinstance(one, ast.Slice)}
                for name in lanes & self._axes.keys() if len(lanes) == 1 else ():
                    self._axes[name] |= axes
        self._of_the_data = set(self._sizes_of_the_data())
        self._roles: dict[tuple[str, bool], Role | None] = {}

    def role(self, name: str, equals_a_width: bool) -> Role | None:
        if (key := (name, equals_a_width)) not in self._roles:
            self._roles[key] = self._role(*key)
        return self._roles[key]

    def _role(self, name: str, equals_a_width: bool) -> Role | None:
        if name not in self._axes or name in self._of_the_data:
            return None
        for loop in (one for one in self._nodes if isinstance(one, ast.For)):
            if role := self._cut_by(loop, name):
                # A result for each tile, as a group's scale is, depends on the tile.
                stores = _pointers(loop, ("store",))
                has_parts = self._is_reduced(name) and any(name not in self._lanes(one) for one in stores)
                return None if has_parts else role
        if not any(_multiplies(node, name) for node in self._nodes):
            return "whole"
        # `row * N + tl.arange(0, N)` reads like the start of a tile.
        is_row = self._is_reduced(name) or self._is_used_from_zero(name)
        return None if is_row or (equals_a_width and not self._axes[name]) else "tasks"

    def _cut_by(self, loop: ast.For, name: str) -> Role | None:
        """The loop steps by the size, or counts `tl.cdiv(N, size)` tiles."""
        bounds = loop.iter.args if isinstance(loop.iter, ast.Call) and callee(loop.iter) in LOOPS else []
        if bounds[2:] and name in self._words(bounds[2]):
            return "steps" if ast.unparse(bounds[2]) == name else "tasks"
        starts = (one for one in ast.walk(loop) if _multiplies(one, name))
        if any(ast.unparse(loop.target) in _names(one) for one in starts):
            read = self._words(loop.iter)
            return None if name not in read else "tasks" if "program_id" in read else "steps"
        return None

    def _sizes_of_the_data(self) -> Iterator[str]:
        """Strides, bounds and divisors."""
        for node in self._nodes:
            if isinstance(node, ast.Compare) and self._lanes(node):
                yield from (one.id for one in (node.left, *node.comparators) if isinstance(one, ast.Name))
            elif isinstance(node, ast.BinOp) and isinstance(node.op, ast.Mult):
                for factor, other in ((node.left, node.right), (node.right, node.left)):
                    if (isinstance(other, ast.Subscript) or self._lanes(other)) and not self._lanes(factor):
                        yield from _names(factor)
            elif isinstance(node, ast.BinOp) and isinstance(node.op, ast.Div | ast.FloorDiv | ast.Mod):
                # `N // BLOCK` only counts tiles, whereas `cols // GROUP` gives each lane a group.
                if isinstance(node.right, ast.Name) and (
                    isinstance(node.op, ast.Div) or self._lanes(node.left)
                ):
                    yield node.right.id
            elif isinstance(node, ast.Call) and callee(node) == "make_block_ptr":
                for given in filter(None, (argument_of(node, 1, "shape"), argument_of(node, 2, "strides"))):
                    yield from _names(given)

    def _is_reduced(self, name: str) -> bool:
        places = {place for axis in self._axes[name] or [(0, -1)] for place in axis}
        for call in self._calls:
            if isinstance(call.func, ast.Attribute) and callee(call) in _ALONG_AN_AXIS:
                given = argument_of(call, int(ast.unparse(call.func.value) == "tl"), "axis")
                axis = ast.unparse(given) if given else ""
                if not axis.lstrip("-").isdecimal() or int(axis) in places:
                    return True
        return False

    def _is_used_from_zero(self, name: str) -> bool:
        """As by the load of a weight, whose lanes are the same in each program."""
        return any(
            name in self._lanes(one) and not any(_multiplies(node, name) for node in self._origins(one))
            for tree in self._trees
            for one in _pointers(tree, ("load", "store"))
        )

    def _lanes(self, tree: ast.AST) -> set[str]:
        """The names in the shape of each tile that a value was computed from. Empty for a scalar."""
        shapes = (tile_shape(one) for one in self._origins(tree) if isinstance(one, ast.Call))
        return {name for shape in filter(None, shapes) for name in [*_names(shape)] or [""]}

    def _words(self, tree: ast.AST) -> set[str]:
        return {getattr(one, "id", getattr(one, "attr", "")) for one in self._origins(tree)}

    def _origins(self, tree: ast.AST) -> Iterator[ast.AST]:
        trees, seen = [tree], set()
        while trees:
            for node in ast.walk(trees.pop()):
                yield node
                if isinstance(node, ast.Name) and node.id not in seen:
                    seen.add(node.id)
                    trees += self._values[node]


_read = lru_cache(maxsize=256)(_Kernel)


def _assigned(function: ast.AST) -> Iterator[tuple[ast.Name, list[ast.expr]]]:
    """Each name in it, with all that it assigns to that name. Annotated constants are left out."""
    values: dict[str, list[ast.expr]] = defaultdict(list)
    for node in ast.walk(function):
        if isinstance(node, ast.Name):
            yield node, values[node.id]
        elif isinstance(node, ast.Assign | ast.AugAssign):
            for target in node.targets if isinstance(node, ast.Assign) else [node.target]:
                for name, value in _pairs(target, node.value):
                    values[name].append(value)


def _pairs(target: ast.expr, value: ast.expr) -> Iterator[tuple[str, ast.expr]]:
    if isinstance(target, ast.Tuple) and isinstance(value, ast.Tuple):
        for pair in zip(target.elts, value.elts, strict=False):
            yield from _pairs(*pair)
    else:
        yield from ((name, value) for name in _names(target))


def _pointers(tree: ast.AST, accesses: tuple[str, ...]) -> Iterator[ast.expr]:
    calls = (one for one in ast.walk(tree) if isinstance(one, ast.Call))
    return (call.args[0] for call in calls if callee(call) in accesses and call.args)


def _multiplies(node: ast.AST, name: str) -> bool:
    is_product = isinstance(node, ast.BinOp) and isinstance(node.op, ast.Mult)
    return is_product and any(getattr(one, "id", None) == name for one in ast.iter_child_nodes(node))


def _names(tree: ast.AST) -> Iterator[str]:
    return (node.id for node in ast.walk(tree) if isinstance(node, ast.Name))
