"""`tiletune.autotune`."""

import inspect
import sys
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial
from typing import Any

from ..core.config import Config
from ..core.errors import InputError, quoted, unknown
from ..core.workload import Workload
from .batching import unbatched
from .decorated import Arguments, Options, Settings, Tuned, config_value, is_tensor
from .lookup import Lookup

# These steer how Triton times configs within a call, which never happens here.
_TRITONS_OWN = (
    "post_hook",
    "warmup",
    "rep",
    "use_cuda_graph",
    "do_bench",
    "cache_results",
    "auto_profile_dir",
    "auto_prof_dir",
)
# Every config of triton-ascend 3.2.0 has these, and its own interpreter refuses them.
_OFF_UNLESS_SET = (
    "num_buffers_warp_spec",
    "num_consumer_groups",
    "reg_dec_producer",
    "reg_inc_consumer",
    "force_simt_template",
    "enable_linearize",
)


def autotune(
    configs: Sequence[Any],
    key: Iterable[str] = (),
    prune_configs_by: Mapping[str, Any] | None = None,
    reset_to_zero: Iterable[str] | None = None,
    restore_value: Iterable[str] | None = None,
    pre_hook: Callable[..., object] | None = None,
    *,
    rows: str | None = None,
    name: str | None = None,
    inputs: Callable[[Workload], Any] | None = None,
    reference: Callable[..., Any] | None = None,
    rtol: float | None = None,
    atol: float | None = None,
    **others: Any,
) -> Callable[[Any], "Autotuner"]:
    """`triton.autotune`, except that a call only looks its config up. The first config is the baseline.

    `rows` names the argument that is the row count, or the tensor whose leading axes make it. Every tensor
    is restored between the tuner's runs, so `restore_value` has nothing to add.
    """
    for given, value in others.items():
        if given == "hints" and value:
            raise InputError("`hints` has Triton make configs up within a call; list them in `configs`")
        if given not in (*_TRITONS_OWN, "hints"):
            raise unknown("argument of autotune", given, inspect.signature(autotune).parameters)
    options = Options(rows, name, key, inputs, reference, rtol, atol)
    prune = (prune_configs_by or {}).get("early_config_prune")

    def decorate(fn: Any) -> Autotuner:
        if not hasattr(fn, "arg_names"):
            raise InputError("`autotune` goes above `triton.jit`. On a launcher, use `tunable`")
        kernel = Kernel(fn, configs, options, sys._getframe(1), prune, list(reset_to_zero or ()), pre_hook)
        for parameter in (*(reset_to_zero or ()), *(restore_value or ())):
            kernel.require_parameter("reset_to_zero or restore_value", parameter)
        kernel.register()
        return Autotuner(kernel)

    return decorate


class Autotuner:
    """What Triton's other decorators, and callers, expect of a kernel."""

    def __init__(self, kernel: "Kernel") -> None:
        self.fn, self.arg_names = kernel.fn, kernel.fn.arg_names
        self.configs = list(kernel.configs.values())
        self._call = Lookup(kernel, kernel.run, has_own_default=False).call

    def __getitem__(self, grid: Any) -> Callable[..., Any]:
        def launch(*args: Any, **kwargs: Any) -> Any:
            kwargs["grid"] = grid
            return self._call(args, kwargs)

        return launch

    def run(self, *args: Any, **kwargs: Any) -> Any:
        return self._call(args, kwargs)

    def warmup(self, *args: Any, **kwargs: Any) -> Any:
        return self.run(*args, **kwargs, warmup=True)


class Kernel(Tuned):
    any_rows = False
    """The grid is the caller's, and nothing tells how it follows the rows."""

    def __init__(
        self,
        fn: Any,
        configs: Sequence[Any],
        options: Options,
        decorating: Any,
        prune: Callable[..., Sequence[Any]] | None,
        zeroed: Sequence[str],
        pre_hook: Callable[..., object] | None,
    ) -> None:
        self.fn, self._layers = fn, [fn]
        while not inspect.isfunction(self._layers[-1]):
            self._layers.append(self._layers[-1].fn)
        super().__init__(self._layers[-1], options, decorating)
        if not configs or not all(hasattr(one, "all_kwargs") for one in configs):
            raise InputError(f"{self.name}: configs must be a list of triton.Config, not {quoted(configs)}")
        self._is_indexed = hasattr(fn, "__getitem__")
        self._prune, self._zeroed, self._pre_hook = prune, zeroed, pre_hook
        every = [one.all_kwargs() for one in configs]
        names = dict.fromkeys(name for kwargs in every for name in kwargs)
        # Triton gives each config many options, of which few are ever set.
        self._knobs = [
            name
            for name in names
            if any(name in one.kwargs for one in configs)
            or any(kwargs.get(name) != every[0].get(name) for kwargs in every)
        ]
        self.configs = {self._config_of(one): one for one in configs}

    def bind(self, args: tuple[Any, ...], kwargs: Mapping[str, Any]) -> Arguments:
        named = {name: value for name, value in kwargs.items() if name != "warmup"}
        return {**dict(zip(self.parameters, args, strict=False)), **named}

    def knobs(self, arguments: Arguments) -> list[str]:
        return self._knobs

    def default(self, arguments: Arguments) -> Config:
        return next(iter(self._offered(arguments)))

    def candidates(self, arguments: Arguments) -> list[Config]:
        return list(self._offered(arguments))

    def settings(self, arguments: Arguments, config: Config) -> Settings:
        chosen = self._offered(arguments).get(config)
        if chosen is None:
            raise InputError(f"[{config.key}] is not among its configs")
        given = (pair for pair in chosen.all_kwargs().items() if pair[1] or pair[0] not in _OFF_UNLESS_SET)
        settings = {name: value for name, value in given if name not in arguments}
        if settings.get("num_ctas") == 1:  # `torch.compile` refuses it in a launch, even at its default.
            del settings["num_ctas"]
        return {**settings, "config_hook": chosen.pre_hook} if chosen.pre_hook else settings

    def run(self, *args: Any, grid: Any, warmup: bool = False, config_hook: Any = None, **kwargs: Any) -> Any:
        if config_hook is not None and not warmup:
            config_hook(self.bind(args, kwargs))
        # `torch.compile` knows only indexing, and a wrapper of another library may have only `run`.
        if warmup or not self._is_indexed:
            return self.fn.run(*args, grid=grid, warmup=warmup, **kwargs)
        return self.fn[grid](*args, **kwargs)

    def with_settings(self, settings: Settings) -> Callable[..., Any]:
        run = self.run if "config_hook" in settings else self.fn.run
        return unbatched(partial(run, warmup=False, **settings))

    def invoke(self, arguments: Arguments, config: Config) -> None:
        grid = arguments.get("grid")
        grid = grid.get(config.key) if isinstance(grid, dict) else grid
        if grid is None:
            raise InputError(f"the call has no grid for [{config.key}]; run the program again")
        unbatched(self.run)(**{**arguments, **self.settings(arguments, config), "grid": grid})

    def portable(self, arguments: Arguments) -> Arguments:
        """A grid that is a function becomes its value under each config."""
        if not callable(grid := arguments.get("grid")):
            return arguments
        grids = {}
        for config in self._offered(arguments):
            meta = {**self._defaults(), **arguments, **self.settings(arguments, config)}
            for layer in self._layers:
                for name, rule in getattr(layer, "values", {}).items():  # Of `triton.heuristics`.
                    meta[name] = rule(meta)
            grids[config.key] = tuple(map(int, grid(meta)))
        return {**arguments, "grid": grids}

    def reset(self, arguments: Arguments) -> None:
        if self._pre_hook:
            self._pre_hook(arguments, reset_only=True)
        for name in () if self._pre_hook else self._zeroed:
            if is_tensor(arguments.get(name)):
                arguments[name].zero_()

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

    def _config_of(self, one: Any) -> Config:
        kwargs = one.all_kwargs()
        return Config({name: config_value(kwargs.get(name)) for name in self._knobs})

    def _offered(self, arguments: Arguments) -> dict[Config, Any]:
        """Without the knobs that the caller has fixed. Of configs that are then alike, the first stands."""
        configs: Sequence[Any] = list(self.configs.values())
        if self._prune:
            # Triton passes the positional arguments as a dictionary, and the others as keywords.
            takes_any = any(
                one.kind is one.VAR_KEYWORD for one in inspect.signature(self._prune).parameters.values()
            )
            configs = self._prune(configs, arguments, **(arguments if takes_any else {})) or configs[:1]
        offered: dict[Config, Any] = {}
        for one in configs:
            free = {name: value for name, value in self._config_of(one).items() if name not in arguments}
            offered.setdefault(Config(free), one)
        return offered
