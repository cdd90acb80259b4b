"""Checks of a drop-in's arguments, under PyTorch's names for them."""

from collections.abc import Sequence

from torch import Tensor

from ..core.errors import InputError


class ArgumentError(InputError, RuntimeError):
    """PyTorch raises a RuntimeError for these, and code that catches that one must go on working."""


def wrong_shape(name: str, tensor: Tensor, shape: Sequence[int]) -> ArgumentError:
    return ArgumentError(f"{name} must have shape {list(shape)}, not {list(tensor.shape)}")


def check_normalized_shape(x: Tensor, shape: Sequence[int]) -> None:
    """Called only once a kernel has refused, so that a right call does not pay for it."""
    if not shape or list(x.shape[-len(shape) :]) != list(shape):
        raise ArgumentError(f"normalized_shape is {list(shape)}, which is not the end of {list(x.shape)}")
