"""Class labels, which the losses must survive whatever their values."""

import triton
import triton.language as tl

from ..tiles import larger, smaller


@triton.jit
def nearest_class(labels: tl.tensor, N: tl.tensor) -> tl.tensor:
    """fp32 labels moved into the classes. One that this changes is out of range.

    Ascend can read a masked-off address, so a gather takes these and no mask.
    """
    return smaller(larger(labels, 0.0), N - 1.0)


@triton.jit
def nearest_index(indexes: tl.tensor, count: tl.tensor) -> tl.tensor:
    """Indexes of a tail tile moved inside the tensor, for the same reason."""
    return tl.minimum(indexes, count - 1)
