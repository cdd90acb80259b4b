"""Descriptions of the calls of users' decorated functions. They make those operators known here, as data."""

import json
from collections.abc import Mapping, Sequence

from sqlalchemy import Column, Connection, Index, Table, delete, select

from ...core.calls import Call, call_text
from ...core.catalogue import canonical_name, known_spec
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
    Column("description", AnyText, nullable=False),
    Column("created_at", Moment, nullable=False),
    Index("uq_recorded_calls_workload", "workload_key", unique=True),
    Index("ix_recorded_calls_op", "op", "width"),
)


class Calls(Resource):
    def keep(self, calls: Mapping[Workload, Call]) -> None:
        with self._database.writing() as connection:
            keep_calls(connection, calls)

    def of_width(self, op: str, width: int) -> dict[Workload, Call]:
        """In every dtype and row count, with any attributes."""
        query = select(recorded_calls).where(recorded_calls.c.op == op, recorded_calls.c.width == width)
        return dict(self._all(query, lambda row: (rows.read_workload(row), json.loads(row["description"]))))

    def operators(self) -> list[str]:
        query = select(recorded_calls.c.op).distinct().order_by(recorded_calls.c.op)
        return self._all(query, lambda row: str(row["op"]))

    def workload(
        self, op: str, dtype: object, shape: str | Sequence[int], attrs: Mapping[str, object] | None = None
    ) -> Workload:
        """`Workload.create`, which also takes a decorated function that only the database knows."""
        query = select(recorded_calls.c.id).where(recorded_calls.c.op == canonical_name(op)).limit(1)
        is_known = known_spec(op) or self._one(query, lambda _: True)
        return (Workload.named if is_known else Workload.create)(op, dtype, shape, attrs)


def keep_calls(connection: Connection, calls: Mapping[Workload, Call]) -> None:
    """The latest description of a workload stands, since the function's parameters may have changed."""
    if not calls:
        return
    statement, column = upsert(connection, recorded_calls), recorded_calls.c
    new = statement.excluded
    statement = statement.on_conflict_do_update(
        index_elements=["workload_key"],
        set_={"description": new.description, "created_at": new.created_at},
        where=column.description != new.description,
    )
    # A fleet repeats its descriptions in every post, so most are known, and cost no write and no lock.
    known = set()
    for start in range(0, len(keys := [workload.key for workload in calls]), KEYS_AT_ONCE):
        some = column.workload_key.in_(keys[start : start + KEYS_AT_ONCE])
        known |= set(
            map(tuple, connection.execute(select(column.workload_key, column.description).where(some)))
        )
    # In one order, so that two writers cannot deadlock.
    for workload in sorted(calls, key=str):
        if (workload.key, text := call_text(calls[workload])) not in known:
            values = {"description": text, "created_at": now()}
            connection.execute(statement.values(**rows.workload_values(workload), **values))


def forget_calls(connection: Connection, workload_keys: Sequence[str]) -> None:
    """Of workloads whose demand is gone. A champion keeps its description, to be timed again."""
    column = recorded_calls.c
    tuned = select(champions.c.id).where(champions.c.op == column.op, champions.c.width == column.width)
    connection.execute(delete(recorded_calls).where(column.workload_key.in_(workload_keys), ~tuned.exists()))
