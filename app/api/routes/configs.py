"""The config to run for one workload."""

from collections import defaultdict
from typing import Annotated, Any, Literal

from fastapi import HTTPException, Query, Request, Response
from fastapi.concurrency import run_in_threadpool
from pydantic import Field
from pydantic_core import to_json

from ...core.catalogue import known_spec
from ...core.chips import chip_name
from ...core.key_differences import difference
from ...core.results import is_estimate
from ...core.row_ranges import spell_range
from ...core.serving import Wanted, is_stale
from ...core.snapshot import Family, family_of
from ...core.values import parse_assignments
from ...core.workload import Workload
from ...store import Store
from ...store.champions.served import ChipIndex
from ...store.demand.notes import notes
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
    compiler: Word = Field(default="", description="The caller's compiler, where that is not CANN's.")
    allow_estimates: bool = Field(default=False, description="Serve an estimate if nothing was measured.")


class BestConfig(Result):  # type: ignore[misc]
    id: int = Field(description="The champion's.")
    pinned: bool = Field(description="Whether a person holds it in place.")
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
    """A workload's champion, or the nearest that suits its row count. With none, run the default."""
    named = query.op, query.dtype, query.shape, parse_assignments(query.attr, "attr")
    workload = Workload.named(*named)
    chip = chip_name(query.chip)
    wanted = Wanted(*(getattr(query, name) or None for name in Wanted._fields))
    index = await request.app.state.indexes.of(chip)
    found = index.best(workload, wanted)
    if found is None:
        others = "nor for another row count"
        if nearest := index.best(workload, wanted, any_rows=True):
            others = f"so the default is to run; the nearest suits {spell_range(nearest[0].suits)} rows"
        else:
            others += await run_in_threadpool(_near_misses, request.app.state.store, index, workload, named)
        raise HTTPException(404, f"no champion for {workload} on {chip}, {others}")
    served, fit = found
    # Measurements rank first, so an estimate comes back only where there is nothing else.
    if is_estimate(served.source) and not query.allow_estimates:
        raise HTTPException(
            404,
            f"no measured champion for {workload} on {chip}; "
            "an estimate was withheld, which allow_estimates=true would serve",
        )
    rest = {
        "id": served.id,
        "pinned": served.pinned,
        "match": "exact" if served.rows == workload.rows else "nearest",
        "stale": is_stale(fit) if any(wanted) else None,
    }
    # A `BestConfig`, written around the champion's snapshot entry without building one.
    body = b'{"workload":%s,%s,%s' % (to_json(served.workload_key), served.entry[1:-1], to_json(rest)[1:])
    return Response(body, media_type="application/json")


def _near_misses(store: Store, index: ChipIndex, workload: Workload, named: tuple[Any, ...]) -> str:
    if note := notes([index], [workload]).get(workload):
        return f"; {note}"
    alike = index.remember(_by_attributes).get(family_of(workload)[:3], ())
    if note := difference(family_of(workload), alike, "a champion"):
        return f"; {note}; each attribute is given as attr=KEY=VALUE"
    if known_spec(workload.op) is None:
        # Only the database can tell an untuned function of a user's from a misspelt name.
        store.calls.workload(*named)
    return ""


def _by_attributes(index: ChipIndex) -> dict[tuple[str, str, int], set[Family]]:
    """The families that differ only in their attributes."""
    found = defaultdict(set)
    for family in (rungs[0][2].family for _, rungs in index.ladders() if rungs):
        found[family[:3]].add(family)
    return dict(found)
