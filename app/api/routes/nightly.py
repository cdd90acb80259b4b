"""Nightly runs, their steps and their reports."""

from dataclasses import asdict
from datetime import datetime
from typing import Annotated, Any, Literal

from fastapi import APIRouter, HTTPException, Query, Response
from fastapi.responses import JSONResponse
from pydantic import Field

from ...core.values import Value
from ...nightly.markdown import format_report
from ...store import Store
from ...store.db.queries import existing
from ...store.pool.jobs import StepStatus
from ...store.pool.nightly import Night, NightStatus
from ...store.pool.nightly_steps import Reason
from ..errors import error_replies
from ..parameters import Id, Paging, Parameters, TheStore
from ..replies import Listing, WorkloadReply, listing
from .jobs import PoolFilters
from .workers import EnvironmentReply

router = APIRouter(prefix="/v1/nightly", tags=["nightly"], responses=error_replies(422, 503))


class StepFilters(Paging):
    status: StepStatus | None = None


class ReportQuery(Parameters):
    format: Literal["json", "markdown"] = "json"


class NightReply(EnvironmentReply):
    id: int
    status: NightStatus
    scheduled_for: datetime | None = Field(description="Null for a run of `tiletune nightly`.")
    budget_seconds: float
    step_seconds: float
    trials: int
    used_seconds: float
    error: str | None
    webhook: str | None = Field(description="`delivered`, or why the report was not.")
    started_at: datetime
    ended_at: datetime | None


class StepReply(WorkloadReply):
    reason: Reason
    attrs: dict[str, Value]
    other_rows: list[int] = Field(description="The other row counts that the same search tunes.")
    detail: str
    status: StepStatus
    seconds: float
    result: dict[str, Any] | None = Field(description="Its times have the run's `source`.")
    error: str | None


@router.get("")
def list_nightly_runs(query: Annotated[PoolFilters, Query()], store: TheStore) -> Listing[NightReply]:
    """Newest first."""
    return listing(store.nightly.page(query.window(), query.chip_name(), query.backend), query, _reply)


@router.get("/{nightly_id}", responses=error_replies(404))
def get_nightly_run(nightly_id: Id, store: TheStore) -> NightReply:
    return _reply(_existing(store, nightly_id))


@router.get("/{nightly_id}/steps", responses=error_replies(404))
def list_nightly_steps(
    nightly_id: Id, query: Annotated[StepFilters, Query()], store: TheStore
) -> Listing[StepReply]:
    """In the order of the plan."""
    page = store.nightly_steps.page(_existing(store, nightly_id).id, query.window(), query.status)
    return listing(page, query, lambda step: StepReply.model_validate(step.to_json()))


@router.get("/{nightly_id}/report", responses=error_replies(404))
def get_nightly_report(nightly_id: Id, query: Annotated[ReportQuery, Query()], store: TheStore) -> Response:
    """As `tiletune nightly` prints it."""
    night = _existing(store, nightly_id)
    report = store.nightly.report(nightly_id)
    if report is None:
        raise HTTPException(404, f"nightly run {nightly_id} has no report: it is {night.status}")
    if query.format == "markdown":
        return Response(format_report(report), media_type="text/markdown")
    return JSONResponse(report)


def _existing(store: Store, nightly_id: int) -> Night:
    return existing(store.nightly.get(nightly_id), "nightly run", nightly_id)


def _reply(night: Night) -> NightReply:
    return NightReply.model_validate(vars(night) | asdict(night.environment) | asdict(night.limits))
