"""Counts of a process's calls, and their way to the service."""

import json
import uuid
from collections import deque
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import asdict, dataclass
from typing import Any

from ..core.calls import Call
from ..core.client import Client, Reply, Silence
from ..core.errors import quoted
from ..core.integers import next_power_of_two
from ..core.usage import ConfigFailure, Ran, Why
from ..core.workload import MAX_ROWS, Workload
from .sources import refusal
from .table import host_toolchain, own_hash

MAX_COUNTERS = 4096
MAX_FAILURES = 1000

# Far enough below the service's limits, of 1000 items and 1 MiB a post, for the longest items.
_WORKLOADS_A_POST = 500
_WORKLOAD_BYTES_A_POST = 1 << 19
_FAILURES_A_POST = 25
_REFUSED_FOR_GOOD = (400, 413, 422)
"""Such a post would be refused again, and would hold back every later one."""

Handling = tuple[Ran, Why | None]
Descriptions = Mapping[Workload, tuple[Workload, Call]]
"""By bucket: the workload that was described, and its call."""
Document = dict[str, Any]


def bucket(workload: Workload) -> Workload:
    """On the power of two that is nearest by ratio, in units of the workload's row multiple."""
    multiple = workload.row_multiple
    units = max(1, workload.rows // multiple)
    above = next_power_of_two(units)
    rows = multiple * (above if 2 * units * units >= above * above else above // 2)
    return workload.at_rows(rows) or workload


@dataclass(slots=True)
class Counter:
    """Callers only add to `calls` and the poster only to `posted`, so neither needs a lock."""

    workload: Workload
    outcome: Handling
    calls: int = 0
    posted: int = 0
    captured: bool = False
    """A graph holds the call. Its replays cannot be counted, so each post has at least one."""
    least: int = MAX_ROWS
    most: int = 0
    """The row counts of its calls lie between these two, so that a tuning can cover them."""

    def widen(self, rows: int) -> None:
        """Call it for each new row count, before the call is counted."""
        if rows < self.least:
            self.least = rows
        if rows > self.most:
            self.most = rows

    @property
    def unposted(self) -> int:
        return max(self.calls - self.posted, self.captured)


class Demand:
    """Of one process. Only one thread may post."""

    def __init__(self, chip: str, model: str | None, descriptions: Descriptions) -> None:
        self._chip, self._model, self._descriptions = chip, model, descriptions
        self._counters: dict[tuple[Workload, Handling], Counter] = {}
        self.failures: deque[ConfigFailure] = deque(maxlen=MAX_FAILURES)
        self._sender, self._sequence = uuid.uuid4().hex, 0
        self._unanswered: Document | None = None
        """It is sent again as it is, under its number, since the service may have stored it."""

    @property
    def is_full(self) -> bool:
        return len(self._counters) >= MAX_COUNTERS

    @property
    def is_pending(self) -> bool:
        return bool(self._unanswered or self.failures) or any(one.unposted for one in self.counters())

    def counters(self) -> list[Counter]:
        return list(self._counters.values())

    def counter(self, workload: Workload, outcome: Handling) -> Counter:
        """While there is no room, a new bucket gets a counter that nobody reads."""
        key = bucket(workload), outcome
        if (counter := self._counters.get(key)) is None:
            counter = Counter(*key) if self.is_full else self._counters.setdefault(key, Counter(*key))
        counter.widen(workload.rows)
        return counter

    def capture(self, counter: Counter) -> None:
        self._counters.setdefault((counter.workload, counter.outcome), counter).captured = True

    def make_room(self) -> None:
        """Keep the busier half. Whoever holds one of the other counters must ask again."""
        free = (counter for counter in self.counters() if not counter.captured)
        for counter in sorted(free, key=lambda counter: counter.calls)[: MAX_COUNTERS // 2]:
            del self._counters[counter.workload, counter.outcome]

    def read_hashes(self) -> None:
        """The slow part of a first post."""
        for op in {counter.workload.op for counter in self.counters()}:
            own_hash(op)

    def post(self, client: Client) -> str | None:
        """What could not be delivered is kept for the next time; what the service refuses is not.

        Returns the service's first reason for refusing something.
        """
        refusals = [self._deliver(client, self._unanswered)] if self._unanswered else []
        refusals += [self._deliver(client, document) for document in self._documents()]
        return next(filter(None, refusals), None)

    def post_last(self, client: Client, seconds: float) -> str | None:
        """`post` for a process that ends in `seconds`. It cannot try again, so a slow reply stops nothing."""
        documents = [self._unanswered] if self._unanswered else []
        documents += self._documents()
        refusals = []
        for place, document in enumerate(documents):
            # Under the same sender, a post that overtook an earlier one would make that look repeated.
            sender = f"{self._sender}-{place}" if place else self._sender
            hurried = client.with_silence(seconds / len(documents))
            with suppress(Silence):
                refusals.append(self._deliver(hurried, document | {"sender": sender, "last": True}))
        self._unanswered = None
        return next(filter(None, refusals), None)

    def _documents(self) -> Iterator[Document]:
        """The calls of each count as posted once it is made."""
        waiting = deque(counter for counter in self.counters() if counter.unposted)
        hashes = {op: own_hash(op) for op in {counter.workload.op for counter in waiting}}
        toolchain = asdict(host_toolchain(self._chip))
        while waiting or self.failures:
            self._sequence += 1
            workloads: list[Document] = []
            failures: list[Document] = []
            self._unanswered = document = {
                "chip": self._chip,
                "workloads": workloads,
                "failures": failures,
                "model": self._model,
                "toolchain": toolchain,
                "sender": self._sender,
                "sequence": self._sequence,
            }
            size = 0
            while waiting and len(workloads) < _WORKLOADS_A_POST and size < _WORKLOAD_BYTES_A_POST:
                counter = waiting.popleft()
                workloads.append(self._take(counter) | {"kernel_hash": hashes[counter.workload.op]})
                size += len(json.dumps(workloads[-1]))
            while self.failures and len(failures) < _FAILURES_A_POST:
                one = self.failures.popleft()
                failures.append({**one.workload.to_json(), "config": dict(one.config), "reason": one.reason})
            yield document

    def _take(self, counter: Counter) -> Document:
        workload, described = counter.workload, Document()
        rows = counter.least, counter.most
        if found := self._descriptions.get(workload):
            described["call"] = found[1]
            if not found[1].get("any_rows"):
                workload, rows = found[0], (found[0].rows,) * 2
        if counter.most and rows != (workload.rows,) * 2:
            described["rows"] = rows
        calls = counter.calls - counter.posted
        counter.posted += calls
        ran, why = counter.outcome
        return {**workload.to_json(), "calls": max(calls, 1), "ran": ran, "why": why, **described}

    def _deliver(self, client: Client, document: Document) -> str | None:
        reason = _reason_refused(client.send("POST", "/v1/demand", document))
        self._unanswered = None
        return reason


def _reason_refused(reply: Reply) -> str | None:
    if reply.status in _REFUSED_FOR_GOOD:
        return str(refusal(reply))
    if reply.status // 100 != 2:
        raise refusal(reply)
    try:
        return quoted(json.loads(reply.body)["refused"][0]["reason"])
    except (LookupError, TypeError, ValueError):
        return None
