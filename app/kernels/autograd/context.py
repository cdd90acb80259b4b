"""Whether a call is traced, transformed or differentiated.

A launch writes through raw pointers, which PyTorch cannot see. So whatever watches a call must be noticed
here first. This runs on every call, and therefore asks PyTorch's C functions directly.
"""

from collections.abc import Callable, Iterable
from functools import update_wrapper
from typing import Any

import torch
from torch import Tensor, is_grad_enabled
from torch._C import (
    DispatchKey,
    _are_functorch_transforms_active,
    _dispatch_tls_is_dispatch_key_included,
    _has_storage,
    _is_tracing,
    _len_torch_dispatch_stack,
    _len_torch_function_stack,
)
from torch._C._functorch import is_legacy_batchedtensor
from torch._subclasses import FakeTensor
from torch.autograd import forward_ad
from torch.compiler import is_dynamo_compiling

PLAIN = (Tensor, torch.nn.Parameter)
"""Subclasses, such as a sharded tensor, may have no memory of their own to point a kernel at."""
_SCALARS = frozenset({type(None), bool, int, float, str, tuple, list, torch.Size})

LAUNCH, AUTOGRAD, OPERATOR = range(3)
"""The ways that a call can take: straight to the kernels, through autograd, or as a custom operator."""


def route(arguments: Iterable[Any]) -> int:
    if is_traced():
        return OPERATOR
    way = LAUNCH
    for argument in arguments:
        kind = type(argument)
        if kind in PLAIN:
            if argument.is_meta or argument.is_neg() or not _has_storage(argument):
                return OPERATOR
            if argument.requires_grad and is_grad_enabled():
                way = AUTOGRAD
        elif kind not in _SCALARS and hasattr(kind, "__torch_function__"):
            return OPERATOR
    return way


def is_traced() -> bool:
    """By a compiler, a dispatch mode such as `make_fx`'s, a transform, forward mode or the JIT."""
    return bool(
        is_dynamo_compiling()
        or _len_torch_dispatch_stack()
        or _are_functorch_transforms_active()
        or forward_ad._current_level >= 0
        or _is_tracing()
        # A default device is a function mode too, and must not slow every call.
        or (_len_torch_function_stack() and _dispatch_tls_is_dispatch_key_included(DispatchKey.PreDispatch))
    )


def is_transformed() -> bool:
    """Inside `torch.func`, `vmap` or forward mode, which need to see the arithmetic."""
    return _are_functorch_transforms_active() or forward_ad._current_level >= 0


def needs_formula() -> bool:
    """Whether a drop-in should be PyTorch's own function. A JIT trace must then run without Python."""
    return is_transformed() or (not is_dynamo_compiling() and _is_tracing())


def is_exported(tensor: Tensor) -> bool:
    """Whether it stands in for a plain tensor in a non-strict `torch.export`, other than one for ONNX."""
    return type(tensor) is FakeTensor and torch.compiler.is_compiling() and not torch.onnx.is_in_onnx_export()


def needs_gradient(arguments: Iterable[Any]) -> bool:
    return is_grad_enabled() and any(isinstance(one, Tensor) and one.requires_grad for one in arguments)


def has_tangent(arguments: Iterable[Any]) -> bool:
    return forward_ad._current_level >= 0 and any(
        forward_ad.unpack_dual(one).tangent is not None  # type: ignore[no-untyped-call]
        for one in arguments
        if isinstance(one, Tensor)
    )


def is_first_order(gradient: Tensor | None, *others: Tensor | None) -> bool:
    """Whether a backward pass has only its first output's gradient, and nothing will be derived from it."""
    if gradient is None or is_grad_enabled() or is_transformed() or any(one is not None for one in others):
        return False
    # `is_grads_batched` sends the first kind, and the derivative of `sgn` the second. Neither has memory.
    return is_dynamo_compiling() or not (is_legacy_batchedtensor(gradient) or gradient._is_zerotensor())


def in_place_of(function: Callable[..., Any], wrapper: Any) -> Callable[..., Any]:
    # torch.compile counts its graphs for each code object, and would count all operators' together.
    wrapper.__code__ = wrapper.__code__.replace(co_name=function.__name__)
    return update_wrapper(wrapper, function)
