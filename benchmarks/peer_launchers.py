"""Calls other projects' Ascend norms and softmaxes as their users do, and compares them with PyTorch.

`check_peers.py` runs this program under `tiletune check --run`.
`tune_peers.py` runs it with `--forward`. Each result is "ok", or what went wrong.
"""

import argparse
import json
import math
import traceback
from collections.abc import Callable, Sequence
from functools import partial
from importlib import import_module
from pathlib import Path
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

EPS, GROUPS, CHANNELS = 1e-5, 2, 4
Formula = Callable[..., Tensor]
Case = tuple[Sequence[tuple[int, ...]], Formula, Formula]
"""The shapes of the inputs, their launcher, and PyTorch's formula."""


def liger(name: str) -> Any:
    return getattr(import_module("liger_kernel.ops.backends._ascend.ops"), f"Liger{name}Function").apply


def fla(name: str) -> Any:
    return import_module(f"fla.{name}")


def gems() -> Any:
    return import_module("flag_gems")


def rms(x: Tensor, weight: Tensor | None = None) -> Tensor:
    return functional.rms_norm(x, x.shape[-1:], weight, EPS)


def layer(x: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
    return functional.layer_norm(x, x.shape[-1:], weight, bias, EPS)


def group(x: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
    return functional.group_norm(x, GROUPS, weight, bias, EPS)


def labels(x: Tensor) -> Tensor:
    return torch.arange(len(x), device="npu") * 7 % x.shape[1]


def loss(x: Tensor, **options: Any) -> Tensor:
    return functional.cross_entropy(x, labels(x), **options)


def ramp(x: Tensor) -> Tensor:
    return torch.linspace(0.5, 1.5, x.shape[1], device="npu")


def sparsemax(x: Tensor) -> Tensor:
    counts = torch.arange(1, x.shape[1] + 1, device="npu")
    thresholds = (x.sort(descending=True).values.cumsum(1) - 1) / counts
    return (x - thresholds.max(1, keepdim=True).values).relu()


def mixed_residuals(stack: Tensor, query: Tensor, weight: Tensor) -> Tensor:
    return ((rms(stack, weight) @ query).softmax(0)[..., None] * stack).sum(0)


def paired(forward: Callable[..., Any], backward: Callable[..., Any]) -> Formula:
    """For launchers that leave it to their caller to join them. `backward` gets dy, inputs and outputs."""

    class Pair(torch.autograd.Function):
        @staticmethod
        def forward(ctx: Any, *inputs: Tensor) -> Any:
            outputs = forward(*inputs)
            ctx.kept = (*inputs, *(outputs if isinstance(outputs, tuple) else [outputs]))
            return ctx.kept[len(inputs)].clone()

        @staticmethod
        def backward(ctx: Any, *gradients: Tensor) -> Any:
            return backward(*gradients, *ctx.kept)

    return Pair.apply


def gems_softmax(name: str) -> Formula:
    return paired(
        lambda x: getattr(gems(), name)(x, 1),
        lambda dy, x, y: getattr(gems(), f"{name}_backward")(dy, y, 1, dy.dtype),
    )


def cases(rows: int, width: int) -> dict[str, Case]:
    row, vector = (rows, width), (width,)
    image = [(rows, CHANNELS, width // CHANNELS), (CHANNELS,), (CHANNELS,)]
    residuals = [(3, rows, width), vector, vector]
    softmax, log_softmax = partial(torch.softmax, dim=1), partial(torch.log_softmax, dim=1)
    mhc = partial(import_module, "liger_kernel.ops.backends._ascend.ops.mhc")
    found: dict[str, Case] = {
        "liger.rms_norm": ([row, vector], lambda x, w: liger("RMSNorm")(x, w, EPS), rms),
        "liger.fused_add_rms_norm": (
            [row, row, vector],
            lambda x, r, w: liger("FusedAddRMSNorm")(x, r, w, EPS)[0],
            lambda x, r, w: rms(x + r, w),
        ),
        "liger.layer_norm": ([row, vector, vector], lambda *t: liger("LayerNorm")(*t, EPS), layer),
        "liger.group_norm": (image, lambda *t: liger("GroupNorm")(*t, CHANNELS, GROUPS, EPS), group),
        "liger.poly_norm": (
            [row, (3,), ()],
            lambda x, w, b: liger("PolyNorm")(x, w, b, EPS),
            lambda x, w, b: w[0] * rms(x**3) + w[1] * rms(x**2) + w[2] * rms(x) + b,
        ),
        "liger.dyt": (
            [row, (1,), vector, vector],
            lambda *t: liger("DyT")(*t),
            lambda x, alpha, gamma, beta: gamma * (alpha * x).tanh() + beta,
        ),
        "liger.mhc_norm": (
            [row, (width, 24)],
            paired(lambda *t: mhc().mhc_mm_norm_fwd(*t, EPS), lambda dy, *t: mhc().mhc_mm_norm_bwd(*t, dy)),
            lambda x, phi: rms(x) @ phi,
        ),
        "liger.attn_res": (
            residuals,
            lambda v, q, w: liger("AttnRes")(v, q / width**0.5, w, EPS),
            lambda v, q, w: mixed_residuals(v, q / width**0.5, w),
        ),
        "liger.softmax": ([row], lambda x: liger("Softmax")(x), softmax),
        "liger.sparsemax": ([row], lambda x: liger("Sparsemax")(x.float(), -1), sparsemax),
        "liger.cross_entropy": ([row], lambda x: liger("CrossEntropy")(x, labels(x), None)[0], loss),
        "liger.weighted_cross_entropy": (
            [row],
            lambda x: liger("CrossEntropy")(x, labels(x), ramp(x))[0],
            lambda x: loss(x, weight=ramp(x)),
        ),
        "fla.layer_norm": (
            [row, vector, vector],
            lambda *t: fla("modules.norm.layernorm").layer_norm(*t, eps=EPS),
            layer,
        ),
        "fla.rms_norm": (
            [row, vector, row],
            lambda x, w, r: fla("modules.norm.layernorm").rms_norm(x, w, None, r, eps=EPS),
            lambda x, w, r: rms(x + r, w),
        ),
        "fla.group_norm": (
            [row, vector, vector],
            lambda *t: fla("modules.norm.layernorm").group_norm(*t, eps=EPS, num_groups=GROUPS),
            lambda x, w, b: functional.group_norm(x, GROUPS, w, b, EPS),
        ),
        "fla.layer_norm_gated": (
            [row, row, vector, vector],
            lambda *t: fla("modules.norm.fused_norm_gate").layer_norm_gated(*t, eps=EPS),
            lambda x, gate, w, b: layer(x, w, b) * functional.silu(gate),
        ),
        "fla.l2norm": ([row], lambda x: fla("modules.norm.l2norm").l2norm(x), functional.normalize),
        "fla.attnres": (
            residuals,
            lambda v, q, w: fla("ops.attnres").fused_attnres(q, v.unbind(), w, w, EPS, width**-0.5),
            lambda v, q, w: rms(mixed_residuals(v, q / width**0.5, w), w),
        ),
        "fla.cross_entropy": (
            [row],
            lambda x: fla("modules.fused_cross_entropy").cross_entropy_loss(x, labels(x))[0].mean(),
            loss,
        ),
        "gems.rms_norm": ([row, vector], lambda x, w: gems().rms_norm(x, vector, w, EPS), rms),
        "gems.fused_add_rms_norm": (
            [row, row, vector],
            lambda x, r, w: gems().fused_add_rms_norm(x.detach(), r.detach(), vector, w.detach(), EPS)[0],
            lambda x, r, w: rms(x + r, w),
        ),
        "gems.skip_layer_norm": (
            [row, row, vector, vector],
            lambda x, r, w, b: gems().skip_layer_norm(x, r, vector, w, b, EPS).detach(),
            lambda x, r, w, b: layer(x + r, w, b),
        ),
        "gems.group_norm": (
            image,
            paired(
                lambda x, w, b: gems().group_norm(x, w, b, *x.shape, GROUPS, EPS),
                lambda dy, x, w, b, y, *moments: gems().group_norm_backward(
                    dy, x, *moments, w, *x.shape, GROUPS, [True] * 3
                ),
            ),
            group,
        ),
        "gems.softmax": ([row], gems_softmax("softmax"), softmax),
        "gems.softmax_of_a_middle_axis": (image[:1], gems_softmax("softmax"), softmax),
        # Its tiles are at most eight columns wide, so long rows take minutes to interpret.
        "gems.log_softmax": ([(rows, min(width, 256))], gems_softmax("log_softmax"), log_softmax),
        "gems.cross_entropy": ([row], lambda x: gems().cross_entropy_loss(x, labels(x)), loss),
        "gems.smoothed_cross_entropy": (
            [row],
            lambda x: gems().cross_entropy_loss(x, labels(x), label_smoothing=0.1),
            partial(loss, label_smoothing=0.1),
        ),
        "gems.cross_entropy_of_probabilities": (
            [row],
            lambda x: gems().cross_entropy_loss(x, ramp(x).repeat(rows, 1) / width),
            lambda x: functional.cross_entropy(x, ramp(x).repeat(rows, 1) / width),
        ),
    }
    for order in (2, 1, 0, math.inf, -math.inf):
        # The norm of a whole tensor takes one element at a time, which is slow to interpret.
        for name, shape, axes in (("rows", row, [1]), ("all", (2, 128), None)):
            found[f"gems.vector_norm({order}, {name})"] = (
                [shape],
                partial(lambda x, **options: gems().vector_norm(x.detach(), **options), ord=order, dim=axes),
                partial(torch.linalg.vector_norm, ord=order, dim=axes),
            )
    return found


def compare(shapes: Sequence[tuple[int, ...]], launcher: Formula, formula: Formula, backward: bool) -> None:
    torch.manual_seed(0)
    inputs = [
        torch.randn(shape, dtype=torch.bfloat16, device="npu", requires_grad=backward) for shape in shapes
    ]
    exact = [one.detach().float().requires_grad_() for one in inputs]
    expected, actual = formula(*exact), launcher(*(one.clone() for one in inputs))
    pairs: list[tuple[Any, Any]] = [(actual.detach().clone(), expected)]
    if actual.requires_grad:
        dy = torch.randn_like(actual)
        torch.autograd.backward([expected, actual], [dy.float(), dy])
        pairs += [(ours.grad, theirs.grad) for ours, theirs in zip(inputs, exact, strict=True)]
    for ours, theirs in pairs:
        torch.testing.assert_close(ours.float(), theirs, rtol=0, atol=0.02 * theirs.abs().max().item())


def main(file: str, shapes: str, names: list[str], forward: bool) -> None:
    import_module("torch_npu")
    results, beginnings = {}, tuple(set(names) - cases(1, 1).keys())
    for shape in shapes.split(","):
        for name, case in cases(*map(int, shape.split("x"))).items():
            if name in names or name.startswith(beginnings if names else ""):
                try:
                    compare(*case, backward=not forward)
                    results[f"{name} {shape}"] = "ok"
                except Exception as error:
                    traceback.print_exc()
                    results[f"{name} {shape}"] = f"{type(error).__name__}: {error}"
                Path(file).write_text(json.dumps(results, indent=1))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file", help="Where to write the results, as JSON.")
    parser.add_argument("shapes", help="ROWSxWIDTH,...")
    parser.add_argument("names", nargs="*", help="Only the calls with these names, or with these beginnings.")
    parser.add_argument("--forward", action="store_true", help="Leave out the backward pass.")
    main(**vars(parser.parse_args()))
