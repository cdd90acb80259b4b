"""What `warmup` asks of the kernels. They sit above the dispatcher, so they hand it over when imported."""

from collections.abc import Callable
from typing import Any, Protocol

from ..core.catalogue import BUILTIN_SPECS
from ..core.catalogue.spec import load_class
from .choice import Choice

Compiler = Callable[[Choice], None]


class Compilers(Protocol):
    def chip_in_use(self, device: Any) -> str: ...

    def compiler_for(self, chip_name: str, device: Any) -> Compiler | None: ...


_providers: list[Callable[[], Compilers]] = []


def provide(load: Callable[[], Compilers]) -> None:
    _providers.append(load)


def compilers() -> Compilers:
    """A process may warm up before it has called a kernel. Loading any operator brings the provider."""
    if not _providers:
        load_class(BUILTIN_SPECS[0])
    return _providers[-1]()
