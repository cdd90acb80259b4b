import pytest
import torch

from tests.support.operator_cases import SMALL_CHIP, verify
from tiletune import kernels
from tiletune.core.errors import InputError
from tiletune.core.workload import Workload
from tiletune.kernels.calling import call
from tiletune.kernels.operator import load_operator
from tiletune.kernels.tiling import base_config


@pytest.mark.parametrize(
    ("iterations", "expected"),
    [(1, [0.233916, 0.859803, 0.766084, 0.140196]), (20, [0.182426, 0.817573, 0.817573, 0.182426])],
)
def test_sinkhorn_of_known_logits(iterations, expected):
    bias = torch.tensor([0.0, 0, 0, 0, 0, 1, 2, 0])
    x = torch.ones(1, 1, 2, 16, dtype=torch.float16)
    outputs = kernels.mhc_pre_sinkhorn(
        x, torch.zeros(8, 32), torch.ones(3), bias, hc_mult=2, num_iters=iterations
    )
    torch.testing.assert_close(outputs[2], torch.tensor([[expected]]), rtol=0, atol=2e-6)


def test_output_shapes_and_the_same_results_without_the_backward_outputs():
    torch.manual_seed(0)
    arguments = torch.randn(2, 3, 4, 32).bfloat16(), torch.randn(24, 128) / 12, torch.ones(3), torch.randn(24)
    full = kernels.mhc_pre_sinkhorn(*arguments)
    assert [tuple(tensor.shape) for tensor in full] == [
        *((2, 3, width) for width in (32, 4, 16, 4, 24, 1)),
        (40, 2, 3, 4),
        (40, 2, 3, 4, 4),
    ]
    assert full[0].dtype == torch.bfloat16
    lean = kernels.mhc_pre_sinkhorn(*arguments, need_backward=False)
    assert all(torch.equal(a, b) for a, b in zip(lean[:3], full, strict=False))
    assert lean[3:] == (None,) * 5


@pytest.mark.parametrize(("dtype", "error"), [("fp16", 2e-6), ("bf16", 2e-5)])
def test_phi_in_two_terms_keeps_its_precision_and_a_token_keeps_its_nan(dtype, error):
    workload = Workload.create("mhc_pre_sinkhorn", dtype, (19, 40), {"num_iters": 1})
    inputs = load_operator(workload.op).make_inputs(workload, 0)
    inputs["x"][17, 3] = torch.nan
    config = base_config("split_phi", 16, 32, SMALL_CHIP).replace(k_splits=2)
    out, x = call(workload, inputs, config), inputs["x"].double()
    exact = x @ inputs["phi"].double().T, (x.square().mean(1, keepdim=True) + 1e-6).rsqrt()
    actual = out["hc_before_norm"].double(), out["inv_rms"].double()
    torch.testing.assert_close(actual, exact, rtol=0, atol=error, equal_nan=True)


@pytest.mark.parametrize("variant", ["m_k_split", "split_phi"])
def test_three_splits_of_eight_streams(variant):
    workload = Workload.create("mhc_pre_sinkhorn", "bf16", (19, 20), {"num_iters": 1, "hc_mult": 8})
    config = base_config(variant, 16, 32, SMALL_CHIP).replace(k_splits=3)
    assert verify(workload, config, SMALL_CHIP, "cpu") is None


def test_a_stream_count_that_differs_from_hc_mult_is_refused():
    with pytest.raises(InputError, match="hc_mult=4"):
        kernels.mhc_pre_sinkhorn(
            torch.ones(2, 3, 8).half(), torch.ones(24, 24), torch.ones(3), torch.ones(24)
        )
