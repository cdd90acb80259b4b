"""A page's state, which lives in its URL."""

import math
from collections.abc import Collection
from dataclasses import dataclass
from typing import Self
from urllib.parse import urlencode

from fastapi import Request
from pydantic import Field, ValidationError

from ...core.chips import chip_name
from ...core.errors import InputError, quoted, unknown
from ...store import Store
from ...store.db.queries import Window
from ..parameters import Parameters

PAGE_SIZE = 50


class State(Parameters):
    @classmethod
    def of(cls, request: Request) -> Self:
        """A form sends its empty fields too, which mean nothing."""
        given = {name: value for name, value in request.query_params.items() if value.strip()}
        try:
            return cls.model_validate(given)
        except ValidationError as error:
            problem = error.errors()[0]
            name = str(problem["loc"][0])
            if name not in cls.model_fields:
                raise unknown("parameter", name, cls.model_fields) from None
            raise InputError(f"{name} cannot be {quoted(problem['input'])}: {problem['msg']}") from None

    def query(self, **changes: object) -> str:
        """The query string of this state with `changes`. Any other change goes back to the first page."""
        fields = type(self).model_fields
        values = {**self.model_dump(exclude={"page"}), **changes}
        kept = {name: value for name, value in values.items() if value not in (None, fields[name].default)}
        return f"?{urlencode(kept)}"


class PagedState(State):
    page: int = Field(default=1, ge=1, le=10**7)

    def window(self, size: int = PAGE_SIZE) -> Window:
        return Window(size, (self.page - 1) * size)


@dataclass(frozen=True)
class Pager:
    window: Window
    total: int

    @property
    def page(self) -> int:
        return self.window.offset // self.window.limit + 1

    @property
    def pages(self) -> int:
        return max(1, math.ceil(self.total / self.window.limit))

    @property
    def first(self) -> int:
        return self.window.offset + 1

    @property
    def last(self) -> int:
        return min(self.window.offset + self.window.limit, self.total)


def known_chips(store: Store) -> list[str]:
    """Those with champions, demand or workers."""
    pool = (one.environment.chip for one in store.workers.page(Window(1000)).items)
    return sorted({*store.served.by_chip(), *store.demand.chips(), *pool})


def chosen_chip(typed: str, stored: Collection[str]) -> str:
    """A stored chip is taken as it is, since a newer release may have written it."""
    return typed if not typed or typed in stored else chip_name(typed)
