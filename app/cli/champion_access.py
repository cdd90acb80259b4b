"""Champions as the REST API shows them, from a server or straight from the database."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

from ..core.errors import InputError
from .client import Client

if TYPE_CHECKING:
    from ..store import Store
    from ..store.champions.records import StoredChampion

Reply = dict[str, Any]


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
        """`action` is `pin`, `unpin` or `rollback`."""
        return dict(self._client.post(f"/v1/champions/{champion_id}/{action}", body))


class _InDatabase:
    """Checks and answers with the server's own models, so that both ways give the same replies."""

    def __init__(self, store: "Store") -> None:
        from ..api import parameters, replies

        self._store, self._parameters, self._replies = store, parameters, replies

    def matching(self, filters: dict[str, Any]) -> list[Reply]:
        query = self._parameters.Filters(workload=filters["workload"], chip=filters["chip"] or "")
        found = self._store.champions.page(query.filter(), retired=filters.get("retired", False))
        return [self._reply(stored) for stored in found.items]

    def get(self, champion_id: int) -> Reply:
        from ..store.db.queries import existing

        return self._reply(existing(self._store.champions.get(champion_id), "champion", champion_id))

    def history(self, champion_id: int, limit: int) -> list[Reply]:
        events = self._store.history.page(champion_id, self._parameters.Paging(limit=limit).window()).items
        return [self._replies.EventReply.of(event).model_dump(mode="json") for event in events]

    def change(self, champion_id: int, action: str, body: Reply) -> Reply:
        pins, note = self._store.pins, self._parameters.Override(note=body["note"]).note
        if action == "pin":
            return self._reply(pins.pin(champion_id, self._parameters.Pin(**body).config, note))
        if action == "unpin":
            return self._reply(pins.unpin(champion_id, note))
        return self._reply(pins.roll_back(champion_id, body["pin"], note))

    def _reply(self, stored: "StoredChampion") -> Reply:
        return dict(self._replies.ChampionReply.of(stored).model_dump(mode="json"))


ChampionAccess = _OverRest | _InDatabase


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
    from pydantic import ValidationError

    from ..store import open_store

    try:
        with open_store() as store:
            yield _InDatabase(store), store
    except ValidationError as error:
        problem = error.errors()[0]
        raise InputError(f"{problem['loc'][0]}: {problem['msg']}") from None
