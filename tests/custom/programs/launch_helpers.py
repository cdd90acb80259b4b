import triton
import triton.language as tl

HALF: tl.constexpr = 0.5


@triton.jit
def halved(x, DTYPE: tl.constexpr = tl.float32):
    return x.to(DTYPE) * HALF
