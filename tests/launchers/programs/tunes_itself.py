"""Autotuned kernels in a program with import hooks of its own. It prints the tiles that were picked."""

import sys
from importlib.machinery import BuiltinImporter, FrozenImporter, PathFinder

sys.meta_path = [BuiltinImporter, FrozenImporter, PathFinder]

import torch  # noqa: E402
import triton  # noqa: E402
import triton.language as tl  # noqa: E402


@triton.jit
def double(X, Y, n, BLOCK: tl.constexpr):
    tl.static_assert(BLOCK != 2)
    at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(Y + at, 2 * tl.load(X + at, at < n), at < n)


def picked(*tiles):
    kernel = triton.autotune([triton.Config({"BLOCK": tile}) for tile in tiles], ["n"])(double)
    x = torch.randn(4096, device="npu")
    y = torch.empty_like(x)
    kernel[lambda meta: (triton.cdiv(len(x), meta["BLOCK"]),)](x, y, len(x))
    assert torch.equal(y, 2 * x) or "--skipped" in sys.argv
    return kernel.best_config.kwargs["BLOCK"]


if __name__ == "__main__":
    before = picked(65536, 2, 16, 1024), picked(131072, 65536)
    # In triton-ascend 3.6 this makes Ascend's autotuner `triton.autotune`.
    triton.runtime.driver.active.get_current_target()
    print("picked", *before, picked(65536, 2, 16, 1024))
