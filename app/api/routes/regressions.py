"""Slowdowns that nightly runs have found."""

from datetime import datetime
from typing import Annotated

from fastapi import APIRouter, Depends, Query
from pydantic import Field

from ...core.results import Method, Source
from ...core.values import Value
from ...store.champions.regressions import Regression, Resolution
from ...store.db.queries import existing
from ..errors import error_replies
from ..parameters import ChipPaging, Id, TheStore
from ..replies import Listing, Subject, TargetReply, listing
from ..security import require_admin

router = APIRouter(prefix="/v1/regressions", tags=["nightly"], responses=error_replies(422, 503))


class RegressionFilters(ChipPaging):
    source: Source | None = None
    method: Method | None = None
    workload: str = Field(default="", max_length=2000, description="The `workload` of a listed item.")
    open: bool | None = None


class RegressionReply(Subject):
    id: int
    champion_id: int
    nightly_id: int | None
    config: dict[str, Value] = Field(description="The one that was found slow.")
    baseline_us: float
    baseline_target: TargetReply = Field(description="Under which the time was last normal.")
    time_us: float = Field(description="When the slowdown was found.")
    latest_us: float
    latest_config: dict[str, Value] = Field(description="Of `latest_us`. Another may have been pinned since.")
    slowdown: float = Field(description="When it was found, as a fraction.")
    margin: float = Field(description="The largest slowdown that the history's noise explains.")
    change: str | None = Field(description="What differs between the two targets.")
    resolution: Resolution | None = Field(description="Null while it is open.")
    opened_at: datetime
    tuned_at: datetime | None
    closed_at: datetime | None


@router.get("")
def list_regressions(
    query: Annotated[RegressionFilters, Query()], store: TheStore
) -> Listing[RegressionReply]:
    """Newest first."""
    page = store.regressions.page(
        query.window(), query.chip_name(), query.source, query.workload or None, query.open, query.method
    )
    return listing(page, query, lambda regression: _reply(regression, regression.id))


@router.get("/{regression_id}", responses=error_replies(404))
def get_regression(regression_id: Id, store: TheStore) -> RegressionReply:
    return _reply(store.regressions.get(regression_id), regression_id)


@router.post(
    "/{regression_id}/accept", dependencies=[Depends(require_admin)], responses=error_replies(401, 403, 404)
)
def accept_regression(regression_id: Id, store: TheStore) -> RegressionReply:
    """Close it, and take the slower time as the new normal. A closed one is returned as it is."""
    return _reply(store.regressions.accept(regression_id), regression_id)


def _reply(regression: Regression | None, regression_id: int) -> RegressionReply:
    return RegressionReply.model_validate(existing(regression, "regression", regression_id).to_json())
