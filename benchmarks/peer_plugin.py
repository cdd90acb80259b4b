"""An operator whose vendor call is a peer's kernel, so that a backend times peers as it times ours."""

import importlib
from collections.abc import Callable
from functools import lru_cache, partial

import torch
from torch.nn import functional

from tiletune.core.catalogue import Attribute, OperatorSpec, find_spec, register
from tiletune.core.chips import Chip
from tiletune.core.workload import Workload
from tiletune.kernels.operator import VendorCall
from tiletune.kernels.ops.layer_norm import LayerNorm
from tiletune.kernels.tensors import Tensors

OPERATORS = ("layer_norm", "rms_norm", "softmax")
PEERS = ("copy", "torch_compile", "liger")


def pytorch_form(op: str, x: torch.Tensor, weight: torch.Tensor, bias: torch.Tensor) -> torch.Tensor:
    if op == "layer_norm":
        return functional.layer_norm(x, weight.shape, weight, bias)
    return functional.rms_norm(x, weight.shape, weight, 1e-6) if op == "rms_norm" else x.softmax(-1)


@lru_cache(maxsize=1)
def compiled_form(_workload: Workload) -> Callable[..., torch.Tensor]:
    # Past a few shapes, torch.compile would fall back to eager without a word.
    torch.compiler.reset()
    return torch.compile(pytorch_form, dynamic=False)


def liger_form(op: str, x: torch.Tensor, weight: torch.Tensor, bias: torch.Tensor) -> Callable[[], object]:
    liger = importlib.import_module("liger_kernel.transformers.functional")
    arguments = {"layer_norm": (x, weight, bias, 1e-5), "rms_norm": (x, weight, 1e-6), "softmax": (x,)}
    return partial(getattr(liger, f"liger_{op}"), *arguments[op])


class Peer(LayerNorm):
    def vendor_call(self, workload: Workload, inputs: Tensors, chip: Chip) -> VendorCall | None:
        op, x, weight, bias = workload.text("of"), inputs["x"], inputs["weight"], inputs["bias"]
        if workload.text("peer") == "torch_compile":
            return partial(compiled_form(workload), op, x, weight, bias)
        if workload.text("peer") == "liger":
            return liger_form(op, x, weight, bias)
        y = torch.empty_like(x)
        # On an NPU a plain copy may be a transfer, which the profiler does not see.
        return partial(torch.mul, x, 1, out=y) if chip.is_ascend else partial(y.copy_, x)


_LAYER_NORM = find_spec("layer_norm")
register(
    OperatorSpec(
        "peer",
        f"{__name__}:Peer",
        "Another implementation, for comparison",
        _LAYER_NORM.variants,
        (
            *_LAYER_NORM.attributes,
            Attribute("peer", "copy", "whose kernel", PEERS),
            Attribute("of", "layer_norm", "which operator", OPERATORS),
        ),
        row_multiple=_LAYER_NORM.row_multiple,
    )
)
