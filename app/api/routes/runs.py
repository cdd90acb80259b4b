"""Tuning runs and their trials."""

from datetime import datetime
from typing import Annotated

from fastapi import APIRouter, Query
from pydantic import BaseModel, Field

from ...core.results import Cause, Rejection, Source, SpaceCounts, Verdict
from ...core.values import Value
from ...store.db.queries import existing
from ...store.runs.runs import Run, Status
from ...store.runs.trials import Phase, StoredTrial
from ..errors import error_replies
from ..parameters import Filters, Id, Paging, TheStore
from ..replies import Listing, MethodField, Subject, listing

router = APIRouter(prefix="/v1/runs", tags=["runs"], responses=error_replies(422, 503))


class RunFilters(Filters):
    status: Status | None = None


class TrialFilters(Paging):
    phase: Phase | None = None
    cause: Cause | None = None
    rejected: bool | None = None


class RunReply(Subject):
    id: int
    status: Status
    versions: dict[str, str]
    budget: int
    counts: SpaceCounts | None = Field(description="Null unless the run lived to report them.")
    trial_count: int
    error: str | None
    host: str
    started_at: datetime
    ended_at: datetime | None


class TrialReply(BaseModel):
    id: int
    run_id: int
    phase: Phase
    config: dict[str, Value]
    source: Source
    method: MethodField
    time_us: float | None = Field(description="The median of the samples.")
    samples_us: list[float]
    rejection: Rejection | None
    verdict: Verdict
    created_at: datetime


@router.get("")
def list_runs(query: Annotated[RunFilters, Query()], store: TheStore) -> Listing[RunReply]:
    """Newest first."""
    return listing(store.runs.page(query.filter(), query.window(), query.status), query, _run_reply)


@router.get("/{run_id}", responses=error_replies(404))
def get_run(run_id: Id, store: TheStore) -> RunReply:
    return _run_reply(existing(store.runs.get(run_id), "run", run_id))


@router.get("/{run_id}/trials", responses=error_replies(404))
def list_trials(run_id: Id, query: Annotated[TrialFilters, Query()], store: TheStore) -> Listing[TrialReply]:
    """Oldest first, each with its samples or the reason why it was rejected."""
    run = existing(store.runs.get(run_id), "run", run_id)
    page = store.trials.page(run_id, query.window(), query.phase, query.cause, query.rejected)
    return listing(page, query, lambda stored: _trial_reply(stored, run))


def _run_reply(run: Run) -> RunReply:
    subject = {"workload": run.workload.key, "chip": run.target.chip, "target": run.target.to_json()}
    return RunReply.model_validate(vars(run) | run.workload.to_json() | subject)


def _trial_reply(stored: StoredTrial, run: Run) -> TrialReply:
    trial = stored.trial
    timing = {"source": run.source, "method": run.method, "time_us": trial.time_us}
    return TrialReply.model_validate(vars(stored) | vars(trial) | vars(trial.measurement) | timing)
