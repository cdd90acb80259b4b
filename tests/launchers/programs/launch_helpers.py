import triton
import triton.language as tl

HALF: tl.constexpr = 0.5
if not triton.__version__.startswith("3.2"):
    # Later releases take no annotation for a constant.
    HALF = tl.constexpr(HALF)


@triton.jit
def halved(x, DTYPE: tl.constexpr = tl.float32):
    return x.to(DTYPE) * HALF
