"""An operator that Ascend can only run one element at a time."""

import triton
import triton.language as tl

from tests.support.faulty_plugin import Faulty
from tiletune.core.catalogue import OperatorSpec, register
from tiletune.kernels.launch import row_launch
from tiletune.kernels.tiling import base_config


@triton.jit
def gather_kernel(x_ptr, y_ptr, BLOCK_N: tl.constexpr):
    cols = tl.arange(0, BLOCK_N)
    tl.store(y_ptr + cols, tl.load(x_ptr + tl.load(y_ptr + cols).to(tl.int64)))


class Gather(Faulty):
    def default(self, workload, chip):
        return base_config("only", 1, 64, chip)

    def launches(self, workload, config, chip):
        return [row_launch(gather_kernel, workload, config, chip)]


register(OperatorSpec("gather", f"{__name__}:Gather", "A gather", ("only",)))
