"""A thread that does one job at intervals, and on request."""

import math
import random
import threading
import time
import weakref
from collections.abc import Callable

from .settings import log


class Background:
    """It starts on the first request, and ends with `stop` or when the job's owner is collected.

    The job may return seconds for which it must not be run again, on request or not.
    """

    def __init__(self, job: Callable[[], float | None], interval: float | None, name: str) -> None:
        self._job = weakref.WeakMethod(job)
        self._interval = interval
        self._name = name
        self._changed = threading.Condition()
        self._asked = self._done = 0
        self._held_until = -math.inf
        self._is_last_chance = False
        self._stopped = False
        self._started = False

    def start(self) -> None:
        """Run the job at each interval from now on."""
        with self._changed:
            if self._started:
                return
            self._started = True
            try:
                threading.Thread(target=self._loop, name=self._name, daemon=True).start()
            except RuntimeError as error:
                self._stopped = True
                log.warning("cannot start the thread %s: %s", self._name, error)

    def run(self, wait: float = 0, last_chance: bool = False) -> bool:
        """Run the job as soon as may be, and say whether it ended within `wait` seconds."""
        with self._changed:
            self.start()
            self._asked = ticket = self._asked + 1
            self._is_last_chance |= last_chance
            self._changed.notify_all()
            if wait > 0:
                self._changed.wait_for(lambda: self._done >= ticket or self._stopped, wait)
            return self._done >= ticket

    def stop(self) -> None:
        with self._changed:
            self._stopped = self._started = True
            self._changed.notify_all()

    def _loop(self) -> None:
        # Its own generator, to leave a seeded model's random numbers alone.
        jitter = random.Random()
        interval = self._interval or math.inf
        # Hosts that started together, or were turned away together, spread over the whole interval.
        due = time.monotonic() + interval * jitter.uniform(0.01, 1)
        while True:
            with self._changed:
                while not self._stopped and (pause := self._pause(due)) > 0:
                    self._changed.wait(min(pause, threading.TIMEOUT_MAX))
                ticket, job = self._asked, self._job()
                if self._stopped or job is None:
                    return
            hold = job()
            del job
            with self._changed:
                now = time.monotonic()
                if hold:
                    self._held_until = now + hold
                    due = now + hold + (self._interval or hold) * jitter.random()
                elif now >= due:
                    due = now + interval * jitter.uniform(0.9, 1)
                self._done = ticket
                self._changed.notify_all()
                if self._interval is None and self._asked == ticket and not hold:
                    self._started = False
                    return

    def _pause(self, due: float) -> float:
        if self._asked > self._done:
            return 0 if self._is_last_chance else self._held_until - time.monotonic()
        return due - time.monotonic()
