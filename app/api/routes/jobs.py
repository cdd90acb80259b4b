"""Tuning jobs for the workers."""

from datetime import datetime
from typing import TYPE_CHECKING, Annotated, Any, Literal

from fastapi import APIRouter, Depends, HTTPException, Query, Request, Response
from pydantic import BaseModel, ConfigDict, Field, StrictInt

from ...backends.registry import NAMES, SPECS, find_backend
from ...core.catalogue import canonical_name
from ...core.chips import chip_name
from ...core.errors import InputError
from ...core.results import Method
from ...core.values import Value
from ...core.workload import Workload
from ...jobs.queue import Queue
from ...jobs.waiting import reasons_to_wait
from ...store import Store
from ...store.db.queries import existing
from ...store.pool.jobs import Job, JobStatus, Order
from ...tuner.budget import DEFAULT_TRIALS, MAX_TRIALS
from ...tuner.groups import Create, group_of, spell_group
from ..errors import ErrorReply, error_replies
from ..parameters import ChipPaging, Id, TheStore, Word
from ..posts import PostedWorkload
from ..replies import Listing, listing
from ..security import require_admin

router = APIRouter(prefix="/v1/jobs", tags=["jobs"], responses=error_replies(422, 503))

MAX_TIME_BUDGET = 7 * 24 * 3600

if TYPE_CHECKING:
    BackendName = str
else:
    BackendName = Literal[NAMES]
Version = Annotated[str, Field(pattern=r"^[ -~]{1,100}$")]


class PoolFilters(ChipPaging):
    backend: BackendName | None = None


class JobFilters(PoolFilters):
    status: JobStatus | None = None
    op: Word = ""


class JobPost(PostedWorkload):
    model_config = ConfigDict(str_strip_whitespace=True)

    dtype: Word = "fp16"
    shape: tuple[StrictInt, StrictInt] | Word = Field(
        description="[M, N], MxN, or A..BxN for every row count from A to B.", examples=[[4096, 1024]]
    )
    chip: Word = Field(examples=["Ascend910_9382"])
    backend: BackendName | None = Field(
        default=None, description="By default, the one for the chip's device."
    )
    method: Method | None = Field(
        default=None, description="How msprof times. By default, as the worker does."
    )
    cann: Version | None = Field(default=None, description="Only a worker with this version takes the job.")
    triton: Version | None = None
    compiler: Version | None = None
    trials: StrictInt = Field(default=DEFAULT_TRIALS, ge=1, le=MAX_TRIALS)
    time_budget: float | None = Field(
        default=None, gt=0, le=MAX_TIME_BUDGET, description="Seconds, for each attempt."
    )
    fresh: bool = Field(default=False, description="Search again, without the stored trials.")

    def order(self, create: Create = Workload.create) -> Order:
        chip = chip_name(self.chip)
        backend = self.backend or next(spec.name for spec in SPECS if spec.serves(chip))
        if not find_backend(backend, self.method).serves(chip):
            raise InputError(f"no worker could take this job: the {backend} backend does not work on {chip}")
        if self.cann and backend != "msprof":
            raise InputError(f"no worker could take this job: the {backend} backend uses no CANN")
        toolchain = self.model_dump(include={"cann", "triton", "compiler"}, exclude_none=True)
        budget = self.trials, self.time_budget, self.fresh
        *smaller, largest = group_of(self.op, self.dtype, self.shape, self.attrs, create)
        first = smaller[0].rows if smaller else None
        return Order(chip, backend, largest, *budget, toolchain, method=self.method, min_rows=first)


class JobReply(BaseModel):
    id: int
    status: JobStatus
    workload: str | None = Field(description="Null, with its parts, if the job belongs to a nightly run.")
    op: str | None = None
    dtype: str | None = None
    shape: tuple[int, int] | None = None
    min_rows: int | None = Field(default=None, description="Where a range starts. `shape` is where it ends.")
    attrs: dict[str, Value] | None = None
    nightly_id: int | None
    chip: str
    backend: str
    method: Method | None = Field(default=None, description="Null leaves it to the worker.")
    toolchain: dict[str, str] = Field(description="The versions that its worker must have.")
    trials: int
    time_budget: float | None
    fresh: bool
    submissions: int = Field(description="More than 1 if duplicates joined it.")
    attempts: int
    failures: int = Field(description="The attempts that count towards its limit.")
    seconds: float = Field(description="What its ended attempts, or a night's steps, took together.")
    worker_id: int | None
    progress: dict[str, Any] | None
    result: dict[str, Any] | None = Field(
        description="As one item of `tiletune tune --json`. For a range it is the largest row count's, with "
        "all the items under `row_counts`, and the errors of other row counts under `failures`."
    )
    error: str | None = Field(description="Why the latest attempt ended, unless it succeeded.")
    why_waiting: str | None = Field(default=None, description="In words. Null unless the job waits.")
    created_at: datetime
    not_before: datetime | None
    started_at: datetime | None
    ended_at: datetime | None


def _conflict(description: str) -> dict[int | str, dict[str, Any]]:
    return {409: {"model": ErrorReply, "description": description}}


@router.post(
    "",
    status_code=202,
    dependencies=[Depends(require_admin)],
    responses=error_replies(401, 403) | _conflict("The database is SQLite, which has no queue."),
)
def submit_job(post: JobPost, store: TheStore, request: Request, response: Response) -> JobReply:
    """A duplicate of a waiting job joins it, and that job is returned."""
    job = Queue(store, request.app.state.settings).submit(post.order(store.calls.workload))
    response.headers["Location"] = f"{router.prefix}/{job.id}"
    return _explained(store, job)


@router.get("")
def list_jobs(query: Annotated[JobFilters, Query()], store: TheStore) -> Listing[JobReply]:
    """Newest first."""
    op = canonical_name(query.op) or None
    page = store.jobs.page(query.window(), query.status, query.chip_name(), query.backend, op)
    waits = reasons_to_wait(store, page.items)
    return listing(page, query, lambda job: _reply(job, waits.get(job.id)))


@router.get("/{job_id}", responses=error_replies(404))
def get_job(job_id: Id, store: TheStore) -> JobReply:
    return _explained(store, existing(store.jobs.get(job_id), "job", job_id))


@router.post(
    "/{job_id}/cancel",
    dependencies=[Depends(require_admin)],
    responses=error_replies(401, 403, 404) | _conflict("The job has already succeeded or failed."),
)
def cancel_job(job_id: Id, store: TheStore, request: Request) -> JobReply:
    """A running job stops after its current batch of configs. Its trials are kept."""
    job = existing(store.jobs.get(job_id), "job", job_id)
    Queue(store, request.app.state.settings).cancel(job)
    job = existing(store.jobs.get(job_id), "job", job_id)
    if job.status != "cancelled":
        raise HTTPException(409, f"job {job_id} has already {job.status}")
    return _reply(job)


def _explained(store: Store, job: Job) -> JobReply:
    return _reply(job, reasons_to_wait(store, [job]).get(job.id))


def _reply(job: Job, why_waiting: str | None = None) -> JobReply:
    workload = job.order.workload
    subject = {}
    if workload:
        ends = workload.with_rows(job.order.min_rows or workload.rows), workload
        subject = {"workload": spell_group(ends), **workload.to_json()}
    return JobReply.model_validate(vars(job) | vars(job.order) | subject | {"why_waiting": why_waiting})
