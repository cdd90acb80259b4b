"""The integer arithmetic of compiled code, from which loop counts and transfer sizes follow."""

import ast
import operator
import re
from collections.abc import Callable, Mapping, Sequence
from functools import reduce
from typing import Any

from ..core.integers import cdiv

Expression = int | str | tuple[Any, ...] | None
"""A constant, a variable's name, an operation with its two operands, or None for what is not known."""
AffineMap = tuple[list[str], list[ast.expr]]

_NAMES_OF: dict[Callable[[int, int], int], str] = {
    operator.add: "add addi",
    operator.sub: "sub subi",
    operator.mul: "mul muli",
    operator.floordiv: "divsi divui sdiv udiv floordivsi",
    operator.mod: "remsi remui srem urem",
    cdiv: "ceildivsi",
    min: "min minsi minui smin",
    max: "max maxsi maxui smax",
    operator.and_: "and andi",
    operator.or_: "or ori",
    operator.eq: "eq",
    operator.ne: "ne",
    operator.lt: "slt ult",
    operator.le: "sle ule",
    operator.gt: "sgt ugt",
    operator.ge: "sge uge",
}
OPERATIONS = {name: function for function, names in _NAMES_OF.items() for name in names.split()}

_AFFINE_MAP = re.compile(r"^(#map\d*) = affine_map<(.*?) -> (\(.*\))>$", re.M)
_AS_PYTHON = {"floordiv": "//", "ceildiv": "/", "mod": "%"}
_OF_PYTHON = {
    ast.Add: "add",
    ast.Sub: "sub",
    ast.Mult: "mul",
    ast.FloorDiv: "divsi",
    ast.Div: "ceildivsi",
    ast.Mod: "remsi",
}


def evaluate(expression: Expression, variables: Mapping[str, int]) -> int | None:
    if isinstance(expression, str):
        return variables.get(expression)
    if not isinstance(expression, tuple):
        return expression
    name, left, right = expression[0], evaluate(expression[1], variables), evaluate(expression[2], variables)
    if left is None or right is None or (right == 0 and ("div" in name or "rem" in name)):
        return None
    return OPERATIONS[name](left, right)


def mentions(expression: Expression, variable: str) -> bool:
    if isinstance(expression, tuple):
        return mentions(expression[1], variable) or mentions(expression[2], variable)
    return expression == variable


def affine_maps(text: str) -> dict[str, AffineMap]:
    """Each map's parameters and results. With its keywords as operators, an affine map is Python."""
    maps = {}
    for name, parameters, results in _AFFINE_MAP.findall(text):
        try:
            tree = ast.parse(
                re.sub("|".join(_AS_PYTHON), lambda word: _AS_PYTHON[word[0]], results), mode="eval"
            )
        except (SyntaxError, ValueError):
            continue
        items = tree.body.elts if isinstance(tree.body, ast.Tuple) else [tree.body]
        maps[name] = re.findall(r"\w+", parameters), items
    return maps


def apply_map(affine: AffineMap | None, kind: str, operands: Sequence[Expression]) -> Expression:
    """The value of an `affine.apply`, `affine.min` or `affine.max`."""
    if affine is None or not affine[1]:
        return None
    bound = dict(zip(affine[0], operands, strict=False))
    results = [_converted(result, bound) for result in affine[1]]
    return reduce(lambda left, right: (kind, left, right), results) if kind in ("min", "max") else results[0]


def _converted(node: ast.expr, bound: Mapping[str, Expression]) -> Expression:
    if isinstance(node, ast.Constant) and isinstance(node.value, int):
        return node.value
    if isinstance(node, ast.Name):
        return bound.get(node.id)
    if isinstance(node, ast.UnaryOp):
        return "sub", 0, _converted(node.operand, bound)
    if isinstance(node, ast.BinOp) and type(node.op) in _OF_PYTHON:
        return _OF_PYTHON[type(node.op)], _converted(node.left, bound), _converted(node.right, bound)
    return None
