"""The champions of a chip. A whole fleet polls this, so an unchanged one is answered from memory."""

import gzip
from collections.abc import Callable
from functools import partial
from typing import Annotated, Any, Literal, TypeVar, cast

from fastapi import Query, Request, Response
from fastapi.concurrency import run_in_threadpool
from pydantic import BaseModel, Field

from ...core.chips import chip_name
from ...core.policy import Policy
from ...core.results import Source
from ...core.target import Toolchain
from ...core.usage import Why
from ...core.values import Value
from ...store.champions.filtered import Audience, FilteredSnapshot
from ...store.champions.served import ChipIndex
from ..busy import busy_router
from ..errors import error_replies
from ..parameters import Word
from ..replies import MethodField, TargetReply, with_result

router = busy_router("configs")

Result = TypeVar("Result")


class SnapshotQuery(BaseModel):
    chip: Word = Field(examples=["Ascend910_9382"])
    triton: Word = Field(default="", description="The client's version. Without it, nothing is filtered.")
    cann: Word = ""
    compiler: Word = ""
    kernel: list[Annotated[Word, Field(pattern=":")]] = Field(
        default=[], description="OPERATOR:HASH. Of other operators, every kernel source's champions are sent."
    )
    allow_estimates: bool = False
    allow_stale: bool = False


class _Subject(BaseModel):
    op: str
    dtype: str
    shape: tuple[int, int]
    attrs: dict[str, Value]
    chip: str
    target: TargetReply
    source: Source = Field(description="Of every time in this entry. An `estimate` was not measured.")
    method: MethodField


class SnapshotEntry(with_result(_Subject)):  # type: ignore[misc]
    banned_on: list[TargetReply] = Field(default=[], description="A caller on one of these must not use it.")


class WithheldReply(BaseModel):
    why: Why
    target: TargetReply
    families: list[tuple[str, str, int, list[tuple[str, Value]]]] = Field(
        description="Operator, dtype, width and attributes."
    )


class SnapshotReply(BaseModel):
    format: Literal["tiletune-snapshot"]
    version: int
    chip: str
    revision: str = Field(
        description="Equal for two snapshots only if they serve alike. It works as an ETag."
    )
    withheld: list[WithheldReply] = Field(
        default=[], description="The families of which a filter left no champion, and why."
    )
    champions: list[SnapshotEntry] = Field(
        description="Of two that fit a caller equally well, prefer the later."
    )


def _audience(chip: str, query: SnapshotQuery, triton: str) -> Audience:
    hashes = frozenset((op, found) for op, _, found in (one.partition(":") for one in query.kernel))
    policy = Policy(chip, query.allow_estimates, query.allow_stale)
    return Audience(policy, Toolchain(triton, query.cann or None, query.compiler or None), hashes)


def _whole(index: ChipIndex) -> bytes:
    return gzip.compress(index.snapshot(), 1)


def _filtered(index: ChipIndex, audience: Audience) -> bytes:
    return index.remember(FilteredSnapshot, audience).compress()


async def _remembered(
    request: Request, index: ChipIndex, compute: Callable[..., Result], *arguments: Any
) -> Result:
    """A fleet waits here, and not in the threads that other routes need."""
    if (found := index.recall(compute, *arguments)) is None:
        work = partial(run_in_threadpool, index.remember, compute, *arguments)
        found = cast(Result, await request.app.state.shared.join(work, (index, compute, arguments)))
    return found


@router.get(
    "/v1/snapshot",
    response_model=SnapshotReply,
    responses={
        304: {"description": "`If-None-Match` names the current snapshot."},
        **error_replies(422, 503),
    },
)
async def snapshot(request: Request, query: Annotated[SnapshotQuery, Query()]) -> Response:
    """The champions of a chip, with an ETag. With `triton`, only those that such a client can use."""
    watch, chip = request.app.state.indexes, chip_name(query.chip)
    index = await watch.of(chip)
    # A proxy may have made the tag weak, and a client may list several.
    known = request.headers.get("if-none-match", "")
    tags = known.split('"')[1::2]
    arguments: tuple[Any, ...]
    if query.triton:
        arguments = _filtered, _audience(chip, query, query.triton)
        filtered = await _remembered(request, index, FilteredSnapshot, *arguments[1:])
        etag = filtered.revision
    else:
        arguments, etag = (_whole,), index.etag
    headers = {"ETag": f'"{etag}"', "Cache-Control": "no-cache", "Vary": "Accept-Encoding"}
    if etag in tags or known == "*":
        return Response(status_code=304, headers=headers)
    body = await _remembered(request, index, *arguments)
    if "gzip" in request.headers.get("accept-encoding", "").replace(",", " ").split():
        return Response(body, 200, headers | {"Content-Encoding": "gzip"}, "application/json")
    return Response(await run_in_threadpool(gzip.decompress, body), 200, headers, "application/json")
