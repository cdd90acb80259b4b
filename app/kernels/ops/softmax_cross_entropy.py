"""Cross entropy against a distribution over the classes, with its gradient.

loss = -sum(labels * log_softmax(logits));  backprop = softmax(logits) - labels
"""

import torch
import triton
import triton.language as tl

from ...core.chips import Chip
from ...core.workload import Workload
from ..arguments import expect
from ..calling import call_flattened, workload_of
from ..families.cross_entropy import CrossEntropy, checked_logits
from ..operator import VendorCall
from ..steps.exponentials import NEGATIVE_INFINITY, row_exponentials
from ..tensors import Tensors, TensorSpec, activation
from ..tiles import first_row, largest, load_tile, row_step, store_rows, store_tile
from ..tiling import COLUMN_LOOP, Footprint


@triton.jit
def _weighted_sum(
    labels: tl.tensor, surprises: tl.tensor, cols: tl.tensor, N: tl.constexpr, RAGGED: tl.constexpr
) -> tl.tensor:
    terms = labels * surprises
    if RAGGED:
        # Padding is 0 times infinity.
        terms = tl.where(cols.to(tl.float32)[None, :] < N, terms, 0.0)
    return tl.sum(terms, 1)


@triton.jit(do_not_specialize=["M"])
def cross_entropy_whole_row_kernel(
    logits_ptr: tl.tensor, logits_stride: tl.tensor, labels_ptr: tl.tensor, labels_stride: tl.tensor,
    loss_ptr: tl.tensor, backprop_ptr: tl.tensor, M: tl.tensor,
    N: tl.constexpr, BT: tl.constexpr, BLOCK_N: tl.constexpr, RAGGED: tl.constexpr,
) -> None:  # fmt: skip
    cols = tl.arange(0, BLOCK_N)
    for start in range(first_row(BT), M, row_step(BT)):
        rows = start + tl.arange(0, BT)
        x = load_tile(logits_ptr, logits_stride, rows, M, cols, N, RAGGED, NEGATIVE_INFINITY)
        labels = load_tile(labels_ptr, labels_stride, rows, M, cols, N, RAGGED)
        shifted = x - largest(x, 1)[:, None]
        exponentials = tl.exp(shifted)
        total = tl.sum(exponentials, 1)
        store_tile(backprop_ptr, N, rows, M, cols, N, RAGGED, exponentials * (1.0 / total)[:, None] - labels)
        store_rows(
            loss_ptr, rows, M, _weighted_sum(labels, tl.log(total)[:, None] - shifted, cols, N, RAGGED)
        )


@triton.jit(do_not_specialize=["M"])
def cross_entropy_column_loop_kernel(
    logits_ptr: tl.tensor, logits_stride: tl.tensor, labels_ptr: tl.tensor, labels_stride: tl.tensor,
    loss_ptr: tl.tensor, backprop_ptr: tl.tensor, M: tl.tensor,
    N: tl.constexpr, BT: tl.constexpr, BLOCK_N: tl.constexpr, RAGGED: tl.constexpr,
) -> None:  # fmt: skip
    for start in range(first_row(BT), M, row_step(BT)):
        rows = start + tl.arange(0, BT)
        peak, total = row_exponentials(logits_ptr, logits_stride, rows, M, N, BT, BLOCK_N, RAGGED)
        log_total = tl.log(total)
        loss = tl.zeros((BT,), tl.float32)
        for column in range(0, N, BLOCK_N):
            cols = column + tl.arange(0, BLOCK_N)
            x = load_tile(logits_ptr, logits_stride, rows, M, cols, N, RAGGED, NEGATIVE_INFINITY)
            labels = load_tile(labels_ptr, labels_stride, rows, M, cols, N, RAGGED)
            log_p = (x - peak[:, None]) - log_total[:, None]
            loss -= _weighted_sum(labels, log_p, cols, N, RAGGED)
            store_tile(backprop_ptr, N, rows, M, cols, N, RAGGED, tl.exp(log_p) - labels)
        store_rows(loss_ptr, rows, M, loss)


class SoftmaxCrossEntropy(CrossEntropy):
    kernels = cross_entropy_whole_row_kernel, cross_entropy_column_loop_kernel

    def inputs(self, workload: Workload) -> dict[str, TensorSpec]:
        return {"logits": activation(workload, mean=-2, std=2), "labels": activation(workload, std=2)}

    def make_inputs(self, workload: Workload, seed: int) -> dict[str, torch.Tensor]:
        inputs = super().make_inputs(workload, seed)
        return {**inputs, "labels": inputs["labels"].softmax(1)}

    def footprint(self, workload: Workload, variant: str) -> Footprint:
        if variant == COLUMN_LOOP and workload.dtype != "fp32":
            return Footprint(element=17, column=4.25, row=192, padding=15)
        return Footprint(element=32 if workload.dtype == "fp32" else 28, column=4.25, row=192, padding=4)

    def reference(self, workload: Workload, inputs: Tensors, rows: range) -> dict[str, torch.Tensor]:
        log_p, labels = inputs["logits"].log_softmax(1), inputs["labels"]
        return {"loss": -(labels * log_p).sum(1), "backprop": log_p.exp() - labels}

    def vendor_call(self, workload: Workload, inputs: Tensors, chip: Chip) -> VendorCall | None:
        logits, labels = inputs["logits"], inputs["labels"]
        if logits.device.type == "npu":
            if chip.family == "950":
                return None  # The call is on the legacy operator path, which a 950 switches off.
            # The vendor's kernel writes both outputs, though this call returns only the loss.
            return lambda: torch.ops.npu.npu_softmax_cross_entropy_with_logits(logits, labels)
        cross_entropy = torch.nn.functional.cross_entropy
        return lambda: (cross_entropy(logits, labels, reduction="none"), logits.softmax(1) - labels)


def softmax_cross_entropy(logits: torch.Tensor, labels: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
    """The loss of each row of [M, C] logits, and softmax - labels: its gradient if the labels sum to 1.

    The labels are neither broadcast nor renormalised. A -inf logit with a label of 0 gives a NaN loss.
    """
    dtype, rows, classes = checked_logits(logits)
    expect("labels", labels, logits.shape, (dtype,))
    workload = workload_of("softmax_cross_entropy", dtype, rows, classes)
    out = call_flattened(workload, {"logits": logits, "labels": labels})
    return out["loss"], out["backprop"]
