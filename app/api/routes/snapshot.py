"""Every champion of a chip. A whole fleet polls this, so an unchanged one is answered from memory."""

import gzip
from typing import Annotated, Literal

from fastapi import Query, Request, Response
from fastapi.concurrency import run_in_threadpool
from pydantic import BaseModel, Field

from ...core.chips import chip_name
from ...core.results import Source
from ...core.values import Value
from ...store.champions.served import ChipIndex
from ..busy import busy_router
from ..errors import error_replies
from ..parameters import Word
from ..replies import MethodField, TargetReply, with_result

router = busy_router("configs")


class SnapshotQuery(BaseModel):
    chip: Word = Field(examples=["Ascend910_9382"])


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


class SnapshotReply(BaseModel):
    format: Literal["tiletune-snapshot"]
    version: int
    chip: str
    revision: str = Field(description="The ETag, without its quotes.")
    champions: list[SnapshotEntry] = Field(
        description="Of two that fit a caller equally well, prefer the later."
    )


def _bodies(index: ChipIndex) -> tuple[bytes, bytes]:
    plain = index.snapshot()
    return plain, gzip.compress(plain, 1)


@router.get(
    "/v1/snapshot",
    response_model=SnapshotReply,
    responses={
        304: {"description": "`If-None-Match` names the current snapshot."},
        **error_replies(422, 503),
    },
)
async def snapshot(request: Request, query: Annotated[SnapshotQuery, Query()]) -> Response:
    """Every champion of a chip, of every target and source, with an ETag."""
    index = await request.app.state.indexes.of(chip_name(query.chip))
    headers = {"ETag": f'"{index.etag}"', "Cache-Control": "no-cache", "Vary": "Accept-Encoding"}
    known = request.headers.get("if-none-match", "")
    # A proxy may have made the tag weak, and a client may list several.
    if headers["ETag"] in known or known == "*":
        return Response(status_code=304, headers=headers)
    plain, compressed = await run_in_threadpool(index.remember, _bodies)
    if "gzip" in request.headers.get("accept-encoding", "").replace(",", " ").split():
        return Response(compressed, 200, headers | {"Content-Encoding": "gzip"}, "application/json")
    return Response(plain, 200, headers, "application/json")
