"""Checks of a drop-in's arguments, under PyTorch's names for them."""

from collections.abc import Sequence

from torch import Size, Tensor

from ..core.errors import InputError


class ArgumentError(InputError, RuntimeError):
    """PyTorch raises a RuntimeError for these, and code that catches that one must go on working."""


def wrong_shape(name: str, tensor: Tensor, shape: Sequence[int]) -> ArgumentError:
    return ArgumentError(f"{name} must have shape {list(shape)}, not {list(tensor.shape)}")


def last_axes(x: Tensor, shape: Sequence[int]) -> Size:
    """`shape`, checked, and in Python's integers where it had NumPy's."""
    found = x.shape[-len(shape) :]
    if not shape or found != tuple(shape):
        raise ArgumentError(f"normalized_shape is {list(shape)}, which is not the end of {list(x.shape)}")
    return found
