"""A cheap key that is equal only for calls with one `Key` and one row count.

It is read on every call, so each set of argument types gets a function that is written for it.
"""

import copy
import enum
import sys
from collections.abc import Callable, Iterable
from functools import lru_cache
from types import CodeType
from typing import Any

from ..decorated import Arguments, Tuned
from .context import Context, Read
from .key import kind_of, overlaps, tensors_in
from .kinds import CONTAINERS, is_object, is_plain, is_tensor

Reading = tuple[tuple[Any, ...], tuple[Any, ...], int | None]
"""A call's key, its tensors, and how often they were changed. An inference tensor keeps no such count."""
Reader = Callable[[tuple[Any, ...], dict[str, Any]], Reading]
"""It raises for a call with other keywords or types."""

_BY_VALUE = frozenset({bool, int, float, str})


class _Variable(str):
    def __repr__(self) -> str:
        return str(self)


def reader_for(
    function: Tuned, arguments: Arguments, args: tuple[Any, ...], kwargs: dict[str, Any]
) -> tuple[Reader, Context]:
    """No text of a user's gets into its source but names from bytecode, and the `repr` of strings."""
    values = {_Variable(f"v{at}"): value for at, value in enumerate((*args, *kwargs.values()))}
    positional, named = list(values)[: len(args)], dict(zip(kwargs, list(values)[len(args) :], strict=True))
    paths = {name: repr(value) for name, value in function.bind(tuple(positional), named).items()}
    context = function.context(arguments, paths)
    main = function.main_tensor(arguments)
    # Any other value fails where a tensor is read. A tracer's main tensor must not be taken for a real one.
    types: dict[str, Any] = {
        name: type(one) for name, one in values.items() if one is main or not is_tensor(one)
    }
    others = [f"type({name}) is not {name}_type" for name in types]
    lines = [
        f"{_tuple(positional)} = args",
        *(f"{variable} = kwargs[{name!r}]" for name, variable in named.items()),
        f"if {' or '.join([f'len(kwargs) != {len(kwargs)}', *others])}: raise TypeError",
        *_body(function, arguments, paths, context),
    ]
    source = "\n    ".join(["def read(args, kwargs):", *lines])
    namespace = context.namespace | {f"{name}_type": kind for name, kind in types.items()}
    namespace |= {"frozen": _frozen, "overlaps": overlaps}
    namespace["storage"] = sys.modules["torch"]._C._storage_address
    # Cheaper to compare than the types and the keywords that it stands for.
    namespace["token"] = _token(source.rpartition("return")[0], *types.values())
    exec(_compiled(source), namespace)
    return namespace["read"], context


def _body(function: Tuned, arguments: Arguments, paths: dict[str, str], context: Context) -> list[str]:
    counted, main = function.counted(arguments), function.main_tensor(arguments)
    has_layout = not function.any_config_is_right
    parts, given = ["token"], []
    for name, value in arguments.items():
        path, counts = paths[name], name in counted or name == function.options.rows
        if is_tensor(value):
            parts += [f"{path}.shape", f"{path}.dtype", *[f"{path}.device"] * (value is main)]
            parts += [f"{path}.stride()"] * (has_layout and (counts or value is main))
            parts += [f"{path}.requires_grad"] * context.reads_grad
            given.append(path)
        elif value is not None and (counts or _may_hold_tensors(value)):
            parts.append(_of_value(path, value, "nested"))
    parts += [*(_of_read(one, context) for one in context.reads), *context.guards]
    lists = [name for name in ("nested", "kept") if any(part.endswith(f", {name})") for part in parts)]
    lines = [*(f"{name} = []" for name in lists), f"key = {_tuple(parts)}"]
    # To compare a tracer's symbolic size would fix it in the graph. It has no hash.
    lines += ["hash(key)"] * (type(main).__name__ not in ("Tensor", "Parameter"))
    lines.append(f"tensors = {_tuple([*given, *['*nested'] * ('nested' in lists)])}")
    if not any(value is main for value in arguments.values()):  # It is in a list.
        lines.append("key += tuple(one.device for one in nested)")
    if has_layout and ("nested" in lists or len(given) > 1):
        storages = [f"storage({one})" for one in given] + ["*map(storage, nested)"] * ("nested" in lists)
        lines.append(
            f"if len({{{', '.join(storages)}}}) < len(tensors): key += (*overlaps(tensors).items(),)"
        )
    lines += ["tensors += (*kept,)"] * ("kept" in lists)
    found = [tensor for _, tensor in tensors_in([arguments, [one.value for one in context.reads]])]
    if not has_layout or any(tensor.is_inference() for tensor in found):
        versions = "None"
    else:
        versions = (
            "sum(one._version for one in tensors)" if lists else "._version + ".join(given) + "._version"
        )
    return [*lines, f"return key, tensors, {versions}"]


def _of_value(path: str, value: Any, tensors: str) -> str:
    if type(value) in _BY_VALUE:
        return path
    if is_object(value) and not (callable(value) or hasattr(value, "arg_names")):
        return f"type({path})"
    return f"None if {path} is None else frozen({path}, {tensors})"


def _of_read(read: Read, context: Context) -> str:
    if not (isinstance(read.value, CONTAINERS) and _is_table(read.value)):
        return _of_value(read.path, read.value, "nested" if read.is_on_ctx else "kept")
    # A table seldom changes, and to compare it costs far less than to freeze it.
    name = f"table{len(context.namespace)}"
    context.namespace |= {name: copy.deepcopy(read.value), f"{name}_key": _frozen(read.value, [])}
    return f"({name}_key if {read.path} == {name} else frozen({read.path}, []))"


def _is_table(value: Any) -> bool:
    if isinstance(value, CONTAINERS):
        return all(map(_is_table, value.values() if isinstance(value, dict) else value))
    return is_plain(value)


def _tuple(items: Iterable[str]) -> str:
    return f"({''.join(f'{item}, ' for item in items)})"


def _may_hold_tensors(value: Any) -> bool:
    """Numbers, as in a grid or a shape, will be numbers in the next call too. An empty list may fill."""
    return isinstance(value, tuple | list | dict) and (not value or any(tensors_in(value)))


@lru_cache(4096)
def _compiled(source: str) -> CodeType:
    return compile(source, "<key of a call>", "exec")


@lru_cache(4096)
def _token(*_: object) -> object:
    return object()


def _frozen(value: Any, tensors: list[Any]) -> object:
    """As a part of a key, which keeps no tensor or object alive. Its tensors are added to the list."""
    if value is None or isinstance(value, enum.Enum):
        return value
    if is_tensor(value):
        tensors.append(value)
        return value.shape, value.stride(), value.dtype, value.requires_grad
    if isinstance(value, dict):
        return *value, *(_frozen(item, tensors) for item in value.values())
    if isinstance(value, CONTAINERS):
        kinds = tuple(map(type, value))
        items = value if _BY_VALUE.issuperset(kinds) else (_frozen(item, tensors) for item in value)
        return kinds, *items
    if isinstance(value, slice):  # It has no hash.
        return repr(value)
    return type(value), value if is_plain(value) else kind_of(value)
