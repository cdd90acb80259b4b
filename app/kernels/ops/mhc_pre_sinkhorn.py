"""The step before each layer in manifold-constrained hyper-connections (mHC).

    pre, post, res = alpha * (x @ phi.T) / rms(x) + bias
    h_pre = sigmoid(pre) + eps;  h_post = 2 * sigmoid(post);  h_res = sinkhorn(res);  hin = sum(h_pre * x)

One launch projects each token's streams, in `k_splits` partial sums (`steps/projection.py`). The next adds
those up, and makes the gates, the Sinkhorn matrix and the layer's input.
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
from ..launch import Launch, launch
from ..operator import Operator, VendorCall
from ..steps.moments import inverse_rms
from ..steps.projection import (
    load_products,
    load_sums,
    mhc_project_kernel,
    mhc_project_terms_kernel,
    mhc_split_phi_kernel,
)
from ..steps.sinkhorn import sinkhorn, store_matrices
from ..tensors import Tensors, TensorSpec, activation, parameter, present
from ..tiles import first_row, row_step, store_rows, store_tile
from ..tiling import base_config, check_tile, with_options

OUTPUTS = ("hin", "h_post", "h_res", "h_pre", "hc_before_norm", "inv_rms", "sum_out", "norm_out")
SPLIT_PHI = "split_phi"
_MATRIX_SIDE = 16
"""The least extent of a matrix product's operands."""
_MAX_SPLITS = 32
_MORE_SPLITS = (3, 6, 12)
"""On Ascend, which takes any count and often has 24 cube cores."""
_FEWEST_TOKENS_TO_SPLIT_PHI = 64
_MIX_ELEMENTS = 8192
_PHI_BLOCK = 4096


@triton.jit
def _gates(
    products_ptr: tl.tensor, alpha_ptr: tl.tensor, bias_ptr: tl.tensor, inv_rms: tl.tensor, rows: tl.tensor,
    M: tl.tensor, KIND: tl.constexpr, STREAMS: tl.constexpr, PADDED: tl.constexpr, SPLITS: tl.constexpr,
    LOW: tl.constexpr,
) -> tl.tensor:  # fmt: skip
    """The sigmoids of `pre`, which is kind 0, or of `post`."""
    gates = KIND * STREAMS + tl.arange(0, STREAMS)[None, :]
    h = load_products(products_ptr, gates, rows[:, None], M, PADDED, SPLITS, LOW) * inv_rms[:, None]
    return 1.0 / (1.0 + tl.exp(-(tl.load(alpha_ptr + KIND) * h + tl.load(bias_ptr + gates))))


@triton.jit(do_not_specialize=["M", "lanes"])
def mhc_mix_kernel(
    x_ptr: tl.tensor, x_stride: tl.tensor, alpha_ptr: tl.tensor, bias_ptr: tl.tensor,
    products_ptr: tl.tensor, squares_ptr: tl.tensor, hin_ptr: tl.tensor, h_post_ptr: tl.tensor,
    h_res_ptr: tl.tensor, h_pre_ptr: tl.tensor, hc_before_norm_ptr: tl.tensor, inv_rms_ptr: tl.tensor,
    sum_out_ptr: tl.tensor, norm_out_ptr: tl.tensor, M: tl.tensor, lanes: tl.tensor, hc_eps: tl.tensor,
    norm_eps: tl.tensor, N: tl.constexpr, STREAMS: tl.constexpr, ITERATIONS: tl.constexpr,
    GATES: tl.constexpr, GATE_BLOCK: tl.constexpr, PADDED: tl.constexpr, LOW: tl.constexpr,
    SQUARES_STEP: tl.constexpr, SPLITS: tl.constexpr, MIX_BT: tl.constexpr, MIX_N: tl.constexpr,
    SINKHORN_BT: tl.constexpr,
) -> None:  # fmt: skip
    RAGGED: tl.constexpr = N % MIX_N != 0
    streams = tl.arange(0, STREAMS)
    for task in range(tl.program_id(0), tl.cdiv(M, MIX_BT) * lanes, tl.num_programs(0)):
        rows = task // lanes * MIX_BT + tl.arange(0, MIX_BT)
        inv_rms = inverse_rms(load_sums(squares_ptr, 0, rows, M, SQUARES_STEP, SPLITS), STREAMS * N, norm_eps)
        h_pre = _gates(products_ptr, alpha_ptr, bias_ptr, inv_rms, rows, M, 0, STREAMS, PADDED, SPLITS, LOW)
        h_pre += hc_eps
        starts = x_ptr + streams[:, None, None] * N + rows.to(tl.int64)[None, :, None] * x_stride
        weights = tl.trans(h_pre)[:, :, None]
        for column in range(task % lanes * MIX_N, N, lanes * MIX_N):
            cols = column + tl.arange(0, MIX_N)
            mask = (rows < M)[None, :, None]
            if RAGGED:
                mask = mask & (cols < N)[None, None, :]
            x = tl.load(starts + cols[None, None, :], mask=mask, other=0.0).to(tl.float32)
            store_tile(hin_ptr, N, rows, M, cols, N, RAGGED, tl.sum(x * weights, 0))
        if h_pre_ptr is not None:
            if task % lanes == 0:
                store_tile(h_pre_ptr, STREAMS, rows, M, streams, STREAMS, False, h_pre)
    for start in range(first_row(SINKHORN_BT), M, row_step(SINKHORN_BT)):
        tokens = start + tl.arange(0, SINKHORN_BT)
        scale = inverse_rms(load_sums(squares_ptr, 0, tokens, M, SQUARES_STEP, SPLITS), STREAMS * N, norm_eps)
        if inv_rms_ptr is not None:
            store_rows(inv_rms_ptr, tokens, M, scale)
            gates = tl.arange(0, GATE_BLOCK)
            projected = load_products(products_ptr, gates[None, :], tokens[:, None], M, PADDED, SPLITS, LOW)
            store_tile(hc_before_norm_ptr, GATES, tokens, M, gates, GATES, True, projected)
        post = _gates(products_ptr, alpha_ptr, bias_ptr, scale, tokens, M, 1, STREAMS, PADDED, SPLITS, LOW)
        store_tile(h_post_ptr, STREAMS, tokens, M, streams, STREAMS, False, 2 * post)
        cells = 2 * STREAMS + streams[None, :, None] * STREAMS + streams[None, None, :]
        mixing = load_products(products_ptr, cells, tokens[:, None, None], M, PADDED, SPLITS, LOW)
        logits = tl.load(alpha_ptr + 2) * (mixing * scale[:, None, None]) + tl.load(bias_ptr + cells)
        h_res = sinkhorn(logits, hc_eps, sum_out_ptr, norm_out_ptr, tokens, M, STREAMS, ITERATIONS)
        store_matrices(h_res_ptr, tokens, M, h_res, STREAMS)


def _gate_count(streams: int) -> int:
    return streams * streams + 2 * streams


def _padded_gates(workload: Workload) -> int:
    return max(_MATRIX_SIDE, next_power_of_two(_gate_count(workload.number("hc_mult"))))


def _product_columns(workload: Workload, config: Config) -> int:
    return _padded_gates(workload) * (2 if config.variant == SPLIT_PHI else 1)


def _squares_step(config: Config) -> int:
    return config.tile_rows + 1 if config.variant == SPLIT_PHI else 1


def _splits(config: Config) -> int:
    return int(config["k_splits"]) if config.variant != "m_split" else 1


def _mix_tiles(workload: Workload, splits: int, chip: Chip) -> dict[str, int]:
    """The tiles of the last launch. `lanes` programs share the columns of a tile of tokens."""
    streams = workload.number("hc_mult")
    busy = next_power_of_two(cdiv(workload.rows, chip.vector_cores))
    rows = min(8, busy)
    columns = min(_MIX_ELEMENTS // (rows * streams), max(_MATRIX_SIDE, next_power_of_two(workload.width)))
    lanes = max(1, min(chip.vector_cores // cdiv(workload.rows, rows), cdiv(workload.width, columns)))
    tokens = min(busy, 32 if streams < 8 else 16, max(1, 64 // splits))
    return {"MIX_BT": rows, "MIX_N": columns, "lanes": lanes, "SINKHORN_BT": tokens}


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
        phi = self.inputs(workload)["phi"]
        terms = TensorSpec((2, *phi.shape), workload.dtype) if config.variant == SPLIT_PHI else None
        return present(phi_terms=terms) | {
            "products": TensorSpec((*parts, _product_columns(workload, config)), "fp32"),
            "squares": TensorSpec((*parts, _squares_step(config)), "fp32"),
        }

    def default(self, workload: Workload, chip: Chip) -> Config:
        """Split a token's values over the cores that its tiles would leave idle."""
        cores = chip.cube_cores or chip.vector_cores
        if chip.family in ("A2", "A3") and workload.rows >= _FEWEST_TOKENS_TO_SPLIT_PHI:
            return self._default_with_split_phi(workload, chip)
        rows = 2 * _MATRIX_SIDE if workload.rows >= 2 * _MATRIX_SIDE * cores else _MATRIX_SIDE
        columns = (8192 if chip.is_ascend else 2048) // max(rows, _padded_gates(workload))
        columns = min(columns, max(_MATRIX_SIDE, next_power_of_two(workload.width)))
        idle = min(cores // cdiv(workload.rows, rows), cdiv(workload.width, columns), _MAX_SPLITS)
        splits = powers_of_two(1, max(1, idle))[-1]
        return base_config("m_k_split" if splits > 1 else "m_split", rows, columns, chip).replace(
            k_splits=splits
        )

    def _default_with_split_phi(self, workload: Workload, chip: Chip) -> Config:
        """Tall tiles read phi less often, and each split adds to the work of the last launch."""
        tallest = 128 if workload.number("hc_mult") < 8 else 64
        rows = min(tallest, max(_MATRIX_SIDE, next_power_of_two(workload.rows // 8)))
        columns = min(2 * tallest, max(_MATRIX_SIDE, next_power_of_two(workload.width)))
        idle = min(chip.cube_cores // cdiv(workload.rows, rows), cdiv(workload.width, columns))
        splits = max(count for count in (1, 2, *_MORE_SPLITS) if count <= max(1, idle))
        return base_config(SPLIT_PHI, rows, columns, chip).replace(k_splits=splits)

    def space(self, workload: Workload, chip: Chip) -> list[Config]:
        default = self.default(workload, chip)
        tile_rows = powers_of_two(_MATRIX_SIDE, max(_MATRIX_SIDE, min(128, workload.rows)))
        tile_columns = powers_of_two(min(64, default.tile_columns), min(512, 2 * default.tile_columns))
        counts = powers_of_two(1, _MAX_SPLITS)
        if chip.is_ascend:
            tile_rows += [rows for rows in (48, 96) if rows < workload.rows]
            tile_columns += [columns for columns in (192, 384) if columns < workload.width]
            counts += _MORE_SPLITS
        extent, tiles = workload.number("hc_mult") * workload.width, [default]
        for rows, columns, splits in product(tile_rows, tile_columns, counts):
            tasks = cdiv(workload.rows, rows) * splits
            if splits > 1 and (splits > cdiv(extent, columns) or tasks > 4 * chip.vector_cores):
                continue
            tile = default.replace(BT=rows, BLOCK_N=columns, k_splits=splits)
            if rows * columns <= 16384:
                tiles.append(tile.replace(variant="m_k_split" if splits > 1 else "m_split"))
            # A 950's compilers fail on two matrix products in one loop.
            if chip.family != "950" and columns >= default.tile_columns // 2:
                tiles.append(tile.replace(variant=SPLIT_PHI))
        return list(dict.fromkeys([default, *with_options(tiles, chip)]))

    def check(self, workload: Workload, config: Config, chip: Chip) -> None:
        check_tile(config, chip)
        splits = _splits(config)
        if splits > 1024:
            raise InputError(f"k_splits must be at most 1024, not {splits}")
        if not chip.is_ascend and next_power_of_two(splits) != splits:
            raise InputError(f"k_splits must be a power of two on {chip.name}, not {splits}")

    def launches(self, workload: Workload, config: Config, chip: Chip) -> list[Launch]:
        streams, splits, in_terms = workload.number("hc_mult"), _splits(config), config.variant == SPLIT_PHI
        gates = _gate_count(streams)
        values = {
            "M": workload.rows,
            "N": workload.width,
            "K": streams * workload.width,
            "STREAMS": streams,
            "ITERATIONS": workload.number("num_iters"),
            "GATES": gates,
            "GATE_BLOCK": next_power_of_two(gates),
            "PADDED": _product_columns(workload, config),
            "TERMS": 2 * gates if chip.is_ascend else _product_columns(workload, config),
            "LOW": gates if in_terms else 0,
            "SQUARES_STEP": _squares_step(config),
            "SPLITS": splits,
            **_mix_tiles(workload, splits, chip),
        }
        # A program with a matrix product takes a cube core and both of its vector cores.
        cubes = replace(chip, vector_cores=min(chip.vector_cores, chip.cube_cores or chip.vector_cores))
        kernel = mhc_project_terms_kernel if in_terms else mhc_project_kernel
        project = launch(kernel, cdiv(workload.rows, config.tile_rows) * splits, config, cubes, **values)
        if chip.family == "950":
            # There, compiler 1.1.0 crashes as it divides the work between those two.
            project = replace(project, options={**project.options, "enable_auto_bind_sub_block": False})
        tasks = cdiv(workload.rows, values["MIX_BT"]) * values["lanes"]
        mix = launch(mhc_mix_kernel, tasks, config, chip, **values)
        if not in_terms:
            return [project, mix]
        size = gates * values["K"]
        split = launch(
            mhc_split_phi_kernel, cdiv(size, _PHI_BLOCK), config, chip, SIZE=size, BLOCK=_PHI_BLOCK
        )
        return [split, project, mix]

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
    """`x` is [B, S, hc_mult, c] or [T, hc_mult, c]. Returns `OUTPUTS`; the last five need `need_backward`.

        pre, post, res = alpha * (x @ phi.T) / rms(x) + bias
        h_pre = sigmoid(pre) + hc_eps;  h_post = 2 * sigmoid(post)
        h_res = sinkhorn(res);  hin = sum(h_pre * x)

    `num_iters` is at most 1000. Slot k of `sum_out` is the divisor of step k, which includes `hc_eps` except
    in slot 0. The vendor's versions disagree on that, and project in HF32, so do not compare `sum_out` or
    `norm_out` strictly with a device.
    """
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
