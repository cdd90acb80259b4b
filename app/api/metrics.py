"""The gauges that are read from the database at each scrape, so that all servers report the same."""

from collections import Counter
from collections.abc import Iterator
from datetime import datetime

from prometheus_client import CollectorRegistry, ProcessCollector
from prometheus_client.core import GaugeMetricFamily
from prometheus_client.registry import Collector

from ..core.errors import HostError
from ..store import Store
from ..store.db.queries import Window
from ..store.reports.totals import Tally

_MAX_WORKERS = 100_000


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
            gauges = self._gauges()
        except HostError:
            gauges = []
        yield GaugeMetricFamily("tiletune_database_up", "Whether the database answered.", float(bool(gauges)))
        yield from gauges

    def _gauges(self) -> list[GaugeMetricFamily]:
        totals = self._store.totals
        by_source, by_backend = ("chip", "source"), ("chip", "backend")
        return [
            _gauge("champions", "Champions.", by_source, totals.champions()),
            _gauge("pinned_champions", "Champions that are pinned.", by_source, totals.pinned_champions()),
            _gauge("open_regressions", "Regressions still open.", by_source, totals.open_regressions()),
            _gauge("jobs", "Stored jobs.", (*by_backend, "status"), totals.jobs()),
            _gauge("workers", "Workers heard from within a day.", (*by_backend, "state"), self._workers()),
            _gauge(
                "oldest_waiting_job_timestamp_seconds",
                "When the oldest waiting job was submitted.",
                by_backend,
                totals.oldest_waiting_job(),
            ),
            _gauge(
                "last_nightly_timestamp_seconds",
                "When a nightly run last finished.",
                by_backend,
                totals.last_finished_night(),
            ),
        ]

    def _workers(self) -> Tally:
        workers = self._store.workers.page(Window(_MAX_WORKERS)).items
        return dict(Counter((worker.place.chip, worker.place.backend, worker.state) for worker in workers))


def _gauge(name: str, meaning: str, labels: tuple[str, ...], tally: Tally) -> GaugeMetricFamily:
    gauge = GaugeMetricFamily(f"tiletune_{name}", meaning, labels=labels)
    for values, figure in sorted(tally.items()):
        gauge.add_metric(values, figure.timestamp() if isinstance(figure, datetime) else figure)
    return gauge
