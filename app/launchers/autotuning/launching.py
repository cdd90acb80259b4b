"""An autotuned kernel's launch: Triton's hooks, its record of keys, and the configs that do not compile."""

import weakref
from collections.abc import Callable, Hashable
from contextlib import suppress
from functools import partial
from operator import itemgetter
from typing import Any

from ...core.errors import InputError
from ..calls.kinds import is_tensor
from ..decorated import Admission, Arguments
from .configs import bind, heuristics_of, offered, options_of


def is_refusal(error: Exception) -> bool:
    """Whether the compiler refused a config, so that nothing was launched."""
    from ...kernels import fallback  # It loads torch, which decorating must not.

    return fallback.is_refusal(error)


def reset(tuner: Any, arguments: Arguments) -> None:
    """What Triton does between its timing and the first launch of a key."""
    if tuner.user_defined_pre_hook:
        tuner.pre_hook(arguments, reset_only=True)
        return
    for name in tuner.reset_to_zero:
        if is_tensor(arguments.get(name)):
            arguments[name].zero_()


def prepared(tuner: Any, config: Any, arguments: Arguments) -> Callable[..., Any]:
    """Launches exactly this config, after its own hook."""
    options = {"warmup": False, **options_of(config, arguments)}
    is_read = config.pre_hook or heuristics_of(tuner.fn) or "num_ctas" in tuner.arg_names
    if options.get("num_ctas") == 1 and not is_read:  # Each keyword adds to every call.
        del options["num_ctas"]
    run = partial(tuner.fn.run, **options)

    def after_hook(*args: Any, **kwargs: Any) -> Any:
        if not kwargs.get("warmup"):
            config.pre_hook(dict(zip(tuner.arg_names, args, strict=False)) | options | kwargs)
        return run(*args, **kwargs)

    return after_hook if config.pre_hook else run


class Refusals:
    """By what is compiled, and not by the row count, or each new one would pay for the failure again."""

    def __init__(self, tuner: Any) -> None:
        self._tuner = tuner
        self._known: set[str] = set()

    def without(self, configs: list[Any], arguments: Arguments) -> list[Any]:
        """If all were refused, the first is left, so that the call raises the compiler's error."""
        if not self._known:
            return configs
        return [one for one in configs if self._compiled_from(one, arguments) not in self._known] or configs[
            :1
        ]

    def first_that_runs(self, configs: list[Any], arguments: Arguments, run: Callable[[Any], Any]) -> Any:
        for config in (left := self.without(configs, arguments)):
            try:
                return run(config)
            except Exception as error:
                if is_refusal(error):
                    self._known.add(self._compiled_from(config, arguments))
                if config is left[-1] or not is_refusal(error):
                    raise
        raise AssertionError("a call is offered at least one config")

    def _compiled_from(self, config: Any, arguments: Arguments) -> str:
        values = {**arguments, **options_of(config, arguments)}
        for name, rule in heuristics_of(self._tuner.fn):
            with suppress(Exception):  # The launch reports it.
                values[name] = rule(values)
        annotations = self._tuner.base_fn.__annotations__
        at_run_time = {
            name for name in self._tuner.arg_names if "constexpr" not in str(annotations.get(name))
        }
        kinds = {
            name: getattr(value, "dtype", type(value)) if name in at_run_time else value
            for name, value in values.items()
            if name != "grid"
        }
        return repr(sorted(kinds.items()))


def launcher(tuner: Any, wanted: str) -> Callable[..., Any]:
    """Runs the config with this key, for calls with one key of Triton's. Only the first has work to do."""
    state = vars(tuner)
    chosen: Any = None
    repeat: Callable[..., Any] | None = None

    def launch(*args: Any, grid: Any, **kwargs: Any) -> Any:
        nonlocal chosen, repeat
        if repeat is not None:
            state["best_config"] = chosen
            return repeat(*args, grid=grid, **kwargs) if kwargs else repeat(*args, grid=grid)
        result, chosen, repeat = _first_launch(tuner, wanted, args, {**kwargs, "grid": grid})
        return result

    return launch


def key_keepers(tuner: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> list[Admission]:
    """What files a call like this one under its own key of Triton's, with the config that this one ran."""
    arguments = bind(tuner.arg_names, args, kwargs)
    key, tensors = _key_of(tuner, arguments)
    names = [name for name in tuner.keys if name in arguments and name in tuner.arg_names]
    if tensors or kwargs.get("warmup") or not all(isinstance(arguments[name], Hashable) for name in names):
        raise InputError("its key of Triton's is not made of its values")
    if not names or key not in tuner.cache:
        return []
    cache, config, dtypes = tuner.cache, tuner.cache[key], key[len(names) :]
    has_reset = bool(tuner.user_defined_pre_hook or tuner.reset_to_zero)
    places = list(map(tuner.arg_names.index, names))
    by_place = itemgetter(*places) if len(places) > 1 else lambda given: (given[places[0]],)
    is_positional = max(places) < len(args)

    def keep(args: tuple[Any, ...], kwargs: dict[str, Any]) -> bool:
        given = args if is_positional else (*args, *map(kwargs.get, tuner.arg_names[len(args) :]))
        if has_reset:  # The first launch of a key has more to do.
            return by_place(given) + dtypes in cache
        cache[by_place(given) + dtypes] = config
        return True

    return [keep]


def _first_launch(
    tuner: Any, wanted: str, args: tuple[Any, ...], kwargs: dict[str, Any]
) -> tuple[Any, Any, Callable[..., Any] | None]:
    """Its result, the config that ran, and what runs that again if the next call needs nothing else."""
    arguments = bind(tuner.arg_names, args, kwargs)
    configs = {ours.key: theirs for ours, theirs in offered(tuner, arguments).items()}
    key, tensors = _key_of(tuner, arguments)
    has_keys = len(tuner.configs) > 1 or len(configs) > 1  # Triton keeps none for a lone config.
    is_new = has_keys and key not in tuner.cache and not kwargs.get("warmup")
    has_reset = bool(tuner.user_defined_pre_hook or tuner.reset_to_zero)

    def attempt(config: Any) -> tuple[Any, Any, Callable[..., Any]]:
        tuner.best_config, run = config, prepared(tuner, config, arguments)
        if is_new:
            reset(tuner, {**arguments, "warmup": False, **options_of(config, arguments)})
        return run(*args, **kwargs), config, run

    left = tuner.refusals.without(list(configs.values()), arguments)
    first = configs[wanted] if configs.get(wanted) in left else left[0]
    # A champion's refusal goes to `Lookup`, which reports it and asks for the default.
    order = left if first is left[0] else [first]
    result, config, run = tuner.refusals.first_that_runs(order, arguments, attempt)
    for tensor in tensors if is_new else ():
        weakref.finalize(tensor, tuner.cache.pop, key, None)
    if is_new or key in tuner.cache:
        tuner.cache[key] = config
    return result, config, None if kwargs.get("warmup") or (has_reset and tensors) else run


def _key_of(tuner: Any, arguments: Arguments) -> tuple[tuple[Hashable, ...], list[Any]]:
    """Triton's key, and the tensors in it. Those count by identity, and ours does not keep them alive."""
    given = {name: value for name, value in arguments.items() if name in tuner.arg_names}
    values = [given[name] for name in tuner.keys if name in given]
    parts = [id(one) if is_tensor(one) else one if isinstance(one, Hashable) else repr(one) for one in values]
    dtypes = [str(one.dtype) for one in given.values() if hasattr(one, "dtype")]
    return (*parts, *dtypes), list(filter(is_tensor, values))
