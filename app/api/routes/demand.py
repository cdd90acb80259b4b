"""What production calls, and the served configs that failed there."""

from datetime import datetime
from typing import Annotated, Any, Literal

from fastapi import APIRouter, Query, Request
from fastapi.concurrency import run_in_threadpool
from pydantic import BaseModel, Field

from ...core.catalogue import canonical_name
from ...core.chips import chip_name
from ...core.results import Source
from ...core.values import Value
from ...core.workload import Workload
from ...store import Store
from ...store.demand.counts import MAX_WORKLOADS, Demanded, ReportedFailure, Tuned
from ..errors import error_replies
from ..intake import Intake
from ..parameters import ChipPaging, Parameters, TheStore, Word
from ..posts import DemandPost, PostReader, Refusal
from ..replies import Listing, WorkloadReply, listing

router = APIRouter(prefix="/v1/demand", tags=["demand"], responses=error_replies(422, 503))


class Receipt(BaseModel):
    accepted: int = Field(description="Workloads and failures together.")
    refused: list[Refusal] = Field(description="Posting these again will not help.")
    repeated: bool = Field(default=False, description="Present if the post had been counted before.")


class FailureQuery(ChipPaging):
    op: Word = ""

    def op_name(self) -> str | None:
        return canonical_name(self.op) or None


class DemandQuery(FailureQuery):
    untuned_for: Source | None = Field(
        default=None, description="Only what a backend with this source has left to tune."
    )


class CoverageQuery(Parameters):
    chip: Word = Field(examples=["Ascend910_9382"])


class Seen(WorkloadReply):
    attrs: dict[str, Value]
    chip: str | None = Field(description="Null for demand that counts for every chip.")
    first_seen_at: datetime
    last_seen_at: datetime


class DemandReply(Seen):
    rows: tuple[int, int] = Field(description="The least and the most that were called.")
    calls: int
    daily_calls: float = Field(description="Today's rate, in which older calls count less.")
    cost_us: float = Field(description="The calls times the time of one: a weight, not a measurement.")
    cost_basis: Literal["profile", "bytes"] = Field(
        description="Whether that time is a profile's mean, or estimated from the tensor's size."
    )
    champion: Tuned | None = Field(
        description="What serves these rows, on the target that calls them most today. "
        "It is `estimate` if an estimate serves any."
    )
    served: float = Field(description="The part of the row counts that champions serve, from 0 to 1.")
    tuned: Tuned | None = Field(
        description="Set if none is left to tune, though the default may have won at some."
    )
    note: str | None = Field(
        description="For your own function: the argument in which the call differs from a tuned one."
    )


class FailureReply(Seen):
    config: dict[str, Value]
    reason: str = Field(description="The latest.")
    reports: int


class CoverageReply(BaseModel):
    chip: str
    calls: int
    measured_calls: int
    estimated_calls: int = Field(description="Those that ran an estimate.")
    ran: dict[str, int] = Field(description="All calls by what they ran; `unknown` where no client said.")
    today: dict[str, float] = Field(description="The same as today's calls a day.")
    defaults_today: dict[str, float] = Field(description="Today's calls a day that ran the default, by why.")
    champions_today: dict[Tuned, float] = Field(
        description="Today's calls a day by the champion that they have now, whatever they ran."
    )


@router.post("", response_model_exclude_defaults=True)
async def post_demand(post: DemandPost, store: TheStore, request: Request) -> Receipt:
    """Add calls to a chip's demand. An item that this server cannot accept does not cost the others.

    A busy server answers 503 with `Retry-After`, and stores nothing.
    """
    intake = request.app.state.intake
    if post.last:
        async with intake.admitting_last(len(await request.body())):
            return await _store_post(post, store, intake)
    await intake.admit()
    return await _store_post(post, store, intake)


async def _store_post(post: DemandPost, store: Store, intake: Intake) -> Receipt:
    reader = PostReader(post)
    # The operator of a failure may be known only to the database.
    read = (
        await run_in_threadpool(reader.post, store.calls.workload)
        if post.failures
        else reader.post(Workload.create)
    )
    outcome = await intake.add(read, post.last)
    no_room = f"the server holds its limit of {MAX_WORKLOADS} workloads, none of them less costly today"
    refused = reader.refused + [
        Refusal(field="workloads", index=index, reason=no_room)
        for index, usage in (reader.usages.items() if outcome.dropped else ())
        if usage.workload in outcome.dropped
    ]
    accepted = len(post.workloads) + len(post.failures) - len(refused)
    return Receipt(accepted=accepted, refused=refused, repeated=outcome.repeated)


@router.get("")
def list_demand(query: Annotated[DemandQuery, Query()], store: TheStore) -> Listing[DemandReply]:
    """Most costly today first. A chip's demand includes that of the profiles which named no chip."""
    page = store.demand.page(
        query.chip_name(), query.window(), op=query.op_name(), untuned_for=query.untuned_for
    )
    notes = store.demand.notes(query.chip_name(), (item.workload for item in page.items))
    return listing(page, query, lambda item: DemandReply(**_fields(item), note=notes.get(item.workload)))


@router.get("/coverage")
def demand_coverage(query: Annotated[CoverageQuery, Query()], store: TheStore) -> CoverageReply:
    """A chip's calls by what they ran. Where no client said, they count by what is served for them now."""
    chip = chip_name(query.chip)
    return CoverageReply(chip=chip, **vars(store.demand.coverage(chip)))


@router.get("/failures")
def list_failures(query: Annotated[FailureQuery, Query()], store: TheStore) -> Listing[FailureReply]:
    """Served configs that did not compile on a client, the latest report first."""
    page = store.demand.failures(query.chip_name(), query.window(), op=query.op_name())
    return listing(page, query, lambda item: FailureReply(**_fields(item)))


def _fields(item: Demanded | ReportedFailure) -> dict[str, Any]:
    return {**vars(item), **item.workload.to_json(), "workload": item.workload.key}
