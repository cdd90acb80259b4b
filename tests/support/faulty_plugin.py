"""A plugin operator, y = 2 * x, whose variants each go wrong in one way."""

import itertools
import os
import subprocess
from dataclasses import dataclass

import triton
import triton.language as tl

from tiletune.core.catalogue import Attribute, OperatorSpec, register
from tiletune.core.integers import next_power_of_two
from tiletune.kernels.launch import Launch, row_launch
from tiletune.kernels.operator import Operator
from tiletune.kernels.tensors import activation
from tiletune.kernels.tiles import first_row, load_tile, row_step, store_tile
from tiletune.kernels.tiling import base_config

VARIANTS = ("right", "partly_written", "flaky", "input_changing", "crashing", "hanging", "not_compiling")
HANG_COMMAND = ["sleep", "3599.25"]
_calls = itertools.count()


@triton.jit(do_not_specialize=["M", "written"])
def faulty_kernel(
    x_ptr, y_ptr, M, written, N: tl.constexpr, BT: tl.constexpr, BLOCK_N: tl.constexpr, FAULT: tl.constexpr
):
    tl.static_assert(FAULT != 6, "this variant does not compile")
    cols = tl.arange(0, BLOCK_N)
    for start in range(first_row(BT), written, row_step(BT)):
        rows = start + tl.arange(0, BT)
        x = load_tile(x_ptr, N, rows, M, cols, N, True)
        # The fault's number is in the code, so that variants do not collapse into one.
        store_tile(y_ptr, N, rows, written, cols, N, True, x * (2.0 + FAULT) - x * FAULT)
        if FAULT == 3:
            store_tile(x_ptr, N, rows, M, cols, N, True, x + 1)


@dataclass(frozen=True)
class FaultyLaunch(Launch):
    def run(self, tensors, scalars):
        variant = VARIANTS[self.values["FAULT"]]
        if variant == "crashing":
            os.abort()
        if variant == "hanging":
            subprocess.run(HANG_COMMAND, check=False)
        before = tensors["y"][-1, -1].clone()
        super().run(tensors, scalars)
        if variant == "flaky" and next(_calls) % 2:
            tensors["y"][-1, -1] = before


class Faulty(Operator):
    def inputs(self, workload):
        return {"x": activation(workload)}

    def outputs(self, workload):
        return {"y": activation(workload)}

    def default(self, workload, chip):
        return base_config(workload.text("default_variant"), 2, next_power_of_two(workload.width), chip)

    def space(self, workload, chip):
        default = self.default(workload, chip)
        faults = {
            "all": VARIANTS[1:],
            "outputs": ("partly_written", "flaky", "input_changing"),
            "process": ("crashing", "hanging", "not_compiling"),
        }[workload.text("faults")]
        return list(dict.fromkeys([default, *(default.replace(variant=name) for name in ("right", *faults))]))

    def launches(self, workload, config, chip):
        written = workload.rows // 2 if config.variant == "partly_written" else workload.rows
        fault = VARIANTS.index(config.variant)
        launch = row_launch(faulty_kernel, workload, config, chip, written=written, FAULT=fault)
        return [FaultyLaunch(**vars(launch))]

    def reference(self, workload, inputs, rows):
        return {"y": 2 * inputs["x"]}

    def vendor_call(self, workload, inputs, chip):
        return lambda: inputs["x"] * 2


register(
    OperatorSpec(
        "faulty",
        f"{__name__}:Faulty",
        "Doubles its input, or fails to",
        VARIANTS,
        (
            Attribute(
                "faults", "all", "which faulty variants the space holds", ("all", "outputs", "process")
            ),
            Attribute("default_variant", "right", "the default config's variant", VARIANTS),
        ),
    )
)
