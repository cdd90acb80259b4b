"""The UB needs and the default rule of operators that call `scaled_norm_rows`, as found with the compiler."""

from ...core.workload import Workload
from ..tiling import WHOLE_ROW, Footprint
from .chained_reductions import ChainedReductions


class ScaledNorm(ChainedReductions):
    growth_on_950 = 1.2


def scaled_norm_footprint(
    workload: Workload,
    variant: str,
    *,
    folded: int,
    loaded: int,
    masked: bool,
    extra: float = 0,
    row: int = 96,
) -> Footprint:
    """`folded` vectors stay in the UB beside a whole row, and a loop has to fetch `loaded` for each block.

    `masked` says that padding has to be zeroed again, and `extra` is bytes per element beyond a plain norm.
    """
    if variant == WHOLE_ROW:
        return Footprint(14 + extra, 4 * folded + 8 * (masked and workload.width % 64 != 0) + 0.25, row)
    return Footprint(14 + extra, 3 + 3 * loaded, row, padding=18 * masked)
