"""A person's overrides of a champion."""

from collections.abc import AsyncIterator

from fastapi import APIRouter, Depends, Request

from ..errors import error_replies
from ..overrides import Override, Pin, Rollback
from ..parameters import Id, TheStore
from ..replies import ChampionReply
from ..security import require_admin


async def seen_at_once(request: Request) -> AsyncIterator[None]:
    yield
    request.app.state.indexes.expire()


router = APIRouter(
    prefix="/v1/champions/{champion_id}",
    tags=["champions"],
    dependencies=[Depends(require_admin), Depends(seen_at_once)],
    responses=error_replies(404, 422, 503),
)


@router.post("/pin")
def pin_champion(champion_id: Id, store: TheStore, body: Pin | None = None) -> ChampionReply:
    """Serve a config whatever tuning finds. It must have been checked and timed on the champion's target."""
    return ChampionReply.of((body or Pin()).apply(store, champion_id))


@router.post("/unpin")
def unpin_champion(champion_id: Id, store: TheStore, body: Override | None = None) -> ChampionReply:
    """Let tuning replace the champion again. Its config stays until then."""
    return ChampionReply.of((body or Override()).apply(store, champion_id))


@router.post("/rollback")
def roll_back_champion(champion_id: Id, store: TheStore, body: Rollback | None = None) -> ChampionReply:
    """Serve the config that the present one replaced. Each call goes one further back."""
    return ChampionReply.of((body or Rollback()).apply(store, champion_id))
