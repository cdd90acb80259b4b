import torch

from tests.support.operator_cases import Case
from tiletune import kernels


def forward(op, attrs):
    return Case(
        op,
        lambda w, t: {"y": getattr(kernels, op)(t["x"], 1)},
        attrs,
        lambda w, t: {"y": getattr(torch, op)(t["x"], 1)},
        rows=5 if attrs else 11,
    )


def backward(attrs):
    aten, log = torch.ops.aten, attrs.get("log", False)
    pytorch = aten._log_softmax_backward_data if log else aten._softmax_backward_data
    return Case(
        "softmax_grad",
        lambda w, t: {"dx": kernels.softmax_grad(t["y"], t["dy"], 1, log=log)},
        attrs,
        lambda w, t: {"dx": pytorch(t["dy"], t["y"], 1, torch.float64)},
        rows=5,
    )


CASES = [
    forward("softmax", {}),
    forward("softmax", {"inner": 19}),
    forward("log_softmax", {"inner": 3}),
    forward("log_softmax", {}),
    backward({}),
    backward({"inner": 19}),
    backward({"log": True}),
]
