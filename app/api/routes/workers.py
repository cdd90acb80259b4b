"""The workers, and the state of their devices."""

from dataclasses import asdict
from datetime import datetime
from typing import Annotated

from fastapi import APIRouter, Query
from pydantic import BaseModel, Field

from ...core.results import Source
from ...core.target import Toolchain
from ...store.pool.workers import WorkerRecord, WorkerState
from ..errors import error_replies
from ..parameters import TheStore
from ..replies import Listing, listing
from .jobs import PoolFilters

router = APIRouter(prefix="/v1/workers", tags=["jobs"], responses=error_replies(422, 503))


class WorkerFilters(PoolFilters):
    state: WorkerState | None = None


class EnvironmentReply(BaseModel):
    chip: str
    backend: str
    source: Source
    toolchain: Toolchain


class WorkerReply(EnvironmentReply):
    id: int
    host: str
    pid: int
    device: int | None = Field(description="Null for the offline backend.")
    schedule: str | None = Field(description="The cron expression on which it starts nightly runs.")
    state: WorkerState
    job_id: int | None
    faults: int = Field(description="Of its device, in a row.")
    last_fault: str | None
    started_at: datetime
    alive_at: datetime


@router.get("")
def list_workers(query: Annotated[WorkerFilters, Query()], store: TheStore) -> Listing[WorkerReply]:
    """Those heard from in the last day, the living first."""
    page = store.workers.page(query.window(), query.chip_name(), query.backend, state=query.state)
    return listing(page, query, _reply)


def _reply(worker: WorkerRecord) -> WorkerReply:
    return WorkerReply.model_validate(vars(worker) | asdict(worker.environment))
