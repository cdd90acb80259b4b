"""A call's arguments as JSON: shapes, strides, dtypes, aliasing and scalars, and no tensor's contents."""

import enum
import math
from dataclasses import dataclass, field
from typing import Any

from ...core.values import dtype_name
from ..decorated import Arguments, Tuned
from .autograd_context import is_context, state_of
from .kinds import is_dtype, is_tensor
from .scaling import Scaling
from .views import ALIGNMENT, Described


@dataclass
class Description:
    call: dict[str, Any] = field(default_factory=dict)
    storages: list[tuple[Any, int]] = field(default_factory=list)
    """Each with the byte at which the description's part of it begins."""
    objects: list[object] = field(default_factory=list)
    """The arguments that JSON cannot hold."""


def describe(function: Tuned, arguments: Arguments) -> Description:
    result = Description()
    main = function.main_tensor(arguments)
    context = function.context(arguments)
    places: dict[int, int] = {}
    views: list[Described] = []

    def described(value: Any) -> Any:
        if is_tensor(value):
            storage = value.untyped_storage()
            place = places.setdefault(storage._cdata, len(places))
            offset = value.storage_offset() * value.element_size()
            if place == len(result.storages):
                result.storages.append((storage, offset))
            result.storages[place] = storage, min(result.storages[place][1], offset) // ALIGNMENT * ALIGNMENT
            layout = {"shape": list(value.shape), "strides": list(value.stride())}
            views.append({"tensor": dtype_name(value.dtype), **layout, "storage": place, "offset": offset})
            if value.device.type != main.device.type:
                views[-1]["on_host"] = True
            if context.reads_grad and value.requires_grad:
                views[-1]["requires_grad"] = True
            return views[-1]
        if value is None or type(value) in (bool, int, str):
            return value
        if isinstance(value, enum.Enum) and value.name in type(value).__members__:
            return {"enum": [type(value).__module__, type(value).__qualname__, value.name]}
        if isinstance(value, float):
            return float(value) if math.isfinite(value) else {"float": str(value)}
        if isinstance(value, list | tuple) and not hasattr(value, "_fields"):
            return {"list" if isinstance(value, list) else "tuple": [described(item) for item in value]}
        if type(value) is dict and all(isinstance(name, str) for name in value):
            return {"dict": {name: described(item) for name, item in value.items()}}
        if is_context(value):
            state = {name: described(item) for name, item in state_of(value).items()}
            return {"ctx": type(value).__name__, "state": state}
        kind = f"{type(value).__module__.partition('.')[0]}.{type(value).__name__}"
        if kind in ("torch.dtype", "torch.device", "triton.dtype"):
            return {kind: str(value)}
        result.objects.append(value)
        return {"object": type(value).__name__, "place": len(result.objects) - 1}

    named = {name: described(value) for name, value in function.portable(arguments).items()}
    for view in views:
        view["offset"] -= result.storages[view["storage"]][1]
    result.call = {"arguments": named}
    reads = function.reads(context)
    outside = [one for one in reads if one.can_be_set and not one.is_as_written and _is_data(one.value)]
    result.call["any_rows"] = Scaling(function, arguments, result.call).is_certain
    if outside:
        result.call["context"] = {one.name: described(one.value) for one in outside}
    return result


def _is_data(value: Any) -> bool:
    if type(value) in (tuple, list):
        return all(map(_is_data, value))
    if type(value) is dict:
        return all(type(name) is str and _is_data(item) for name, item in value.items())
    return (
        value is None
        or is_dtype(value)
        or type(value) in (bool, int, float, str)
        or isinstance(value, enum.Enum)
    )
