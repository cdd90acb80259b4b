"""Pipe utilisation, from the columns that both methods' files have."""

from collections.abc import Sequence
from statistics import fmean

from ...core.table import Row, Table

_VECTOR_CORE = {
    "vector": ("aiv_vec_ratio",),
    "scalar": ("aiv_scalar_ratio",),
    "mte2": ("aiv_mte2_ratio",),
    "mte3": ("aiv_mte3_ratio",),
}
_CUBE_CORE = {
    "cube": ("aic_cube_ratio", "aic_mac_ratio"),
    "cube_scalar": ("aic_scalar_ratio",),
    "cube_mte1": ("aic_mte1_ratio",),
    "cube_mte2": ("aic_mte2_ratio",),
    "cube_mte3": ("aic_mte3_ratio",),
    "cube_fixpipe": ("aic_fixpipe_ratio",),
}
PIPE_COLUMNS = [name for core in (_VECTOR_CORE, _CUBE_CORE) for names in core.values() for name in names]


def pipes_of(table: Table, rows: Sequence[Row]) -> dict[str, float] | None:
    """The busy fraction of each pipe, averaged over the rows that have it."""
    busy: dict[str, float] = {}
    for core in (_VECTOR_CORE, _CUBE_CORE):
        means = {}
        for pipe, names in core.items():
            column = table.column(*names)
            if ratios := [ratio for row in rows if (ratio := table.number(row, column)) is not None]:
                means[pipe] = fmean(ratios)
        # A trace writes zeros for a kind of core that the kernel does not use.
        if any(means.values()):
            busy |= means
    return busy or None
