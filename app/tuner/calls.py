"""Before a user's decorated function is run, this host needs the calls that others have described."""

from ..core.chips import Chip
from ..core.workload import Workload
from ..store import Store


def ready(workload: Workload, chip: Chip, store: Store) -> Workload:
    return workload
