"""Counts of a process's calls, and their way to the service."""

import json
from collections import deque
from dataclasses import dataclass

from ..core.client import Client, Reply
from ..core.errors import InputError, quoted
from ..core.integers import next_power_of_two
from ..core.usage import ConfigFailure
from ..core.workload import Workload
from .sources import refusal

MAX_COUNTERS = 4096
MAX_FAILURES = 1000

# Far enough below the service's limits, of 1000 items and 1 MiB a post, for the longest items.
_WORKLOADS_A_POST = 500
_FAILURES_A_POST = 25
_REFUSED_FOR_GOOD = (400, 413, 422)


def bucket(workload: Workload) -> Workload:
    """On the power of two that is nearest by ratio, in units of the workload's row multiple."""
    multiple = workload.row_multiple
    units = max(1, workload.rows // multiple)
    above = next_power_of_two(units)
    rows = multiple * (above if 2 * units * units >= above * above else above // 2)
    try:
        return Workload.create(workload.op, workload.dtype, (rows, workload.width), dict(workload.attrs))
    except InputError:
        return workload


@dataclass(slots=True)
class Counter:
    """Callers only add to `calls` and the poster only to `posted`, so neither needs a lock."""

    workload: Workload
    calls: int = 0
    posted: int = 0


class Demand:
    def __init__(self) -> None:
        self._counters: dict[Workload, Counter] = {}
        self.failures: deque[ConfigFailure] = deque(maxlen=MAX_FAILURES)

    @property
    def is_full(self) -> bool:
        return len(self._counters) >= MAX_COUNTERS

    @property
    def is_pending(self) -> bool:
        return bool(self.failures) or any(counter.calls > counter.posted for counter in self.counters())

    def counters(self) -> list[Counter]:
        return list(self._counters.values())

    def counter(self, workload: Workload) -> Counter:
        """While there is no room, a new bucket gets a counter that nobody reads."""
        key = bucket(workload)
        if self.is_full:
            return self._counters.get(key) or Counter(key)
        return self._counters.setdefault(key, Counter(key))

    def make_room(self) -> None:
        """Keep the busier half. Whoever holds one of the other counters must ask again."""
        for counter in sorted(self.counters(), key=lambda counter: counter.calls)[: MAX_COUNTERS // 2]:
            del self._counters[counter.workload]

    def post(self, client: Client, chip: str) -> str | None:
        """What could not be delivered is kept for the next time; what the service refuses is not.

        Returns the service's first reason for refusing something.
        """
        refusals = []
        news = [(counter, counter.calls - counter.posted) for counter in self.counters()]
        news = [(counter, calls) for counter, calls in news if calls]
        while news or self.failures:
            batch, news = news[:_WORKLOADS_A_POST], news[_WORKLOADS_A_POST:]
            workloads = [{**counter.workload.to_json(), "calls": calls} for counter, calls in batch]
            failures = [
                {**one.workload.to_json(), "config": dict(one.config), "reason": one.reason}
                for one in list(self.failures)[:_FAILURES_A_POST]
            ]
            document = {"chip": chip, "workloads": workloads, "failures": failures}
            refusals.append(_reason_refused(client.send("POST", "/v1/demand", document)))
            for counter, calls in batch:
                counter.posted += calls
            for _ in failures:
                self.failures.popleft()
        return next(filter(None, refusals), None)


def _reason_refused(reply: Reply) -> str | None:
    if reply.status in _REFUSED_FOR_GOOD:
        return str(refusal(reply))
    if reply.status // 100 != 2:
        raise refusal(reply)
    try:
        return quoted(json.loads(reply.body)["refused"][0]["reason"])
    except (LookupError, TypeError, ValueError):
        return None
