"""Where commands write: results to standard output, notes and progress to standard error."""

import json
import os
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import Annotated

import typer
from rich.console import Console

from ..core.errors import InputError, TiletuneError, quoted
from .requirements import explained

JsonFlag = Annotated[bool, typer.Option("--json", help="Print JSON, and nothing else, on standard output.")]

# Users' text, such as a file name with brackets, must stay text.
stdout = partial(Console, markup=False, emoji=False, highlight=False)
stderr = partial(stdout, stderr=True)


def print_json(data: object) -> None:
    print(json.dumps(data, indent=2, allow_nan=False), flush=True)


def note(message: str) -> None:
    """One message on standard error, unwrapped so that logs can be searched for it."""
    stderr().print(message, soft_wrap=True)


def printable(text: str) -> str:
    """Text from a file or another program must not steer the terminal."""
    return "".join(one if one.isprintable() else " " if one.isspace() else "?" for one in text)


def print_error(error: Exception, subject: object = None) -> None:
    """One message and no traceback, whatever was raised: an operator from a plugin can raise anything."""
    message = str(error)
    if os.environ.get("TILETUNE_DEBUG") == "1":
        traceback.print_exception(error)
    elif isinstance(error, OSError) and error.strerror:
        message = f"{quoted(error.filename)}: {error.strerror}" if error.filename else error.strerror
    elif isinstance(error, MemoryError):
        message = "this process ran out of memory"
    elif not isinstance(error, TiletuneError | OSError):
        message = f"{type(error).__name__}: {error} (TILETUNE_DEBUG=1 shows where)"
    note(f"error: {subject}: {message}" if subject else f"error: {message}")


@contextmanager
def exit_on_error() -> Iterator[None]:
    try:
        yield
    except Exception as error:
        print_error(explained(error))
        raise SystemExit(2 if isinstance(error, InputError) else 1) from error
