"""Errors whose message is written for the user, so the command line prints it without a traceback."""

from collections.abc import Iterable
from difflib import get_close_matches


class TiletuneError(Exception):
    """Base of every expected failure."""


class InputError(TiletuneError, ValueError):
    """The caller's input is wrong: exit status 2, HTTP 422."""


class CannotCall(InputError):
    """Only the user's own program can make this call, so nothing is wrong with whoever tried."""


class HostError(TiletuneError, RuntimeError):
    """This host lacks something, or a tool or service on it is broken."""


class DeviceError(HostError):
    """The device or its profiler fails whatever it is given, so no config is to blame."""


class CompileError(TiletuneError):
    """A config gave no code to launch. The device is unharmed."""

    @classmethod
    def of(cls, kernel: str, error: Exception) -> "CompileError":
        return cls(f"{kernel}: {type(error).__name__}: {str(error)[-1000:]}")


def quoted(value: object) -> str:
    """A user's value for a message, cut short so that oversized input is not echoed whole."""
    text = repr(value)
    return text if len(text) <= 80 else text[:77] + "..."


def unknown(kind: str, value: object, known: Iterable[str]) -> InputError:
    """The error for a name that is not among `known`, with the nearest spelling if there is one."""
    names = list(known)
    close = get_close_matches(str(value)[:80], names, n=1)
    hint = f"Did you mean {close[0]}? " if close else ""
    return InputError(f"unknown {kind} {quoted(value)}. {hint}Known: {', '.join(names) or 'none'}")


def describe_error(error: BaseException) -> str:
    """An operator from a plugin can raise anything, and then the type is part of the reason."""
    return str(error) if isinstance(error, TiletuneError) else f"{type(error).__name__}: {error}"
