"""The workloads of `tiletune tune --demand`."""

from typing import TYPE_CHECKING

from ..core.errors import InputError
from ..core.results import Source
from ..core.workload import Workload
from .output import note

if TYPE_CHECKING:
    from ..store import Store

DEFAULT_TOP = 100


def demanded_workloads(store: "Store", chip: str, source: Source, top: int | None) -> list[Workload]:
    """The most costly of the untuned demand that this process has the operators for."""
    workloads: list[Workload] = []
    unusable: dict[str, str] = {}
    for item in store.demand.untuned(chip, source):
        stored = item.workload
        try:
            workloads.append(Workload.create(stored.op, stored.dtype, stored.shape, dict(stored.attrs)))
        except InputError as error:
            unusable.setdefault(stored.op, str(error))
    for op, reason in unusable.items():
        note(f"Left out demand for {op}, which may need --plugin: {reason}")
    chosen = workloads[: top or DEFAULT_TOP]
    if len(chosen) < len(workloads):
        note(f"Tuning the {len(chosen)} most costly of {len(workloads)} untuned workloads; --top sets that.")
    elif not chosen:
        note(f"No demand for {chip} is left to tune. Running models and `tiletune import` add to it.")
    return chosen
