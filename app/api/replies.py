"""The parts of replies that several resources share."""

from collections.abc import Callable
from datetime import datetime
from typing import TYPE_CHECKING, Annotated, Any, Generic, Self, TypeVar

from pydantic import BaseModel, Field, create_model

from ..core.results import OTHER_TIMES, Method, Source, Verdict
from ..core.values import Value
from ..store.champions.bans import Ban
from ..store.champions.current import StoredChampion
from ..store.champions.history import ChampionEvent, EventKind
from ..store.db.queries import Page

if TYPE_CHECKING:  # Commands use these replies too, without FastAPI.
    from .parameters import Paging

Item = TypeVar("Item")
Stored = TypeVar("Stored")
MethodField = Annotated[
    Method | None, Field(description="How an `msprof` time was taken; null for the other sources.")
]


class Listing(BaseModel, Generic[Item]):
    items: list[Item]
    total: int = Field(description="How many items match, over all pages.")
    limit: int
    offset: int


def listing(page: Page[Stored], paging: "Paging", reply: Callable[[Stored], Item]) -> Listing[Item]:
    items = [reply(stored) for stored in page.items]
    return Listing(items=items, total=page.total, limit=paging.limit, offset=paging.offset)


class TargetReply(BaseModel):
    chip: str
    triton: str
    cann: str | None
    compiler: str | None
    kernel_hash: str


class WorkloadReply(BaseModel):
    workload: str = Field(description="The canonical spelling.")
    op: str
    dtype: str
    shape: tuple[int, int]


class Subject(WorkloadReply):
    """What was tuned, under which conditions, and how it was timed."""

    attrs: dict[str, Value] = Field(description="Those that are not at their default.")
    chip: str
    target: TargetReply
    source: Source = Field(description="Of every time in this item. An `estimate` was not measured.")
    method: MethodField


def with_result(base: type[BaseModel], **descriptions: str) -> Any:
    """`base`, followed by a champion's config, all its times, and the row counts that it suits."""
    others: dict[str, Any] = {
        name: (float | None, Field(description=descriptions.get(name))) for name in OTHER_TIMES
    }
    others["min_rows"] = int, Field(description="The fewest rows that it is served for.")
    others["max_rows"] = int, Field(description="The most rows that it is served for.")
    return create_model("Result", __base__=base, config=dict[str, Value], time_us=float, **others)


Result = with_result(
    Subject,
    default_time_us="Of the default rule, in the same race.",
    host_time_us="What one launch costs the host.",
)


class Evidence(Result):  # type: ignore[misc, valid-type]
    default_config: dict[str, Value]
    samples_us: dict[str, list[float]] = Field(description="Under `champion`, `default` and `vendor`.")
    min_bytes: int | None = Field(description="What the operator must move.")
    verdict: Verdict
    pipe_utilisation: dict[str, float] | None

    @classmethod
    def of(cls, stored: StoredChampion | ChampionEvent) -> Self:
        champion = stored.champion
        return cls(**vars(stored) | vars(champion) | champion.to_json() | {"workload": champion.workload.key})


class ChampionReply(Evidence):
    id: int
    pinned: bool = Field(description="Tuning never replaces a pinned champion.")
    retired: bool = Field(description="It is not served: it gave a wrong output, or waits for a new check.")
    run_id: int | None = Field(
        description="The run that last raced it. A nightly run may have timed it since."
    )
    created_at: datetime
    updated_at: datetime


class EventReply(Evidence):
    """The champion as it stood after the event."""

    id: int
    kind: EventKind
    note: str | None = Field(description="The reason, unless the event is a tuning's.")
    run_id: int | None
    created_at: datetime


class BanReply(BaseModel):
    id: int
    family: str = Field(description="The workloads that it holds for, with M for the row count.")
    target: TargetReply
    config: dict[str, Value]
    detail: str = Field(description="The wrong output.")
    run_id: int = Field(description="The run that found it.")
    created_at: datetime
    lifted_at: datetime | None
    note: str | None = Field(description="Why it was lifted.")

    @classmethod
    def of(cls, ban: Ban) -> Self:
        spelt = {"family": ban.family_key, "target": ban.target.to_json(), "config": dict(ban.config)}
        return cls.model_validate(vars(ban) | spelt)
