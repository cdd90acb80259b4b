"""Faults that users of other norm and softmax kernels have reported."""

import threading

import pytest
import torch

from tiletune import kernels
from tiletune.core.chips import OFFLINE_CHIP, find_chip
from tiletune.core.errors import InputError
from tiletune.core.workload import Workload
from tiletune.kernels.calling import call
from tiletune.kernels.operator import load_operator
from tiletune.kernels.tiling import base_config
from tiletune.operators.request import requests_of

CHIP = find_chip(OFFLINE_CHIP)


def run(op, x, rows, columns):
    """With weight 1, bias 0 and a chosen tile."""
    width = x.shape[1]
    config = base_config("whole_row" if columns >= width else "column_loop", rows, columns, CHIP)
    one, zero = torch.ones(width, dtype=x.dtype), torch.zeros(width, dtype=x.dtype)
    inputs = {"x": x, "gamma": one, "weight": one, "bias": zero}
    return call(Workload.create(op, x.dtype, tuple(x.shape)), inputs, config)["y"]


def assert_near(actual, expected, atol=1e-4):
    expected = torch.tensor(expected, dtype=torch.float32).expand(actual.shape)
    torch.testing.assert_close(actual.float(), expected, rtol=0, atol=atol)


def test_rows_wider_than_the_buffer():
    assert_near(kernels.rms_norm(torch.ones(4, 32768), torch.ones(32768))[0], 1.0)
    assert_near(kernels.softmax(torch.zeros(2, 151936, dtype=torch.bfloat16)), 6.58e-6, atol=6e-8)


def test_more_rows_than_a_grid_can_hold():
    one_row_each = base_config("whole_row", 1, 16, CHIP).replace(grid_multiple=1 << 20)
    plan = load_operator("rms_norm").plan(Workload.create("rms_norm", "fp16", (65537, 8)), one_row_each, CHIP)
    assert plan.launches[0].grid == 65535
    x = torch.ones(65537, 8, dtype=torch.float16)
    assert_near(kernels.rms_norm(x, x[0])[0], 1.0)


def test_row_offsets_past_int32():
    x = torch.empty(2**31 + 8, dtype=torch.float16).as_strided((3, 8), (2**30, 1))
    x[:2], x[2] = 0, 1
    for rows in (1, 4):
        assert_near(run("rms_norm", x, rows, 8), [[0.0], [0.0], [1.0]])


@pytest.mark.parametrize("columns", [2, 4])
@pytest.mark.parametrize(
    ("op", "x", "expected"),
    [
        ("layer_norm", [1.0, 2.0, 3.0], [-1.2247, 0, 1.2247]),
        ("layer_norm_fwd_1pass", [1.0, 2.0, 3.0], [-1.2247, 0, 1.2247]),
        ("softmax", [-1.0, -2.0, -3.0], [0.6652, 0.2447, 0.0900]),
    ],
)
def test_padding_stays_out_of_reductions(op, x, expected, columns):
    assert run(op, torch.full((1, 4), torch.nan), 1, columns).isnan().all()
    assert_near(run(op, torch.tensor([x]), 1, columns), expected)


@pytest.mark.parametrize("columns", [2, 3, 4, 16])
def test_a_large_mean_does_not_cancel_the_variance(columns):
    x = torch.tensor([[40000.0, 40001, 40002, 40003]])
    assert_near(run("layer_norm", x, 1, columns), [-1.3416, -0.4472, 0.4472, 1.3416])


@pytest.mark.parametrize("columns", [4, 8])
def test_squares_do_not_overflow_fp16(columns):
    assert_near(run("rms_norm", torch.full((1, 8), 300, dtype=torch.float16), 1, columns), 1.0)


@pytest.mark.parametrize("columns", [1000, 4096, 8192, 16384])
def test_a_leading_block_of_minus_infinity(columns):
    x = torch.cat([torch.full((1, 8192), -torch.inf), torch.zeros(1, 8192)], 1)
    assert_near(run("softmax", x, 1, columns), [0.0] * 8192 + [1 / 8192] * 8192, atol=1e-9)


@pytest.mark.parametrize("columns", [4, 8])
def test_a_row_of_nothing_but_minus_infinity_is_nan_as_in_pytorch(columns):
    assert run("softmax", torch.full((1, 8), -torch.inf), 1, columns).isnan().all()


def test_a_transposed_input():
    y, _ = kernels.rms_norm(torch.tensor([[1.0, 2, 3], [4, 5, 6]]).T, torch.ones(2))
    assert_near(y, [[0.3430, 1.3720], [0.5252, 1.3131], [0.6325, 1.2649]])


def test_tails_on_both_axes_leave_the_surroundings_alone():
    workload = Workload.create("rms_norm", "fp32", (5, 123))
    plan = load_operator("rms_norm").plan(workload, base_config("whole_row", 4, 128, CHIP), CHIP)
    memory = torch.full((11, 123), -7.0)
    plan.run({"x": torch.ones(5, 123), "gamma": torch.ones(123), "y": memory[3:8], "rstd": torch.empty(5)})
    assert_near(memory, [[-7.0]] * 3 + [[1.0]] * 5 + [[-7.0]] * 3)


def specialisations(op, shapes, config=None):
    operator = load_operator(op)
    workloads = [Workload.create(op, "fp16", shape) for shape in shapes]
    plans = [operator.plan(w, config or operator.default(w, CHIP), CHIP) for w in workloads]
    return {request.specialisation() for plan in plans for request in requests_of(plan)}


@pytest.mark.parametrize("op", ["rms_norm", "layer_norm", "layer_norm_fwd_1pass", "softmax"])
def test_a_new_batch_size_does_not_compile_again(op):
    shapes = [(rows, 512) for rows in (1, 3, 8, 16, 17, 32)]
    assert len(specialisations(op, shapes, base_config("whole_row", 4, 512, CHIP))) == 1
    assert len(specialisations(op, shapes)) == 1


def test_growing_attention_rows_compile_a_few_times_per_doubling():
    assert len(specialisations("softmax", [(32, width) for width in range(1025, 2049)])) <= 3


def test_threads_do_not_corrupt_the_interpreter():
    inputs = [torch.randn(60, 16) for _ in range(8)]
    outputs = [None] * 8

    def work(index):
        outputs[index] = kernels.softmax(inputs[index])

    threads = [threading.Thread(target=work, args=(index,)) for index in range(8)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    torch.testing.assert_close(outputs, [x.softmax(-1) for x in inputs])


def test_grouped_parameters_cover_every_group():
    x = torch.ones(2, 12)
    with pytest.raises(InputError, match=r"weight must have shape \[12\]"):
        kernels.layer_norm_fwd_1pass(x, torch.ones(4), ngroups=3)
    with pytest.raises(InputError, match="ngroups must divide"):
        kernels.layer_norm_fwd_1pass(x, torch.ones(12), ngroups=5)
