"""`triton.autotune` on the stand-in device: the compiler and the estimate take the place of timing.

Importing this loads no torch, since the stand-in must be installed first.
"""

import atexit
import functools
import math
import os
import sys
import threading
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from ... import standin
from ...core.chips import Chip
from ...core.errors import HostError

if TYPE_CHECKING:
    from ...compiler.screen import Screen
    from ...operators.request import KernelRequest

CANN = "TILETUNE_PROGRAM_CANN"
"""The variable by which `check --cann` names its release to the program."""
COMPARED = 16
"""The configs that are compiled at a time, until one fits. That bounds the wait for a long list."""
_PICKED, _PASSED_OVER = 1.0, 2.0
"""What an autotuner gets for times. It may print or store them, so they are not the estimates."""
_lock = threading.Lock()


def install_stand_in(chip_name: str) -> None:
    """`standin.install`, with autotuners that pick the config that a device probably would."""
    standin.install(chip_name)
    _take_over(sys.modules["triton.runtime.autotuner"].Autotuner)


@functools.cache
def _take_over(kind: Any) -> None:
    """The autotuners of Ascend and FlagGems derive from Triton's, and all prune before they time."""
    prune, bench = kind.prune_configs, kind._bench

    def prune_configs(tuner: Any, *args: Any, **kwargs: Any) -> Any:
        configs = prune(tuner, *args, **kwargs)
        tuner.stand_in_round = configs, {}
        if hasattr(tuner, "_batch_bench"):
            tuner._batch_bench = functools.partial(_batch_bench, tuner)
        return configs

    def _bench(tuner: Any, *args: Any, config: Any, **meta: Any) -> list[float]:
        # It is asked for one config at a time, and the compiler takes them in parallel.
        configs, times = vars(tuner).get("stand_in_round", ((), {}))
        if config not in times:
            together = configs if config in configs else [config]
            times.update(_times(together, lambda one: bench(tuner, *args, config=one, **meta)))
        return [times[config]] * 3

    kind.prune_configs, kind._bench = prune_configs, _bench


def _batch_bench(tuner: Any, *args: Any, configs: Sequence[Any], **meta: Any) -> dict[Any, list[float]]:
    """Of the autotuner in triton-ascend 3.6."""
    times = _times(configs, lambda one: tuner._make_kernel_call(*args, config=one, **meta)(warmup=False))
    return {config: [time] * 3 for config, time in times.items()}


def _times(configs: Sequence[Any], run: Callable[[Any], object]) -> dict[Any, float]:
    from ..recording import RecordedLaunch, recording

    requests: dict[Any, list[KernelRequest]] = {}
    failures: dict[Any, Exception] = {}
    for config in configs:
        launches: list[RecordedLaunch] = []
        try:
            with recording(launches.append, run=True):
                run(config)
        except sys.modules["triton"].InterpreterError as error:
            # A `static_assert` is one, and on a device the compiler would have ruled the config out.
            failures[config] = error
        # A user's `do_bench` may repeat it.
        requests[config] = [one.request for one in launches[-1:]]
    picked = _pick(requests)
    if picked in failures:
        raise failures[picked]
    return {config: _PICKED if config == picked else _PASSED_OVER for config in configs}


def _pick(requests: Mapping[Any, list["KernelRequest"]]) -> Any:
    """If none fits under every CANN, the first of those that fit under most, since the user may have one."""
    from ...compiler.estimate import launches_us

    configs = list(requests)
    refusals = {configs[0]: 0}
    for start in range(0, len(configs), COMPARED) if len(configs) > 1 else ():
        batch = configs[start : start + COMPARED]
        try:
            with _lock:
                screen = _screen(standin.chip(), os.getpid())
                compiled = iter(screen.compile([one for config in batch for one in requests[config]]))
        except HostError as error:
            _warn(str(error))
            break
        builds = {config: [next(compiled) for _ in requests[config]] for config in batch}
        for config, build in builds.items():
            failed = (one for _, one in build if not one.verdict.fits)
            refusals[config] = sum(len(one.overflows or screen.judges) for one in failed)
        if fitting := [config for config in batch if not refusals[config]]:
            return min(fitting, key=lambda config: launches_us(builds[config], standin.chip()) or math.inf)
    return min(refusals, key=refusals.__getitem__)


@functools.cache
def _screen(chip: Chip, process: int) -> "Screen":
    """A forked process must not share its parent's compilers."""
    from ...compiler.screen import Screen

    screen = Screen(chip, cann=os.environ.get(CANN) or None, every_cann=True)
    atexit.register(lambda: screen.close() if os.getpid() == process else None)
    return screen


@functools.cache
def _warn(cause: str) -> None:
    print(f"tiletune: warning: triton.autotune keeps its first config, because {cause}", file=sys.stderr)
