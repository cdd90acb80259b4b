"""What programs ask of an NPU. Each `test_` function's result goes to the JSON file that is named."""

import importlib.util
import io
import json
import pickle
import sys
import threading
import traceback
from pathlib import Path

assert importlib.util.find_spec("torch_npu") is not None
import torch_npu  # noqa: E402, I001 (before torch, as some programs have it)
import torch.utils.checkpoint  # noqa: E402
import triton  # noqa: E402
import triton.language as tl  # noqa: E402
import uses_graphs  # noqa: E402


@triton.autotune([triton.Config({"BLOCK": 8}), triton.Config({"BLOCK": 16})], key=["n"])
@triton.jit
def double(X, Y, n, BLOCK: tl.constexpr):
    at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(Y + at, 2 * tl.load(X + at, at < n), at < n)


def doubled(x):
    assert x.is_npu and x.device.type in ("npu", "meta")
    y = torch.empty(x.shape, device=x.device)
    with torch.npu.device(x.device):
        double[lambda meta: [triton.cdiv(len(x), meta["BLOCK"])]](
            x.contiguous(), y, len(x), multibuffer=False
        )
    return y


def ramp():
    return torch.arange(20.0, device="npu")


def test_the_chip_answers():
    from tbe.common.platform import get_soc_spec

    active = triton.runtime.driver.active
    assert active.utils.get_device_properties(torch.npu.current_device())["num_vectorcore"] == 40
    assert (active.get_current_target().backend, active.get_current_target().arch) == ("npu", "Ascend910B3")
    assert torch_npu.npu.get_device_properties("npu:0").cube_core_num == 20
    assert torch.npu.is_available() and not torch.npu.is_current_stream_capturing()
    assert get_soc_spec("UB_SIZE") == 192 * 1024


def test_the_autotuner_of_a_program_that_has_used_the_driver():
    """In triton-ascend 3.6 that is another one, which makes configs up if it is given none."""
    from tiletune.launchers.recording import recording

    triton.runtime.driver.default.get_current_target()
    configs = [] if triton.__version__.startswith("3.6") else double.configs
    kernel, y, launches = triton.autotune(configs, ["n"])(double.fn), torch.empty(2000), []
    with recording(launches.append, run=True):
        kernel[lambda meta: (triton.cdiv(2000, meta["BLOCK"]),)](torch.ones(2000), y, 2000)
    *trials, last = launches
    assert y.eq(2).all() and trials and all(one.is_trial for one in trials) and not last.is_trial
    assert {one.location for one in launches} == {last.location} and last.location.startswith(__file__)


def test_a_kernel_has_a_cache_key_after_another_was_interpreted():
    @triton.jit
    def grow(X):
        tl.store(X, tl.math.exp(tl.standard.sum(tl.load(X + tl.arange(0, 2)))))

    doubled(ramp())
    assert grow.cache_key != double.fn.cache_key


def test_the_extensions_under_their_later_name():
    from triton.language.extra.cann import extension, libdevice

    assert extension.extract_slice and libdevice.tanh


def test_every_spelling_of_the_device():
    device, saved = torch.device("npu", 0), io.BytesIO()
    torch.save(ramp(), saved)
    saved.seek(0)
    with device:
        within = torch.arange(20.0)
    made = [
        within,
        ramp().cpu().npu(),
        ramp().to("npu:0", non_blocking=True),
        ramp().to(device=device, dtype=torch.float32),
        ramp().to(torch.npu.current_device()),
        ramp().new_tensor(range(20), device=device),
        torch.zeros_like(ramp(), device="npu") + ramp().pin_memory(),
        torch.load(saved, map_location="npu"),
        pickle.loads(pickle.dumps(torch.arange))(20.0, device="npu"),
    ]
    assert all(doubled(one).tolist() == list(range(0, 40, 2)) for one in made)
    assert within.get_device() == within.device.index == 0
    assert torch.rand(3, generator=torch.Generator(device).manual_seed(1), device=device).shape == (3,)


def test_meta_tensors_pass_through():
    with torch.device("meta"):
        assert doubled(torch.empty(20)).is_meta


def test_threads_and_autograd():
    class Double(torch.autograd.Function):
        forward = backward = staticmethod(lambda ctx, x: doubled(x + torch.zeros(20, device="npu")))

    def train(x):
        Double.apply(x).sum().backward()

    inputs = [ramp().requires_grad_() for _ in range(4)]
    threads = [threading.Thread(target=train, args=(x,)) for x in inputs]
    for act in (threading.Thread.start, threading.Thread.join):
        list(map(act, threads))
    assert all(x.grad.tolist() == [2] * 20 for x in inputs)


def test_a_training_step():
    torch.manual_seed(0)
    model = torch.nn.Linear(20, 2, device="npu").to("npu").npu()
    optimiser, before = torch.optim.AdamW(model.parameters()), model.weight.clone()
    with torch.autocast("npu", torch.bfloat16), torch.npu.stream(torch.npu.Stream()):
        y = torch.utils.checkpoint.checkpoint(model, ramp(), use_reentrant=False)
    y.sum().backward()
    optimiser.step()
    assert y.dtype == torch.bfloat16 and not torch.equal(before, model.weight)


def test_a_custom_operator_for_the_npu_alone():
    @torch.library.custom_op("tests::doubled", mutates_args=(), device_types="npu")
    def operator(x: torch.Tensor) -> torch.Tensor:
        return doubled(x)

    assert torch.equal(operator(ramp()), 2 * ramp())


def test_a_launch_inside_torch_compile():
    assert torch.equal(torch.compile(doubled, fullgraph=True)(ramp()), 2 * ramp())


def test_vendor_operators():
    x, gamma, dy = (torch.randn(shape, device="npu", requires_grad=True) for shape in ((3, 8), (8,), (3, 8)))
    y, rstd = torch_npu.npu_rms_norm(x, gamma, epsilon=1e-5)
    expected = torch.nn.functional.rms_norm(x, (8,), gamma, 1e-5)
    torch.testing.assert_close(y, expected)
    torch.testing.assert_close(torch.ops.npu.npu_add_rms_norm(x / 2, x / 2, gamma, 1e-5), (y, rstd, x))
    gradients = torch.autograd.grad(expected, (x, gamma), dy)
    torch.testing.assert_close(torch_npu.npu_rms_norm_backward(dy, x, gamma, rstd), gradients)
    try:
        torch_npu.npu_fusion_attention(x)
    except AttributeError as error:
        assert "torch_npu.npu_fusion_attention has no stand-in" in str(error)
    else:
        raise AssertionError("it has no stand-in")


def test_tiletunes_own_kernels():
    from tiletune.kernels import rms_norm

    x, gamma = torch.randn(3, 64, device="npu"), torch.randn(64, device="npu")
    for _ in range(3):
        torch.testing.assert_close(rms_norm(x, gamma, 1e-6), torch_npu.npu_rms_norm(x, gamma))


def test_cuda_code_that_is_transferred():
    from torch_npu.contrib import transfer_to_npu  # noqa: F401

    assert doubled(torch.ones(3, device="cuda").cuda()).tolist() == [2, 2, 2]
    torch.cuda.synchronize()


results = {"triton": triton.__file__}
for name, test in [pair for pair in (globals() | vars(uses_graphs)).items() if pair[0].startswith("test_")]:
    try:
        results[name] = test() or "ok"
    except Exception:
        results[name] = traceback.format_exc()
Path(sys.argv[1]).write_text(json.dumps(results))
