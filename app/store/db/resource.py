"""What the store's groups of queries share."""

from collections.abc import Callable
from functools import wraps
from inspect import isfunction
from typing import Any, TypeVar

from sqlalchemy import RowMapping, Select

from .database import Database
from .outage import was_idle_too_long
from .queries import Page, Window, fetch_page

Item = TypeVar("Item")


class Resource:
    """A public method starts again if PostgreSQL rolled it back while this process was stopped."""

    def __init__(self, database: Database) -> None:
        self._database = database

    def __init_subclass__(cls) -> None:
        for name, method in list(vars(cls).items()):
            if isfunction(method) and not name.startswith("_"):
                setattr(cls, name, _resuming(method))

    def _all(self, query: Select[Any], read: Callable[[RowMapping], Item]) -> list[Item]:
        with self._database.reading() as connection:
            return [read(row) for row in connection.execute(query).mappings()]

    def _one(self, query: Select[Any], read: Callable[[RowMapping], Item]) -> Item | None:
        return next(iter(self._all(query, read)), None)

    def _page(self, query: Select[Any], window: Window, read: Callable[[RowMapping], Item]) -> Page[Item]:
        with self._database.reading() as connection:
            return fetch_page(connection, query, window, read)


def _resuming(method: Callable[..., Item]) -> Callable[..., Item]:
    @wraps(method)
    def call(*args: Any, **kwargs: Any) -> Item:
        try:
            return method(*args, **kwargs)
        except Exception as error:
            if not was_idle_too_long(error):
                raise
        return method(*args, **kwargs)

    return call
