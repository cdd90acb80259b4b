"""Makes a workload ready to be run on this host."""

from typing import TYPE_CHECKING

from ..core.chips import Chip
from ..core.workload import Workload
from ..operators.protocol import tunable_of

if TYPE_CHECKING:
    from ..store import Store


def ready(workload: Workload, chip: Chip, store: "Store | None") -> Workload:
    return tunable_of(workload.op).resolve(workload, chip, store.calls if store else None)
