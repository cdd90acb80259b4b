"""A user's model, whose launchers have the names and knobs that are easily taken for a built-in's.

With `npu` it calls each launcher once. Otherwise it answers each line of input with a line of JSON.
"""

import json
import sys

import torch
import triton
import triton.language as tl

import tiletune
import tiletune.kernels
import tiletune.runtime

ROWS, WIDTH = 64, 32
launched = {}
"""The knobs that the last call really got."""


@triton.jit
def rms_norm_kernel(X, Y, M, N: tl.constexpr, BT: tl.constexpr, FAST: tl.constexpr):
    rows, columns = tl.program_id(0) * BT + tl.arange(0, BT)[:, None], tl.arange(0, N)[None, :]
    x = tl.load(X + rows * N + columns, rows < M, 0.0)
    mean = tl.sum(x * x, 1)[:, None] / N + 1e-6
    tl.store(Y + rows * N + columns, x * tl.rsqrt(mean) if FAST else x / tl.sqrt(mean), rows < M)


@tiletune.tunable({"variant": ("Plain", "Fast"), "BT": (1, 4, 64)})
def rms_norm(x, *, variant="Plain", BT=4):
    launched.update(variant=variant, BT=BT)
    y = torch.empty_like(x)
    rms_norm_kernel[(triton.cdiv(len(x), BT),)](x, y, *x.shape, BT, {"Plain": False, "Fast": True}[variant])
    return y


@tiletune.autotune(
    [triton.Config({"variant": variant, "BT": BT}) for variant, BT in ((1, 4), (0, 1), (0, 64))],
    key=["M", "N"],
    rows="M",
)
@triton.jit
def softmax(X, Y, M, N: tl.constexpr, variant: tl.constexpr, BT: tl.constexpr):
    rows, columns = tl.program_id(0) * BT + tl.arange(0, BT)[:, None], tl.arange(0, N)[None, :]
    x = tl.load(X + rows * N + columns, rows < M, 0.0)
    if variant:
        x -= tl.max(x, 1)[:, None]
    tl.store(Y + rows * N + columns, tl.exp(x) / tl.sum(tl.exp(x), 1)[:, None], rows < M)


def launch_softmax(x):
    def grid(knobs):
        launched.update(variant=knobs["variant"], BT=knobs["BT"])
        return (triton.cdiv(len(x), knobs["BT"]),)

    y = torch.empty_like(x)
    softmax[grid](x, y, *x.shape)
    return y


@triton.jit
def copy_kernel(X, Y, SIZE, BLOCK: tl.constexpr):
    places = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(Y + places, tl.load(X + places, places < SIZE), places < SIZE)


@tiletune.tunable({"BLOCK": (2, 32, 128)}, inputs=lambda one: (torch.ones(one.shape, dtype=one.torch_dtype),))
def copy_codes(x, *, BLOCK=32):
    launched.update(BLOCK=BLOCK)
    y = torch.empty_like(x)
    copy_kernel[(triton.cdiv(x.numel(), BLOCK),)](x, y, x.numel(), BLOCK)
    return y


def normalised(x):
    return x * torch.rsqrt(x.square().mean(1, keepdim=True) + 1e-6)


# By operator: the call, the right result and the dtype.
CALLS = {
    "rms_norm": (lambda x: tiletune.kernels.rms_norm(x, torch.ones(WIDTH))[0], normalised, torch.float32),
    "model_rms_norm": (rms_norm, normalised, torch.float32),
    "model_softmax": (launch_softmax, lambda x: x.softmax(1), torch.float32),
    "copy_codes": (copy_codes, torch.clone, torch.int8),
}


def call(op, device="cpu"):
    function, expected, dtype = CALLS[op]
    x = (2 * torch.randn(ROWS, WIDTH, generator=torch.Generator().manual_seed(0))).to(dtype)
    launched.clear()
    with tiletune.runtime.trace() as calls:
        torch.testing.assert_close(function(x.to(device)).cpu(), expected(x))
    return calls


def answer(action, argument):
    dispatcher = tiletune.runtime.dispatcher_for("Ascend910_9382")
    match action:
        case "call":
            [choice] = call(argument)
            assert launched.items() <= choice.config.items()
            return {"op": choice.workload.op, "match": choice.match, "config": dict(choice.config)}
        case "warmup":
            return [choice.workload.op for choice in tiletune.runtime.warmup(timeout=60)]
        case "use":
            tiletune.runtime.use(tiletune.runtime.Dispatcher(dispatcher.chip, **argument, wait=60))
        case "refresh" | "flush":
            return getattr(dispatcher, action)(60)
        case "freeze" | "unfreeze":
            getattr(tiletune.runtime, action)()
        case "problems":
            return dispatcher.problems
    return None


if __name__ == "__main__" and sys.argv[1:] == ["npu"]:
    import torch_npu  # noqa: F401

    for op in list(CALLS)[1:]:
        call(op, "npu")
elif __name__ == "__main__":
    for line in sys.stdin:
        try:
            print(json.dumps({"result": answer(*json.loads(line))}), flush=True)
        except Exception as error:
            print(json.dumps({"error": repr(error)}), flush=True)
