"""The gauges that are read from the database at each scrape, so that all servers report the same."""

from collections import Counter
from collections.abc import Iterator
from datetime import datetime
from typing import Any

from prometheus_client import CollectorRegistry, ProcessCollector
from prometheus_client.core import GaugeMetricFamily
from prometheus_client.registry import Collector

from ..core.errors import HostError
from ..core.usage import UNKNOWN
from ..store import Store
from ..store.db.queries import Window
from ..store.reports.totals import Tally

_MAX_WORKERS = 100_000
_BY_SOURCE, _BY_BACKEND = ("chip", "source"), ("chip", "backend")
_BY_OUTCOME = ("chip", "ran", "why")
_GAUGES = (
    ("champions", "Champions.", _BY_SOURCE),
    ("pinned_champions", "Champions that are pinned.", _BY_SOURCE),
    ("open_regressions", "Regressions still open.", _BY_SOURCE),
    ("jobs", "Stored jobs.", (*_BY_BACKEND, "status")),
    ("workers", "Workers heard from within a day.", (*_BY_BACKEND, "state")),
    ("oldest_waiting_job_timestamp_seconds", "When the oldest waiting job was submitted.", _BY_BACKEND),
    ("last_nightly_timestamp_seconds", "When a nightly run last finished.", _BY_BACKEND),
    ("demand_calls", "Calls that clients reported, by what they ran.", _BY_OUTCOME),
    ("demand_daily_calls", "The same as today's calls a day, in which older calls count less.", _BY_OUTCOME),
)


def new_registry(store: Store) -> CollectorRegistry:
    registry = CollectorRegistry()
    ProcessCollector(registry=registry)
    registry.register(_StoreCollector(store))
    return registry


class _StoreCollector(Collector):
    def __init__(self, store: Store) -> None:
        self._store = store

    def collect(self) -> Iterator[GaugeMetricFamily]:
        try:
            tallies = {**self._store.totals.tallies(), "workers": self._workers(), **self._demand()}
            gauges = [_gauge(name, meaning, labels, tallies[name]) for name, meaning, labels in _GAUGES]
        except HostError:
            gauges = []
        yield GaugeMetricFamily("tiletune_database_up", "Whether the database answered.", float(bool(gauges)))
        yield from gauges

    def _demand(self) -> dict[str, Any]:
        found = {(one.chip, one.ran or UNKNOWN, one.why or ""): one for one in self._store.demand.outcomes()}
        names = "calls", "daily_calls"
        return {f"demand_{name}": {key: getattr(one, name) for key, one in found.items()} for name in names}

    def _workers(self) -> Tally:
        workers = self._store.workers.page(Window(_MAX_WORKERS)).items
        return dict(Counter((one.environment.chip, one.environment.backend, one.state) for one in workers))


def _gauge(name: str, meaning: str, labels: tuple[str, ...], tally: Tally) -> GaugeMetricFamily:
    gauge = GaugeMetricFamily(f"tiletune_{name}", meaning, labels=labels)
    for values, figure in sorted(tally.items()):
        gauge.add_metric(values, figure.timestamp() if isinstance(figure, datetime) else figure)
    return gauge
