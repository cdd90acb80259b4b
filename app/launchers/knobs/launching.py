"""Launches with some arguments and options replaced, under whatever decorators the kernel has."""

import copy
from collections.abc import Callable, Collection, Iterator, Mapping
from functools import partial
from typing import Any

from .sites import OPTIONS, PROGRAMS


class Launches:
    """Takes the place of `kernel[grid]` in a rewritten launcher."""

    def __init__(self, settings: Mapping[str, Any]) -> None:
        self._settings = settings
        self._sites: dict[tuple[int, str], _Site] = {}

    def __call__(self, kernel: Any, grid: Any, label: str) -> Any:
        if (site := self._sites.get((id(kernel), label))) is None:
            if not is_kernel(kernel):
                return kernel[grid]
            site = self._sites[id(kernel), label] = _Site(kernel, settings_for(kernel, label, self._settings))
        if site.programs is not None:
            grid = _with_programs(grid, site.programs)
        return partial(site.launch, site.target[grid])


class _Site:
    """It keeps the kernel, whose id could otherwise pass to another."""

    def __init__(self, kernel: Any, given: dict[str, Any]) -> None:
        self.programs = given.pop(PROGRAMS, None)
        self._kernel, self._given, self.target = kernel, given, unwrapped(kernel, given)
        self._splits: dict[int, tuple[list[tuple[int, Any]], dict[str, Any]]] = {}
        """By the number of positional arguments: the settings that replace one, and the other settings."""

    def launch(self, run: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        placed, keywords = self._splits.get(len(args)) or self._split(len(args))
        kwargs.update(keywords)
        if not placed:
            return run(*args, **kwargs)
        replaced = list(args)
        for at, value in placed:
            replaced[at] = value
        return run(*replaced, **kwargs)

    def _split(self, count: int) -> tuple[list[tuple[int, Any]], dict[str, Any]]:
        named, given = self._kernel.arg_names[:count], self._given
        placed = [(at, given[name]) for at, name in enumerate(named) if name in given]
        self._splits[count] = placed, {name: given[name] for name in given if name not in named}
        return self._splits[count]


def is_kernel(value: Any) -> bool:
    return hasattr(value, "arg_names") and hasattr(value, "fn") and not isinstance(value, type)


def layers(kernel: Any) -> Iterator[Any]:
    """Its decorators from the outside in, and last the `triton.jit` function."""
    while is_kernel(kernel):
        yield kernel
        kernel = kernel.fn


def settings_for(kernel: Any, label: str, settings: Mapping[str, Any]) -> dict[str, Any]:
    """Those of a launcher's settings that apply to one of its kernels."""
    taken = {*kernel.arg_names, *OPTIONS, PROGRAMS, *_tuned_by(kernel)}
    own = {
        name.removeprefix(f"{label}."): one for name, one in settings.items() if name.startswith(f"{label}.")
    }
    return {name: one for name, one in settings.items() if name in taken} | own


def unwrapped(kernel: Any, names: Collection[str]) -> Any:
    """Without the decorators that would choose those settings, or would remember a binary with others."""
    chosen = {*_tuned_by(kernel), *(name for one in layers(kernel) for name in getattr(one, "values", ()))}
    if all(name in kernel.arg_names and name not in chosen for name in names) or not is_kernel(kernel.fn):
        return kernel
    if hasattr(kernel, "configs") and _tuned_by(kernel).isdisjoint(names):
        return kernel
    inner = unwrapped(kernel.fn, names)
    if not hasattr(kernel, "values"):
        return inner
    heuristics = copy.copy(kernel)
    heuristics.fn = inner
    heuristics.values = {name: rule for name, rule in kernel.values.items() if name not in names}
    return heuristics


def _tuned_by(kernel: Any) -> set[str]:
    configs = (config for one in layers(kernel) for config in getattr(one, "configs", ()))
    return {name for config in configs for name in config.kwargs}


def _with_programs(grid: Any, programs: int) -> tuple[int, ...] | Callable[[Any], tuple[int, ...]]:
    return (lambda values: (programs, *grid(values)[1:])) if callable(grid) else (programs, *grid[1:])
