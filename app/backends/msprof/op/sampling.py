"""Times configs and the vendor's call with `msprof op`, and splits the work into profiler runs."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from ....core.chips import Chip
from ....core.results import Rejection
from ....core.workload import Workload
from ...base import VENDOR, Subject
from ...worker import Device
from ..attribution import CallTime, Mismatch, Series, foreign_counts, our_calls, vendor_calls
from ..tally import Tally, start_tally
from .collection import MAX_LAUNCHES, Collection, Settings, collect
from .journal import Job

WARM_UPS = (20, 100, 500)

# Two thirds of the limit, since the next collection may be slower than the last.
_AIM = 2 / 3


@dataclass
class Profiler:
    """A device's limits, and what has been learnt about it from one collection to the next."""

    chip: Chip
    device: Device
    call_seconds: float
    collection_seconds: float
    launches: int = 20
    """Per collection. The one published run took 9 s a launch."""
    warm_up: int = WARM_UPS[0]
    vendor_launches: dict[Workload, Counter[Series]] = field(default_factory=dict)
    """What a process launches up to the end of its first vendor call."""

    def learn(self, collection: Collection, planned: int) -> None:
        if collection.killed == "overran":
            self.launches = max(1, planned // 2)
        elif collection.journal.done and collection.readings:
            fitting = int(_AIM * self.collection_seconds * len(collection.readings) / collection.seconds)
            # Start-up is most of a short collection, so only a long one shows that fewer launches are needed.
            too_long = collection.seconds > _AIM * self.collection_seconds
            self.launches = max(
                1, min(fitting if too_long else max(fitting, self.launches), MAX_LAUNCHES // 2)
            )
        if any(reading.down_clocked for reading in collection.readings):
            self.warm_up = next((count for count in WARM_UPS if count > self.warm_up), self.warm_up)


@dataclass
class Sampling:
    profiler: Profiler
    workload: Workload
    metrics: str
    deadline: float | None
    ensure_host_works: Callable[[], None]
    """Raises if the host is at fault. Called before a config is blamed for a collection with no reading."""
    keep_in: Path | None = None
    _host_worked: bool = False

    def run(self, subjects: Sequence[Subject], repeats: int, attempts: int) -> list[Tally]:
        tallies = [start_tally(subject, self.workload, self.profiler.chip) for subject in subjects]
        for _ in range(attempts):
            for tally in tallies:
                if tally.subject == VENDOR and not tally.ended and self._first_vendor_call is None:
                    self._count_vendor_launches(tally)
            ready = [one for one in tallies if one.subject != VENDOR or self._first_vendor_call is not None]
            queue = [one for turn in range(repeats) for one in ready if len(one.samples) <= turn]
            while queue := [tally for tally in queue if not tally.ended]:
                batch, queue = self._next_batch(queue)
                queue = self._collect(batch) + queue
        for tally in tallies:
            if tally.subject == VENDOR and not tally.samples:
                # The count itself may have been what was wrong.
                self.profiler.vendor_launches.pop(self.workload, None)
        return tallies

    @property
    def _first_vendor_call(self) -> Counter[Series] | None:
        return self.profiler.vendor_launches.get(self.workload)

    def _launches(self, tally: Tally) -> int:
        return len(tally.launches) or (self._first_vendor_call or Counter()).total()

    def _next_batch(self, queue: list[Tally]) -> tuple[list[Tally], list[Tally]]:
        first = queue[0]
        batch: list[Tally] = []
        rest: list[Tally] = []
        room = self.profiler.launches
        for tally in queue:
            if tally is first or not (tally.alone or first.alone):
                # The vendor's first call is made as well, and not counted.
                room -= self._launches(tally) * (2 if tally.subject == VENDOR and tally not in batch else 1)
                if room >= 0 or not batch:
                    batch.append(tally)
                    continue
            rest.append(tally)
        return batch, rest

    def _count_vendor_launches(self, tally: Tally) -> None:
        """A collection of one call. Later ones subtract it, so that set-up kernels are never timed."""
        with collect(self._job([tally]), self._settings([tally]), self.deadline) as collection:
            self._note_endings([tally], collection)
        if tally.ended and tally.rejection is None:
            return
        try:
            if not collection.readings or collection.failed_parse:
                raise Mismatch(f"msprof lost launches of the vendor's call: {collection.complaints()}")
            if collection.journal.done:
                self.profiler.vendor_launches[self.workload] = foreign_counts(
                    collection.journal, collection.readings
                )
        except Mismatch as error:
            tally.problem = str(error)
            self._suspect_host(collection)

    def _collect(self, batch: list[Tally]) -> list[Tally]:
        """Returns the calls to make again, having been lost through no known fault of their own."""
        vendors = [tally for tally in batch if tally.subject == VENDOR]
        # With a single counted call, a kernel that msprof lost would look like one of the set-up.
        calls = vendors[:1] + batch + (vendors if len(vendors) == 1 else [])
        with collect(self._job(calls), self._settings(calls), self.deadline) as collection:
            self.profiler.learn(collection, sum(map(self._launches, batch)))
            self._note_endings(calls, collection)
            try:
                timed = self._attribute(calls, collection)
            except Mismatch as error:
                timed = {}
                self._distrust(batch, str(error), collection)
            for position, call in timed.items():
                calls[position].add(call)
        if all(call.problem for call in timed.values()):
            self._suspect_host(collection)
        subjects = set(batch)
        if collection.killed == "overran":
            return batch if len(batch) > 1 else []
        if not collection.journal.done and any(tally.ended for tally in subjects):
            return [tally for position, tally in enumerate(batch, len(vendors[:1])) if position not in timed]
        return batch if len(subjects) > 1 and any(tally.alone for tally in subjects) else []

    def _attribute(self, calls: list[Tally], collection: Collection) -> dict[int, CallTime]:
        journal = collection.journal
        if collection.killed or not journal.completed:
            return {}
        if collection.failed_replay:
            raise Mismatch(collection.failed_replay)
        if not collection.readings:
            raise Mismatch(f"msprof left no OpBasicInfo file: {collection.complaints()}")
        timed = our_calls(journal, collection.readings, self.profiler.chip)
        counted = [position for position in journal.completed if calls[position].subject == VENDOR][1:]
        if len(counted) > 1 and self._first_vendor_call is not None:
            try:
                times = vendor_calls(journal, collection.readings, self._first_vendor_call, len(counted))
                timed.update(zip(counted, times, strict=True))
            except Mismatch as error:
                calls[counted[0]].problem = str(error)
        return timed

    def _note_endings(self, calls: list[Tally], collection: Collection) -> None:
        journal = collection.journal
        for position, rejection in journal.skipped.items():
            calls[position].end(rejection)
        if collection.killed == "overran":
            for tally in calls:
                tally.problem = f"msprof did not finish within {self._settings(calls).total_seconds:.3g} s"
        elif journal.running is not None:
            hung = Rejection("timeout", f"no result within {self.profiler.call_seconds:.3g} s under msprof")
            crashed = Rejection("crash", journal.failure or collection.complaints())
            calls[journal.running].end(hung if collection.killed else crashed)
        elif not journal.done:
            for tally in calls:
                tally.problem = f"the profiled process stopped: {journal.failure or collection.complaints()}"

    def _distrust(self, batch: list[Tally], problem: str, collection: Collection) -> None:
        suspects = {tally for tally in batch if not tally.ended}
        for tally in suspects:
            tally.problem = problem
            tally.alone |= bool(collection.readings)
            if collection.failed_replay and len(set(batch)) == 1:
                tally.end(Rejection("crash", f"msprof could not replay it: {problem}"))

    def _suspect_host(self, collection: Collection) -> None:
        # A crash or a hang can take the device down with it, however well it worked before.
        if not self._host_worked or not collection.journal.done:
            self.ensure_host_works()
            self._host_worked = True

    def _job(self, calls: list[Tally]) -> Job:
        return Job(
            self.workload, self.profiler.chip, self.profiler.device, tuple(one.subject for one in calls)
        )

    def _settings(self, calls: list[Tally]) -> Settings:
        # The vendor's kernels go by names that nobody can tell in advance.
        named = all(tally.subject != VENDOR for tally in calls)
        return Settings(
            self.metrics,
            self.profiler.warm_up,
            sorted({launch.name for tally in calls for launch in tally.launches}) if named else None,
            self.profiler.call_seconds,
            self.profiler.collection_seconds,
            self.keep_in,
        )
