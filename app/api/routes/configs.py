"""The config to run for one workload."""

from typing import Annotated, Literal

from fastapi import APIRouter, HTTPException, Query
from pydantic import Field

from ...core.chips import chip_name
from ...core.values import parse_assignments
from ...core.workload import Workload
from ..errors import error_replies
from ..parameters import Parameters, TheStore, Word
from ..replies import Result

router = APIRouter(tags=["configs"])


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
    match: Literal["exact", "nearest"] = Field(
        description="With `nearest`, the shape and the times are those of another row count."
    )
    stale: bool | None = Field(
        description="Whether the champion's target differs from the caller's; null if none was named."
    )


@router.get("/v1/configs/best", responses=error_replies(404, 422, 503))
def best_config(query: Annotated[BestQuery, Query()], store: TheStore) -> BestConfig:
    """The champion of a workload on a chip, or that of the nearest tuned row count."""
    workload = Workload.create(query.op, query.dtype, query.shape, parse_assignments(query.attr, "attr"))
    chip = chip_name(query.chip)
    # Measurements rank first, so an estimate comes back only where there is nothing else.
    found = store.champions.best(
        workload, chip, True, query.cann or None, query.triton or None, query.kernel_hash or None
    )
    if found is None:
        raise HTTPException(404, f"no champion for {workload} on {chip}, nor for another row count")
    if found.champion.source == "estimate" and not query.allow_estimates:
        raise HTTPException(
            404,
            f"no measured champion for {workload} on {chip}; "
            "an estimate was withheld, which allow_estimates=true would serve",
        )
    return BestConfig.of(found.champion, id=found.id, match=found.match, stale=found.stale)
