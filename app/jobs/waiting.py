"""Why a job waits, in words. It follows the conditions under which `tickets.py` offers a job to a worker."""

from collections.abc import Iterable, Sequence

from ..store import Store
from ..store.db.columns import now
from ..store.db.queries import Window
from ..store.pool.jobs import Job, Order
from ..store.pool.workers import WorkerRecord
from .tickets import users_function

TOOLS = {"cann": "CANN", "triton": "triton", "compiler": "compiler"}
_WHOLE_POOL = Window(10_000)
_VERSIONS_NAMED = 4


def reasons_to_wait(store: Store, jobs: Iterable[Job]) -> dict[int, str]:
    """By id, for those of the jobs that wait."""
    waiting = [job for job in jobs if job.status == "waiting"]
    if not waiting:
        return {}
    workers, running = store.workers.page(_WHOLE_POOL).items, store.jobs.page(_WHOLE_POOL, "running").items
    alive = [one for one in workers if one.state not in ("stopped", "lost")]
    twins = {job.order.merge_key: job.id for job in running}
    return {job.id: _reason(job, alive, twins.get(job.order.merge_key)) for job in waiting}


def _reason(job: Job, alive: Sequence[WorkerRecord], running_twin: int | None) -> str:
    order = job.order
    of_chip = [one for one in alive if one.environment.chip == order.chip]
    of_backend = [one for one in of_chip if one.environment.backend == order.backend]
    able = [one for one in of_backend if order.toolchain.items() <= vars(one.environment.toolchain).items()]
    states = {one.state for one in able}
    if not of_chip:
        return f"No worker for {order.chip} is running."
    if not of_backend:
        return f"No worker for {order.chip} uses the {order.backend} backend."
    if not able:
        return _other_versions(order, of_backend)
    if states == {"set_aside"}:
        return "Every worker that could take it is set aside, after faults of its device."
    if running_twin:
        return f"Job {running_twin} is tuning the same workload, and this one follows it."
    if job.not_before and job.not_before > now():
        return f"An attempt failed, and the next may start at {job.not_before:%H:%M:%S %Z}."
    if "idle" not in states:
        return "Every worker that could take it is busy."
    if function := users_function(order):
        return f"A worker is idle, but takes this job only if its --plugin defines {function}."
    return "A worker is idle, and should take it soon."


def _other_versions(order: Order, workers: Sequence[WorkerRecord]) -> str:
    def spelled(versions: dict[str, str | None]) -> str:
        return " with ".join(f"{TOOLS[tool]} {versions[tool] or 'none'}" for tool in order.toolchain)

    present = sorted({spelled(vars(one.environment.toolchain)) for one in workers})
    named = ", ".join(present[:_VERSIONS_NAMED]) + (" and others" if present[_VERSIONS_NAMED:] else "")
    return f"No worker for {order.chip} has {spelled(dict(order.toolchain))}. Its workers have {named}."
