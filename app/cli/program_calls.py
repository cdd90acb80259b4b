"""`tiletune tune --run`."""

from typing import TYPE_CHECKING

from ..core.workload import Workload

if TYPE_CHECKING:
    from ..backends.base import Backend
    from ..store import Store


def workloads_of_program(command: str, backend: "Backend", store: "Store") -> list[Workload]:
    raise NotImplementedError
