"""Whether the service can answer."""

from typing import Literal

from fastapi import APIRouter, Request
from pydantic import BaseModel

from ..errors import error_replies
from ..parameters import TheStore

router = APIRouter(tags=["health"])


class Health(BaseModel):
    status: Literal["ok"]
    version: str


@router.get("/healthz", responses=error_replies(503))
def health(request: Request, store: TheStore) -> Health:
    """Succeeds while the database answers and has this release's schema."""
    store.database.check()
    return Health(status="ok", version=request.app.version)
