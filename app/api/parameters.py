"""What routes share: the store, ids, filters and paging."""

from typing import Annotated, cast

from fastapi import Depends, Path, Request
from pydantic import BaseModel, ConfigDict, Field

from ..core.catalogue import canonical_name
from ..core.chips import chip_name
from ..core.errors import InputError, quoted
from ..core.results import Method, Source
from ..core.values import dtype_name, parse_shape
from ..store import Store
from ..store.db.queries import Filter, Window

MAX_PAGE_SIZE = 1000
MAX_OFFSET = 10**9
MAX_INTEGER = 2**63 - 1
"""The most that either database can compare."""


async def _store(request: Request) -> Store:
    return cast(Store, request.app.state.store)


TheStore = Annotated[Store, Depends(_store)]
Id = Annotated[int, Path(ge=1, le=MAX_INTEGER)]
Word = Annotated[str, Field(max_length=200)]


class Parameters(BaseModel):
    # A misspelt parameter that was ignored would answer another question than the one asked.
    model_config = ConfigDict(extra="forbid", str_strip_whitespace=True)


class Paging(Parameters):
    limit: int = Field(default=100, ge=1, le=MAX_PAGE_SIZE)
    offset: int = Field(default=0, ge=0, le=MAX_OFFSET)

    def window(self) -> Window:
        return Window(self.limit, self.offset)


class ChipPaging(Paging):
    chip: Word = ""

    def chip_name(self) -> str | None:
        return chip_name(self.chip) if self.chip else None


class Filters(ChipPaging):
    op: Word = ""
    dtype: Word = ""
    shape: Word = Field(default="", description="MxN, rows by reduced width.")
    workload: str = Field(default="", max_length=2000, description="The `workload` of a listed item.")
    cann: Word = ""
    triton: Word = ""
    kernel_hash: Word = ""
    source: Source | None = None
    method: Method | None = None

    def filter(self) -> Filter:
        """Neither the operator nor the dtype is looked up: a user's function can have any."""
        rows, width = parse_shape(self.shape) if self.shape else (None, None)
        if max(rows or 0, width or 0) > MAX_INTEGER:
            raise InputError(f"shape {quoted(self.shape)} is too large")
        return Filter(
            workload_key=self.workload or None,
            op=canonical_name(self.op) or None,
            dtype=dtype_name(self.dtype) or None,
            row_count=rows,
            width=width,
            chip=self.chip_name(),
            cann=self.cann or None,
            triton=self.triton or None,
            kernel_hash=self.kernel_hash or None,
            source=self.source,
            method=self.method,
        )
