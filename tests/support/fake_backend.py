"""A backend whose verdicts and times a test scripts, and which remembers what it was asked."""

import time
from collections import Counter

from tiletune.backends.base import VENDOR, Backend
from tiletune.core.chips import find_chip
from tiletune.core.deadline import ensure_time_left
from tiletune.core.results import HostTimes, Measurement, Rejection, Verdict
from tiletune.core.target import Toolchain


class FakeBackend(Backend):
    """`timer(config, n)` gives a config's nth reading, counted from 0, or a `Rejection`.

    `verdict(config)` and `fault(config)` stand in for the compiler and the output check.
    `estimator(config)` is a device backend's estimate, if it has one.
    """

    name = "fake"

    def __init__(
        self,
        timer=lambda config, n: 10.0,
        *,
        verdict=lambda config: Verdict(code_hash=config.key),
        fault=lambda config: None,
        estimator=None,
        source="msprof",
        method=None,
        chip="Ascend910_9382",
        cann="8.5.0",
        batch_size=4,
        vendor_us=12.0,
        seconds_per_reading=0.0,
    ):
        self.timer, self.verdict, self.fault = timer, verdict, fault
        self.source, self.batch_size = source, batch_size
        self.method = method or ("op" if source == "msprof" else None)
        self.chip = find_chip(chip)
        self.toolchain = Toolchain("3.2.0", cann)
        self.vendor_us = None if source == "estimate" else vendor_us
        self.seconds_per_reading = seconds_per_reading
        self.estimator = estimator
        self.screened, self.checked, self.estimated = [], [], []
        self.batches = []
        """The subjects and repeats of each call to `measure`."""
        self.readings = Counter()
        self.closed = False

    @property
    def searched(self):
        """The configs timed before the race, which is the first batch to hold the vendor's call."""
        configs = []
        for subjects, _ in self.batches:
            if VENDOR in subjects:
                break
            configs += subjects
        return configs

    def screen(self, workload, configs, deadline=None):
        ensure_time_left(deadline)
        self.screened += configs
        return [self.verdict(config) for config in configs]

    def check(self, workload, configs, deadline=None):
        ensure_time_left(deadline)
        self.checked += configs
        return [self.fault(config) for config in configs]

    def measure(self, workload, subjects, repeats, deadline=None):
        self.batches.append((list(subjects), repeats))
        rounds = [[self._read(subject, deadline) for subject in subjects] for _ in range(repeats)]
        return [_measurement(readings) for readings in zip(*rounds, strict=True)]

    def estimate(self, workload, configs, deadline=None):
        if self.estimator is None:
            return super().estimate(workload, configs, deadline)
        ensure_time_left(deadline)
        self.estimated += configs
        return [_measurement([self.verdict(one).rejection or self.estimator(one)]) for one in configs]

    def host_times(self, workload, config):
        return None if self.source == "estimate" else HostTimes(40.0, 9.0)

    def pipe_utilisation(self, workload, config):
        return None if self.source == "estimate" else {"vector": 0.5}

    def close(self):
        self.closed = True

    def _read(self, subject, deadline):
        ensure_time_left(deadline)
        if self.seconds_per_reading:
            time.sleep(self.seconds_per_reading)
        self.readings[subject] += 1
        return self.vendor_us if subject == VENDOR else self.timer(subject, self.readings[subject] - 1)


def _measurement(readings):
    rejection = next((reading for reading in readings if isinstance(reading, Rejection)), None)
    if rejection:
        return Measurement(rejection=rejection)
    return Measurement(tuple(reading for reading in readings if reading is not None))
