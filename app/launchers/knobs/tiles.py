"""What a kernel's source says of its parameters: which are tile sizes, and which count its programs.

Other constants, such as a number of iterations, may change the results by less than any tolerance.
"""

import ast
import inspect
from collections.abc import Iterator
from typing import Any

from . import sites
from .launching import is_kernel, layers

_SHAPES = {
    "arange": (1, "end"),
    "make_block_ptr": (4, "block_shape"),
    "make_tensor_descriptor": (3, "block_shape"),
}
"""The position and the name of the argument that gives a tile its shape."""
_LOOPS = ("range", "static_range")


def tile_parameters(kernel: Any) -> list[str]:
    """The constants that give a tile its shape, or that tell how many rows one program takes in turn."""
    if (function := _definition(kernel)) is None:
        return []
    found: set[str] = set()
    for call in _calls(function):
        if (name := _name(call)) in _SHAPES and (shape := _argument(call, *_SHAPES[name])):
            found |= sites.sources_of(function, shape)
        elif helper := _helper(kernel, call):
            for tile in tile_parameters(helper):
                given = _argument(call, helper.arg_names.index(tile), tile)
                found |= sites.sources_of(function, given) if given else set()
    loops = (call for call in _calls(function) if _name(call) in _LOOPS and len(call.args) < 3)
    found |= _times_the_program(function) & {
        one for call in loops for one in sites.sources_of(function, call)
    }
    arguments = (one for one in function.args.args if one.annotation)
    return [
        one.arg for one in arguments if one.arg in found and "constexpr" in ast.unparse(one.annotation or one)
    ]


def looping_axes(kernel: Any) -> set[int]:
    """The axes of the grid whose size the kernel asks for, as one does that loops over its share."""
    function = _definition(kernel)
    calls = (call for call in _calls(function) if _name(call) == "num_programs") if function else ()
    return {getattr(_argument(call, 0, "axis"), "value", 0) for call in calls}


def loop_steps(kernel: Any) -> set[str]:
    """The names that its loops step by. A kernel may be told its number of programs."""
    if (function := _definition(kernel)) is None:
        return set()
    steps = (call.args[2] for call in _calls(function) if _name(call) in _LOOPS and len(call.args) > 2)
    return {name for step in steps for name in sites.sources_of(function, step)}


def _times_the_program(function: ast.FunctionDef) -> set[str]:
    def is_program(node: ast.expr) -> bool:
        values = sites.values_of(function, node.id) if isinstance(node, ast.Name) else [node]
        return any("program_id" in ast.unparse(one) for one in values)

    products = (
        one for one in ast.walk(function) if isinstance(one, ast.BinOp) and isinstance(one.op, ast.Mult)
    )
    pairs = (pair for one in products for pair in ((one.left, one.right), (one.right, one.left)))
    return {size.id for other, size in pairs if isinstance(size, ast.Name) and is_program(other)}


def _python(kernel: Any) -> Any:
    return inspect.unwrap([*layers(kernel)][-1].fn)


def _definition(kernel: Any) -> ast.FunctionDef | None:
    return sites.definition_of(_python(kernel).__code__)


def _helper(kernel: Any, call: ast.Call) -> Any:
    found = _python(kernel).__globals__.get(getattr(call.func, "id", None))
    return found if is_kernel(found) and _python(found) is not _python(kernel) else None


def _calls(function: ast.FunctionDef) -> Iterator[ast.Call]:
    return (one for statement in function.body for one in ast.walk(statement) if isinstance(one, ast.Call))


def _name(call: ast.Call) -> str:
    return ast.unparse(call.func).rpartition(".")[2]


def _argument(call: ast.Call, position: int, keyword: str) -> ast.expr | None:
    named = (one.value for one in call.keywords if one.arg == keyword)
    return call.args[position] if position < len(call.args) else next(named, None)
