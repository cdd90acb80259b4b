"""Which arguments make a launch overflow the UB, found by compiling it again with each one halved."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from ..core.results import Verdict
from ..core.values import Value
from ..operators.request import KernelRequest
from .compiled import Compiled
from .screen import Screen


@dataclass(frozen=True)
class Culprit:
    """A constant whose change, alone, lowers the need for UB."""

    name: str
    value: Value
    fits_at: Value | None
    """The first of its halves with which the launch fits, if any does."""


def overflows(verdict: Verdict) -> bool:
    return verdict.rejection is not None and verdict.rejection.cause == "ub_overflow"


def culprits(screen: Screen, launches: Sequence[tuple[KernelRequest, Verdict]]) -> list[list[Culprit]]:
    """For each launch, in the order of its parameters. Each round halves all that are open, in one batch."""
    found: list[dict[str, Culprit]] = [{} for _ in launches]
    overflowing = [index for index, (_, verdict) in enumerate(launches) if overflows(verdict)]
    cached = screen.compile([launches[index][0] for index in overflowing])
    open_trials = [
        (index, name, value, _need(compiled))
        for index, (request, compiled) in zip(overflowing, cached, strict=True)
        for name, value in _suspects(request).items()
    ]
    while open_trials:
        lowered = [(index, name, _lowered(value), need) for index, name, value, need in open_trials]
        results = screen.compile(
            [_with(launches[index][0], name, value) for index, name, value, _ in lowered]
        )
        open_trials = []
        for (index, name, value, need), (_, compiled) in zip(lowered, results, strict=True):
            verdict, given = compiled.verdict, _suspects(launches[index][0])[name]
            if verdict.fits:
                found[index][name] = Culprit(name, given, value)
            # Buffers are padded, so a constant that is no tile size can still move the need a little.
            elif overflows(verdict) and _need(compiled) < 0.9 * need:
                found[index][name] = Culprit(name, given, None)
                if value > 1:
                    open_trials.append((index, name, value, _need(compiled)))
    return [list(one.values()) for one in found]


def _need(compiled: Compiled) -> int:
    """Under the release that needs most, so that two launches' figures compare."""
    return max(compiled.overflows.values(), default=compiled.verdict.ub_bytes or 0)


def _suspects(request: KernelRequest) -> dict[str, int]:
    """Only a constant can size a buffer."""
    sizes = {
        name: value
        for name, value in request.arguments.items()
        if name in request.constexprs and type(value) is int and value > 1
    }
    return {**sizes, "multibuffer": True} if request.options.get("multibuffer", True) else sizes


def _lowered(value: int) -> int:
    return False if value is True else value // 2


def _with(request: KernelRequest, name: str, value: int) -> KernelRequest:
    if name in request.arguments:
        return replace(request, arguments={**request.arguments, name: value}, grid=1, inner_axes=(1, 1))
    return replace(request, options={**request.options, name: value}, grid=1, inner_axes=(1, 1))
