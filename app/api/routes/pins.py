"""An operator's overrides of a champion."""

from collections.abc import AsyncIterator

from fastapi import APIRouter, Depends, Request
from pydantic import Field, StrictBool, StrictInt

from ..errors import error_replies
from ..parameters import Id, Parameters, TheStore, Word
from ..security import require_admin
from .champions import ChampionReply, champion_reply, existing_champion

MAX_NOTE_LENGTH = 500


async def _seen_at_once(request: Request) -> AsyncIterator[None]:
    yield
    request.app.state.revisions.expire()


router = APIRouter(
    prefix="/v1/champions/{champion_id}",
    tags=["champions"],
    dependencies=[Depends(require_admin), Depends(_seen_at_once)],
    responses=error_replies(404, 422, 503),
)


class Override(Parameters):
    note: str | None = Field(default=None, max_length=MAX_NOTE_LENGTH, description="Why, for the history.")


class Pin(Override):
    config: dict[Word, StrictBool | StrictInt | Word] = Field(
        default={}, max_length=64, description="Changes to the champion's config, or a whole config."
    )


class Rollback(Override):
    pin: bool = Field(default=True, description="Without a pin, the next tuning may undo the rollback.")


@router.post("/pin")
def pin_champion(champion_id: Id, store: TheStore, body: Pin | None = None) -> ChampionReply:
    """Serve a config whatever tuning finds. It must have been checked and timed on the champion's target."""
    existing_champion(store, champion_id)
    body = body or Pin()
    return champion_reply(store.pins.pin(champion_id, body.config, body.note))


@router.post("/unpin")
def unpin_champion(champion_id: Id, store: TheStore, body: Override | None = None) -> ChampionReply:
    """Let tuning replace the champion again. Its config stays until then."""
    existing_champion(store, champion_id)
    return champion_reply(store.pins.unpin(champion_id, (body or Override()).note))


@router.post("/rollback")
def roll_back_champion(champion_id: Id, store: TheStore, body: Rollback | None = None) -> ChampionReply:
    """Serve the config that the present one replaced. Each call goes one further back."""
    existing_champion(store, champion_id)
    body = body or Rollback()
    return champion_reply(store.pins.roll_back(champion_id, body.pin, body.note))
