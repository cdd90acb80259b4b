"""Champions and their history."""

from datetime import datetime
from typing import Annotated

from fastapi import APIRouter, HTTPException, Query
from pydantic import Field

from ...store import Store
from ...store.champions.history import ChampionEvent, EventKind
from ...store.champions.records import StoredChampion
from ..errors import error_replies
from ..parameters import Filters, Id, Paging, TheStore
from ..replies import Evidence, Listing, listing

router = APIRouter(prefix="/v1/champions", tags=["champions"], responses=error_replies(422, 503))


class ChampionFilters(Filters):
    pinned: bool | None = None
    retired: bool = Field(default=False, description="Lists the retired champions in place of the others.")


class ChampionReply(Evidence):
    id: int
    pinned: bool = Field(description="Tuning never replaces a pinned champion.")
    retired: bool = Field(description="Its config gave a wrong output, so it is not served.")
    run_id: int | None = Field(
        description="The run that last raced it. A nightly run may have timed it since."
    )
    created_at: datetime
    updated_at: datetime


class EventReply(Evidence):
    """The champion as it stood after the event."""

    id: int
    kind: EventKind
    note: str | None = Field(description="The reason for a pin, an unpin, a rollback or a retirement.")
    run_id: int | None
    created_at: datetime


@router.get("")
def list_champions(query: Annotated[ChampionFilters, Query()], store: TheStore) -> Listing[ChampionReply]:
    """Measured and estimated champions, in the order of their first promotion."""
    found = store.champions.page(query.filter(), query.window(), query.pinned, query.retired)
    return listing(found, query, champion_reply)


@router.get("/{champion_id}", responses=error_replies(404))
def get_champion(champion_id: Id, store: TheStore) -> ChampionReply:
    return champion_reply(existing_champion(store, champion_id))


@router.get("/{champion_id}/history", responses=error_replies(404))
def champion_history(
    champion_id: Id, query: Annotated[Paging, Query()], store: TheStore
) -> Listing[EventReply]:
    """Newest first."""
    existing_champion(store, champion_id)
    return listing(store.history.page(champion_id, query.window()), query, event_reply)


def existing_champion(store: Store, champion_id: int) -> StoredChampion:
    if stored := store.champions.get(champion_id):
        return stored
    raise HTTPException(404, f"there is no champion {champion_id}")


def champion_reply(stored: StoredChampion) -> ChampionReply:
    return ChampionReply.of(
        stored.champion,
        id=stored.id,
        pinned=stored.pinned,
        retired=stored.retired,
        run_id=stored.run_id,
        created_at=stored.created_at,
        updated_at=stored.updated_at,
    )


def event_reply(event: ChampionEvent) -> EventReply:
    return EventReply.of(
        event.champion,
        id=event.id,
        kind=event.kind,
        note=event.note,
        run_id=event.run_id,
        created_at=event.created_at,
    )
