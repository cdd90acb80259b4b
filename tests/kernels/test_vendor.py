"""Vendor calls that a host lacks, and what is made ahead of the timing."""

import importlib

import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode

from tiletune.core.chips import find_chip
from tiletune.core.workload import Workload
from tiletune.kernels.families.vendor import if_available
from tiletune.kernels.operator import load_operator

CHIP = find_chip("Ascend910B3")


def raising(error):
    def call():
        raise error

    return lambda: call


@pytest.mark.parametrize(
    "make",
    [
        lambda: None,
        lambda: torch.ops.npu.npu_rms_norm_quant_v2,
        lambda: lambda: torch.ops.npu.npu_rms_norm_quant_v2(),
        lambda: lambda: torch.a_later_function(),
        lambda: importlib.import_module("cann_ops_transformer.ops"),
        raising(NotImplementedError("Could not run 'npu::npu_rms_norm' on this backend")),
        raising(RuntimeError("aclnnX or aclnnXGetWorkspaceSize not in libopapi.so")),
        raising(RuntimeError("current operator npu_x do not have aclnn implementation")),
        raising(RuntimeError("Current CANN version do not support this api")),
    ],
)
def test_a_call_that_the_host_lacks_is_none(make):
    assert if_available(make) is None


@pytest.mark.parametrize(
    ("make", "error"),
    [(raising(RuntimeError("no such dtype")), RuntimeError), (lambda: torch.ones(1).typo, AttributeError)],
)
def test_a_refusal_or_a_bug_is_not_hidden(make, error):
    with pytest.raises(error):
        if_available(make)


def test_a_950_has_no_legacy_call():
    class OnNpu:
        device = type("Device", (), {"type": "npu"})

    workload = Workload.create("softmax_cross_entropy", "fp16", (4, 8))
    operator, inputs = load_operator(workload.op), {"logits": OnNpu, "labels": OnNpu}
    assert operator.vendor_call(workload, inputs, CHIP) is not None
    assert operator.vendor_call(workload, inputs, find_chip("Ascend950PR_9599")) is None


class Weights(TorchDispatchMode):
    """The weights and biases of the operators that torch_npu would make them for."""

    def __init__(self):
        super().__init__()
        self.seen = []

    def __torch_dispatch__(self, function, types, args=(), kwargs=None):
        if "nll_loss" in str(function) or "layer_norm_backward" in str(function):
            names = [argument.name for argument in function._schema.arguments]
            self.seen += [arg for name, arg in zip(names, args, strict=False) if name in ("weight", "bias")]
        return function(*args, **kwargs or {})


@pytest.mark.parametrize(
    ("op", "attrs"),
    [
        ("layer_norm_grad", {"has_weight": False, "output_mask": "100"}),
        ("layer_norm_grad", {"output_mask": "110"}),
        ("nll_loss", {}),
        ("nll_loss", {"inner": 2}),
        ("sparse_softmax_cross_entropy", {}),
    ],
)
def test_weights_are_ready_made(op, attrs):
    operator, workload = load_operator(op), Workload.create(op, "fp32", (6, 8), attrs)
    call = operator.vendor_call(workload, operator.make_inputs(workload, 0), CHIP)
    with Weights() as weights:
        call()
    assert weights.seen and all(isinstance(one, torch.Tensor) for one in weights.seen)
