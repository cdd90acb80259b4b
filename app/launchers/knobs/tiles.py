"""What a kernel's source says of its parameters: which are tile sizes, and which count its programs.

Other constants, such as a number of iterations, may change the results by less than any tolerance.
"""

import ast
import inspect
from collections.abc import Iterator
from typing import Any

from ...compiler.tile_arguments import LOOPS, argument_of, callee, tile_shape
from . import sites
from .launching import is_kernel, layers


def tile_parameters(kernel: Any) -> list[str]:
    """The constants that give a tile its shape, or that tell how many rows one program takes in turn."""
    if (function := _definition(kernel)) is None:
        return []
    found: set[str] = set()
    for call in _calls(function):
        if shape := tile_shape(call):
            found |= sites.sources_of(function, shape)
        elif helper := _helper(kernel, call):
            for tile in tile_parameters(helper):
                given = argument_of(call, helper.arg_names.index(tile), tile)
                found |= sites.sources_of(function, given) if given else set()
    loops = (call for call in _calls(function) if callee(call) in LOOPS and len(call.args) < 3)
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
    calls = (call for call in _calls(function) if callee(call) == "num_programs") if function else ()
    return {getattr(argument_of(call, 0, "axis"), "value", 0) for call in calls}


def loop_steps(kernel: Any) -> set[str]:
    """The names that its loops step by. A kernel may be told its number of programs."""
    if (function := _definition(kernel)) is None:
        return set()
    steps = (call.args[2] for call in _calls(function) if callee(call) in LOOPS and len(call.args) > 2)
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
