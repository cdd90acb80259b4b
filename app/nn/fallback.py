"""When PyTorch's own function runs in place of the kernels."""

from functools import cache

import torch
from torch import Tensor

from ..core.workload import MAX_ROWS, MAX_WIDTH
from ..kernels.autograd.context import PLAIN, is_exported, is_traced, needs_formula
from ..kernels.autograd.symbols import may_be_zero
from ..kernels.devices import can_run, chip_refusal, raw_setting
from ..kernels.formats import any_private, has_formats
from ..runtime.settings import log

_DTYPES = (torch.float16, torch.bfloat16, torch.float32)
_LARGEST_EPS = torch.finfo(torch.float32).max


def suits_kernels(x: Tensor, *others: Tensor | None, exported: bool = False) -> bool:
    """`exported` keeps the kernels in a non-strict export, whose program then needs tiletune to load."""
    for tensor in (x, *others):
        if tensor is not None and not (
            (type(tensor) in PLAIN or (exported and is_exported(tensor)))
            and tensor.dtype in _DTYPES
            and tensor.layout is torch.strided
            and not tensor.is_nested
        ):
            return False
    return not needs_formula() and _serves(x.device) and not has_private_format(x, *others)


def suits_norm(x: Tensor, width: int, eps: object) -> bool:
    """PyTorch also takes a negative, infinite or NaN eps, and one in a tensor."""
    return isinstance(eps, (float, int)) and 0 <= eps <= _LARGEST_EPS and suits_size(x, width)


def suits_size(x: Tensor, width: int) -> bool:
    # A symbolic size is not compared with a limit, which an exported graph would then have to promise.
    if torch.compiler.is_compiling():
        return not may_be_zero(width)
    return 0 < width <= MAX_WIDTH and x.numel() <= MAX_ROWS * width


def has_private_format(x: Tensor, *others: Tensor | None) -> bool:
    """A graph must serve any format, so there the operator converts such a tensor when it runs."""
    return has_formats(x.device) and not is_traced() and any_private((x, *others))


def _serves(device: torch.device) -> bool:
    return _serves_with(device, raw_setting(b"TILETUNE_CHIP"), raw_setting(b"TRITON_INTERPRET"))


# Asking the driver, or logging, would break a compiled graph.
torch.compiler.assume_constant_result(_serves)  # type: ignore[no-untyped-call]


@cache
def _serves_with(device: torch.device, *_settings: bytes | None) -> bool:
    if not can_run(device):
        return False
    if refusal := chip_refusal(device):
        _warn_once(refusal)
    return refusal is None


@cache
def _warn_once(refusal: str) -> None:
    log.warning("tiletune: PyTorch's own functions run in place of the kernels: %s", refusal)
