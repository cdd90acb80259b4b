"""Negative log-likelihood: loss = -weight[target] * x[target], summed or divided by the total weight.

It reads one element per target, so a tile is BT x BLOCK_N targets in a run.
"""

import math
from functools import partial
from typing import ClassVar

import torch
import triton
import triton.language as tl

from ...core.catalogue.losses import TARGET_DTYPES
from ...core.chips import Chip
from ...core.config import Config
from ...core.errors import InputError, quoted
from ...core.integers import cdiv, next_power_of_two, powers_of_two, round_up
from ...core.values import DTYPE_BYTES
from ...core.workload import Workload
from ..arguments import dtype_of, expect, parameters_dtype
from ..calling import call_flattened, workload_of
from ..families.axis import axis_tensor
from ..families.cross_entropy import random_labels, unit_weights
from ..launch import Launch, launch
from ..operator import Operator, VendorCall
from ..steps.labels import nearest_class, nearest_index
from ..tensors import Tensors, TensorSpec, optional, parameter
from ..tiles import first_row, load_rows, row_step, store_rows
from ..tiling import base_config, check_tile, with_options

ONE_PROGRAM = "one_program"
PARTIAL_SUMS = "partial_sums"

_SMALLEST_TILE = 8
_LARGEST_TILE = 512
_ONE_PROGRAM_TARGETS = 16
"""Up to here, a second launch costs more than one core's gather."""
_GPU_ONE_PROGRAM_TARGETS = 4096
_SUM_BLOCK = 256
REDUCTIONS = ("none", "mean", "sum")
"""In the order of ATen's codes."""


@triton.jit
def _store_totals(
    loss_ptr: tl.tensor, total_weight_ptr: tl.tensor, losses: tl.tensor, weights: tl.tensor,
    REDUCTION: tl.constexpr,
) -> None:  # fmt: skip
    """Sum two vectors into the outputs."""
    first = tl.arange(0, 1)
    weight = tl.sum(weights[None, :], 1)
    tl.store(total_weight_ptr + first, weight.to(total_weight_ptr.dtype.element_ty))
    if REDUCTION != "none":
        loss = tl.sum(losses[None, :], 1)
        if REDUCTION == "mean":
            loss = loss / weight
        tl.store(loss_ptr + first, loss.to(loss_ptr.dtype.element_ty))


@triton.jit(do_not_specialize=["TARGETS"])
def nll_loss_gather_kernel(
    x_ptr: tl.tensor, x_stride: tl.tensor, target_ptr: tl.tensor, weight_ptr: tl.tensor,
    loss_ptr: tl.tensor, total_weight_ptr: tl.tensor, losses_ptr: tl.tensor, weights_ptr: tl.tensor,
    TARGETS: tl.tensor, INNER: tl.tensor, ignore_index: tl.tensor,
    N: tl.constexpr, TILE: tl.constexpr, REDUCTION: tl.constexpr,
) -> None:  # fmt: skip
    losses = tl.zeros((TILE,), tl.float32)
    weights = tl.zeros((TILE,), tl.float32)
    for start in range(first_row(TILE), TARGETS, row_step(TILE)):
        items = start + tl.arange(0, TILE)
        target = load_rows(target_ptr, items, TARGETS)
        nearest = nearest_class(target, N)
        classes, places = nearest.to(tl.int32), nearest_index(items, TARGETS)
        offsets = (places // INNER).to(tl.int64) * x_stride + classes.to(tl.int64) * INNER + places % INNER
        picked = tl.load(x_ptr + offsets).to(tl.float32)
        weight = tl.where(nearest == target, 1.0, 0.0)
        if weight_ptr is not None:
            weight = tl.where(nearest == target, tl.load(weight_ptr + classes).to(tl.float32), 0.0)
        present = tl.arange(0, TILE).to(tl.float32) < (TARGETS - start).to(tl.float32)
        counted = present & (target != ignore_index)
        loss = tl.where(counted, tl.where(nearest == target, -weight * picked, float("nan")), 0.0)
        weights += tl.where(counted, weight, 0.0)
        if REDUCTION == "none":
            store_rows(loss_ptr, items, TARGETS, loss)
        else:
            losses += loss
    if weights_ptr is None:
        _store_totals(loss_ptr, total_weight_ptr, losses, weights, REDUCTION)
    else:
        _store_totals(losses_ptr + tl.program_id(0), weights_ptr + tl.program_id(0), losses, weights, "sum")


@triton.jit(do_not_specialize=["PROGRAMS"])
def nll_loss_sum_kernel(
    losses_ptr: tl.tensor, weights_ptr: tl.tensor, loss_ptr: tl.tensor, total_weight_ptr: tl.tensor,
    PROGRAMS: tl.tensor, BLOCK: tl.constexpr, REDUCTION: tl.constexpr,
) -> None:  # fmt: skip
    losses = tl.zeros((BLOCK,), tl.float32)
    weights = tl.zeros((BLOCK,), tl.float32)
    for start in range(0, PROGRAMS, BLOCK):
        programs = start + tl.arange(0, BLOCK)
        losses += load_rows(losses_ptr, programs, PROGRAMS)
        weights += load_rows(weights_ptr, programs, PROGRAMS)
    _store_totals(loss_ptr, total_weight_ptr, losses, weights, REDUCTION)


class NllLoss(Operator):
    scalars: ClassVar = {"ignore_index": -100.0}

    def inputs(self, workload: Workload) -> dict[str, TensorSpec]:
        weight = parameter(workload.width, workload.text("param_dtype"), mean=1)
        target = _per_target(workload, workload.text("target_dtype"))
        return {"x": axis_tensor(workload, mean=-4), "target": target, **optional(workload, weight=weight)}

    def outputs(self, workload: Workload) -> dict[str, TensorSpec]:
        scalar = TensorSpec((), workload.dtype, row_axis=None)
        reduced = workload.text("reduction") != "none"
        return {"loss": scalar if reduced else _per_target(workload, workload.dtype), "total_weight": scalar}

    def workspaces(self, workload: Workload, config: Config, chip: Chip) -> dict[str, TensorSpec]:
        if config.variant == ONE_PROGRAM:
            return {}
        programs = self.launches(workload, config, chip)[0].grid
        return dict.fromkeys(("losses", "weights"), TensorSpec((programs,), "fp32", row_axis=None))

    def make_inputs(self, workload: Workload, seed: int) -> dict[str, torch.Tensor]:
        target = random_labels(self.inputs(workload)["target"], workload.width, seed)
        if target.dtype.is_signed:
            target.view(-1)[3::7] = int(self.scalars["ignore_index"])
        return {**super().make_inputs(workload, seed), "target": target}

    def empty_outputs(self, workload: Workload, device: torch.device) -> dict[str, torch.Tensor]:
        outputs = super().empty_outputs(workload, device)
        if workload.text("reduction") == "mean":
            outputs["loss"].fill_(math.nan)
        return outputs

    def min_bytes(self, workload: Workload) -> int:
        """Only the elements that the targets name are read."""
        specs = {**self.inputs(workload), **self.outputs(workload)}
        gathered = [specs.pop(name) for name in ("x", "weight") if name in specs]
        return sum(spec.nbytes for spec in specs.values()) + sum(
            min(spec.nbytes, _targets(workload) * DTYPE_BYTES[spec.dtype]) for spec in gathered
        )

    def launches(self, workload: Workload, config: Config, chip: Chip) -> list[Launch]:
        targets, tile = _targets(workload), config.tile_rows * config.tile_columns
        reduction, alone = workload.text("reduction"), config.variant == ONE_PROGRAM
        gather = launch(
            nll_loss_gather_kernel, 1 if alone else cdiv(targets, tile), config, chip,
            TARGETS=targets, INNER=workload.number("inner"), N=workload.width, TILE=tile, REDUCTION=reduction,
        )  # fmt: skip
        if alone:
            return [gather]
        values = {"PROGRAMS": gather.grid, "BLOCK": _SUM_BLOCK}
        return [gather, launch(nll_loss_sum_kernel, 1, config, chip, REDUCTION=reduction, **values)]

    def check(self, workload: Workload, config: Config, chip: Chip) -> None:
        check_tile(config, chip)

    def default(self, workload: Workload, chip: Chip) -> Config:
        targets = _targets(workload)
        if targets <= (_ONE_PROGRAM_TARGETS if chip.is_ascend else _GPU_ONE_PROGRAM_TARGETS):
            return _tile(workload, chip, ONE_PROGRAM, next_power_of_two(targets))
        share = cdiv(targets, chip.vector_cores)
        if not chip.is_ascend:
            return _tile(workload, chip, PARTIAL_SUMS, next_power_of_two(share))
        # Ascend gathers a tile's padding too, so there are four sizes to each doubling.
        even = cdiv(share, cdiv(share, _LARGEST_TILE))
        step = max(_SMALLEST_TILE, next_power_of_two(even) // 8)
        return _tile(workload, chip, PARTIAL_SUMS, round_up(even, step))

    def space(self, workload: Workload, chip: Chip) -> list[Config]:
        targets = _targets(workload)
        variants = [PARTIAL_SUMS, ONE_PROGRAM] if targets <= 4 * _GPU_ONE_PROGRAM_TARGETS else [PARTIAL_SUMS]
        sizes = powers_of_two(1, next_power_of_two(targets))
        if chip.is_ascend:
            sizes.append(cdiv(targets, chip.vector_cores))
        tiles = dict.fromkeys(_tile(workload, chip, variant, size) for variant in variants for size in sizes)
        return list(dict.fromkeys([self.default(workload, chip), *with_options(tiles, chip)]))

    def reference(self, workload: Workload, inputs: Tensors, rows: range) -> dict[str, torch.Tensor]:
        """A reduced loss is the chunk's sum, which `merge` divides."""
        target = inputs["target"].long()
        nearest = target.clamp(0, workload.width - 1)
        counted = target != self.scalars["ignore_index"]
        weight = inputs.get("weight", torch.ones(workload.width, dtype=torch.float64))[nearest]
        picked = inputs["x"].gather(1, nearest.unsqueeze(1)).squeeze(1)
        loss = (-weight * picked).where(nearest == target, torch.nan).where(counted, 0)
        return {
            "loss": loss if workload.text("reduction") == "none" else loss.sum(),
            "total_weight": weight[counted & (nearest == target)].sum(),
        }

    def merge(self, workload: Workload, chunks: list[Tensors]) -> dict[str, torch.Tensor]:
        totals = super().merge(workload, chunks)
        if workload.text("reduction") == "mean":
            totals["loss"] = totals["loss"] / totals["total_weight"]
        return totals

    def vendor_call(self, workload: Workload, inputs: Tensors, chip: Chip) -> VendorCall | None:
        # PyTorch takes int64 targets and weights of x's dtype; converting them is left out of its time.
        x, target, weight = inputs["x"], inputs["target"].long(), inputs.get("weight")
        options = (
            unit_weights(x, x.shape[1]) if weight is None else weight.to(x.dtype),
            REDUCTIONS.index(workload.text("reduction")),
            int(self.scalars["ignore_index"]),
        )
        if workload.number("inner") > 1:
            return partial(torch.ops.aten.nll_loss2d_forward, x.unsqueeze(2), target.unsqueeze(1), *options)
        return partial(torch.ops.aten.nll_loss_forward, x, target, *options)


def _targets(workload: Workload) -> int:
    return workload.rows * workload.number("inner")


def _per_target(workload: Workload, dtype: str) -> TensorSpec:
    rows, _, *inner = axis_tensor(workload).shape
    return TensorSpec((rows, *inner), dtype)


def _tile(workload: Workload, chip: Chip, variant: str, targets: int) -> Config:
    targets = min(_LARGEST_TILE, max(_SMALLEST_TILE, targets))
    columns = min(powers_of_two(1, targets)[-1], next_power_of_two(workload.number("inner")))
    return base_config(variant, cdiv(targets, columns), columns, chip)


def nll_loss(
    x: torch.Tensor,
    target: torch.Tensor,
    weight: torch.Tensor | None = None,
    *,
    ignore_index: int = -100,
    reduction: str = "mean",
) -> tuple[torch.Tensor, torch.Tensor]:
    """The loss of log-probabilities [C], [M, C] or [M, C, ...], and the total weight of its targets.

    A target that is neither a class nor `ignore_index` has a NaN loss and no weight.

    `ignore_index` is compared in fp32, so beyond 2^24 its neighbours are ignored too. The total weight is
    also given under `reduction="none"`. Ascend gathers the targets, at most 10^9, on its scalar unit.
    """
    dtype = dtype_of("x", x)
    axis = int(x.ndim > 1)
    if not x.ndim or not x.shape[axis]:
        raise InputError(f"x must have shape [C] or [M, C, ...] with at least one class, not {list(x.shape)}")
    if type(ignore_index) is not int or not -(2**63) <= ignore_index < 2**63:
        raise InputError(f"ignore_index must be a 64-bit integer, not {quoted(ignore_index)}")
    if reduction not in REDUCTIONS:
        raise InputError(f"reduction must be none, mean or sum, not {quoted(reduction)}")
    classes, trailing = x.shape[axis], x.shape[axis + 1 :]
    target_dtype = expect("target", target, (*x.shape[:axis], *trailing), TARGET_DTYPES)
    inner = max(1, math.prod(trailing))
    rows = target.numel() // inner
    workload = workload_of(
        "nll_loss", dtype, rows, classes, reduction=reduction, inner=inner, target_dtype=target_dtype,
        has_weight=weight is not None, param_dtype=parameters_dtype(dtype, (classes,), weight=weight),
    )  # fmt: skip
    inputs = {"x": x, "target": target.contiguous(), "weight": weight}  # Targets are read as one run.
    out = call_flattened(workload, inputs, ignore_index=float(ignore_index))
    return out["loss"].view(target.shape if reduction == "none" else ()), out["total_weight"]
