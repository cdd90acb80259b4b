import torch
import triton
import triton.language as tl

from tiletune.core.config import Config
from tiletune.kernels.launch import launch
from tiletune.kernels.operator import Operator
from tiletune.kernels.tensors import TensorSpec


@triton.jit
def step(x_ptr, half_ptr, SIZE: tl.constexpr, BT: tl.constexpr):
    at = tl.arange(0, SIZE)
    tl.store(half_ptr + at, tl.load(x_ptr + at) * 2)


@triton.jit
def step_1(half_ptr, y_ptr, SIZE: tl.constexpr, BT: tl.constexpr):
    at = tl.arange(0, SIZE)
    tl.store(y_ptr + at, tl.load(half_ptr + at) * 2)


class TwoStep(Operator):
    def inputs(self, workload):
        return {"x": TensorSpec(workload.shape, workload.dtype)}

    def outputs(self, workload):
        return {"y": TensorSpec(workload.shape, workload.dtype)}

    def workspaces(self, workload, config, chip):
        return {"half": TensorSpec(workload.shape, workload.dtype)}

    def launches(self, workload, config, chip):
        size = workload.rows * workload.width
        return [launch(kernel, 1, config, chip, SIZE=size) for kernel in (step, step_1)]

    def space(self, workload, chip):
        return [self.default(workload, chip)]

    def default(self, workload, chip):
        shared = {"grid_multiple": 1, "multibuffer": True, "num_warps": 4, "num_stages": 2}
        return Config(shared, variant="plain", BT=1, BLOCK_N=workload.width)

    def reference(self, workload, inputs, rows):
        return {"y": inputs["x"] * 4}

    def vendor_call(self, workload, inputs, chip):
        from tests.support.standin.device import launched

        kind = workload.text("vendor")
        if kind == "none":
            return None
        if kind == "lacked":
            return lambda: torch.ops.npu.npu_two_step(inputs["x"])
        # Set-up that is no part of the call, though it shares a kernel with it.
        for name in ("Cast", "Cast", "Cast", "Square"):
            launched(name, 1, 50.0)

        def call():
            if kind == "refuses":
                raise RuntimeError("aclnnTwoStep does not support this dtype")
            launched("Square", 8, 4.0)
            if kind == "waits":
                torch.cuda.synchronize()
            launched("Reduce", 8, 6.0)

        return call
