"""Compiling through Triton's own `JITFunction.run`, as a launch would. Each triton-ascend extends this."""

import importlib
from dataclasses import dataclass, replace
from typing import Any, ClassVar

import torch

from ..core.chips import Chip
from ..core.errors import HostError
from ..core.results import Verdict
from ..operators.request import KernelRequest
from .cann import Judge, judged
from .compiled import Compiled, digest, failed
from .source_lines import compile_with_lines


@dataclass(frozen=True)
class Compiler:
    """As it stands, it serves a GPU. `start`, `compile` and `build_launcher` run in a compile worker."""

    chip: Chip
    device: int | None
    """The one that this host compiles for, or None where there is neither a device nor CANN."""
    foreign_options: ClassVar[tuple[str, ...]] = ()
    """Launch options that it lacks, and another release has."""

    def without_inert_options(self, request: KernelRequest) -> KernelRequest:
        """One request for all that compile to the same code."""
        return request

    def when_grid_is_limited(self) -> str:
        """The end of the sentence that refuses a grid."""
        return "on this chip"

    def start(self) -> None:
        """Start Triton's driver now, since within a compile its failure would pass for the config's."""
        try:
            self._start_driver()
        except HostError:
            raise
        except Exception as error:
            raise HostError(
                f"Triton's driver cannot start: {type(error).__name__}: {str(error)[-1500:]}\n"
                "`tiletune doctor` checks the versions and the tools that it needs"
            ) from error

    def compile(self, request: KernelRequest, judges: tuple[Judge, ...] = ()) -> Compiled:
        """On a host, this also leaves the binary in Triton's cache."""
        # A host would refuse the launch itself.
        ignored = [name for name in request.options if name in self.foreign_options and self.device is None]
        request = replace(request, options={k: v for k, v in request.options.items() if k not in ignored})
        try:
            compiled = compile_with_lines(self._compile, request)
        except HostError:
            raise
        except Exception as error:
            compiled = failed(error, request.source)
        return replace(judged(compiled, request, self.chip, judges), ignored_options=tuple(ignored))

    def build_launcher(self, request: KernelRequest) -> None:
        """Put Triton's native launcher in its cache, or the first launch would build it on device time."""

    def _start_driver(self) -> None:
        torch.get_device_module("npu" if self.chip.is_ascend else "cuda").set_device(self.device)
        active_driver().get_current_target()

    def _compile(self, request: KernelRequest) -> Compiled:
        return Compiled(Verdict(code_hash=digest(warm_up(request).kernel)))


def active_driver() -> Any:
    return importlib.import_module("triton.runtime").driver.active


def answer_without_device(driver: Any, device: int) -> None:
    """A process that opens an NPU holds some of its memory, and one of its few process slots.

    Triton asks for the device and its stream before it compiles, and torch_npu opens the device to answer.
    """
    driver.get_current_device = lambda: device
    driver.get_current_stream = lambda device=None: 0


def warm_up(request: KernelRequest) -> Any:
    """Triton's compiled kernel."""
    with request.applied_environment():
        arguments = request.values().values()
        return request.kernel().run(*arguments, grid=request.axes, warmup=True, **request.options)
