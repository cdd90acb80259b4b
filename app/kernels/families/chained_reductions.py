"""The default rule of operators whose row reductions feed one another, as a maximum feeds a sum."""

from ...core.chips import Chip
from ...core.config import Config
from ...core.workload import Workload
from ..tiling import COLUMN_LOOP, WHOLE_ROW, RowOperator, cdiv, round_up

_WIDEST_LONE_ROW = 4096
"""In a wider tile of one row, the 950's compiler repeats each reduction for every vector that uses it."""


class ChainedReductions(RowOperator):
    def default(self, workload: Workload, chip: Chip) -> Config:
        config = super().default(workload, chip)
        columns = config.tile_columns
        if chip.family != "950" or config.tile_rows > 1 or columns <= _WIDEST_LONE_ROW:
            return config
        if config.variant == WHOLE_ROW and self._most_rows(workload, chip, WHOLE_ROW, columns) > 1:
            return config.replace(BT=2)
        if columns < workload.width:
            return config
        # A loop of one block would be compiled as a whole row.
        half = round_up(cdiv(columns, 2), self.column_multiple(workload, chip))
        return config.replace(variant=COLUMN_LOOP, BLOCK_N=half)
