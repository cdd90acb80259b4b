"""`tiletune.autotune`: its arguments, and its kernel as the tuner and the dispatcher see it."""

import copy
import sys
from collections.abc import Callable, Iterable, Mapping, Sequence
from types import FrameType
from typing import TYPE_CHECKING, Any

from ...core.config import Config
from ...core.errors import InputError, unknown
from ...core.triton_release import Release, installed
from ...core.workload import Workload
from ..batching import unbatched
from ..calls.kinds import is_tensor
from ..decorated import Admission, Arguments, Options, Settings, Tuned
from . import launching
from .ascend import require_hints
from .configs import bind, declared, heuristics_of, knobs_of, offered, options_of, require_configs
from .graphs import CHOSEN

if TYPE_CHECKING:
    from .autotuner import Autotuner

_KEPT = ("prune_configs_by", "reset_to_zero", "restore_value", "pre_hook", "post_hook")
# These steer how Triton times configs within a call, which never happens here.
_FOR_TIMING = (
    "warmup",
    "rep",
    "use_cuda_graph",
    "do_bench",
    "cache_results",
    "auto_profile_dir",
    "auto_prof_dir",
)
_PRUNING = ("early_config_prune", "perf_model", "top_k")


def autotune(
    configs: Sequence[Any] | None,
    key: Iterable[str] = (),
    *in_tritons_order: Any,
    rows: str | None = None,
    name: str | None = None,
    inputs: Callable[[Workload], Any] | None = None,
    reference: Callable[..., Any] | None = None,
    rtol: float | None = None,
    atol: float | None = None,
    **by_tritons_names: Any,
) -> Callable[[Any], "Autotuner"]:
    """`triton.autotune`, except that a call only looks its config up. The first config is the baseline.

    It takes the arguments of Triton and of triton-ascend, such as `prune_configs_by`, `reset_to_zero` and
    `hints`. `rows` names the argument that is the row count, or the tensor whose leading axes make it.
    """
    given = _named(in_tritons_order, by_tritons_names)
    keys = [key] if isinstance(key, str) else list(key or ())
    options = Options(rows, name, keys, inputs, reference, rtol, atol)

    def decorate(fn: Any) -> "Autotuner":
        if not hasattr(fn, "arg_names"):
            raise InputError("`autotune` goes above `triton.jit`. On a launcher, use `tunable`")
        from .autotuner import Autotuner  # It loads Triton, which the kernel has done.

        require_configs(configs or ())
        require_hints(hints := given.get("hints") or {}, fn.arg_names)
        tuner = Autotuner(fn, configs or (), keys, hints, **{one: given.get(one) for one in _KEPT})
        kernel = Kernel(tuner, options, sys._getframe(1))
        for parameter in (*tuner.reset_to_zero, *tuner.restore_value):
            kernel.require_parameter("reset_to_zero or restore_value", parameter)
        kernel.register()
        tuner.serve(kernel)
        return tuner

    return decorate


def _named(positional: Sequence[Any], keywords: Mapping[str, Any]) -> dict[str, Any]:
    order = [*_KEPT, *_FOR_TIMING[:5]]
    # triton-ascend 3.2.0 has `hints` where other releases have `prune_configs_by`.
    if installed() is Release.ASCEND_3_2 and positional and set(positional[0] or ()).isdisjoint(_PRUNING):
        order.insert(0, "hints")
    given = dict(zip(order, positional, strict=False))
    if len(positional) > len(order) or given.keys() & keywords.keys():
        raise TypeError("autotune() got too many arguments, or one of them twice")
    for name in keywords.keys() - {*_KEPT, *_FOR_TIMING, "hints"}:
        raise unknown("argument of autotune", name, [*Options.__annotations__, *_KEPT, *_FOR_TIMING, "hints"])
    return {**given, **keywords}


class Kernel(Tuned):
    any_config_is_right = True
    """Triton may run any config that it is offered, at any call."""

    def __init__(self, tuner: "Autotuner", options: Options, decorating: FrameType) -> None:
        super().__init__(tuner.base_fn, options, decorating)
        self._tuner = tuner

    def bind(self, args: tuple[Any, ...], kwargs: Mapping[str, Any]) -> Arguments:
        return bind(self._tuner.arg_names, args, kwargs)

    def knobs(self, arguments: Arguments) -> list[str]:
        return knobs_of(declared(self._tuner, arguments))

    def default(self, arguments: Arguments) -> Config:
        """The first that is offered, of those that this process's compiler has not refused."""
        configs = offered(self._tuner, arguments)
        first = self._tuner.refusals.without(list(configs.values()), arguments)[0]
        return next(ours for ours, theirs in configs.items() if theirs is first)

    def candidates(self, arguments: Arguments) -> list[Config]:
        return list(offered(self._tuner, arguments))

    def settings(self, arguments: Arguments, config: Config) -> Settings:
        self._tritons(arguments, config)
        return {CHOSEN: config.key}

    def run(self, *args: Any, **kwargs: Any) -> Any:
        return self.with_settings({CHOSEN: kwargs.pop(CHOSEN)})(*args, **kwargs)

    def with_settings(self, settings: Settings) -> Callable[..., Any]:
        return unbatched(launching.launcher(self._tuner, settings[CHOSEN]))

    @property
    def choices_follow_the_call(self) -> bool:  # type: ignore[override]
        return bool(self._tuner.generates_configs or self._tuner.early_config_prune or self._tuner.perf_model)

    def admissions(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> list[Admission]:
        return launching.key_keepers(self._tuner, args, kwargs)

    def invoke(self, arguments: Arguments, config: Config) -> None:
        grid = arguments.get("grid")
        grid = grid.get(config.key) if isinstance(grid, dict) else grid
        if grid is None:
            raise InputError(f"the call has no grid for [{config.key}]; run the program again")
        run = launching.prepared(self._tuner, self._tritons(arguments, config), arguments)
        unbatched(run)(**{**arguments, "grid": grid})

    def rehearse(self, arguments: Arguments, config: Config | None) -> None:
        """No binary depends on the grid, and a config's hook belongs to a real launch."""
        tritons = copy.copy(self._tritons(arguments, config or self.default(arguments)))
        tritons.pre_hook = None
        unbatched(launching.prepared(self._tuner, tritons, arguments))(**{**arguments, "grid": (1,)})

    def portable(self, arguments: Arguments) -> Arguments:
        """A grid that is a function becomes its value under each config."""
        if not callable(grid := arguments.get("grid")):
            return arguments
        grids = {}
        for ours, theirs in offered(self._tuner, arguments).items():
            meta = {**self._defaults(), **arguments, **options_of(theirs, arguments)}
            for name, rule in heuristics_of(self._tuner.fn):
                meta[name] = rule(meta)
            grids[ours.key] = tuple(map(int, grid(meta)))
        return {**arguments, "grid": grids}

    def reset(self, arguments: Arguments) -> None:
        first = next(iter(offered(self._tuner, arguments).values()))
        launching.reset(self._tuner, arguments | options_of(first, arguments))

    def main_tensor(self, arguments: Arguments) -> Any:
        if is_tensor(arguments.get(self.options.rows or "")):
            return super().main_tensor(arguments)
        return next((arguments[name] for name in self.parameters if is_tensor(arguments.get(name))), None)

    def shape(self, arguments: Arguments) -> tuple[int, int, list[str]]:
        """N is the first whole number in `key` that is the tensor's width, or else the first of all."""
        rows, width, _ = super().shape(arguments)
        spent = ["grid"]
        if type(arguments.get(self.options.rows or "")) is int:
            spent.append(str(self.options.rows))
            rows = arguments[spent[-1]]
        sizes = [name for name in self.key or () if type(arguments.get(name)) is int and name not in spent]
        if matching := [name for name in sizes if arguments[name] == width] or sizes[: len(spent) - 1]:
            spent.append(matching[0])
            width = arguments[matching[0]]
        return rows, width, spent

    def _tritons(self, arguments: Arguments, config: Config) -> Any:
        chosen = offered(self._tuner, arguments).get(config)
        if chosen is None:
            raise InputError(f"[{config.key}] is not among its configs")
        return chosen
