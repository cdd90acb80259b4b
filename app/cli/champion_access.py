"""Champions as the REST API shows them, from a server or straight from the database."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any, Protocol

from ..core.errors import InputError
from .client import Client

if TYPE_CHECKING:
    from ..store import Store

Reply = dict[str, Any]


class ChampionAccess(Protocol):
    def matching(self, filters: dict[str, Any]) -> list[Reply]: ...

    def get(self, champion_id: int) -> Reply: ...

    def history(self, champion_id: int, limit: int) -> list[Reply]: ...

    def change(self, champion_id: int, action: str, body: Reply) -> Reply:
        """`action` is `pin`, `unpin` or `rollback`."""


class _OverRest:
    def __init__(self, client: Client) -> None:
        self._client = client

    def matching(self, filters: dict[str, Any]) -> list[Reply]:
        return list(self._client.get("/v1/champions", **filters)["items"])

    def get(self, champion_id: int) -> Reply:
        return dict(self._client.get(f"/v1/champions/{champion_id}"))

    def history(self, champion_id: int, limit: int) -> list[Reply]:
        return list(self._client.get(f"/v1/champions/{champion_id}/history", limit=limit)["items"])

    def change(self, champion_id: int, action: str, body: Reply) -> Reply:
        return dict(self._client.post(f"/v1/champions/{champion_id}/{action}", body))


class _InDatabase:
    """Calls the routes' own functions, so that both ways give the same replies."""

    def __init__(self, store: "Store") -> None:
        from ..api.routes import champions, pins

        self._store, self._champions, self._pins = store, champions, pins

    def matching(self, filters: dict[str, Any]) -> list[Reply]:
        query = self._champions.ChampionFilters(**{name: one for name, one in filters.items() if one})
        return list(self._champions.list_champions(query, self._store).model_dump(mode="json")["items"])

    def get(self, champion_id: int) -> Reply:
        return dict(self._champions.get_champion(champion_id, self._store).model_dump(mode="json"))

    def history(self, champion_id: int, limit: int) -> list[Reply]:
        from ..api.parameters import Paging

        events = self._champions.champion_history(champion_id, Paging(limit=limit), self._store)
        return list(events.model_dump(mode="json")["items"])

    def change(self, champion_id: int, action: str, body: Reply) -> Reply:
        pins, store = self._pins, self._store
        if action == "pin":
            reply = pins.pin_champion(champion_id, store, pins.Pin(**body))
        elif action == "unpin":
            reply = pins.unpin_champion(champion_id, store, pins.Override(**body))
        else:
            reply = pins.roll_back_champion(champion_id, store, pins.Rollback(**body))
        return dict(reply.model_dump(mode="json"))


@contextmanager
def open_champions(url: str | None) -> Iterator[ChampionAccess]:
    """Through the server if `url` or TILETUNE_URL names one, and otherwise in TILETUNE_DATABASE_URL."""
    if url or os.environ.get("TILETUNE_URL"):
        yield _OverRest(Client(url))
        return
    with open_stored_champions() as (access, _):
        yield access


@contextmanager
def open_stored_champions() -> Iterator[tuple[ChampionAccess, "Store"]]:
    from fastapi import HTTPException
    from pydantic import ValidationError

    from ..store import open_store

    try:
        with open_store() as store:
            yield _InDatabase(store), store
    except HTTPException as refusal:
        raise InputError(refusal.detail) from None
    except ValidationError as error:
        problem = error.errors()[0]
        raise InputError(f"{problem['loc'][0]}: {problem['msg']}") from None
