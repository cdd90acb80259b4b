"""What production calls, and the served configs that failed there."""

from collections.abc import Callable, Sequence
from datetime import datetime
from typing import Annotated, Any, Literal, TypeVar

from fastapi import APIRouter, Query
from pydantic import BaseModel, ConfigDict, Field, SkipValidation, StrictBool, StrictInt, ValidationError

from ...core.chips import chip_name
from ...core.config import Config
from ...core.errors import InputError, quoted
from ...core.results import Source
from ...core.usage import ConfigFailure, Usage
from ...core.values import Value
from ...core.workload import Workload
from ...store.demand.records import MAX_WORKLOADS, Demanded, ReportedFailure, Tuned
from ..errors import error_replies
from ..parameters import MAX_INTEGER, ChipPaging, Parameters, TheStore, Word
from ..replies import Listing, WorkloadReply, listing

router = APIRouter(prefix="/v1/demand", tags=["demand"], responses=error_replies(422, 503))

MAX_ITEMS = 1000
MAX_REFUSAL_LENGTH = 500

Accepted = TypeVar("Accepted")
ListName = Literal["workloads", "failures"]
Setting = StrictBool | Annotated[StrictInt, Field(ge=-MAX_INTEGER, le=MAX_INTEGER)] | Word
Settings = Annotated[dict[Word, Setting], Field(max_length=64)]


class PostedWorkload(BaseModel):
    model_config = ConfigDict(extra="forbid")

    op: Word = Field(examples=["rms_norm"])
    dtype: Word = Field(examples=["fp16"])
    shape: tuple[StrictInt, StrictInt] | Word = Field(examples=[[4096, 1024]])
    attrs: Settings = {}

    def workload(self) -> Workload:
        return Workload.create(self.op, self.dtype, self.shape, self.attrs)


class PostedCalls(PostedWorkload):
    calls: StrictInt = Field(ge=1, description="Since the client's last post, tuned or not.")


class PostedFailure(PostedWorkload):
    config: Settings
    reason: str


class DemandPost(Parameters):
    chip: Word = Field(examples=["Ascend910_9382"])
    # Items are checked one by one, so that a bad one does not cost the rest.
    workloads: list[SkipValidation[PostedCalls]] = Field(default=[], max_length=MAX_ITEMS)
    failures: list[SkipValidation[PostedFailure]] = Field(
        default=[], max_length=MAX_ITEMS, description="Served configs that did not compile on the client."
    )


class Refusal(BaseModel):
    field: ListName
    index: int = Field(description="The item's place in that list, from 0.")
    reason: str


class Receipt(BaseModel):
    accepted: int = Field(description="Workloads and failures together.")
    refused: list[Refusal] = Field(description="Posting these again will not help.")


class FailureQuery(ChipPaging):
    op: Word = ""

    def op_name(self) -> str | None:
        return self.op.lower().replace("-", "_") or None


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
    calls: int
    cost_us: float = Field(description="The calls times the time of one: a weight, not a measurement.")
    cost_basis: Literal["profile", "bytes"] = Field(
        description="Whether that time is a profile's mean, or estimated from the tensor's size."
    )
    champion: Tuned | None = Field(description="The best that the chip has for exactly this workload.")


class FailureReply(Seen):
    config: dict[str, Value]
    reason: str = Field(description="The latest.")
    reports: int


class CoverageReply(BaseModel):
    chip: str
    calls: int
    measured_calls: int
    estimated_calls: int = Field(description="Those whose only champion is an estimate.")


@router.post("")
def post_demand(post: DemandPost, store: TheStore) -> Receipt:
    """Add calls to a chip's demand. An item that this server cannot accept does not cost the others."""
    chip = chip_name(post.chip)
    refused: list[Refusal] = []
    usages = _accept("workloads", post.workloads, _usage, refused)
    failures = _accept("failures", post.failures, _failure, refused)
    dropped = store.demand.add(chip, usages.values(), failures.values())
    no_room = f"the server holds its limit of {MAX_WORKLOADS} workloads, none of them less costly"
    refused += [
        Refusal(field="workloads", index=index, reason=no_room)
        for index, usage in usages.items()
        if usage.workload in dropped
    ]
    return Receipt(accepted=len(post.workloads) + len(post.failures) - len(refused), refused=refused)


@router.get("")
def list_demand(query: Annotated[DemandQuery, Query()], store: TheStore) -> Listing[DemandReply]:
    """Most costly first. A chip's demand includes that of the profiles which named no chip."""
    page = store.demand.page(
        query.chip_name(), query.window(), op=query.op_name(), untuned_for=query.untuned_for
    )
    return listing(page, query, lambda item: DemandReply(**_fields(item)))


@router.get("/coverage")
def demand_coverage(query: Annotated[CoverageQuery, Query()], store: TheStore) -> CoverageReply:
    """A chip's calls, and how many of them have a champion for exactly their workload."""
    chip = chip_name(query.chip)
    return CoverageReply(chip=chip, **vars(store.demand.coverage(chip)))


@router.get("/failures")
def list_failures(query: Annotated[FailureQuery, Query()], store: TheStore) -> Listing[FailureReply]:
    """Served configs that did not compile on a client, the latest report first."""
    page = store.demand.failures(query.chip_name(), query.window(), op=query.op_name())
    return listing(page, query, lambda item: FailureReply(**_fields(item)))


def _accept(
    field: ListName, items: Sequence[object], read: Callable[[object], Accepted], refused: list[Refusal]
) -> dict[int, Accepted]:
    accepted = {}
    for index, item in enumerate(items):
        try:
            accepted[index] = read(item)
        except (InputError, ValidationError) as error:
            refused.append(Refusal(field=field, index=index, reason=_reason(error)[:MAX_REFUSAL_LENGTH]))
    return accepted


def _reason(error: InputError | ValidationError) -> str:
    if isinstance(error, InputError):
        return str(error)
    problem = error.errors()[0]
    return f"{quoted(problem['loc'][0])}: {problem['msg']}" if problem["loc"] else "it must be a JSON object"


def _usage(item: object) -> Usage:
    posted = PostedCalls.model_validate(item)
    return Usage(posted.workload(), posted.calls)


def _failure(item: object) -> ConfigFailure:
    posted = PostedFailure.model_validate(item)
    return ConfigFailure(posted.workload(), Config(posted.config), posted.reason)


def _fields(item: Demanded | ReportedFailure) -> dict[str, Any]:
    return {**vars(item), **item.workload.to_json(), "workload": item.workload.key}
