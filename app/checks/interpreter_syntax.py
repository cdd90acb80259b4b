"""Rewrites a kernel's Python so that, run as Python, it means what Triton's compiler takes it to mean."""

import ast
import builtins
import inspect
import re
import textwrap
import traceback
from collections.abc import Callable, Iterable, Mapping
from functools import partial
from types import FunctionType, SimpleNamespace
from typing import Any
from weakref import WeakKeyDictionary

import numpy
import triton
import triton.language as tl
from triton.runtime import interpreter

_HELPERS = "_tiletune_interpreter"
_TRITON = triton.__file__.removesuffix("__init__.py")
_rewritten: WeakKeyDictionary[Any, Callable[..., Any]] = WeakKeyDictionary()
_replacements: dict[int, Any] = {}
_originals: list[object] = []


def patch_language(
    builtin_keywords: Mapping[str, Any], to_tensor: Callable[[Any], Any], other_loops: Iterable[object]
) -> None:
    """Triton does this again at every call of a helper, which makes checks take minutes.

    `builtin_keywords` is what the compiler adds to each call of a builtin.
    """
    _Helpers.builtin_keywords, _Helpers.to_tensor = builtin_keywords, to_tensor
    before = dict(vars(tl))
    interpreter._patch_lang(SimpleNamespace(__globals__={"tl": tl, "core": tl.core}))
    tl.tensor.__index__ = lambda self: int(self.handle.data.item())
    tl.tensor.T = property(lambda self: tl.trans(self, 1, 0))
    # A kernel may have imported any of these by name, before they were replaced.
    for name, old in before.items():
        if old is not vars(tl)[name]:
            call_instead(old, vars(tl)[name])
    for loop in (range, tl.range, before["range"], *other_loops):
        call_instead(loop, _loop)
    tl.static_range = _static_loop
    call_instead(before["static_range"], _static_loop)
    _static_loop.__module__, _static_loop.__qualname__ = "triton.language", "static_range"
    call_instead(min, partial(_extreme, min, tl.minimum))
    call_instead(max, partial(_extreme, max, tl.maximum))


def call_instead(original: object, replacement: object) -> None:
    """Only kernels do, under whatever name they know it."""
    _originals.append(original)
    _replacements[id(original)] = replacement


def rewritten(function: Any) -> Callable[..., Any]:
    if (known := _rewritten.get(function)) is None:
        known = _rewritten[function] = _rewrite(function)
    return known


def running_statement() -> str:
    """The "file:line" of the innermost statement of a kernel or its helpers, Triton's own aside."""
    for frame, line in traceback.walk_stack(inspect.currentframe()):
        code = frame.f_code
        if _HELPERS in code.co_freevars and not code.co_filename.startswith(_TRITON):
            return f"{code.co_filename}:{line}"
    return "triton:0"


def _rewrite(function: Any) -> Callable[..., Any]:
    lines, first_line = inspect.getsourcelines(function)
    text = textwrap.dedent("".join(lines))
    start = re.search(r"^def\s", text, re.MULTILINE)
    assert start is not None
    [definition] = ast.parse(text[start.start() :]).body
    assert isinstance(definition, ast.FunctionDef)
    definition.body = [_Rewriter().visit(statement) for statement in definition.body]
    ast.increment_lineno(definition, first_line - 1 + text.count("\n", 0, start.start()))
    # The helpers come through a closure, so that the user's module gains no name.
    cells = dict(zip(function.__code__.co_freevars, function.__closure__ or (), strict=True))
    cells[_HELPERS] = _cell(_Helpers)
    module: Any = ast.parse(f"def outer({', '.join(cells)}): pass")
    module.body[0].body = [definition]
    code = compile(
        ast.fix_missing_locations(module), function.__code__.co_filename, "exec", dont_inherit=True
    )
    for name in ("outer", definition.name):
        code = next(one for one in code.co_consts if inspect.iscode(one) and one.co_name == name)
    closure = tuple(cells[name] for name in code.co_freevars)
    result = FunctionType(code, function.__globals__, None, function.__defaults__, closure)
    result.__kwdefaults__ = function.__kwdefaults__
    return result


def _cell(value: object) -> Any:
    return (lambda: value).__closure__[0]  # type: ignore[index]


class _Rewriter(ast.NodeTransformer):
    def visit_Assign(self, node: ast.Assign) -> ast.AST:
        self.generic_visit(node)
        node.value = _helper("assigned", node.value)
        return node

    def visit_Call(self, node: ast.Call) -> ast.AST:
        self.generic_visit(node)
        node.func = _helper("called", node.func)
        return node

    def visit_BoolOp(self, node: ast.BoolOp) -> ast.AST:
        self.generic_visit(node)
        result, *others = node.values
        for other in others:
            later = ast.Lambda(ast.arguments([], [], None, [], [], None, []), other)
            result = _helper("both" if isinstance(node.op, ast.And) else "either", result, later)
        return ast.copy_location(result, node)

    def visit_UnaryOp(self, node: ast.UnaryOp) -> ast.AST:
        self.generic_visit(node)
        return _helper("negated", node.operand) if isinstance(node.op, ast.Not) else node


def _helper(name: str, *arguments: ast.expr) -> ast.expr:
    function = ast.Attribute(ast.Name(_HELPERS, ast.Load()), name, ast.Load())
    return ast.copy_location(ast.Call(function, list(arguments), []), arguments[0])


class _Helpers:
    builtin_keywords: Mapping[str, Any]
    to_tensor: Callable[..., Any]

    @staticmethod
    def assigned(value: Any) -> Any:
        """A variable is never a constant, unless it is annotated as one."""
        if type(value) is tl.tensor:
            return value
        if isinstance(value, tl.constexpr):
            value = value.value
        return _Helpers.to_tensor(value)

    @staticmethod
    def called(function: Any) -> Any:
        function = _replacements.get(id(function), function)
        return partial(function, **_Helpers.builtin_keywords) if tl.core.is_builtin(function) else function

    @staticmethod
    def both(left: Any, right: Callable[[], Any]) -> Any:
        """Python would ask a whole mask for one truth value."""
        return (
            left.logical_and(right()) if _is_block(left) else _with_scalar(left, right, "logical_and", False)
        )

    @staticmethod
    def either(left: Any, right: Callable[[], Any]) -> Any:
        return left.logical_or(right()) if _is_block(left) else _with_scalar(left, right, "logical_or", True)

    @staticmethod
    def negated(value: Any) -> Any:
        return value == 0 if isinstance(value, tl.tensor) else not value


def _is_block(value: Any) -> bool:
    return isinstance(value, tl.tensor) and bool(value.type.is_block())


def _with_scalar(left: Any, right: Callable[[], Any], method: str, deciding: bool) -> Any:
    if isinstance(left, tl.tensor):
        return getattr(left, method)(right())
    return left if bool(left) is deciding else right()


def _static_loop(arg1: Any, arg2: Any = None, step: Any = None, **_hints: Any) -> range:
    start, stop = (0, arg1) if arg2 is None else (arg1, arg2)
    return builtins.range(start, stop, 1 if step is None else step)


def _loop(arg1: Any, arg2: Any = None, step: Any = None, *_: Any, **_hints: Any) -> Iterable[Any]:
    """The variable is a tensor, with the type of the widest bound."""
    wide = any(isinstance(one, tl.tensor) and one.dtype.int_bitwidth == 64 for one in (arg1, arg2, step))
    ours, numpys = (tl.int64, numpy.int64) if wide else (tl.int32, numpy.int32)
    for index in _static_loop(arg1, arg2, step):
        yield tl.tensor(interpreter.TensorHandle(numpy.array([index], numpys), ours), ours)


def _extreme(pythons: Any, tritons: Any, *values: Any, **options: Any) -> Any:
    return (
        tritons(*values, **options) if any(isinstance(one, tl.tensor) for one in values) else pythons(*values)
    )
