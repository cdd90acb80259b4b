"""Whether the service can answer."""

from functools import partial
from typing import Literal

from fastapi import APIRouter, Request
from fastapi.concurrency import run_in_threadpool
from pydantic import BaseModel

from ..errors import error_replies
from ..parameters import TheStore

router = APIRouter(tags=["health"])


class Health(BaseModel):
    status: Literal["ok"]
    version: str


@router.get("/healthz", responses=error_replies(503))
async def health(request: Request, store: TheStore) -> Health:
    """Succeeds while the database answers and has this release's schema."""
    await request.app.state.shared.join(partial(run_in_threadpool, store.database.check), "health")
    return Health(status="ok", version=request.app.version)
