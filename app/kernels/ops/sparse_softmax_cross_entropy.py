"""Cross entropy against one class per row, with its gradient.

loss = -log_softmax(logits)[label];  backprop = softmax(logits) - onehot(label)
"""

import torch
import triton
import triton.language as tl

from ...core.catalogue.losses import LABEL_DTYPES
from ...core.chips import Chip
from ...core.workload import Workload
from ..arguments import expect
from ..calling import call_flattened, workload_of
from ..families.cross_entropy import CrossEntropy, checked_logits, random_labels, unit_weights
from ..operator import VendorCall
from ..steps.exponentials import NEGATIVE_INFINITY, row_exponentials
from ..steps.labels import nearest_class, nearest_index
from ..tensors import Tensors, TensorSpec, activation, per_row
from ..tiles import first_row, largest, load_rows, load_tile, row_step, store_rows, store_tile
from ..tiling import Footprint


@triton.jit(do_not_specialize=["M"])
def sparse_cross_entropy_whole_row_kernel(
    logits_ptr: tl.tensor, logits_stride: tl.tensor, labels_ptr: tl.tensor,
    loss_ptr: tl.tensor, backprop_ptr: tl.tensor, M: tl.tensor,
    N: tl.constexpr, BT: tl.constexpr, BLOCK_N: tl.constexpr, RAGGED: tl.constexpr,
) -> None:  # fmt: skip
    cols = tl.arange(0, BLOCK_N)
    classes = cols.to(tl.float32)[None, :]
    for start in range(first_row(BT), M, row_step(BT)):
        rows = start + tl.arange(0, BT)
        labels = load_rows(labels_ptr, rows, M)
        x = load_tile(logits_ptr, logits_stride, rows, M, cols, N, RAGGED, NEGATIVE_INFINITY)
        shifted = x - largest(x, 1)[:, None]
        hit = classes == labels[:, None]
        picked = tl.sum(tl.where(hit, shifted, 0.0), 1)
        exponentials = tl.exp(shifted)
        total = tl.sum(exponentials, 1)
        p = exponentials * (1.0 / total)[:, None]
        store_tile(backprop_ptr, N, rows, M, cols, N, RAGGED, p - tl.where(hit, 1.0, 0.0))
        loss = tl.where(nearest_class(labels, N) == labels, tl.log(total) - picked, float("nan"))
        store_rows(loss_ptr, rows, M, loss)


@triton.jit(do_not_specialize=["M"])
def sparse_cross_entropy_column_loop_kernel(
    logits_ptr: tl.tensor, logits_stride: tl.tensor, labels_ptr: tl.tensor,
    loss_ptr: tl.tensor, backprop_ptr: tl.tensor, M: tl.tensor,
    N: tl.constexpr, BT: tl.constexpr, BLOCK_N: tl.constexpr, RAGGED: tl.constexpr,
) -> None:  # fmt: skip
    classes = tl.arange(0, BLOCK_N).to(tl.float32)[None, :]
    for start in range(first_row(BT), M, row_step(BT)):
        rows = start + tl.arange(0, BT)
        labels = load_rows(labels_ptr, rows, M)
        peak, total = row_exponentials(logits_ptr, logits_stride, rows, M, N, BT, BLOCK_N, RAGGED)
        nearest = nearest_class(labels, N)
        offsets = nearest_index(rows, M).to(tl.int64) * logits_stride + nearest.to(tl.int32)
        picked = tl.load(logits_ptr + offsets).to(tl.float32)
        store_rows(
            loss_ptr, rows, M, tl.where(nearest == labels, tl.log(total) - (picked - peak), float("nan"))
        )
        scale = 1.0 / total
        for column in range(0, N, BLOCK_N):
            cols = column + tl.arange(0, BLOCK_N)
            x = load_tile(logits_ptr, logits_stride, rows, M, cols, N, RAGGED, NEGATIVE_INFINITY)
            p = tl.exp(x - peak[:, None]) * scale[:, None]
            onehot = tl.where(classes == (labels - column)[:, None], 1.0, 0.0)
            store_tile(backprop_ptr, N, rows, M, cols, N, RAGGED, p - onehot)


class SparseSoftmaxCrossEntropy(CrossEntropy):
    kernels = sparse_cross_entropy_whole_row_kernel, sparse_cross_entropy_column_loop_kernel

    def inputs(self, workload: Workload) -> dict[str, TensorSpec]:
        labels = per_row(workload, workload.text("label_dtype"))
        return {"logits": activation(workload, mean=-2, std=2), "labels": labels}

    def make_inputs(self, workload: Workload, seed: int) -> dict[str, torch.Tensor]:
        labels = random_labels(self.inputs(workload)["labels"], workload.width, seed)
        return {**super().make_inputs(workload, seed), "labels": labels}

    def footprint(self, workload: Workload, variant: str) -> Footprint:
        return Footprint(element=32 if workload.dtype == "fp32" else 28, column=0.25, row=192)

    def reference(self, workload: Workload, inputs: Tensors, rows: range) -> dict[str, torch.Tensor]:
        log_p = inputs["logits"].log_softmax(1)
        hit = torch.arange(workload.width) == inputs["labels"][:, None]
        loss = (-log_p).where(hit, 0).sum(1).where(hit.any(1), torch.nan)
        return {"loss": loss, "backprop": log_p.exp() - hit.double()}

    def vendor_call(self, workload: Workload, inputs: Tensors, chip: Chip) -> VendorCall | None:
        """No vendor call gives both outputs, so this is PyTorch's loss and its backward pass."""
        logits, labels = inputs["logits"].detach().requires_grad_(), inputs["labels"].long()
        ones, weight = logits.new_ones(workload.rows), unit_weights(logits, workload.width)

        def loss_and_gradient() -> object:
            with torch.enable_grad():
                loss = torch.nn.functional.cross_entropy(logits, labels, weight, reduction="none")
            return loss, *torch.autograd.grad(loss, logits, ones)

        return loss_and_gradient


def sparse_softmax_cross_entropy(
    logits: torch.Tensor, labels: torch.Tensor
) -> tuple[torch.Tensor, torch.Tensor]:
    """The loss of each row of [M, C] logits, and its gradient, softmax - onehot.

    A label outside the classes gives a NaN loss, and the softmax alone as that row's gradient.
    """
    dtype, rows, classes = checked_logits(logits)
    label_dtype = expect("labels", labels, (rows,), LABEL_DTYPES)
    workload = workload_of("sparse_softmax_cross_entropy", dtype, rows, classes, label_dtype=label_dtype)
    out = call_flattened(workload, {"logits": logits, "labels": labels})
    return out["loss"], out["backprop"]
