"""What a launch returns where Triton's own compiled kernel would escape the recording, or does not exist."""

from collections.abc import Callable, Mapping
from types import SimpleNamespace
from typing import Any


class Relaunchable:
    """Launches go through the jit function again.

    FlagGems' `libentry`, and code that calls `warmup`, keep this object and launch it as `kernel[grid](...)`.
    """

    def __init__(
        self, kernel: Any, constants: Mapping[str, Any], options: Mapping[str, Any], compiled: Any = None
    ) -> None:
        self._kernel, self._constants, self._options = kernel, constants, options
        self._compiled = compiled or _uncompiled(kernel.fn.__name__, constants, options)

    def __getattr__(self, name: str) -> Any:
        return getattr(vars(self).get("_compiled"), name)

    def __getitem__(self, grid: Any) -> Callable[..., Any]:
        def launch(*given: Any, stream: object = None) -> Any:
            names = self._kernel.arg_names
            # Triton 3.2 takes only the run-time arguments here, and later releases take all.
            if len(given) < len(names):
                names = [name for name in names if name not in self._constants]
            values = {**self._constants, **dict(zip(names, given, strict=True))}
            streams = {} if stream is None else {"stream": stream}
            ordered = [values[name] for name in self._kernel.arg_names]
            return self._kernel[grid](*ordered, **self._options, **streams)

        return launch


def _uncompiled(name: str, constants: Mapping[str, Any], options: Mapping[str, Any]) -> SimpleNamespace:
    return SimpleNamespace(
        name=name,
        hash=f"{name}{constants}{options}",
        metadata=SimpleNamespace(**{"name": name, "shared": 1, **options}),
        asm={},
        _init_handles=lambda: None,
    )
