"""The filters and the paging that every list shares."""

from collections.abc import Callable
from dataclasses import asdict, dataclass
from typing import Any, Generic, TypeVar

from sqlalchemy import (
    BigInteger,
    ColumnElement,
    Connection,
    FromClause,
    RowMapping,
    Select,
    Table,
    and_,
    case,
    func,
    type_coerce,
)

from ...core.errors import InputError
from ...core.results import Method, Source
from ...core.serving import precedence
from ...core.target import Target
from ...core.workload import Workload
from .rows import family_key, target_key

Item = TypeVar("Item")


@dataclass(frozen=True)
class Filter:
    """Narrows runs or champions. Each field is a column that must equal it; None leaves it open."""

    workload_key: str | None = None
    op: str | None = None
    dtype: str | None = None
    row_count: int | None = None
    width: int | None = None
    chip: str | None = None
    triton: str | None = None
    cann: str | None = None
    kernel_hash: str | None = None
    source: Source | None = None
    method: Method | None = None

    def conditions(self, table: Table) -> list[ColumnElement[bool]]:
        return equalities(table, **asdict(self))


@dataclass(frozen=True)
class Window:
    limit: int = 100
    offset: int = 0


EVERYTHING = Filter()
FIRST_PAGE = Window()


@dataclass(frozen=True)
class Page(Generic[Item]):
    items: list[Item]
    total: int
    """Of all pages."""


class NotFound(InputError):
    """HTTP 404."""


def existing(item: Item | None, kind: str, item_id: int) -> Item:
    if item is None:
        raise NotFound(f"there is no {kind} {item_id}")
    return item


def equalities(table: FromClause, **values: object) -> list[ColumnElement[bool]]:
    return [table.c[name] == value for name, value in values.items() if value is not None]


def is_subject(table: Table, workload: Workload, target: Target, source: Source) -> ColumnElement[bool]:
    return and_(*equalities(table, workload_key=workload.key, target_key=target_key(target), source=source))


def is_family(table: Table, workload: Workload, target: Target) -> ColumnElement[bool]:
    return and_(*equalities(table, family_key=family_key(workload), target_key=target_key(target)))


def precedence_of(champions: FromClause) -> ColumnElement[int]:
    pinned = case((champions.c.pinned, 1), else_=0).cast(BigInteger)
    return type_coerce(precedence(pinned, champions.c.revision), BigInteger)


def fetch_page(
    connection: Connection, query: Select[Any], window: Window, read: Callable[[RowMapping], Item]
) -> Page[Item]:
    count = query.with_only_columns(func.count(), maintain_column_froms=True).order_by(None)
    rows = connection.execute(query.limit(window.limit).offset(window.offset)).mappings()
    return Page([read(row) for row in rows], connection.execute(count).scalar_one())
