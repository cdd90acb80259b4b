"""Every champion of a chip. A whole fleet polls this, so an unchanged one is answered from memory."""

import gzip
import threading
from dataclasses import dataclass
from typing import Annotated, Literal, cast

from fastapi import Query, Request, Response
from fastapi.concurrency import run_in_threadpool
from pydantic import BaseModel, Field

from ...core.chips import chip_name
from ...core.results import Source
from ...core.values import Value
from ...store import Store
from ...store.champions.snapshots import revision_name
from ..busy import busy_router
from ..errors import error_replies
from ..parameters import Word
from ..replies import MethodField, TargetReply

router = busy_router("configs")


class SnapshotQuery(BaseModel):
    chip: Word = Field(examples=["Ascend910_9382"])


class SnapshotEntry(BaseModel):
    op: str
    dtype: str
    shape: tuple[int, int]
    attrs: dict[str, Value]
    chip: str
    target: TargetReply
    source: Source = Field(description="Of every time in this entry. An `estimate` was not measured.")
    method: MethodField
    config: dict[str, Value]
    time_us: float
    default_time_us: float | None
    vendor_time_us: float | None
    host_time_us: float | None
    vendor_host_time_us: float | None


class SnapshotReply(BaseModel):
    format: Literal["tiletune-snapshot"]
    version: int
    chip: str
    revision: str = Field(description="The ETag, without its quotes.")
    champions: list[SnapshotEntry] = Field(
        description="Of two that fit a caller equally well, prefer the later."
    )


@dataclass(frozen=True)
class _Body:
    revision: str
    plain: bytes
    compressed: bytes


class _Cache:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._bodies: dict[str, _Body] = {}
        self._building = threading.Lock()

    async def body(self, chip: str, revision: str) -> _Body:
        held = self._bodies.get(chip)
        if held and held.revision == revision:
            return held
        return await run_in_threadpool(self._build, chip)

    def _build(self, chip: str) -> _Body:
        # After a promotion the whole fleet asks at once; one request builds the body for all.
        with self._building:
            held = self._bodies.get(chip)
            if held and held.revision == revision_name(chip, self._store.revisions.by_chip().get(chip)):
                return held
            found = self._store.snapshots.read(chip)
            body = _Body(found.revision, found.data, gzip.compress(found.data, 1))
            if found.champions:  # Anyone can make up a GPU's name.
                self._bodies[chip] = body
            return body


def _cache(request: Request) -> _Cache:
    state = request.app.state
    if not hasattr(state, "snapshots"):
        state.snapshots = _Cache(state.store)
    return cast(_Cache, state.snapshots)


def _headers(revision: str) -> dict[str, str]:
    return {"ETag": f'"{revision}"', "Cache-Control": "no-cache", "Vary": "Accept-Encoding"}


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
    name = chip_name(query.chip)
    known = request.headers.get("if-none-match", "")
    revision = revision_name(name, await request.app.state.revisions.of(name))
    # A proxy may have made the tag weak, and a client may list several.
    if f'"{revision}"' in known or known == "*":
        return Response(status_code=304, headers=_headers(revision))
    body = await _cache(request).body(name, revision)
    headers = _headers(body.revision)
    if "gzip" in request.headers.get("accept-encoding", "").replace(",", " ").split():
        return Response(body.compressed, 200, headers | {"Content-Encoding": "gzip"}, "application/json")
    return Response(body.plain, 200, headers, "application/json")
