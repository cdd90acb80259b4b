"""Where a module keeps the vendor's call, because that was measured faster."""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache
from typing import Literal

import torch

from ..core.values import Value, dtype_name
from ..core.workload import MAX_ROWS, MAX_WIDTH, Workload
from ..kernels.calling import workload_of
from ..kernels.devices import chip_of, raw_setting
from ..runtime.choice import record, traces
from ..runtime.process import dispatcher_for

Vendor = Literal["auto", "graph", "never"]
"""`auto` counts each side's cost on the host in eager mode; `graph` does not, since a replay has none."""

COMPILED = "compiled"
"""Takes the place of `auto` and `graph` under `torch.compile`, where the operator itself must decide."""

_REMEMBERED_SHAPES = 4096


def vendor_wins(
    op: str,
    x: torch.Tensor,
    shape: Sequence[int],
    parameter: torch.Tensor | None,
    vendor: str,
    **attrs: Value,
) -> bool:
    """If so, the call is counted here, since it will not reach the kernels."""
    if vendor == "never":
        return False
    dtypes = x.dtype, x.dtype if parameter is None else parameter.dtype
    asked = _asked(
        op, x.numel(), int(math.prod(shape)), dtypes, x.device, raw_setting(b"TILETUNE_CHIP"), **attrs
    )
    if asked is None:
        return False
    chip, workload = asked
    dispatcher = dispatcher_for(chip)
    choice = dispatcher.choose(workload, 0)
    if not choice.vendor_is_faster(eager=vendor == "auto"):
        return False
    dispatcher.count_vendor(workload)
    if traces:
        record(replace(choice, match="vendor", config=None, reason=f"it is faster than {choice.reason}"))
    return True


@lru_cache(_REMEMBERED_SHAPES)
def _asked(
    op: str, size: int, width: int, dtypes: tuple[torch.dtype, torch.dtype], device: torch.device,
    _chip_setting: bytes | None, **attrs: Value,
) -> tuple[str, Workload] | None:  # fmt: skip
    """The chip and the workload, if the sizes make one."""
    if not (size and 0 < width <= MAX_WIDTH and size % width == 0 and size <= MAX_ROWS * width):
        return None
    dtype, param_dtype = map(dtype_name, dtypes)
    workload = workload_of(op, dtype, size // width, width, param_dtype=param_dtype, **attrs)
    return chip_of(device).name, workload
