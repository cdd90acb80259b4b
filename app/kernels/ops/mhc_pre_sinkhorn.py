"""The step before each layer in manifold-constrained hyper-connections (mHC).

    pre, post, res = alpha * (x @ phi.T) / rms(x) + bias
    h_pre = sigmoid(pre) + eps;  h_post = 2 * sigmoid(post);  h_res = sinkhorn(res);  hin = sum(h_pre * x)

The first launch projects each token's streams, in `k_splits` partial sums. The second adds those up, and
makes the gates, the Sinkhorn matrix and the layer's input.
"""

import importlib
import math
from dataclasses import replace
from functools import partial
from itertools import product
from typing import ClassVar

import torch
import triton
import triton.language as tl

from ...core.chips import Chip
from ...core.config import Config
from ...core.errors import InputError
from ...core.integers import cdiv, next_power_of_two, powers_of_two
from ...core.workload import Workload
from ..arguments import as_rows, checked_eps, dtype_of, expect
from ..calling import call, workload_of
from ..device.moments import inverse_rms, squares
from ..device.sinkhorn import sinkhorn, store_matrices
from ..launch import Launch, launch
from ..operator import Operator, VendorCall
from ..tensors import Tensors, TensorSpec, activation, parameter
from ..tiles import first_row, load_columns, load_tile, row_step, store_rows, store_tile
from ..tiling import base_config, check_tile, with_options

OUTPUTS = ("hin", "h_post", "h_res", "h_pre", "hc_before_norm", "inv_rms", "sum_out", "norm_out")
_MATRIX_SIDE = 16
"""The least extent of a matrix product's operands."""
_MAX_SPLITS = 32


@triton.jit(do_not_specialize=["M"])
def mhc_project_kernel(
    x_ptr: tl.tensor, x_stride: tl.tensor, phi_ptr: tl.tensor, products_ptr: tl.tensor,
    squares_ptr: tl.tensor, M: tl.tensor, K: tl.constexpr, GATES: tl.constexpr, PADDED: tl.constexpr,
    BT: tl.constexpr, BLOCK_N: tl.constexpr, SPLITS: tl.constexpr,
) -> None:  # fmt: skip
    RAGGED: tl.constexpr = K % BLOCK_N != 0
    gates = tl.arange(0, PADDED)
    for task in range(tl.program_id(0), tl.cdiv(M, BT) * SPLITS, tl.num_programs(0)):
        rows = task // SPLITS * BT + tl.arange(0, BT)
        products = tl.zeros((BT, PADDED), tl.float32)
        total = tl.zeros((BT,), tl.float32)
        first = task % SPLITS * BLOCK_N
        # From 0, because compiler 1.0.0 crashes on a matrix product in a loop whose start is not constant.
        for column in range(0, K - first, SPLITS * BLOCK_N):
            cols = first + column + tl.arange(0, BLOCK_N)
            x = load_tile(x_ptr, x_stride, rows, M, cols, K, RAGGED)
            phi = load_tile(phi_ptr, K, gates, GATES, cols, K, RAGGED)
            products += tl.dot(x, tl.trans(phi), input_precision="ieee")
            total += squares(x)
        part = tl.cast(task % SPLITS, tl.int64) * M
        store_tile(products_ptr + part * PADDED, PADDED, rows, M, gates, PADDED, False, products)
        store_rows(squares_ptr + part, rows, M, total)


@triton.jit
def _sum_of_parts(
    ptr: tl.tensor, offsets: tl.tensor, mask: tl.tensor, part_size: tl.tensor, SPLITS: tl.constexpr
) -> tl.tensor:
    total = tl.load(ptr + offsets, mask=mask, other=0.0)
    for part in range(1, SPLITS):
        total += tl.load(ptr + tl.cast(part, tl.int64) * part_size + offsets, mask=mask, other=0.0)
    return total


@triton.jit
def _projected(
    products_ptr: tl.tensor, rows: tl.tensor, M: tl.tensor, gates: tl.tensor,
    PADDED: tl.constexpr, SPLITS: tl.constexpr,
) -> tl.tensor:  # fmt: skip
    offsets = rows.to(tl.int64)[:, None] * PADDED + gates[None, :]
    return _sum_of_parts(products_ptr, offsets, (rows < M)[:, None], M.to(tl.int64) * PADDED, SPLITS)


@triton.jit
def _sigmoid(logits: tl.tensor) -> tl.tensor:
    return 1.0 / (1.0 + tl.exp(-logits))


@triton.jit(do_not_specialize=["M"])
def mhc_mix_kernel(
    x_ptr: tl.tensor, x_stride: tl.tensor, alpha_ptr: tl.tensor, bias_ptr: tl.tensor,
    products_ptr: tl.tensor, squares_ptr: tl.tensor, hin_ptr: tl.tensor, h_post_ptr: tl.tensor,
    h_res_ptr: tl.tensor, h_pre_ptr: tl.tensor, hc_before_norm_ptr: tl.tensor, inv_rms_ptr: tl.tensor,
    sum_out_ptr: tl.tensor, norm_out_ptr: tl.tensor, M: tl.tensor, hc_eps: tl.tensor, norm_eps: tl.tensor,
    N: tl.constexpr, STREAMS: tl.constexpr, ITERATIONS: tl.constexpr, GATES: tl.constexpr,
    PADDED: tl.constexpr, BT: tl.constexpr, BLOCK_N: tl.constexpr, SPLITS: tl.constexpr,
) -> None:  # fmt: skip
    RAGGED: tl.constexpr = N % BLOCK_N != 0
    streams = tl.arange(0, STREAMS)
    for task in range(tl.program_id(0), tl.cdiv(M, BT) * SPLITS, tl.num_programs(0)):
        rows = task // SPLITS * BT + tl.arange(0, BT)
        inv_rms = inverse_rms(_sum_of_parts(squares_ptr, rows, rows < M, M, SPLITS), STREAMS * N, norm_eps)
        h = _projected(products_ptr, rows, M, streams, PADDED, SPLITS) * inv_rms[:, None]
        h_pre = _sigmoid(tl.load(alpha_ptr) * h + load_columns(bias_ptr, streams, STREAMS, False)) + hc_eps
        for column in range(task % SPLITS * BLOCK_N, N, SPLITS * BLOCK_N):
            cols = column + tl.arange(0, BLOCK_N)
            hin = tl.zeros((BT, BLOCK_N), tl.float32)
            for stream in range(STREAMS):
                gate = tl.sum(h_pre * tl.where(streams.to(tl.float32) == stream, 1.0, 0.0)[None, :], 1)
                hin += gate[:, None] * load_tile(x_ptr + stream * N, x_stride, rows, M, cols, N, RAGGED)
            store_tile(hin_ptr, N, rows, M, cols, N, RAGGED, hin)
        if h_pre_ptr is not None:
            if task % SPLITS == 0:
                store_tile(h_pre_ptr, STREAMS, rows, M, streams, STREAMS, False, h_pre)
    for start in range(first_row(BT), M, row_step(BT)):
        rows = start + tl.arange(0, BT)
        inv_rms = inverse_rms(_sum_of_parts(squares_ptr, rows, rows < M, M, SPLITS), STREAMS * N, norm_eps)
        if inv_rms_ptr is not None:
            store_rows(inv_rms_ptr, rows, M, inv_rms)
            gates = tl.arange(0, PADDED)
            projected = _projected(products_ptr, rows, M, gates, PADDED, SPLITS)
            store_tile(hc_before_norm_ptr, GATES, rows, M, gates, GATES, True, projected)
        h = _projected(products_ptr + STREAMS, rows, M, streams, PADDED, SPLITS) * inv_rms[:, None]
        h_post = 2 * _sigmoid(
            tl.load(alpha_ptr + 1) * h + load_columns(bias_ptr + STREAMS, streams, STREAMS, False)
        )
        store_tile(h_post_ptr, STREAMS, rows, M, streams, STREAMS, False, h_post)
        cells = 2 * STREAMS + streams[None, :, None] * STREAMS + streams[None, None, :]
        offsets = rows.to(tl.int64)[:, None, None] * PADDED + cells
        mixing = _sum_of_parts(
            products_ptr, offsets, (rows < M)[:, None, None], M.to(tl.int64) * PADDED, SPLITS
        )
        logits = tl.load(alpha_ptr + 2) * (mixing * inv_rms[:, None, None]) + tl.load(bias_ptr + cells)
        h_res = sinkhorn(logits, hc_eps, sum_out_ptr, norm_out_ptr, rows, M, STREAMS, ITERATIONS)
        store_matrices(h_res_ptr, rows, M, h_res, STREAMS)


def _gate_count(streams: int) -> int:
    return streams * streams + 2 * streams


def _padded_gates(workload: Workload) -> int:
    return max(_MATRIX_SIDE, next_power_of_two(_gate_count(workload.number("hc_mult"))))


def _splits(config: Config) -> int:
    return int(config["k_splits"]) if config.variant == "m_k_split" else 1


def _sinkhorn_steps(logits: torch.Tensor, iterations: int, eps: float) -> tuple[torch.Tensor, torch.Tensor]:
    """The reference: every step's divisor and result, stacked."""
    divisors = [(logits - logits.amax(-1, keepdim=True)).exp().sum(-1)]
    results = [logits.softmax(-1) + eps]
    for step in range(1, 2 * iterations):
        axis = -2 if step % 2 else -1
        divisors.append(results[-1].sum(axis) + eps)
        results.append(results[-1] / divisors[-1].unsqueeze(axis))
    return torch.stack(divisors), torch.stack(results)


class MhcPreSinkhorn(Operator):
    scalars: ClassVar = {"hc_eps": 1e-6, "norm_eps": 1e-6}

    def inputs(self, workload: Workload) -> dict[str, TensorSpec]:
        streams = workload.number("hc_mult")
        gates, extent = _gate_count(streams), streams * workload.width
        return {
            "x": TensorSpec((workload.rows, extent), workload.dtype),
            "phi": TensorSpec((gates, extent), "fp32", row_axis=None, std=0.5 / math.sqrt(extent)),
            "alpha": parameter(3, "fp32", mean=1),
            "bias": parameter(gates, "fp32"),
        }

    def outputs(self, workload: Workload) -> dict[str, TensorSpec]:
        tokens, streams, steps = workload.rows, workload.number("hc_mult"), 2 * workload.number("num_iters")
        widths = (streams, streams * streams, streams, _gate_count(streams), 1)
        specs = [
            activation(workload),
            *(TensorSpec((tokens, width), "fp32") for width in widths),
            TensorSpec((steps, tokens, streams), "fp32", row_axis=1),
            TensorSpec((steps, tokens, streams, streams), "fp32", row_axis=1),
        ]
        return dict(zip(OUTPUTS if workload.flag("need_backward") else OUTPUTS[:3], specs, strict=False))

    def workspaces(self, workload: Workload, config: Config, chip: Chip) -> dict[str, TensorSpec]:
        parts = (_splits(config), workload.rows)
        return {
            "products": TensorSpec((*parts, _padded_gates(workload)), "fp32"),
            "squares": TensorSpec(parts, "fp32"),
        }

    def default(self, workload: Workload, chip: Chip) -> Config:
        """Split a token's values over the cores that its tiles would leave idle."""
        cores = chip.cube_cores or chip.vector_cores
        rows = 2 * _MATRIX_SIDE if workload.rows >= 2 * _MATRIX_SIDE * cores else _MATRIX_SIDE
        columns = (8192 if chip.is_ascend else 2048) // max(rows, _padded_gates(workload))
        columns = min(columns, max(_MATRIX_SIDE, next_power_of_two(workload.width)))
        idle = min(cores // cdiv(workload.rows, rows), cdiv(workload.width, columns), _MAX_SPLITS)
        splits = powers_of_two(1, max(1, idle))[-1]
        return base_config("m_k_split" if splits > 1 else "m_split", rows, columns, chip).replace(
            k_splits=splits
        )

    def space(self, workload: Workload, chip: Chip) -> list[Config]:
        default = self.default(workload, chip)
        tile_rows = powers_of_two(_MATRIX_SIDE, max(_MATRIX_SIDE, min(128, workload.rows)))
        tile_columns = powers_of_two(min(64, default.tile_columns), min(512, 2 * default.tile_columns))
        if chip.is_ascend:
            tile_rows += [rows for rows in (48, 96) if rows < workload.rows]
            tile_columns += [columns for columns in (192, 384) if columns < workload.width]
        extent = workload.number("hc_mult") * workload.width
        tiles = [
            default.replace(
                variant="m_k_split" if splits > 1 else "m_split", BT=rows, BLOCK_N=columns, k_splits=splits
            )
            for rows, columns, splits in product(tile_rows, tile_columns, powers_of_two(1, _MAX_SPLITS))
            if rows * columns <= 16384
            and (
                splits == 1
                or (
                    splits <= cdiv(extent, columns)
                    and cdiv(workload.rows, rows) * splits <= 4 * chip.vector_cores
                )
            )
        ]
        return list(dict.fromkeys([default, *with_options(tiles, chip)]))

    def check(self, workload: Workload, config: Config, chip: Chip) -> None:
        check_tile(config, chip)
        if _splits(config) > 1024:
            raise InputError(f"k_splits must be at most 1024, not {_splits(config)}")

    def launches(self, workload: Workload, config: Config, chip: Chip) -> list[Launch]:
        streams, splits = workload.number("hc_mult"), _splits(config)
        tasks = cdiv(workload.rows, config.tile_rows) * splits
        values = {
            "M": workload.rows,
            "N": workload.width,
            "K": streams * workload.width,
            "STREAMS": streams,
            "ITERATIONS": workload.number("num_iters"),
            "GATES": _gate_count(streams),
            "PADDED": _padded_gates(workload),
            "SPLITS": splits,
        }
        # A program with a matrix product takes a cube core and both of its vector cores.
        cubes = replace(chip, vector_cores=min(chip.vector_cores, chip.cube_cores or chip.vector_cores))
        project = launch(mhc_project_kernel, tasks, config, cubes, **values)
        if chip.family == "950":
            # There, compiler 1.1.0 crashes as it divides the work between those two.
            project = replace(project, options={**project.options, "enable_auto_bind_sub_block": False})
        return [project, launch(mhc_mix_kernel, tasks, config, chip, **values)]

    def reference(self, workload: Workload, inputs: Tensors, rows: range) -> dict[str, torch.Tensor]:
        streams, x, alpha = workload.number("hc_mult"), inputs["x"], inputs["alpha"]
        inv_rms = (x.square().mean(1, keepdim=True) + self.scalars["norm_eps"]).rsqrt()
        projected = x @ inputs["phi"].T
        sizes = [streams, streams, streams * streams]
        pre, post, mixing = (
            scale * h + bias
            for scale, h, bias in zip(
                alpha,
                torch.split(projected * inv_rms, sizes, 1),
                torch.split(inputs["bias"], sizes),
                strict=True,
            )
        )
        h_pre = pre.sigmoid() + self.scalars["hc_eps"]
        hin = (h_pre[:, :, None] * torch.unflatten(x, 1, (streams, -1))).sum(1)
        sums, steps = _sinkhorn_steps(
            mixing.unflatten(1, (streams, streams)), workload.number("num_iters"), self.scalars["hc_eps"]
        )
        values = (hin, 2 * post.sigmoid(), steps[-1].flatten(1), h_pre, projected, inv_rms, sums, steps)
        return dict(zip(OUTPUTS, values, strict=True))

    def vendor_call(self, workload: Workload, inputs: Tensors, chip: Chip) -> VendorCall | None:
        """From Huawei's `cann_ops_transformer`, where it is installed and takes the workload."""
        streams, iterations, width = workload.number("hc_mult"), workload.number("num_iters"), workload.width
        accepted = width in (4096, 7168) if chip.family == "950" else width % 128 == 0 and width <= 100000
        if inputs["x"].device.type != "npu" or (streams, iterations) != (4, 20) or not accepted:
            return None
        vendor = importlib.import_module("cann_ops_transformer.ops").mhc_pre_sinkhorn
        x = inputs["x"].view(1, workload.rows, streams, width)
        return partial(vendor, x, inputs["phi"], inputs["alpha"], inputs["bias"], streams, iterations)


def mhc_pre_sinkhorn(
    x: torch.Tensor,
    phi: torch.Tensor,
    alpha: torch.Tensor,
    bias: torch.Tensor,
    *,
    hc_mult: int = 4,
    num_iters: int = 20,
    hc_eps: float = 1e-6,
    norm_eps: float = 1e-6,
    need_backward: bool = True,
) -> tuple[torch.Tensor | None, ...]:
    """`x` is [B, S, hc_mult, c] or [T, hc_mult, c]. Returns `OUTPUTS`; the last five need `need_backward`."""
    dtype = dtype_of("x", x, ("fp16", "bf16"))
    if x.ndim < 3 or x.shape[-2] != hc_mult:
        raise InputError(f"x must have shape [..., hc_mult={hc_mult}, c], not {list(x.shape)}")
    tokens, width = x.shape[:-2], x.shape[-1]
    rows = math.prod(tokens)
    workload = workload_of(
        "mhc_pre_sinkhorn",
        dtype,
        rows,
        width,
        hc_mult=hc_mult,
        num_iters=num_iters,
        need_backward=need_backward,
    )
    inputs = {"x": as_rows(x, rows, hc_mult * width)}
    gates = _gate_count(hc_mult)
    for name, tensor, shape in (
        ("phi", phi, (gates, hc_mult * width)),
        ("alpha", alpha, (3,)),
        ("bias", bias, (gates,)),
    ):
        expect(name, tensor, shape, ("fp32",))
        inputs[name] = tensor.contiguous()
    out = call(
        workload, inputs, hc_eps=checked_eps(hc_eps, "hc_eps"), norm_eps=checked_eps(norm_eps, "norm_eps")
    )
    shaped = {
        name: torch.unflatten(tensor, 1 if name in ("sum_out", "norm_out") else 0, tokens)
        for name, tensor in out.items()
    }
    return tuple(shaped.get(name) for name in OUTPUTS)
