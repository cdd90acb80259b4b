"""Records real JITFunctions, and compares what a compile worker would rebuild with the original.

Its argument is `ascend`, for which CANN's runtime has a stand-in, or `upstream`.
"""

import enum
import json
import pickle
import sys
from pathlib import Path

import launch_helpers
import torch
import triton
import triton.language as tl
from launch_helpers import halved
from triton.language import sigmoid

from tiletune.launchers.recording import recording

OFFSET = tl.constexpr(3)
x = torch.empty(9, dtype=torch.bfloat16, device="meta")


class Mode(enum.IntEnum):
    PLAIN = 0
    GATED = 1


def make_kernel():
    @triton.heuristics({"N": lambda arguments: 8})
    @triton.jit(
        do_not_specialize=[2],
    )
    def kernel(X, Y, count, absent, N: tl.constexpr, MODE: tl.constexpr, DTYPE: tl.constexpr = tl.float32):
        x = launch_helpers.halved(tl.load(X + tl.arange(0, N)), DTYPE) + OFFSET
        if MODE == 1:
            x = halved(sigmoid(x))
        tl.store(Y + tl.arange(0, N), x + count)

    return kernel


def launch(kernel):
    return kernel[2, 3](x[1:], x, 1, None, MODE=Mode.GATED, num_warps=8)


kernel, launches = make_kernel(), []
with recording(launches.append, run=False):
    launch(kernel)
request = pickle.loads(pickle.dumps(launches[0].request))
facts = {"keys": [kernel.fn.cache_key, request.kernel().cache_key]}

if sys.argv[1] == "ascend":
    import torch_npu  # noqa: F401

    from tiletune.compiler import jit

    binary = launches[0].compile()
    kept = kernel.fn.run(x[1:], x, 1, None, 8, Mode.GATED, num_warps=8, grid=(1,), warmup=True)
    facts["binaries"] = [binary, jit.warm_up(request).hash, kept.hash]
    with recording(launches.append, run=False):
        kept[2, 3, 1](x[1:], x, 1, None)
    facts["requests"] = [repr(one.request) for one in launches]
else:
    from triton.backends.compiler import GPUTarget
    from triton.compiler import make_backend
    from triton.runtime.jit import create_function_from_signature

    binder = create_function_from_signature(
        kernel.fn.signature, kernel.fn.params, make_backend(GPUTarget("cuda", 90, 32))
    )
    real = torch.empty(9, dtype=torch.bfloat16)
    calls = (real[1:], real, 1, None, 8, Mode.GATED), request.values().values()
    facts["binaries"] = [repr(binder(*arguments)[1]) for arguments in calls]
Path(sys.argv[2]).write_text(json.dumps(facts))
