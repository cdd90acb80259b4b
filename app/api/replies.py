"""The parts of replies that several resources share."""

from collections.abc import Callable
from dataclasses import asdict
from typing import Annotated, Any, Generic, Self, TypeVar

from pydantic import BaseModel, Field

from ..core.results import Champion, Method, Source, Verdict
from ..core.target import Target
from ..core.values import Value
from ..core.workload import Workload
from ..store.db.queries import Page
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


def listing(page: Page[Stored], paging: Paging, reply: Callable[[Stored], Item]) -> Listing[Item]:
    items = [reply(stored) for stored in page.items]
    return Listing(items=items, total=page.total, limit=paging.limit, offset=paging.offset)


class TargetReply(BaseModel):
    chip: str
    triton: str
    cann: str | None
    compiler: str | None
    kernel_hash: str


class Subject(BaseModel):
    """What was tuned, under which conditions, and how it was timed."""

    workload: str = Field(description="The canonical spelling.")
    op: str
    dtype: str
    shape: tuple[int, int]
    attrs: dict[str, Value] = Field(description="Those that are not at their default.")
    chip: str
    target: TargetReply
    source: Source = Field(description="Of every time in this item. An `estimate` was not measured.")
    method: MethodField


def subject_fields(workload: Workload, target: Target, source: Source) -> dict[str, Any]:
    conditions = {"chip": target.chip, "target": target.to_json(), "source": source}
    return {"workload": workload.key, **workload.to_json(), **conditions}


class Result(Subject):
    config: dict[str, Value]
    time_us: float
    default_time_us: float | None = Field(description="Of the default rule, in the same race.")
    vendor_time_us: float | None
    host_time_us: float | None = Field(description="What one launch costs the host.")
    vendor_host_time_us: float | None

    @classmethod
    def of(cls, champion: Champion, **more: Any) -> Self:
        return cls(**champion.to_json(), workload=champion.workload.key, **more)


class Evidence(Result):
    default_config: dict[str, Value]
    samples_us: dict[str, list[float]] = Field(description="Under `champion`, `default` and `vendor`.")
    min_bytes: int | None = Field(description="What the operator must move.")
    verdict: Verdict
    pipe_utilisation: dict[str, float] | None

    @classmethod
    def of(cls, champion: Champion, **more: Any) -> Self:
        return super().of(
            champion,
            default_config=champion.default_config,
            samples_us=champion.samples_us,
            min_bytes=champion.min_bytes,
            verdict=asdict(champion.verdict),
            pipe_utilisation=champion.pipe_utilisation,
            **more,
        )
