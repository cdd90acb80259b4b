"""The backward passes that run kernels, and the table of the operators that have derivatives.

Each serves the usual first derivative, and leaves any other to the formula.
"""

from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import silu

from ... import kernels
from . import formulas
from .context import is_first_order
from .derivatives import Derivatives, Function, Gradients, Saved


def _rms_norm_backward(saved: Saved, dy: Tensor | None, drstd: Tensor | None) -> Gradients:
    call = saved.arguments
    vendor = call.pop("vendor", "never")
    if dy is None or not is_first_order(dy, drstd):
        return saved.through(formulas.rms_norm, dy, drstd)
    gain = formulas.gain(call["gamma"], call["unit_offset"])
    dx, dgamma = kernels.rms_norm_grad(dy, call["x"], saved.outputs[0], gain, vendor=vendor)
    return {"x": dx, "gamma": dgamma, "bias": _summed(dy, gain.ndim) if "bias" in saved.needs else None}


def _summed(dy: Tensor, kept_axes: int) -> Tensor:
    return dy[None].sum([*range(dy.ndim + 1 - kept_axes)], dtype=torch.float32)


def _add_rms_norm_backward(
    saved: Saved, dy: Tensor | None, drstd: Tensor | None, dsum: Tensor | None
) -> Gradients:
    found: dict[str, Any] = {}
    if dy is not None or drstd is not None:
        rstd, x = saved.outputs
        needs = ["x", *(name for name in saved.needs if name not in ("x1", "x2"))]
        found.update(_rms_norm_backward(Saved(saved.arguments | {"x": x}, [rstd], needs), dy, drstd))
    dx = dsum if not found else found["x"] if dsum is None else found["x"] + dsum
    return found | {"x1": dx, "x2": dx}


def _layer_norm_backward(saved: Saved, dy: Tensor | None, *dstatistics: Tensor | None) -> Gradients:
    call, names = saved.arguments, ("x", "weight", "bias")
    x, weight, bias, vendor = call["x"], call["weight"], call["bias"], call.pop("vendor")
    axes = formulas.count_axes(call["normalized_shape"])
    # The kernel knows only parameters of the normalised shape.
    is_usual = all(one is None or one.ndim == axes for one in (weight, bias))
    if not (is_usual and is_first_order(dy, *dstatistics)):
        return saved.through(formulas.layer_norm, dy, *dstatistics)
    if weight is None and bias is not None:
        weight = torch.ones_like(bias)  # The bias's gradient takes its shape and dtype from this.
    mask = [name in saved.needs for name in names]
    found = kernels.layer_norm_grad(dy, x, *saved.outputs, weight, output_mask=mask, vendor=vendor)
    return dict(zip(names, found, strict=True))


def _gated_norm_backward(saved: Saved, dy: Tensor | None, *dstatistics: Tensor | None) -> Gradients:
    call = saved.arguments
    if dy is None or call["ngroups"] > 1 or not is_first_order(dy, *dstatistics):
        return saved.through(formulas.layer_norm_fwd_1pass, dy, *dstatistics)
    x, z, weight = call["x"], call["z"], call["weight"]
    gates_input, gates_output = (z is not None and call["norm_before_gate"] == flag for flag in (False, True))
    gate = x if z is None else silu(z)
    inner, dnorm = x * gate if gates_input else x, dy * gate if gates_output else dy
    mean, rstd = (None if one is None else one[0] for one in saved.outputs)
    if mean is None:
        dx, dweight = kernels.rms_norm_grad(dnorm, inner, rstd, weight)
        dbias = _summed(dnorm, 1) if "bias" in saved.needs else None
    else:
        mask = [True, "weight" in saved.needs, "bias" in saved.needs]
        dx, dweight, dbias = kernels.layer_norm_grad(dnorm, inner, mean, rstd, weight, output_mask=mask)
    found = {"x": dx * gate if gates_input else dx, "weight": dweight, "bias": dbias}
    if "z" in saved.needs:
        dgate = dx * x if gates_input else dy * kernels.layer_norm_fwd_1pass(**call | {"z": None})[0]
        found["z"] = torch.ops.aten.silu_backward(dgate, z)
    return found


def _softmax_backward(saved: Saved, dy: Tensor, log: bool) -> Gradients:
    run = kernels.softmax_grad if is_first_order(dy) else formulas.softmax_grad
    return {"x": run(saved.outputs[0], dy, saved.arguments["dim"], log=log)}


def _sparse_cross_entropy_backward(saved: Saved, dloss: Tensor | None, dbackprop: Tensor | None) -> Gradients:
    """From `backprop`, so that the logits can be freed. A second derivative comes back as its gradient."""
    (backprop,) = saved.outputs
    if backprop.dtype == torch.float16:  # Its small values became 0 before a loss scale could save them.
        return saved.through(formulas.sparse_softmax_cross_entropy, dloss, dbackprop)
    dx = None if dloss is None else backprop * dloss[:, None]
    if dbackprop is not None:
        p = backprop + formulas.one_hot(saved.arguments["labels"], backprop.shape[1])
        through_softmax = formulas.softmax_grad(p, dbackprop, 1)
        dx = through_softmax if dx is None else dx + through_softmax
    return {"logits": dx}


def _reads_logits(name: str, tensor: Tensor) -> bool:
    return name != "logits" or tensor.dtype == torch.float16


def _from_output(formula: Function, backward: Function) -> Derivatives:
    return Derivatives(formula, backward, keeps=(0,), reads=lambda *_: False)


DERIVATIVES = {
    "rms_norm": Derivatives(formulas.rms_norm, _rms_norm_backward, keeps=(1,)),
    "add_rms_norm": Derivatives(
        formulas.add_rms_norm, _add_rms_norm_backward, (1, 2), lambda name, _: name not in ("x1", "x2")
    ),
    "layer_norm": Derivatives(formulas.layer_norm, _layer_norm_backward, keeps=(1, 2)),
    "layer_norm_fwd_1pass": Derivatives(formulas.layer_norm_fwd_1pass, _gated_norm_backward, keeps=(1, 2)),
    "ada_layer_norm": Derivatives(formulas.ada_layer_norm),
    "softmax": _from_output(formulas.softmax, partial(_softmax_backward, log=False)),
    "log_softmax": _from_output(formulas.log_softmax, partial(_softmax_backward, log=True)),
    "softmax_grad": Derivatives(formulas.softmax_grad),
    "softmax_cross_entropy": Derivatives(formulas.softmax_cross_entropy),
    "sparse_softmax_cross_entropy": Derivatives(
        formulas.sparse_softmax_cross_entropy, _sparse_cross_entropy_backward, (1,), _reads_logits
    ),
    "nll_loss": Derivatives(formulas.nll_loss),
}
"""The backward pass of any other operator raises."""
