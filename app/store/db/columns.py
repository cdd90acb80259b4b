"""Column types that behave alike on SQLite and PostgreSQL."""

import re
from datetime import UTC, datetime
from functools import partial

from sqlalchemy import JSON, BigInteger, DateTime, Dialect, Integer, Text, TypeDecorator

# SQLite numbers rows by itself only in a column declared INTEGER, which there has 64 bits.
Id = BigInteger().with_variant(Integer(), "sqlite")
Json = JSON(none_as_null=True)
_UNSTORABLE = re.compile("[\0\ud800-\udfff]")

wall_clock = partial(datetime.now, UTC)
"""Behind every `now`, so that a simulation can replace it in one place."""


def now() -> datetime:
    return wall_clock()


def storable(text: str) -> str:
    """PostgreSQL holds no NUL, and UTF-8 no lone surrogate; a crashing tool's output may have both."""
    return _UNSTORABLE.sub("\ufffd", text)


class AnyText(TypeDecorator[str]):
    """Text that takes every Python string, as a value or in a comparison."""

    impl = Text
    cache_ok = True

    def process_bind_param(self, value: str | None, dialect: Dialect) -> str | None:
        return None if value is None else storable(value)


class Moment(TypeDecorator[datetime]):
    """A time in UTC. SQLite keeps no zone, and PostgreSQL answers in the session's."""

    impl = DateTime(timezone=True)
    cache_ok = True

    def process_bind_param(self, value: datetime | None, dialect: Dialect) -> datetime | None:
        return None if value is None else value.astimezone(UTC)

    def process_result_value(self, value: datetime | None, dialect: Dialect) -> datetime | None:
        if value is None:
            return None
        return value.astimezone(UTC) if value.tzinfo else value.replace(tzinfo=UTC)
