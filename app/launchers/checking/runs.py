"""Running a decorated function for a check, and telling whose fault it is when that fails."""

import io
from collections.abc import Callable
from contextlib import closing
from functools import partial
from typing import Any

import torch

from ...checks.watch import Fault
from ...core.chips import Chip
from ...core.config import Config
from ...core.errors import TiletuneError, describe_error
from ...operators.processes import new_interpreter
from ...standin.device import NoStandIn
from ..decorated import Tuned
from ..programs.autotuners import install_stand_in
from ..running import compile_config, copied_to
from .effects import INTERPRETER, Effects, run_once
from .inputs import Inputs

_INTERPRETER_SECONDS = 90.0
_OF_A_LAUNCHER = (AssertionError, ArithmeticError, LookupError, TypeError, ValueError)
"""A device raises none of these."""
_OF_THE_HOST = (TiletuneError, NoStandIn, NotImplementedError, MemoryError, ImportError, OSError)


class CannotJudge(Exception):
    """The argument says why."""


class Refused(Exception):
    """The launcher itself raised. The argument is its error."""


def run_config(function: Tuned, config: Config, inputs: Inputs, device: str) -> Effects:
    """Raises `Refused`, `CannotJudge`, `CompileError`, or whatever a device raises."""
    try:
        if device != INTERPRETER:
            compile_config(function, copied_to(device, inputs.example, inputs.storages), config)
        return run_once(partial(function.invoke, config=config), inputs, device, config.values())
    except Exception as error:
        cause = describe_error(error.__cause__ or error)[-500:]
        if _is_the_launchers(error, device):
            raise Refused(cause) from error
        if device == INTERPRETER:
            raise CannotJudge(f"the interpreter cannot run [{config.key}]: {cause}") from error
        raise


def run_reference(function: Tuned, inputs: Inputs) -> Effects | None:
    if function.options.reference is None:
        return None
    try:
        return run_once(partial(function.call_with, function.options.reference), inputs, INTERPRETER)
    except Exception as error:
        raise CannotJudge(f"its `reference` failed on CPU tensors: {describe_error(error)}") from error


def in_interpreter(chip: Chip, function: Callable[..., object], *arguments: object) -> Any:
    """`function` in a child of a device's process. It may return tensors. Raises `TiletuneError`."""
    with closing(new_interpreter(chip, install_stand_in)) as child:
        saved = child.call(_saved, function, *arguments, timeout=_INTERPRETER_SECONDS)
    with torch.serialization.safe_globals([Effects, Fault]):
        return torch.load(io.BytesIO(saved), weights_only=True)


def _saved(function: Callable[..., object], *arguments: object) -> bytes:
    try:
        torch.save(function(*arguments), saved := io.BytesIO())
    except (CannotJudge, Refused) as error:
        raise TiletuneError(str(error)) from error
    return saved.getvalue()


def _is_the_launchers(error: BaseException, device: str) -> bool:
    """An error inside an interpreted kernel may always be the interpreter's."""
    import triton

    if isinstance(error, (*_OF_THE_HOST, triton.TritonError)) or "allocate memory" in str(error):
        return False
    if error.__cause__ and not _is_the_launchers(error.__cause__, device):
        return False
    return device == INTERPRETER or isinstance(error, _OF_A_LAUNCHER)
