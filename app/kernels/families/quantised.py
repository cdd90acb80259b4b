"""What the operators with quantised outputs share on the host."""

from dataclasses import replace

import torch

from ...core.chips import Chip
from ...core.config import Config
from ...core.errors import InputError
from ...core.workload import Workload
from ..tensors import Tensors, TensorSpec
from .formats import FORMATS, Format
from .norms import Norm

VENDOR_DTYPES = {"e5m2": 291, "e4m3fn": 292, "e2m1": 296, "e1m2": 297}
"""torch_npu's codes for the formats."""


class QuantisedOperator(Norm):
    """Its quantised outputs are `y`, or `y1` and `y2`, and `reference` gives them before rounding."""

    growth_on_950 = 1.2
    chained_reductions = True

    def out_format(self, workload: Workload) -> Format:
        return FORMATS[workload.text("out_format")]

    def tile_multiple(self, workload: Workload) -> int:
        """Columns that share one stored element, so that no tile may end among them."""
        out_format = self.out_format(workload)
        return 8 * out_format.dtype.itemsize // out_format.bits

    def column_multiple(self, workload: Workload, chip: Chip) -> int:
        return max(8 * chip.alignment // self.out_format(workload).bits, self.tile_multiple(workload))

    def check(self, workload: Workload, config: Config, chip: Chip) -> None:
        super().check(workload, config, chip)
        if config.tile_columns % (multiple := self.tile_multiple(workload)):
            raise InputError(f"BLOCK_N must be a multiple of {multiple} here, not {config.tile_columns}")

    def mismatch(self, workload: Workload, name: str, actual: torch.Tensor, expected: Tensors) -> str | None:
        if name in ("y", "y1", "y2"):
            return self.out_format(workload).mismatch(actual, expected[name])
        return super().mismatch(workload, name, actual, expected)


def static_quantisers(workload: Workload, out_format: Format, size: int) -> tuple[TensorSpec, TensorSpec]:
    """Scales and zero points under which a normalised row fills the format, and a few values overflow it."""
    gain = min(out_format.largest, FORMATS["e4m3fn"].largest) / 3
    mean = 1 / gain if workload.flag("div_mode") else gain
    scales = TensorSpec((size,), workload.text("scale_dtype"), row_axis=None, mean=mean, std=mean / 8)
    return scales, replace(scales, dtype=workload.text("zero_point_dtype"), mean=0, std=2)


def statically_scaled(workload: Workload, y: torch.Tensor, inputs: Tensors) -> dict[str, torch.Tensor]:
    """The reference for `y1` and, with its scales, `y2`."""
    scale = torch.div if workload.flag("div_mode") else torch.mul
    return {
        f"y{branch}": scale(y, inputs[f"scales{branch}"]) + inputs.get(f"zero_points{branch}", 0)
        for branch in (1, 2)
        if f"scales{branch}" in inputs
    }


def dynamically_scaled(
    y: torch.Tensor, smooth: torch.Tensor | None, out_format: Format
) -> tuple[torch.Tensor, torch.Tensor]:
    """The reference for rows scaled to the format's range, and for their scales."""
    smoothed = y if smooth is None else y * smooth
    scale = smoothed.abs().amax(-1, keepdim=True) / out_format.largest
    return torch.where(scale == 0, 0, smoothed / scale), scale.squeeze(-1)
