"""Where a module keeps the vendor's call, because that was measured faster."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Literal

import torch

from ..core.values import Value
from ..kernels.arguments import dtype_of
from ..kernels.calling import workload_of
from ..kernels.devices import chip_of
from ..runtime.choice import record, traces
from ..runtime.process import dispatcher_for

Vendor = Literal["auto", "graph", "never"]
"""`auto` counts each side's cost on the host in eager mode; `graph` does not, since a replay has none."""

COMPILED = "compiled"
"""Takes the place of `auto` and `graph` under `torch.compile`, where the operator itself must decide."""


def vendor_wins(
    op: str,
    x: torch.Tensor,
    shape: Sequence[int],
    parameter: torch.Tensor | None,
    vendor: str,
    **attrs: Value,
) -> bool:
    """If so, the call is counted here, since it will not reach the kernels."""
    if vendor == "never" or not x.numel():
        return False
    width = math.prod(shape)
    if not width or x.numel() % width:
        return False
    dtype = dtype_of("x", x)
    param_dtype = dtype if parameter is None else dtype_of("weight", parameter)
    workload = workload_of(op, dtype, x.numel() // width, width, param_dtype=param_dtype, **attrs)
    dispatcher = dispatcher_for(chip_of(x.device).name)
    choice = dispatcher.choose(workload, 0)
    if not choice.vendor_is_faster(eager=vendor == "auto"):
        return False
    dispatcher.choose(workload)
    if traces:
        record(replace(choice, match="vendor", config=None, reason=f"it is faster than {choice.reason}"))
    return True
