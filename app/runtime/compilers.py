"""What `warmup` asks of the kernels. They sit above the dispatcher, which loads without them."""

import importlib
from collections.abc import Callable
from typing import Any, Protocol

from .choice import Choice

Compiler = Callable[[Choice], None]


class Compilers(Protocol):
    def chip_in_use(self, device: Any) -> str: ...

    def compiler_for(self, chip_name: str, device: Any) -> Compiler | None: ...


def compilers() -> Compilers:
    """Loaded by its path, like an operator in the catalogue. It brings torch."""
    return importlib.import_module("tiletune.kernels.warming")
