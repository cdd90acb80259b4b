"""Champions and their history."""

from typing import Annotated

from fastapi import APIRouter, Query
from pydantic import Field

from ...store.db.queries import existing
from ..errors import error_replies
from ..parameters import Filters, Id, Paging, TheStore
from ..replies import ChampionReply, EventReply, Listing, listing

router = APIRouter(prefix="/v1/champions", tags=["champions"], responses=error_replies(422, 503))


class ChampionFilters(Filters):
    pinned: bool | None = None
    retired: bool = Field(default=False, description="Lists the retired champions in place of the others.")


@router.get("")
def list_champions(query: Annotated[ChampionFilters, Query()], store: TheStore) -> Listing[ChampionReply]:
    """Measured and estimated champions, in the order of their first promotion."""
    found = store.champions.page(query.filter(), query.window(), query.pinned, query.retired)
    return listing(found, query, ChampionReply.of)


@router.get("/{champion_id}", responses=error_replies(404))
def get_champion(champion_id: Id, store: TheStore) -> ChampionReply:
    return ChampionReply.of(existing(store.champions.get(champion_id), "champion", champion_id))


@router.get("/{champion_id}/history", responses=error_replies(404))
def champion_history(
    champion_id: Id, query: Annotated[Paging, Query()], store: TheStore
) -> Listing[EventReply]:
    """Newest first."""
    existing(store.champions.get(champion_id), "champion", champion_id)
    return listing(store.history.page(champion_id, query.window()), query, EventReply.of)
