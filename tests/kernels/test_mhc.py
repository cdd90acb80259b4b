import pytest
import torch

from tiletune import kernels
from tiletune.core.errors import InputError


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


def test_a_stream_count_that_differs_from_hc_mult_is_refused():
    with pytest.raises(InputError, match="hc_mult=4"):
        kernels.mhc_pre_sinkhorn(
            torch.ones(2, 3, 8).half(), torch.ones(24, 24), torch.ones(3), torch.ones(24)
        )
