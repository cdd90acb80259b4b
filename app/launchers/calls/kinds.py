"""The kinds of value that a call can hold."""

import enum
import numbers

CONTAINERS = (tuple, list, dict, set, frozenset)


def is_tensor(value: object) -> bool:
    return hasattr(type(value), "untyped_storage")


def is_dtype(value: object) -> bool:
    """PyTorch's or Triton's."""
    return type(value).__name__ == "dtype" and not type(value).__module__.startswith("numpy")


def is_plain(value: object) -> bool:
    """Its text tells all about it."""
    kinds = numbers.Number | str | bytes | enum.Enum | slice | range
    return value is None or is_dtype(value) or isinstance(value, kinds)


def is_object(value: object) -> bool:
    return not (is_plain(value) or is_tensor(value) or isinstance(value, CONTAINERS))
