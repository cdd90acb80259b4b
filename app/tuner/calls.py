"""Before a user's decorated function is run, this host needs the calls that others have described."""

from typing import TYPE_CHECKING

from ..core.chips import Chip
from ..core.workload import Workload
from ..launchers import call_cache, loading, planning
from ..launchers.operator import is_decorated

if TYPE_CHECKING:
    from ..store import Store


def ready(workload: Workload, chip: Chip, store: "Store | None") -> Workload:
    """The workload, with the attributes that its call decides. Raises `InputError` if no call is known."""
    if not is_decorated(workload):
        return workload
    described = store.calls.of_width(workload.op, workload.width) if store else {}
    here = call_cache.of_width(workload.op, workload.width)
    for one, call in described.items():
        if here.get(one) != call:
            call_cache.save(one, call)
    workload, call = planning.ask(chip, loading.call_meant_by, workload)
    if store and workload not in described:
        store.calls.keep({workload: call})
    return workload
