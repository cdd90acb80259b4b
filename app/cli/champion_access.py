"""Champions as the REST API shows them, from a server or straight from the database."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Annotated, Any, TypeVar

import typer

from ..core.chips import chip_name
from ..core.errors import InputError
from ..core.row_ranges import RowRange
from ..core.workload import Workload
from .client import Client
from .options import open_store

if TYPE_CHECKING:
    from ..store import Store
    from ..store.champions.current import StoredChampion

Reply = dict[str, Any]
Body = TypeVar("Body")
Server = Annotated[
    str | None,
    typer.Option(
        "--url", metavar="URL", help="A server. Default: TILETUNE_URL, or else the database itself."
    ),
]


class _OverRest:
    def __init__(self, client: Client) -> None:
        self._client = client

    def matching(self, workload: str, chip: str | None, retired: bool) -> list[Reply]:
        found = self._client.get("/v1/champions", workload=workload, chip=chip, retired=retired or None)
        return list(found["items"])

    def of_shape(self, workload: Workload, chip: str | None) -> list[Reply]:
        shape = f"{workload.rows}x{workload.width}"
        return list(self._client.get("/v1/champions", op=workload.op, shape=shape, chip=chip)["items"])

    def operators(self) -> list[str]:
        return [one["name"] for one in self._client.get("/v1/operators")["items"]]

    def get(self, champion_id: int) -> Reply:
        return dict(self._client.get(f"/v1/champions/{champion_id}"))

    def history(self, champion_id: int, limit: int) -> list[Reply]:
        return list(self._client.get(f"/v1/champions/{champion_id}/history", limit=limit)["items"])

    def change(self, champion_id: int, action: str, body: Reply) -> Reply:
        """`action` is `pin`, `unpin` or `rollback`."""
        return dict(self._client.post(f"/v1/champions/{champion_id}/{action}", body))

    def bans(self, chip: str | None, lifted: bool, limit: int) -> list[Reply]:
        return list(self._client.get("/v1/bans", chip=chip, lifted=lifted or None, limit=limit)["items"])

    def lift(self, ban_id: int, note: str | None) -> Reply:
        return dict(self._client.post(f"/v1/bans/{ban_id}/lift", {"note": note}))


class InDatabase:
    """Checks and answers with the server's own models, so that both ways give the same replies."""

    def __init__(self, store: "Store") -> None:
        from ..api import overrides, replies
        from ..store.db import queries

        self._store, self._queries, self._overrides, self._replies = store, queries, overrides, replies

    def matching(self, workload: str, chip: str | None, retired: bool) -> list[Reply]:
        only = self._queries.Filter(workload_key=workload, chip=chip_name(chip) if chip else None)
        return [self._reply(stored) for stored in self._store.champions.page(only, retired=retired).items]

    def of_shape(self, workload: Workload, chip: str | None) -> list[Reply]:
        name = chip_name(chip) if chip else None
        only = self._queries.Filter(op=workload.op, row_count=workload.rows, width=workload.width, chip=name)
        return [self._reply(stored) for stored in self._store.champions.page(only).items]

    def operators(self) -> list[str]:
        return self._store.calls.operators()

    def get(self, champion_id: int) -> Reply:
        stored = self._store.champions.get(champion_id)
        return self._reply(self._queries.existing(stored, "champion", champion_id))

    def history(self, champion_id: int, limit: int) -> list[Reply]:
        events = self._store.history.page(champion_id, self._queries.Window(limit)).items
        return [self._replies.EventReply.of(event).model_dump(mode="json") for event in events]

    def change(self, champion_id: int, action: str, body: Reply) -> Reply:
        override = _validated(self._overrides.BY_ROUTE[action], body)
        return self._reply(override.apply(self._store, champion_id))

    def pin_checked(self, champion_id: int, body: Reply, checked: RowRange) -> Reply:
        """It has no route, since a server cannot tell what a client has checked."""
        pin = _validated(self._overrides.Pin, body)
        return self._reply(self._store.pins.pin(champion_id, pin.config, pin.note, checked))

    def bans(self, chip: str | None, lifted: bool, limit: int) -> list[Reply]:
        page = self._store.bans.page(self._queries.Window(limit), chip and chip_name(chip), lifted=lifted)
        return [self._replies.BanReply.of(ban).model_dump(mode="json") for ban in page.items]

    def lift(self, ban_id: int, note: str | None) -> Reply:
        ban = self._store.bans.lift(ban_id, _validated(self._overrides.Noted, {"note": note}).note)
        return dict(self._replies.BanReply.of(ban).model_dump(mode="json"))

    def _reply(self, stored: "StoredChampion") -> Reply:
        return dict(self._replies.ChampionReply.of(stored).model_dump(mode="json"))


def _validated(model: Callable[..., Body], body: Reply) -> Body:
    from pydantic import ValidationError

    try:
        return model(**body)
    except ValidationError as error:
        problem = error.errors()[0]
        raise InputError(f"{problem['loc'][0]}: {problem['msg']}") from None


ChampionAccess = _OverRest | InDatabase


@contextmanager
def open_champions(url: str | None) -> Iterator[ChampionAccess]:
    """Through the server if `url` or TILETUNE_URL names one, and otherwise in TILETUNE_DATABASE_URL."""
    if url or os.environ.get("TILETUNE_URL"):
        yield _OverRest(Client(url))
        return
    with open_store() as store:
        yield InDatabase(store)
