"""Which of an autotuned kernel's configs a call may run, in Triton's order."""

import copy
import inspect
import itertools
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

from ...core.config import Config
from ...core.errors import InputError, quoted
from ..decorated import Arguments, config_value
from .ascend import generated, hinted_choices

Offered = dict[Config, Any]
"""Triton's configs, by ours."""

# Every config of triton-ascend 3.2.0 has these, and its own interpreter refuses them.
_OFF_UNLESS_SET = (
    "num_buffers_warp_spec",
    "num_consumer_groups",
    "reg_dec_producer",
    "reg_inc_consumer",
    "force_simt_template",
    "enable_linearize",
)

_settled: ContextVar[Offered | None] = ContextVar("settled", default=None)


class Bound(dict[str, Any]):
    """A call's arguments. A pruner gets the positional ones apart from the others."""

    positional = 0


def bind(names: Sequence[str], args: Sequence[Any], kwargs: Mapping[str, Any]) -> Arguments:
    bound = Bound(zip(names, args, strict=False))
    bound.positional = len(bound)
    bound.update(pair for pair in kwargs.items() if pair[0] != "warmup")
    return bound


def with_hints(configs: Sequence[Any], hints: Mapping[str, Any]) -> list[Any]:
    """Each config, with each mix of the values that the hints list."""
    choices = hinted_choices(hints, configs)
    if not choices:
        return list(configs)
    found = []
    for config, values in itertools.product(configs, itertools.product(*choices.values())):
        found.append(one := copy.copy(config))
        one.kwargs = config.kwargs | dict(zip(choices, values, strict=True))
        one.num_stages = one.kwargs.pop("num_stages", config.num_stages)
    return found


def knobs_of(configs: Sequence[Any]) -> list[str]:
    """Triton gives each config many options, of which few are ever set."""
    every = [one.all_kwargs() for one in configs]
    return [
        name
        for name in dict.fromkeys(name for kwargs in every for name in kwargs)
        if any(name in one.kwargs for one in configs)
        or any(kwargs.get(name) != every[0].get(name) for kwargs in every)
    ]


def declared(tuner: Any, arguments: Arguments) -> list[Any]:
    """Before any is pruned. The tuner's attributes are read each time, since programs set them."""
    if not tuner.generates_configs:
        return list(tuner.configs)
    made = with_hints(generated(tuner, *_split(tuner, arguments)), tuner.hints)
    return [one for one in (*made, *tuner.configs) if one.kwargs] or list(tuner.configs)


def offered(tuner: Any, arguments: Arguments) -> Offered:
    """Without the knobs that the caller has fixed. Of configs that are then alike, the first stands."""
    if settled := _settled.get():
        return settled
    configs = declared(tuner, arguments)
    kept = pruned(tuner, configs, arguments) if len(configs) > 1 else configs  # As Triton does.
    free = [name for name in knobs_of([*configs, *kept]) if name not in arguments]
    found: Offered = {}
    for one in kept:
        kwargs = one.all_kwargs()
        found.setdefault(Config({name: config_value(kwargs.get(name)) for name in free}), one)
    return found


@contextmanager
def settled_as(configs: Offered) -> Iterator[None]:
    """For a lookup with made-up arguments, which would mislead a pruner."""
    token = _settled.set(configs)
    try:
        yield
    finally:
        _settled.reset(token)


def pruned(tuner: Any, configs: Sequence[Any], arguments: Arguments) -> list[Any]:
    named, keywords = _split(tuner, arguments)
    kept = list(configs)
    if prune := tuner.early_config_prune:
        kept = list(prune(kept, named, **_taken_by(prune, keywords)) or ())
    if model := tuner.perf_model:
        most = tuner.configs_top_k
        if isinstance(most, float) and most <= 1:
            most = int(most * len(configs))
        if not isinstance(most, int):
            raise TypeError(f"top_k must be a whole number, or a share of at most 1.0, not {quoted(most)}")
        if len(kept) > most:
            kept.sort(key=lambda one: model(**_taken_by(model, one.all_kwargs() | named | keywords)))
            del kept[most:]
    if not kept:
        raise tuner.nothing_kept(
            f"{tuner.base_fn.__name__}: `prune_configs_by` keeps no config for this call"
        )
    return kept


def options_of(config: Any, arguments: Arguments) -> dict[str, Any]:
    """What a config adds to a launch."""
    return {
        name: value
        for name, value in config.all_kwargs().items()
        if name not in arguments and (value or name not in _OFF_UNLESS_SET or name in config.kwargs)
    }


def heuristics_of(fn: Any) -> list[tuple[str, Callable[[Arguments], Any]]]:
    """The rules of each `triton.heuristics` among a kernel's wrappers, outermost first."""
    if inspect.isfunction(fn):
        return []
    return [*getattr(fn, "values", {}).items(), *heuristics_of(fn.fn)]


def require_configs(configs: object) -> None:
    if not isinstance(configs, Sequence) or not all(hasattr(one, "all_kwargs") for one in configs):
        raise InputError(f"configs must be a list of triton.Config, not {quoted(configs)}")


def _split(tuner: Any, arguments: Arguments) -> tuple[Arguments, Arguments]:
    """A call that was rebuilt does not say how each argument was passed, so it gives them both ways."""
    if not isinstance(arguments, Bound):
        named = {name: value for name, value in arguments.items() if name in tuner.arg_names}
        return named, {**arguments, "warmup": False}
    pairs = list(arguments.items())
    return dict(pairs[: arguments.positional]), dict(pairs[arguments.positional :], warmup=False)


def _taken_by(function: Callable[..., Any], keywords: Arguments) -> Arguments:
    parameters = inspect.signature(function).parameters
    if any(one.kind is one.VAR_KEYWORD for one in parameters.values()):
        return keywords
    return {name: value for name, value in keywords.items() if name in parameters}
