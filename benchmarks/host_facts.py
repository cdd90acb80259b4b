"""What `simulated_npu.py` takes from this host: compiled code, and what work without a device costs."""

import contextlib
import pickle
import time
from collections.abc import Callable, Sequence
from functools import cache
from itertools import pairwise
from statistics import median
from typing import Any, NamedTuple
from unittest.mock import patch

import torch

from tiletune.backends.estimating import estimate_of
from tiletune.compiler.screen import Build, Screen
from tiletune.core.chips import Chip
from tiletune.core.config import Config
from tiletune.core.results import Rejection
from tiletune.core.workload import Workload
from tiletune.isolation import Child
from tiletune.kernels.built_in import kept_reference
from tiletune.kernels.operator import load_operator
from tiletune.kernels.tensors import Tensors
from tiletune.launchers.programs.autotuners import install_stand_in
from tiletune.operators import processes
from tiletune.operators.plan import Plan

_MOST_CHECKED = 1 << 24
"""Elements. The cost of checking a range's larger row counts is extrapolated."""


class HostWork(NamedTuple):
    """The seconds that this host takes for one workload's test data."""

    first_check: float
    later_check: float
    inputs: float


class Facts:
    """What is real about a family of workloads: its compiled code, and what checking it costs this host."""

    def __init__(self, group: Sequence[Workload], screen: Screen, like: Workload | None = None) -> None:
        """`like` is for a user's launcher: a built-in operator whose checks are taken to cost the same."""
        self.is_launcher = like is not None
        self.group, self._screen = group, screen
        self._builds: dict[tuple[Workload, Config], Build | Rejection] = {}
        self.estimate_us = cache(
            lambda *key: estimate_of(self.builds(key[0], key[1:])[0], screen.chip).time_us
        )
        checked = [like.with_rows(one.rows) for one in group] if like else group
        small = [one for one in checked if one.rows * one.width <= _MOST_CHECKED] or checked
        ends = {small[0], small[-1]} if len(group) > 1 else {small[0].with_rows(1), small[0]}
        self._checked = {one.rows: _host_work(one, screen.chip) for one in ends}
        default = load_operator(small[0].op).default(small[0], screen.chip)
        self.request_seconds = _request_seconds(small[0], default, screen.chip)
        self._stand_in = processes.new_interpreter(screen.chip, install_stand_in)
        self._answers: dict[bytes, tuple[Any, float]] = {}

    def close(self) -> None:
        self._stand_in.close()

    def answer(self, function: Callable[..., Any], *args: object) -> tuple[Any, float]:
        """What a step that runs a user's launcher gives under the stand-in, and its seconds."""
        if (key := pickle.dumps((function, repr(args)))) not in self._answers:
            self._answers[key] = self._stand_in.call(_timed, function, *args, timeout=600)
        return self._answers[key]

    def builds(self, workload: Workload, configs: Sequence[Config]) -> list[Build | Rejection]:
        new = [one for one in configs if (workload, one) not in self._builds]
        self._builds.update(
            zip([(workload, one) for one in new], self._screen.build(workload, new), strict=True)
        )
        return [self._builds[workload, one] for one in configs]

    def host_work(self, rows: int) -> HostWork:
        """On the line through the two row counts at which it was measured."""
        low, high = min(self._checked), max(self._checked)
        part = (rows - low) / max(high - low, 1)
        ends = zip(self._checked[low], self._checked[high], strict=True)
        return HostWork(*(first + part * max(last - first, 0) for first, last in ends))


def _timed(function: Callable[..., Any], *args: object) -> tuple[Any, float]:
    """No more than its CPU time, so that waiting for other programs on this host does not count."""
    wall, cpu = time.perf_counter(), time.process_time()
    return function(*args), min(time.perf_counter() - wall, time.process_time() - cpu)


def _host_work(workload: Workload, chip: Chip) -> HostWork:
    """The real check, of a kernel that copies the right answer."""
    operator, answers = load_operator(workload.op), []
    config, (_, input_seconds) = operator.default(workload, chip), _timed(operator.make_inputs, workload, 0)
    for seed in (0, 1):
        inputs = {name: one.double() for name, one in operator.make_inputs(workload, seed).items()}
        answers.append(operator.reference(workload, inputs, range(workload.rows)))
    turns = iter(answers * 2)

    def answer(plan: Plan, tensors: Tensors) -> None:
        right = next(turns)
        for name in plan.outputs:
            tensors[name].copy_(right[name].view_as(tensors[name]))

    reference, seconds = kept_reference(workload), []
    with patch.object(Plan, "run", answer), torch.no_grad():
        for _ in range(2):
            problem, taken = _timed(reference.verify, config, chip, "cpu")
            if problem:
                raise RuntimeError(problem)
            seconds.append(taken)
    return HostWork(seconds[0], seconds[1], input_seconds)


def _request_seconds(workload: Workload, config: Config, chip: Chip) -> float:
    """A round trip to a real child process, with a call's arguments."""
    with contextlib.closing(Child()) as child:
        child.call(len, (workload, chip, config), timeout=60)
        trips = [time.perf_counter()]
        for _ in range(200):
            child.call(len, (workload, chip, config), timeout=60)
            trips.append(time.perf_counter())
        return median(after - before for before, after in pairwise(trips))
