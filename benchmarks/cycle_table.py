"""Huawei's tables of cycles and of bandwidth, as other prices for `estimate_fit.py` to compare.

The cycle table prices instructions, and the vector library's source is not at hand. So which instructions a
call issues is our inference.
"""

import csv
import math
import re
from collections.abc import Sequence
from pathlib import Path
from statistics import harmonic_mean

import numpy as np

from tiletune.compiler.hivm import Call
from tiletune.compiler.work import vector_repeats

_INSTRUCTIONS = {
    "vln": "LOG",
    "vcmp": "CMPV_EQ",
    "vand": "VADD",
    "vor": "VADD",
    "deinterleave": "VREDUCEV2",
}
"""Others have the name of their call. What the table lacks is taken to cost one cycle."""


class CycleTable:
    def __init__(self, path: Path, bank_conflicts: bool = True) -> None:
        column = "cycles_per_repeat" if bank_conflicts else "without_bank_conflict"
        self._cycles = {
            (row["instruction"], row["dtype"]): int(row[column] or row["cycles_per_repeat"])
            for row in csv.DictReader(path.read_text().splitlines())
        }

    def __call__(self, call: Call, shapes: Sequence[Sequence[int]]) -> int:
        operation = re.findall(r"(?:enablevc_)?([a-z]*)", call.name)[0]
        repeats, dtype = vector_repeats(call, shapes), "fp16" if call.name.endswith("half") else "fp32"
        if operation == "reduce":
            # It adds up a row's repeats, and then reduces across the one left, unless the last axis is kept.
            rows = math.prod(shapes[1]) if shapes[1][-1] == 1 else 0
            return self._cycles["VADD", dtype] * max(repeats - rows, 0) + self._cycles["VCADD", dtype] * rows
        if call.name.startswith("vcast_bfloat16"):
            instruction = "CONV_BF162F32"
        elif operation == "vmul" and call.buffers[0] is call.buffers[1]:
            instruction = "VMUL_SELF"
        else:
            instruction = _INSTRUCTIONS.get(operation, operation.upper())
        return repeats * self._cycles.get((instruction, dtype), 1)


class BandwidthTable:
    """Of the 910B1, which has the fitted chips' memory."""

    def __init__(self, path: Path) -> None:
        rows = [row for row in csv.DictReader(path.read_text().splitlines()) if row["chip"] == "910B1"]
        self._curves = [
            np.array(
                [(row["cores"], row["gb_per_s_per_core"]) for row in rows if row["direction"] == way], float
            )
            for way in ("load", "store")
        ]

    def __call__(self, cores: int) -> float:
        """Bytes a second of that many cores together, if they load as much as they store."""
        return cores * 1e9 * harmonic_mean([float(np.interp(cores, *curve.T)) for curve in self._curves])
