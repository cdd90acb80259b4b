"""Operators that programs exported with release 0.1.0 hold, as those that took their place."""

from typing import Any

from .. import kernels
from ..kernels.autograd.operators import library

_OPERATORS: dict[str, Any] = {
    "softmax(Tensor x, SymInt dim, bool log) -> Tensor": lambda x, dim, log: (
        kernels.log_softmax(x, dim) if log else kernels.softmax(x, dim)
    ),
    "softmax_grad(Tensor y, Tensor dy, SymInt dim, bool log) -> Tensor": lambda y, dy, dim, log: (
        kernels.softmax_grad(y, dy, dim, log=log)
    ),
    "cross_entropy(Tensor logits, Tensor labels) -> (Tensor, Tensor)": lambda logits, labels: (
        kernels.sparse_softmax_cross_entropy(logits, labels)
    ),
}

for _schema, _function in _OPERATORS.items():
    _library: Any = library("tiletune")
    _library.impl(_library.define(_schema), _function, "CompositeImplicitAutograd")
