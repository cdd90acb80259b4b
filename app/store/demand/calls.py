"""Descriptions of the calls of users' decorated functions. They make those operators known here, as data."""

import json
from collections.abc import Mapping, Sequence

from sqlalchemy import (
    Boolean,
    Column,
    Connection,
    Index,
    RowMapping,
    Table,
    delete,
    false,
    select,
    union,
    update,
)

from ...core.calls import Call, KnownCall, as_posted, is_posted
from ...core.catalogue import canonical_name, known_spec, unknown_operator
from ...core.workload import Workload
from ..db import rows
from ..db.columns import AnyText, Id, Moment, now
from ..db.database import upsert
from ..db.resource import Resource
from ..db.tables import champions, metadata, workload_columns

KEYS_AT_ONCE = 1000
"""A statement's parameters are limited."""

recorded_calls = Table(
    "recorded_calls",
    metadata,
    Column("id", Id, primary_key=True),
    *workload_columns(),
    # The checked one, or until there is one, the first that came.
    Column("description", AnyText, nullable=False),
    Column("checked", Boolean, nullable=False, server_default=false()),
    # Of the latest post. In a row that exists, a post writes nothing else.
    Column("posted", AnyText),
    # The posted one that a tuning took up. Posts go on meanwhile, and it is this one that a promotion checks.
    Column("in_use", AnyText),
    Column("created_at", Moment, nullable=False),
    Index("uq_recorded_calls_workload", "workload_key", unique=True),
    Index("ix_recorded_calls_op", "op", "width"),
)


class Calls(Resource):
    def keep(self, calls: Mapping[Workload, Call]) -> None:
        """What a tuning host works with. One that came by a post is checked only by a promotion."""
        with self._database.writing() as connection:
            # In one order, so that two writers cannot deadlock.
            for workload in sorted(calls, key=str):
                text = _text(calls[workload])
                if is_posted(calls[workload]):
                    _write(connection, workload, text, in_use=text)
                else:
                    _write(connection, workload, text, description=text, checked=True, in_use=None)

    def of_width(self, op: str, width: int) -> list[KnownCall]:
        """In every dtype and row count, with any attributes. Those of one workload come best first."""
        query = select(recorded_calls).where(recorded_calls.c.op == op, recorded_calls.c.width == width)
        found = []
        for row in self._all(query.order_by(recorded_calls.c.id), lambda row: row):
            checked = row["description"] if row["checked"] else None
            for text in filter(None, dict.fromkeys([checked, row["posted"], row["description"]])):
                found.append(KnownCall(rows.read_workload(row), json.loads(text), text == checked))
        return found

    def uses_checked(self, workload: Workload) -> bool:
        """Whether tuning works with the description that the workload's champion was checked on."""

        def is_same(row: RowMapping) -> bool:
            return bool(json.loads(row["in_use"] or row["description"]) == json.loads(row["description"]))

        own = recorded_calls.c.workload_key == workload.key, recorded_calls.c.checked
        return bool(self._one(select(recorded_calls).where(*own), is_same))

    def operators(self) -> list[str]:
        """Those with a description or a champion."""
        query = union(select(recorded_calls.c.op), select(champions.c.op))
        with self._database.reading() as connection:
            return sorted(connection.scalars(query))

    def workload(
        self, op: str, dtype: object, shape: str | Sequence[int], attrs: Mapping[str, object] | None = None
    ) -> Workload:
        """`Workload.create`, which also takes a decorated function that only the database knows."""
        stored = (
            select(one.c.id).where(one.c.op == canonical_name(op)).limit(1)
            for one in (recorded_calls, champions)
        )
        if not (known_spec(op) or any(self._one(query, lambda _: True) for query in stored)):
            raise unknown_operator(op, self.operators())
        return Workload.named(op, dtype, shape, attrs)


def keep_posted(connection: Connection, calls: Mapping[Workload, Call]) -> None:
    """Beside a checked description, for the day when an edit of the function makes that one useless."""
    # A fleet repeats its descriptions in every post, so most are known, and cost no write and no lock.
    known, column = set(), recorded_calls.c
    for start in range(0, len(keys := [workload.key for workload in calls]), KEYS_AT_ONCE):
        some = column.workload_key.in_(keys[start : start + KEYS_AT_ONCE])
        known |= set(map(tuple, connection.execute(select(column.workload_key, column.posted).where(some))))
    # In one order, so that two writers cannot deadlock.
    for workload in sorted(calls, key=str):
        if (workload.key, text := _text(as_posted(calls[workload]))) not in known:
            _write(connection, workload, text, posted=text)


def mark_checked(connection: Connection, workload: Workload) -> None:
    """Call in the transaction that promotes a champion of the workload."""
    column = recorded_calls.c
    taken = update(recorded_calls).where(column.workload_key == workload.key, column.in_use.is_not(None))
    connection.execute(taken.values(description=column.in_use, checked=True, in_use=None))


def forget_calls(connection: Connection, workload_keys: Sequence[str]) -> None:
    """Of workloads whose demand is gone. A champion keeps its description, and a checked one stays."""
    column = recorded_calls.c
    tuned = select(champions.c.id).where(champions.c.op == column.op, champions.c.width == column.width)
    unused = column.workload_key.in_(workload_keys), ~column.checked, ~tuned.exists()
    connection.execute(delete(recorded_calls).where(*unused))


def _write(connection: Connection, workload: Workload, text: str, **changes: object) -> None:
    new = {**rows.workload_values(workload), "description": text, "created_at": now(), **changes}
    statement = upsert(connection, recorded_calls).values(new)
    connection.execute(statement.on_conflict_do_update(index_elements=["workload_key"], set_=changes))


def _text(call: Call) -> str:
    return json.dumps(call, separators=(",", ":"))
