"""Running a decorated function under a config of the tuner's choice, in a child process."""

import weakref
from collections.abc import Callable, Mapping
from contextlib import nullcontext, suppress
from functools import partial

import torch

from ..core.config import Config
from ..core.errors import CompileError
from ..core.workload import Workload
from ..kernels.devices import chip_of
from .calls.examples import Example, Values
from .checking.outside import OutsideTensors
from .decorated import Arguments, Tuned
from .loading import call_of
from .recording import RecordedLaunch, recording


class Runner:
    """One set of arguments on a device, for timing."""

    def __init__(self, workload: Workload, device: str) -> None:
        self._function, example = call_of(workload)
        self._blocks: dict[int, torch.Tensor] = {}
        self._originals = accepted_storages(self._function, example, device)
        self.arguments = example.arguments(partial(self._copied, device), device)
        self._changed: dict[int, torch.Tensor] | None = None
        self._outside, self._has_objects = OutsideTensors(self._blocks.values()), bool(example.objects)
        weakref.finalize(self, self._outside.close).atexit = False

    def compile(self, config: Config) -> None:
        with self._outside if self._has_objects else nullcontext():
            compile_config(self._function, self.arguments, config)
        self._outside.close()
        self._copy_back(self._originals if self._changed is None else self._changed)

    def run(self, config: Config) -> None:
        self._function.invoke(self.arguments, config)

    def run_announcing(self, config: Config, announce: Callable[[str, int, str], None]) -> None:
        with recording(lambda one: announce(one.request.name, one.request.grid, one.compile()), run=True):
            self.run(config)

    def restore(self) -> None:
        """The first run shows which inputs the function changes."""
        if self._changed is None:
            self._outside.forget_unchanged()
            self._changed = {
                place: original
                for place, original in self._originals.items()
                if not torch.equal(self._blocks[place].cpu(), original)
            }
        self._copy_back(self._changed)
        self._outside.close()

    def _copied(self, device: str, place: int, on_host: bool) -> torch.Tensor:
        self._blocks[place] = self._originals[place].to("cpu" if on_host else device, copy=True)
        return self._blocks[place]

    def _copy_back(self, originals: Mapping[int, torch.Tensor]) -> None:
        # From the host, which is a transfer and not a kernel.
        for place, original in originals.items():
            self._blocks[place].copy_(original)


def fresh_storages(function: Tuned, example: Example, seed: int, values: Values) -> dict[int, torch.Tensor]:
    storages = {place: block.clone() for place, block in example.storages(seed, values).items()}
    # On the host, where zeroing launches no kernel that a profiler could take for the call's.
    with torch.no_grad():
        function.reset(example.arguments(lambda place, _: storages[place], "cpu"))
    return storages


def accepted_storages(function: Tuned, example: Example, device: str) -> dict[int, torch.Tensor]:
    """What was recorded and random floats, which are positive if the launcher takes no others.

    Raises `InputError` for a guessed call that a device must not get.
    """
    if example.guess_at and device != "cpu":
        from .checking.guesses import ensure_sound  # It runs calls with this module's help.

        ensure_sound(example.guess_at, chip_of(torch.device(device)))

    def takes(arguments: Arguments) -> bool:
        with suppress(Exception), recording(lambda _: None, run=False), torch.no_grad():
            function.invoke(arguments, function.default(arguments))
            return True
        return False

    usual = fresh_storages(function, example, 0, "recorded")
    is_whole = len(example.contents) == len(example.sizes)
    if is_whole or takes(example.on_meta()) or takes(copied_to(device, example, usual)):
        return usual
    positive = fresh_storages(function, example, 0, "positive")
    return positive if takes(copied_to(device, example, positive)) else usual


def copied_to(device: str, example: Example, storages: Mapping[int, torch.Tensor]) -> Arguments:
    return example.arguments(
        lambda place, on_host: storages[place].to("cpu" if on_host else device, copy=True), device
    )


def compile_config(function: Tuned, arguments: Arguments, config: Config) -> None:
    """Compile its kernels and launch none, so that a refusal is known not to have harmed the device."""

    def compile_launch(launch: RecordedLaunch) -> None:
        try:
            launch.compile()
        except Exception as error:
            raise CompileError.of(launch.request.name, error) from error

    with recording(compile_launch, run=False):
        function.invoke(arguments, config)
