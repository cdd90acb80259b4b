"""More tests that `uses_the_npu.py` runs: graphs, and what test suites take from torch_npu."""

import unittest

import numpy
import torch
import torch_npu
import triton
import triton.language as tl
from torch_npu.testing.common_distributed import skipIfUnsupportMultiNPU
from torch_npu.testing.common_utils import SupportedDevices, create_common_tensor
from torch_npu.testing.testcase import TestCase

raises = unittest.TestCase().assertRaisesRegex
calls = []


@triton.jit
def accumulate(X, TOTAL, BLOCK: tl.constexpr):
    at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(TOTAL + at, tl.load(TOTAL + at) + tl.load(X + at))


accumulate.add_pre_run_hook(lambda *_, **__: calls.append("hook"))


def add_to(total, x):
    accumulate[lambda meta: calls.append("grid") or (len(x) // meta["BLOCK"],)](x, total, BLOCK=2)


def captured(work):
    graph = torch.npu.NPUGraph()
    with torch.npu.graph(graph, pool=torch.npu.graph_pool_handle(), stream=torch.npu.Stream()):
        assert torch.npu.is_current_stream_capturing()
        result = work()
    assert not torch.npu.is_current_stream_capturing()
    return graph, result


def test_a_replay_recomputes_from_the_present_inputs():
    @torch.library.custom_op("tests::add_to", mutates_args=["total"], device_types="npu")
    def operator(total: torch.Tensor, x: torch.Tensor) -> None:
        calls.append("operator")
        add_to(total, x * 1)

    def step(x, total, count):
        calls.append("step")
        shift = torch.tensor([1.0, 2, 3, 4], device="npu")
        shift += x.view(2, 2).t().reshape(4)
        add_to(total, shift)
        operator(total, x)
        count[1:].add_(1)
        sums = torch.zeros(4, device="npu")
        add_to(sums, total)
        return torch.sort(sums.to(torch.bfloat16) * 2, descending=True).values.unsqueeze_(0)

    for mode in (torch.enable_grad, torch.inference_mode):
        with mode():
            given, twins = ([torch.ones(4, device="npu") for _ in range(3)] for _ in range(2))
            graph, out = captured(lambda given=given: step(*given))
            assert all(one.tolist() == [1] * 4 for one in given)
            for values in ([1.0, 5, 9, 2], [7.0, 0, -3, 4]):
                given[0][:] = twins[0][:] = torch.tensor(values)
                expected = step(*twins)
                calls.clear()
                graph.replay()
                torch.testing.assert_close((out, given), (expected, twins), rtol=0, atol=0)
                assert not calls


def test_a_graph_holds_memory_and_not_tensors():
    x = torch.ones(4, device="npu")
    memory = x[:]
    graph, y = captured(lambda: x + 1)
    x.data = torch.zeros(9)
    memory.fill_(5)
    graph.replay()
    assert y.tolist() == [6] * 4


def test_a_graph_of_a_training_step():
    model, x = torch.nn.Sequential(torch.nn.Linear(4, 2), torch.nn.BatchNorm1d(2)).npu(), torch.randn(3, 4)
    graph, _ = captured(lambda: model(x).pow(3).sum().backward())
    assert model[1].running_mean.tolist() == [0, 0]
    x.normal_()
    graph.replay()
    torch.testing.assert_close(model[1].running_mean, model[0](x).mean(0) / 10)
    expected = torch.autograd.grad(model(x).pow(3).sum(), model[0].weight)
    torch.testing.assert_close(model[0].weight.grad, expected[0])


def test_each_replay_draws_the_next_random_numbers():
    torch.manual_seed(1)
    expected = [torch.rand(3).tolist() for _ in range(2)]
    torch.manual_seed(1)
    graph, drawn = captured(lambda: torch.rand(3, device="npu"))
    assert [graph.replay() or drawn.tolist() for _ in range(2)] == expected


def test_misuse_of_a_graph():
    x, graph = torch.ones(3), torch_npu.npu.NPUGraph()
    with raises(ZeroDivisionError, "zero"), torch.npu.graph(graph):
        x.zero_()
        1 / 0  # noqa: B018
    assert x.all() and not torch.npu.is_current_stream_capturing()
    with raises(RuntimeError, "already holds"):
        graph.capture_begin()
    graph.reset()
    with raises(RuntimeError, "without a preceding capture"):
        graph.replay()
    graph.capture_begin(graph.pool())
    x.nonzero()
    graph.capture_end()
    x[0] = 0
    with raises(RuntimeError, "cannot hold aten.nonzero"):
        graph.replay()


def test_dynamic_quantisation():
    x = torch.tensor([[[254, -100, 3], [0, 0, 0], [1, 2, -0.5]]], dtype=torch.bfloat16)
    y, scale = torch_npu.npu_dynamic_quant(x)
    assert y.dtype == torch.int8 and y.tolist() == [[[127, -50, 2], [0, 0, 0], [64, 127, -32]]]
    torch.testing.assert_close(scale, torch.tensor([[2, 0, 2 / 127]]))
    smooth, ends = x.new_tensor([[1, 1, 1], [9, 9, 9], [127, 1, 2]]), torch.tensor([2, 2, 3]).int()
    y, scale = torch_npu.npu_dynamic_quant(x, smooth_scales=smooth, group_index=ends)
    assert y[0, ::2].tolist() == [[127, -50, 2], [127, 2, -1]] and scale.tolist() == [[2, 0, 1]]
    with raises(AttributeError, "has no stand-in"):
        torch_npu.npu_dynamic_quant(x, dst_type=torch.quint4x2)


def test_swiglu_and_rotation():
    x, zero, one = torch.tensor([0.0, 100, 3, 4]), torch.zeros(4), torch.ones(4)
    assert torch_npu.npu_swiglu(x).tolist() == [0, 400]
    assert torch_npu.npu_rotary_mul(x, one, one).tolist() == [-3, 96, 3, 104]
    assert torch_npu.npu_rotary_mul(x, zero, one, "interleave").tolist() == [-100, 0, -4, 3]


def test_the_vendors_test_case():
    case, (cpu, npu) = TestCase(), create_common_tensor([numpy.float32, 0, (3, 4)], 10, 20)
    case.assertRtolEqual([cpu.numpy(), cpu.half()], [npu.numpy() * 1.00005, npu.half()])
    case.assertEqual({"x": [cpu, 1]}, {"x": (npu + 5e-6, torch.tensor([1.0]))})
    case.assertNotEqual(cpu, npu.add_(0.01))
    for wrong in (npu, cpu[:1], cpu * torch.nan):
        for check in (case.assertRtolEqual, case.assertEqual):
            with raises(AssertionError, "."):
                check(cpu, wrong)

    class Gated(TestCase):
        test_here = SupportedDevices(["Ascend910B"])(lambda self: None)
        test_elsewhere = SupportedDevices(["Ascend910_93"])(lambda self: None)
        test_two = skipIfUnsupportMultiNPU(2)(lambda self: None)

    result = unittest.defaultTestLoader.loadTestsFromTestCase(Gated).run(unittest.TestResult())
    assert result.wasSuccessful()
    assert [one._testMethodName for one, _ in result.skipped] == ["test_elsewhere", "test_two"]


def test_what_a_library_only_names_fails_when_it_is_called():
    library = {}
    exec(
        "import torch_npu\n"
        "from torch_npu import npu_fusion_attention\n"
        "class Parameters:\n"
        "    handles: list[torch_npu._C._NPUTaskGroupHandle] | None\n"
        "try: from torch_npu import npu_top_k_top_p\n"
        "except ImportError: npu_top_k_top_p = None\n"
        "has_it = hasattr(torch_npu, 'npu_fusion_attention')",
        library,
    )
    assert library["npu_top_k_top_p"] is None and not library["has_it"]
    for use in (lambda named: named(), bool):
        with raises(AttributeError, "torch_npu.npu_fusion_attention has no stand-in"):
            use(library["npu_fusion_attention"])


def test_only_ascends_driver_is_active():
    assert [name for name, one in triton.backends.backends.items() if one.driver.is_active()] == ["ascend"]


def test_a_launch_option_of_a_later_release():
    total = torch.ones(2)
    accumulate[1,](torch.ones(2), total, 2, compile_mode="simd", enable_mixed_cv=True, not_invented_yet=2)
    assert total.tolist() == [2, 2]
