"""Launchers of ours for other projects' Ascend kernels. `tune_peers.py` runs this under `tune --run`.

With no config each one calls the project's own launcher, so the baseline is exactly what the project ships.
Usage: peer_kernels.py [NAME...]
"""

import sys

import torch
import torch_npu  # noqa: F401
import triton
import triton.language as tl
from fla.modules.norm.triton_ascend import fused_norm_gate, l2norm
from flag_gems.runtime.backend._ascend.fused.fused_add_rms_norm import (
    fused_add_rms_norm,
    fused_add_rms_norm_kernel,
)
from flag_gems.runtime.backend._ascend.ops.rms_norm import RmsNorm, rms_norm_kernel
from liger_kernel.ops.backends._ascend.ops import layer_norm, rms_norm, softmax
from torch import Tensor

import tiletune

EPS = 1e-6
CORES = triton.runtime.driver.active.utils.get_device_properties(0)["num_vectorcore"]
BUFFERING = {"multibuffer": (True, False)}
ROW_TILES = {"BT": (1, 2, 3, 4, 6, 8, 12, 16, 24, 32, 48, 64, 96, 128), **BUFFERING}
COLUMN_TILES = {"BLOCK": (1024, 1280, 2048, 2560, 4096, 5120, 8192), **BUFFERING}


def programs(x: Tensor, BT: int) -> int:
    return int(min(CORES, triton.cdiv(len(x), BT)))


def stats(x: Tensor) -> Tensor:
    return x.new_empty(len(x), dtype=torch.float32)


@tiletune.tunable(ROW_TILES, rows="x")
def liger_rms_norm(x: Tensor, weight: Tensor, *, BT: int | None = None, multibuffer: bool = True) -> object:
    if BT is None:
        return rms_norm.rms_norm_forward(x, weight, EPS, 0.0, "llama")[::2]
    y, rstd, (rows, width) = torch.empty_like(x), stats(x), x.shape
    llama = rms_norm._str_to_casting_mode["llama"]
    rms_norm._rms_norm_forward_fused_2d[(programs(x, BT),)](
        y, width, x, width, weight, rstd, 1, rows, width, EPS, 0.0, llama, True, tl.bfloat16, width, BT,
        multibuffer=multibuffer,
    )  # fmt: skip
    return y, rstd


@tiletune.tunable(ROW_TILES, rows="x")
def liger_layer_norm(
    x: Tensor, weight: Tensor, bias: Tensor, *, BT: int | None = None, multibuffer: bool = True
) -> object:
    if BT is None:
        y, _, mean, rstd = layer_norm.layer_norm_forward(x, weight, bias, EPS)
        return y, mean, rstd
    y, mean, rstd, (rows, width) = torch.empty_like(x), stats(x), stats(x), x.shape
    layer_norm._layer_norm_forward_fused_2d[(programs(x, BT),)](
        y, width, x, width, weight, bias, mean, 1, rstd, 1, rows, width, EPS, width, BT,
        multibuffer=multibuffer,
    )  # fmt: skip
    return y, mean, rstd


@tiletune.tunable(ROW_TILES, rows="x")
def liger_softmax(x: Tensor, *, BT: int | None = None, multibuffer: bool = True) -> object:
    if BT is None:
        return softmax._softmax_forward(x)[0]
    y, (rows, width) = torch.empty_like(x), x.shape
    softmax._softmax_single_block_forward_kernel[(programs(x, BT),)](
        y, width, x, width, rows, width, width, BT, multibuffer=multibuffer
    )
    return y


@tiletune.tunable(ROW_TILES, rows="x")
def fla_l2norm(x: Tensor, *, BT: int | None = None, multibuffer: bool = True) -> object:
    if BT is None:
        return l2norm.l2norm_fwd_npu(x, EPS)
    y, rstd, (rows, width) = torch.empty_like(x), stats(x), x.shape
    l2norm.l2norm_fwd_kernel[(triton.cdiv(rows, BT),)](
        x, y, rstd, EPS, rows, 0, width, width, BT, multibuffer=multibuffer
    )
    return y, rstd


@tiletune.tunable(ROW_TILES, rows="x")
def fla_gated_norm(
    x: Tensor, gate: Tensor, weight: Tensor, *, BT: int | None = None, multibuffer: bool = True
) -> object:
    if BT is None:
        return fused_norm_gate.layer_norm_gated_fwd_npu(x, gate, weight, None, eps=EPS, is_rms_norm=True)[::2]
    y, rstd, (rows, width), count = torch.empty_like(x), stats(x), x.shape, programs(x, BT)
    fused_norm_gate.layer_norm_gated_fwd_kernel[(count,)](
        x, gate, y, weight, None, None, None, None, rstd, EPS, rows, count, width, width, BT,
        ACTIVATION=fused_norm_gate._activation_id("silu"), IS_RMS_NORM=True, STORE_RESIDUAL_OUT=False,
        HAS_RESIDUAL=False, HAS_WEIGHT=True, HAS_BIAS=False, multibuffer=multibuffer,
    )  # fmt: skip
    return y, rstd


@tiletune.tunable(COLUMN_TILES, rows="x")
def gems_rms_norm(x: Tensor, weight: Tensor, *, BLOCK: int | None = None, multibuffer: bool = True) -> object:
    if BLOCK is None:
        return RmsNorm.apply(x, weight.shape, weight, EPS)
    y, (rows, width) = torch.empty_like(x), x.shape
    # Its `libentry` wrapper would keep the first binary for both values of `multibuffer`.
    rms_norm_kernel.fn[(rows,)](
        y, stats(x), x, weight, width, 1, width, 1, width, EPS, BLOCK, multibuffer=multibuffer
    )
    return y


@tiletune.tunable(COLUMN_TILES, rows="x")
def gems_add_rms_norm(
    x: Tensor, residual: Tensor, weight: Tensor, *, BLOCK: int | None = None, multibuffer: bool = True
) -> None:
    """In place."""
    rows, width = x.shape
    if BLOCK is None:
        fused_add_rms_norm(x, residual, weight.shape, weight, EPS)
    else:
        fused_add_rms_norm_kernel.fn[(rows,)](
            x, residual, weight, width, 1, width, 1, width, EPS, BLOCK, multibuffer=multibuffer
        )


# A launcher, its shape, and how many of its tensors have that shape and how many have one row.
CALLS = (
    (liger_rms_norm, (16384, 128), 1, 1),
    (liger_rms_norm, (1024, 2048), 1, 1),
    (liger_layer_norm, (2048, 1024), 1, 2),
    (liger_softmax, (8192, 256), 1, 0),
    (fla_l2norm, (16384, 128), 1, 0),
    (fla_gated_norm, (16384, 128), 2, 1),
    (gems_rms_norm, (400, 5120), 1, 1),
    (gems_add_rms_norm, (400, 5120), 2, 1),
)

if __name__ == "__main__":
    for launcher, shape, matrices, vectors in CALLS:
        if launcher.__name__ in (sys.argv[1:] or [launcher.__name__]):
            shapes = [shape] * matrices + [shape[1:]] * vectors
            launcher(*(torch.randn(one, dtype=torch.bfloat16, device="npu") for one in shapes))
