"""What `tiletune.autotune` returns. PyTorch and `libentry` take only Triton's own class for an autotuner."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from triton.runtime import autotuner, errors
from triton.runtime.jit import MockTensor

from ..batching import unbatched
from ..lookup import Lookup
from . import graphs
from .ascend import asks_for_configs
from .configs import bind, offered, options_of, with_hints
from .launching import Refusals

_DECIDING = ("configs", "keys", "cache", "early_config_prune", "perf_model", "configs_top_k")


def _never_time(*_: object, **__: object) -> None:
    """Triton's own default would open the device."""
    raise AssertionError("tiletune times nothing within a call")


class _Cache(dict[Any, Any]):
    """The config that each key of Triton's last ran. Programs clear it to have the configs chosen again."""

    on_clear: Callable[[], None]

    def clear(self) -> None:
        super().clear()
        self.on_clear()


class Autotuner(autotuner.Autotuner):  # type: ignore[misc]
    nothing_kept = getattr(errors, "AutotunerError", ValueError)
    kernel: Any = None
    """The `Tuned` whose champions it runs."""

    def __init__(
        self, fn: Any, configs: Sequence[Any], key: Sequence[str], hints: Mapping[str, Any], **others: Any
    ) -> None:
        super().__init__(fn, fn.arg_names, with_hints(configs, hints), key, do_bench=_never_time, **others)
        self.hints, self.generates_configs = hints, asks_for_configs(hints, configs)
        self.refusals = Refusals(self)
        self.nargs: dict[str, Any] | None = None
        self.__module__ = self.base_fn.__module__

    def serve(self, kernel: Any) -> None:
        self.kernel = kernel
        self._forget_calls()

    def __getitem__(self, grid: Any) -> Callable[..., Any]:
        def launch(*args: Any, **kwargs: Any) -> Any:
            kwargs["grid"] = grid
            return self._call(args, kwargs)

        return launch

    def run(self, *args: Any, **kwargs: Any) -> Any:
        return self._call(args, kwargs)

    def warmup(self, *args: Any, **kwargs: Any) -> list[Any]:
        """Compiles each config that the call may run."""
        arguments, mocks = bind(self.arg_names, args, kwargs), [MockTensor.wrap_dtype(one) for one in args]
        return [
            unbatched(self.fn.run)(*mocks, **options_of(config, arguments) | kwargs | {"warmup": True})
            for config in offered(self, arguments).values()
        ]

    def alone(self, config: Any) -> Any:
        """Triton's own autotuner, with nothing to choose from."""
        return autotuner.Autotuner(self.fn, self.arg_names, [config], [], None, None, do_bench=_never_time)

    def __setattr__(self, name: str, value: Any) -> None:
        if name == "cache":
            value = _Cache(value)
            value.on_clear = self._forget_calls
        super().__setattr__(name, value)
        if name in _DECIDING and self.kernel:
            self._forget_calls()

    def __hash__(self) -> int:
        """PyTorch files each kernel before it traces a launch. It gives no earlier sign, and loads late."""
        graphs.intercept(Autotuner)
        return id(self)

    def __reduce__(self) -> str:
        """Like a function, it is pickled by name and is its own copy."""
        return str(self.base_fn.__qualname__)

    def _forget_calls(self) -> None:
        self._call = Lookup(self.kernel, self.kernel.run, has_own_default=False).call
