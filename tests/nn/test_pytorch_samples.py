"""The samples that PyTorch tests its own functions and modules on, from the installed release."""

import copy
from unittest.mock import patch

import pytest
import torch
from hypothesis import settings
from torch.testing._internal.common_methods_invocations import op_db
from torch.testing._internal.common_modules import module_db
from torch.utils._pytree import tree_map

from tiletune import runtime
from tiletune.nn import functional as ours
from tiletune.nn import swap_norms

settings.load_profile("seeded")  # Importing PyTorch's samples has loaded its own, for every later test.

TOLERANCE = {torch.float64: 0, torch.float32: 1e-4, torch.float16: 4e-3, torch.bfloat16: 4e-2}
NORMS = {"LayerNorm", "RMSNorm"}
FUNCTIONS = [info for info in op_db if info.name.removeprefix("nn.functional.") in ours.__all__]
MODULES = [
    info
    for info in module_db
    if info.module_cls.__name__ in {*NORMS, "Softmax", "LogSoftmax", "CrossEntropyLoss", "NLLLoss"}
]
every_dtype = pytest.mark.parametrize("dtype", TOLERANCE, ids=str)
pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


def with_gradients(function, args, kwargs):
    y = function(*args, **kwargs)
    parameters = function.parameters() if isinstance(function, torch.nn.Module) else ()
    leaves = [one for one in (*args, *kwargs.values(), *parameters) if getattr(one, "requires_grad", False)]
    dy = torch.linspace(-1, 2, y.numel()).bfloat16().view(y.shape).to(y.dtype)
    return y, *torch.autograd.grad(y, leaves, dy)


def assert_agree(actual, reference, args, kwargs, dtype):
    """In PyTorch's dtypes, with its values in fp32, since on the CPU it adds up some halves as halves."""

    def widened(one):
        is_half = getattr(one, "dtype", None) in (torch.float16, torch.bfloat16)
        return one.detach().float().requires_grad_(one.requires_grad) if is_half else one

    assert actual[0].dtype == reference(*args, **kwargs).dtype
    if isinstance(reference, torch.nn.Module) and dtype != torch.float64:
        reference = reference.float()
    expected = with_gradients(reference, *tree_map(widened, (args, kwargs)))
    tolerance = {"atol": TOLERANCE[dtype], "rtol": TOLERANCE[dtype]}
    torch.testing.assert_close(actual, expected, **tolerance, equal_nan=True, check_dtype=False)


def our_function(info):
    return getattr(ours, info.name.removeprefix("nn.functional."))


def on_our_functions():
    """PyTorch's modules for softmaxes and losses then call ours."""
    return patch.object(torch.nn.modules.loss, "F", ours), patch.object(
        torch.nn.modules.activation, "F", ours
    )


def test_pytorch_has_samples_for_everything_that_it_also_has():
    assert {our_function(info).__name__ for info in FUNCTIONS} == set(ours.__all__) - {"gated_rms_norm"}
    assert len(MODULES) == 6


@every_dtype
@pytest.mark.parametrize("info", FUNCTIONS, ids=lambda info: info.formatted_name)
def test_functions(info, dtype, record_property):
    samples = list(info.reference_inputs("cpu", dtype, requires_grad=True))
    with runtime.trace() as calls:
        for sample in samples:
            call = (sample.input, *sample.args), sample.kwargs
            assert_agree(with_gradients(our_function(info), *call), info.op, *call, dtype)
    assert bool(calls) == (dtype != torch.float64 and info.variant_test_name != "with_dtype")
    record_property("samples", len(samples))


@every_dtype
@pytest.mark.parametrize("info", MODULES, ids=lambda info: info.name)
def test_modules(info, dtype, record_property):
    samples = info.module_inputs_func(info, device="cpu", dtype=dtype, requires_grad=True, training=True)
    with runtime.trace() as calls:
        for sample in samples:
            reference = info.module_cls(*sample.constructor_input.args, **sample.constructor_input.kwargs)
            if dtype.itemsize == 2 and "weight" in reference._buffers and reference.weight is not None:
                reference.weight.abs_()  # Classes of both signs cancel, and PyTorch's halves then miss too.
            module = copy.deepcopy(reference.to(dtype))
            assert bool(swap_norms(module)) == (info.module_cls.__name__ in NORMS)
            call = sample.forward_input.args, sample.forward_input.kwargs
            losses, activations = on_our_functions()
            with losses, activations:
                actual = with_gradients(module, *call)
            assert_agree(actual, reference, *call, dtype)
    assert bool(calls) == (dtype != torch.float64)
    record_property("samples", len(samples))


@pytest.mark.parametrize(
    "info", [info for info in FUNCTIONS if info.error_inputs_func], ids=lambda info: info.name
)
def test_what_pytorch_refuses_raises_the_same_type(info, record_property):
    errors = list(info.error_inputs("cpu"))
    for error in errors:
        with pytest.raises(error.error_type):
            our_function(info)(
                error.sample_input.input, *error.sample_input.args, **error.sample_input.kwargs
            )
    record_property("samples", len(errors))
