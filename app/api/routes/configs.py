"""The config to run for one workload."""

from functools import lru_cache
from typing import Annotated, Literal

from fastapi import HTTPException, Query, Request, Response
from pydantic import Field
from pydantic_core import to_json
from starlette.concurrency import run_in_threadpool

from ...core.chips import chip_name
from ...core.target import Target
from ...core.values import parse_assignments
from ...core.workload import Workload
from ...store.champions.served import Served
from ..busy import busy_router
from ..errors import error_replies
from ..parameters import Parameters, Word
from ..replies import Result

router = busy_router("configs")


class BestQuery(Parameters):
    op: Word = Field(examples=["rms_norm"])
    chip: Word = Field(examples=["Ascend910_9382"])
    dtype: Word = Field(examples=["fp16"])
    shape: Word = Field(description="MxN, rows by reduced width.", examples=["4096x1024"])
    attr: list[Word] = Field(default=[], max_length=64, description="KEY=VALUE, once per attribute.")
    cann: Word = Field(default="", description="The caller's CANN version.")
    triton: Word = Field(default="", description="The caller's triton-ascend or Triton version.")
    kernel_hash: Word = Field(default="", description="The hash of the caller's kernel source.")
    allow_estimates: bool = Field(default=False, description="Serve an estimate if nothing was measured.")


class BestConfig(Result):
    id: int = Field(description="The champion's.")
    pinned: bool = Field(description="Whether an operator holds it in place.")
    match: Literal["exact", "nearest"] = Field(
        description="With `nearest`, the shape and the times are those of another row count."
    )
    stale: bool | None = Field(
        description="Whether the champion's target differs from the caller's; null if none was named."
    )


@router.get(
    "/v1/configs/best",
    response_model=BestConfig,
    responses=error_replies(404, 422, 503),
)
async def best_config(request: Request, query: Annotated[BestQuery, Query()]) -> Response:
    """The champion of a workload on a chip, or that of the nearest tuned row count."""
    workload = Workload.create(query.op, query.dtype, query.shape, parse_assignments(query.attr, "attr"))
    chip = chip_name(query.chip)
    named = (query.cann or None, query.triton or None, query.kernel_hash or None)
    served = request.app.state.store.served
    revision = await request.app.state.revisions.of(chip)
    if revision and not served.holds(chip, revision):
        await run_in_threadpool(served.refresh, chip, revision)
    # Measurements rank first, so an estimate comes back only where there is nothing else.
    found = served.best(workload, chip, *named) if revision else None
    if found is None:
        raise HTTPException(404, f"no champion for {workload} on {chip}, nor for another row count")
    if found.source == "estimate" and not query.allow_estimates:
        raise HTTPException(
            404,
            f"no measured champion for {workload} on {chip}; "
            "an estimate was withheld, which allow_estimates=true would serve",
        )
    stale = found.target.differs(*named) if any(named) else None
    return Response(_reply(found, workload, stale), media_type="application/json")


def _reply(found: Served, asked: Workload, stale: bool | None) -> bytes:
    """A `BestConfig`, written without building one."""
    workload = Workload(asked.op, asked.dtype, found.rows, asked.width, asked.attrs)
    return to_json(
        {
            "workload": workload.key,
            **workload.to_json(),
            "chip": found.target.chip,
            "target": _target_json(found.target),
            "source": found.source,
            "method": found.method,
            "config": found.config,
            "time_us": found.time_us,
            "default_time_us": found.default_time_us,
            "vendor_time_us": found.vendor_time_us,
            "host_time_us": found.host_time_us,
            "vendor_host_time_us": found.vendor_host_time_us,
            "id": found.id,
            "pinned": found.pinned,
            "match": "exact" if found.rows == asked.rows else "nearest",
            "stale": stale,
        }
    )


_target_json = lru_cache(maxsize=1024)(Target.to_json)
