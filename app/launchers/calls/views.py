"""The tensors in the description of a call."""

from collections.abc import Iterator
from typing import Any

ALIGNMENT = 512
"""A tensor keeps its address modulo this, which is all that a compiler can specialise on."""

Described = dict[str, Any]


def views_in(described: Any) -> Iterator[Described]:
    if isinstance(described, dict) and isinstance(described.get("tensor"), str) and "strides" in described:
        yield described
    elif isinstance(described, dict | list):
        for item in described.values() if isinstance(described, dict) else described:
            yield from views_in(item)


def leaves_in(holder: Any, prefix: str = "") -> Iterator[tuple[str, Any, Any]]:
    """Each value in described arguments that is no container: its name in a key, its holder and its place."""
    for place, value in list(holder.items() if isinstance(holder, dict) else enumerate(holder)):
        kinds = value.keys() & {"list", "tuple", "dict", "state"} if isinstance(value, dict) else ()
        for kind in kinds:
            yield from leaves_in(value[kind], f"{prefix}{place}.")
        if not kinds:
            yield f"{prefix}{place}", holder, place


def can_be_drawn(dtype: str) -> bool:
    """Whether random values will do. Any other tensor may hold indexes, and a wrong one faults the device."""
    return dtype == "int8" or dtype.startswith(("fp", "bf", "float"))
