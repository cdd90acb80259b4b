"""The one index of what is served. `best`, snapshots and the dashboard's figures all read it."""

import hashlib
import json
import threading
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator, Mapping
from functools import cache, lru_cache
from operator import attrgetter, itemgetter
from typing import Any, NamedTuple, TypeVar, TypeVarTuple, cast

from sqlalchemy import Connection, Text, select

from ...core import serving, snapshot
from ...core.breakpoints import Span, served_spans
from ...core.config import Config
from ...core.policy import Policy
from ...core.results import TIMES, Method, Source, entry_json
from ...core.row_ranges import RowRange
from ...core.serving import Ladder, Misfit, Rung, Wanted
from ...core.target import Target, Toolchain
from ...core.usage import UNKNOWN, ClientTarget, Why
from ...core.workload import Workload
from ..db.database import Database
from ..db.queries import equalities
from ..db.resource import Resource
from ..db.rows import family_key, read_target_key
from ..db.tables import champion_events, champions, chip_revisions
from .bans import read_banned_on
from .expiry import Expired
from .removals import removed_after
from .revisions import Revision

Arguments = TypeVarTuple("Arguments")
Result = TypeVar("Result")
Conditions = tuple[Source, Target]

_REMEMBERED = 64
_ANY_CLIENT = ClientTarget(Toolchain(UNKNOWN))


class Served(NamedTuple):
    """A champion without its evidence: what is ranked or averaged, and the rest as its snapshot entry."""

    id: int
    workload_key: str
    op: str
    rows: int
    width: int
    pinned: bool
    target: Target
    source: Source
    method: Method | None
    time_us: float
    default_time_us: float | None
    vendor_time_us: float | None
    entry: bytes
    suits: RowRange
    digest: bytes
    """Of `entry`. The revision of each filtered snapshot is made of these."""

    @property
    def family(self) -> snapshot.Family:
        entry = json.loads(self.entry)
        return self.op, entry["dtype"], self.width, tuple(sorted(entry["attrs"].items()))

    @property
    def workload(self) -> Workload:
        op, dtype, width, attrs = self.family
        return Workload(op, dtype, self.rows, width, attrs)

    @property
    def config(self) -> Config:
        return Config(json.loads(self.entry)["config"])


class ChipIndex:
    """One chip's champions at one revision. They never change, so threads share them without a lock."""

    def __init__(self, chip: str, revision: Revision | None = None) -> None:
        self.chip, self.revision = chip, revision
        # A database that was restored or made anew repeats the numbers, but not the moments.
        number, moment = (revision.number, revision.changed_at.isoformat()) if revision else (0, "")
        digest = hashlib.sha256(f"{snapshot.VERSION} {chip} {moment}".encode()).hexdigest()
        self.etag = f"{number}-{digest[:16]}"
        self._families: dict[str, dict[Conditions, Ladder[Served]]] = {}
        self._banned_on: dict[int, list[Target]] = {}
        self._read_up_to = -1
        self._newest_event: Any = None
        self._memory: dict[Hashable, tuple[threading.Lock, list[Any]]] = {}

    def best(
        self, workload: Workload, wanted: Wanted, any_rows: bool = False
    ) -> tuple[Served, Misfit] | None:
        """What serves the workload. With `any_rows` it is the nearest champion, which may not suit it."""
        family = self._families.get(family_key(workload), {})
        ladders = [(serving.misfit(*conditions, wanted), rungs) for conditions, rungs in family.items()]
        suits = None if any_rows else _SUITS
        return serving.choose(workload.rows, ladders, suits, lambda one: self._is_banned(one, wanted))

    def for_client(self, family: str, rows: int, client: ClientTarget | None) -> Served | None:
        """What a client that allows estimates would run. Where its target is unknown, any champion fits."""
        if family not in self._families:
            return None
        own = client or _ANY_CLIENT
        fits = ((_judged(own, *key), rungs) for key, rungs in self._families[family].items())

        def is_banned(one: Served) -> bool:
            bans = self._banned_on.get(one.id)
            return bool(bans and _judged(own, one.source, one.target, tuple(bans)) == "banned")

        found = serving.choose(
            rows, [(fit, rungs) for fit, rungs in fits if not isinstance(fit, str)], _SUITS, is_banned
        )
        return found[0] if found else None

    def spans(self, workload: Workload, client: ClientTarget, policy: Policy) -> list[Span[Served]]:
        """Which champion a client runs at each row count of the workload's family."""
        family = self._families.get(family_key(workload), {})
        fits = ((policy.judge(client, *conditions, ()), rungs) for conditions, rungs in family.items())

        def is_banned(one: Served) -> bool:
            bans = self.banned_on(one)
            return bool(bans) and policy.judge(client, one.source, one.target, bans) == "banned"

        ladders = [(fit, rungs) for fit, rungs in fits if not isinstance(fit, str)]
        return served_spans(ladders, _SUITS, is_banned, workload.row_multiple)

    def families(self) -> Mapping[str, Mapping[Conditions, Ladder[Served]]]:
        return self._families

    def banned_on(self, served: Served) -> tuple[Target, ...]:
        return tuple(self._banned_on.get(served.id, ()))

    def ladders(self) -> Iterator[tuple[Conditions, Ladder[Served]]]:
        """One is empty if all its champions are retired."""
        return (pair for family in self._families.values() for pair in family.items())

    def champions(self) -> list[Served]:
        """In rising precedence."""
        rungs = sorted((rung for _, rungs in self.ladders() for rung in rungs), key=itemgetter(1))
        return [one for _, _, one in rungs]

    def unexpired(self, expired: Expired) -> list[Served]:
        return [
            one for one in self.champions() if not expired.covers(one.op, one.source, one.target, one.pinned)
        ]

    def snapshot(self) -> bytes:
        """With the expired champions too: a host that reads a file of it is never seen to use them."""
        return snapshot.assemble(self.chip, self.etag, [self.entry(served) for served in self.champions()])

    def remember(
        self, compute: Callable[["ChipIndex", *Arguments], Result], *arguments: *Arguments
    ) -> Result:
        """`compute(self, *arguments)`, worked out once for all who ask until a champion changes."""
        if len(self._memory) > _REMEMBERED:
            self._memory.pop(next(iter(self._memory.copy())), None)
        computing, result = self._memory.setdefault((compute, arguments), (threading.Lock(), []))
        with computing:
            if not result:
                result.append(compute(self, *arguments))
        return cast(Result, result[0])

    def recall(
        self, compute: Callable[["ChipIndex", *Arguments], Result], *arguments: *Arguments
    ) -> Result | None:
        """What `remember` has ready. It never waits."""
        _, result = self._memory.get((compute, arguments), (None, None))
        return cast(Result, result[0]) if result else None

    def updated(self, connection: Connection, revision: Revision) -> "ChipIndex":
        """The index at `revision`, for which only the champions that changed are read."""
        new = ChipIndex(self.chip, revision)
        events = select(*champion_events.c["id", "created_at"]).order_by(champion_events.c.id.desc()).limit(1)
        new._newest_event = connection.execute(events).first()
        # After a restore or a fresh start, the history is another one, and all is read again.
        known = self._newest_event
        if self.revision and removed_after(connection, self.chip, self.revision.number):
            known = None
        if known and connection.execute(events.where(champion_events.c.id == known.id)).first() == known:
            new._families, new._read_up_to = dict(self._families), self._read_up_to
        new._read(connection)
        return new

    @classmethod
    def of_family(cls, connection: Connection, chip: str, workload: Workload) -> "ChipIndex":
        """For a process that asks once, and so should not read the whole chip."""
        index = cls(chip)
        index._read(connection, family_key(workload))
        return index

    def _read(self, connection: Connection, only: str | None = None) -> None:
        for (key, conditions), changes in self._read_changes(connection, only).items():
            family = self._families[key] = dict(self._families.get(key, {}))
            by_rows = {rung[0]: rung for rung in family.get(conditions, ())} | changes
            family[conditions] = serving.ladder(filter(None, by_rows.values()))
        self._banned_on = read_banned_on(connection, self.chip, only)

    def _is_banned(self, served: Served, wanted: Wanted) -> bool:
        return serving.is_banned(served.target, self._banned_on.get(served.id, ()), wanted)

    def entry(self, served: Served) -> bytes:
        if served.id not in self._banned_on:
            return served.entry
        bans = {"banned_on": [target.to_json() for target in self._banned_on[served.id]]}
        return snapshot.encode_entry(json.loads(served.entry) | bans).encode()

    def _read_changes(
        self, connection: Connection, family: str | None
    ) -> dict[tuple[str, Conditions], dict[int, Rung[Served] | None]]:
        """By family, conditions and row count. None stands for a retired champion."""
        column = champions.c
        query = select(
            *column["id", "workload_key", "family_key", "op", "dtype", "row_count", "width", "target_key"],
            *column[("source", "method", "pinned", "retired", "revision", "min_rows", "max_rows", *TIMES)],
            # As text, so that each distinct value is parsed once.
            *(one.cast(Text).label(one.name) for one in column["attrs", "config"]),
        ).where(column.chip == self.chip)
        query = query.where(column.family_key == family if family else column.revision > self._read_up_to)
        parse, shared = cache(json.loads), cache(lambda text: text)
        target_json = cache(lambda key: read_target_key(key).to_json())
        changes: dict[tuple[str, Conditions], dict[int, Rung[Served] | None]] = defaultdict(dict)
        result = connection.execute(query.execution_options(yield_per=2000))
        names = tuple(result.keys())
        for values in result:
            row = dict(zip(names, values, strict=True))
            rows, op, source = row["row_count"], shared(row["op"]), shared(row["source"])
            workload = Workload(
                op, row["dtype"], rows, row["width"], tuple(sorted(parse(row["attrs"]).items()))
            )
            row.update(config=parse(row["config"]), target=read_target_key(row["target_key"]))
            entry = snapshot.encode_entry(entry_json(workload.to_json(), target_json(row["target_key"]), row))
            row.update(op=op, rows=rows, source=source, method=shared(row["method"]), entry=entry.encode())
            key = row["family_key"], (source, row["target"])
            row["suits"] = row["min_rows"], row["max_rows"]
            row["digest"] = hashlib.blake2b(row["entry"], digest_size=12).digest()
            rung = rows, serving.precedence(row["pinned"], row["revision"]), Served._make(_FIELDS(row))
            changes[key][rows] = None if row["retired"] else rung
            self._read_up_to = max(self._read_up_to, row["revision"])
        return changes


@lru_cache(maxsize=4096)
def _judged(
    client: ClientTarget, source: Source, target: Target, bans: tuple[Target, ...] = ()
) -> Why | Misfit:
    return Policy(target.chip, True, False).judge(client, source, target, bans)


_FIELDS = itemgetter(*Served._fields)
_SUITS = attrgetter("suits")


class ServedChampions(Resource):
    """Each call brings the indexes that it returns up to date, which costs one query if nothing changed."""

    def __init__(self, database: Database) -> None:
        super().__init__(database)
        self._chips: dict[str, ChipIndex] = {}
        self._one_update = threading.Lock()

    def by_chip(self, only: str | None = None) -> dict[str, ChipIndex]:
        """Every chip that has had a champion, or `only` that one."""
        with self._one_update, self._database.reading() as connection:
            found = {}
            query = select(chip_revisions).where(*equalities(chip_revisions, chip=only))
            for chip, *latest in connection.execute(query.order_by(chip_revisions.c.chip)).all():
                held, revision = self._chips.get(chip) or ChipIndex(chip), Revision(*latest)
                found[chip] = held if held.revision == revision else held.updated(connection, revision)
            self._chips |= found
            return found

    def of(self, chip: str) -> ChipIndex:
        return self.by_chip(chip).get(chip) or ChipIndex(chip)
