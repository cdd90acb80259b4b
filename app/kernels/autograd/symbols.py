"""What a tracer knows of a value, asked so that the graph gains no guard and no node.

Dynamo shows a symbol as a plain number, and which of PyTorch's questions about symbols it can trace depends
on the release. So the question is put outside the trace. Two imports are late, since they load SymPy.
"""

from collections.abc import Callable
from typing import Any

from torch import SymFloat, SymInt, Tensor
from torch.compiler import is_dynamo_compiling
from torch.fx import Proxy
from torch.fx.node import map_aggregate

from ..formats import any_private

_answers: list[Any] = []
"""The way back into a trace, which `comptime` lacks. Dynamo traces one frame at a time."""


def may_be_zero(size: int) -> bool:
    """A size that depends on the data may, and the kernels' checks could not test it."""
    return bool(ask(_may_be_zero, size))


def fixed_values(numbers: list[Any]) -> Any:
    """The numbers, nested as they are, with None for each that can differ between the graph's runs."""
    return ask(_fixed_values, numbers)


def has_private_input(tensors: list[Tensor]) -> bool:
    """Whether one is in a private format. While tracing, only a graph's inputs have a format."""
    return bool(ask(any_private, tensors))


def _may_be_zero(size: Any) -> bool:
    from torch.fx.experimental.symbolic_shapes import statically_known_true

    return not statically_known_true(size != 0)


def _fixed_values(value: Any) -> Any:
    if isinstance(value, tuple | list):
        return tuple(map(_fixed_values, value))
    if isinstance(value, SymInt | SymFloat):
        return value.node.pytype(value.node.expr) if value.node.expr.is_number else None
    return value


def ask(question: Callable[[Any], Any], value: Any) -> Any:
    if not is_dynamo_compiling():
        return question(value)
    from torch._dynamo.comptime import comptime

    comptime(_answer)
    return _answered()[0]


def _answer(frame: Any) -> None:
    """Dynamo runs this, and does not trace it. It reads the arguments of `ask`."""
    question, proxies = frame.get_local("question").as_python_constant(), frame.get_local("value").as_proxy()
    _answers.append(question(map_aggregate(proxies, _example)))


def _example(value: Any) -> Any:
    """A number's symbol, the real tensor behind a graph's input, or a fake tensor."""
    if not isinstance(value, Proxy):
        return value
    example, given = value.node.meta["example_value"], value.node.meta.get("grapharg")
    return given.example if given is not None and isinstance(example, Tensor) else example


def _answered() -> tuple[Any]:
    return (_answers.pop(),)


# What `torch.compiler.assume_constant_result` does, which would import the compiler.
_answered._dynamo_marked_constant = True  # type: ignore[attr-defined]
