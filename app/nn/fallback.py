"""When a module runs its original norm in place of the kernels."""

from functools import cache

import torch
from torch import Tensor

from ..kernels.devices import can_run, chip_refusal
from ..runtime.settings import log

_DTYPES = (torch.float16, torch.bfloat16, torch.float32)
_PLAIN = (Tensor, torch.nn.Parameter)


def suits_kernels(x: Tensor, weight: Tensor | None) -> bool:
    """Subclasses, such as a sharded tensor, have no memory of their own to point a kernel at."""
    plain = weight is None or (type(weight) in _PLAIN and weight.dtype in _DTYPES)
    plain = plain and type(x) in _PLAIN and x.dtype in _DTYPES and not x.is_nested
    return plain and can_run(x.device) and _serves(x.device)


def _serves(device: torch.device) -> bool:
    if refusal := chip_refusal(device):
        _warn_once(refusal)
    return refusal is None


# Asking the driver, or logging, would break a compiled graph.
torch.compiler.assume_constant_result(_serves)  # type: ignore[no-untyped-call]


@cache
def _warn_once(refusal: str) -> None:
    log.warning("tiletune: modules run their original norms: %s", refusal)
