"""What `warmup` asks of the kernels. They sit above the dispatcher, which loads without them."""

import importlib
import weakref
from collections.abc import Callable
from typing import Any, Protocol

from .choice import Choice

Compiler = Callable[[Choice], bool]
"""False if it has no call to compile. It raises if the compiler refuses the config."""


class Compilers(Protocol):
    def chip_in_use(self, device: Any) -> str: ...

    def compiler_for(self, chip_name: str, device: Any) -> Compiler | None: ...


class UsersFunction(Protocol):
    """A decorated function, which only its own calls can tell how to compile."""

    name: str
    any_config_is_right: bool

    def warm_up(self, chip_name: str, choice: Choice) -> bool:
        """As a `Compiler` does."""


users_functions: "weakref.WeakSet[UsersFunction]" = weakref.WeakSet()


def compilers() -> Compilers:
    """Loaded by its path, like an operator in the catalogue. It brings torch."""
    return importlib.import_module("tiletune.kernels.warming")
