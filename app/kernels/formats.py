"""torch_npu's private formats, such as NZ. Such a tensor may call itself contiguous, but holds no rows."""

from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch._C import _dispatch_call_boxed, _has_storage

PrivateTest = Callable[[Sequence[Any]], bool]

_DEVICE_TYPE = "npu"
_ND = 2
_BASE_FORMATS = frozenset({0, 1, _ND, 30})
"""NCHW, NHWC, ND and NCDHW, as in torch_npu's `FormatHelper`. The strides tell their whole layout."""


def has_formats(device: torch.device) -> bool:
    return device.type == _DEVICE_TYPE


def any_private(values: Iterable[Any]) -> bool:
    """Of a call's arguments, which may be anything, and may hold tensors."""
    return any(map(_is_private, values))


def private_test(example: Sequence[Any]) -> PrivateTest:
    """The cheapest `any_private` for arguments of the same types as these.

    No key can stand in for it: the format belongs to the storage, and shows in no size, stride or address.
    """
    if not all(map(_has_format, example)):
        return any_private
    # Without its wrappers, the operator takes about half the time.
    format_of = partial(_dispatch_call_boxed, torch.ops.npu.get_npu_format.default._handle)
    return partial(_any_private_tensor, format_of)


def in_base_format(tensor: Tensor) -> Tensor:
    """The tensor itself, or else a copy with the same strides."""
    return torch.ops.npu.npu_format_cast(tensor, _ND) if _is_private(tensor) else tensor


def _any_private_tensor(format_of: Callable[[Tensor], int], tensors: Sequence[Tensor]) -> bool:
    try:
        return not _BASE_FORMATS.issuperset(map(format_of, tensors))
    except RuntimeError:  # Unlike in the example, one is on the CPU or has no memory.
        return any_private(tensors)


def _is_private(value: Any) -> bool:
    if _has_format(value):
        return torch.ops.npu.get_npu_format(value) not in _BASE_FORMATS
    if isinstance(value, dict):
        return any_private(value.values())
    return isinstance(value, tuple | list) and any_private(value)


def _has_format(value: Any) -> bool:
    """A subclass of parameters has. One that takes over its operators, such as a fake tensor, has not."""
    return (
        isinstance(value, Tensor)
        and has_formats(value.device)
        and type(value).__torch_dispatch__ is Tensor.__torch_dispatch__
        and _has_storage(value)
    )
