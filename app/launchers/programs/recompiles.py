"""Which argument makes the launches of one line compile again and again.

A test suite tries several widths and dtypes, of which a model has one. So launches are compared only with
those of the same widths and dtypes, unless an argument takes more values than a suite would try.
"""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import accumulate
from operator import mul
from typing import Any

from ...operators.request import Pointer
from .launches import DistinctLaunch, LaunchShape

# How many values show that a constant follows the batch.
_ROW_COUNTS = 3
_ODD_VALUES = 4
_TILES = 5
_AT_ANY_WIDTH = 10
_MANY_SIZES = 6

_Shapes = list[tuple[int, LaunchShape]]
"""Each with the index of its distinct launch."""


def recompiles(launches: Sequence[DistinctLaunch]) -> dict[int, list[str]]:
    """For the index of each launch that is one of many compiles, a message on each argument at fault."""
    lines: dict[object, _Shapes] = defaultdict(list)
    for index, seen in enumerate(launches):
        if not seen.is_trial:
            lines[seen.location, repr(seen.request.source)] += [(index, shape) for shape in seen.shapes]
    found: dict[int, list[str]] = defaultdict(list)
    for line in lines.values():
        for shapes, message in _causes(line):
            for index in dict.fromkeys(index for index, _ in shapes):
                found[index].append(message)
    return dict(found)


def _causes(line: _Shapes) -> Iterator[tuple[_Shapes, str]]:
    request = line[0][1].request
    models: dict[object, _Shapes] = defaultdict(list)
    for index, shape in line:
        models[_widths_and_dtypes(shape)].append((index, shape))
    for name in request.arguments:
        if name in request.unspecialised and name not in request.constexprs:
            continue
        is_cause = _follows_the_batch if name in request.constexprs else _is_specialised_each_way
        shapes = [one for model in models.values() if is_cause(name, model) for one in model]
        if name in request.constexprs and len(_odd(_values(name, line))) >= _AT_ANY_WIDTH:
            shapes = line
        if shapes:
            yield shapes, _message(name, shapes)


def _widths_and_dtypes(shape: LaunchShape) -> object:
    dtypes = (one.dtype for one in shape.request.arguments.values() if isinstance(one, Pointer))
    return *dtypes, *(sizes[-1] for sizes in shape.tensors.values() if len(sizes) > 1)


def _values(name: str, shapes: _Shapes) -> list[Any]:
    values: list[Any] = [shape.request.arguments[name] for _, shape in shapes]
    return sorted({one for one in values if type(one) in (int, float) and math.isfinite(one)})


def _odd(values: list[Any]) -> list[Any]:
    """Powers of two are few, and are what a size is rounded to."""
    return [one for one in values if one and math.frexp(one)[0] != 0.5]


def _is_row_count(name: str, shapes: _Shapes) -> bool:
    return all(
        any(
            shape.request.arguments[name] in accumulate(sizes, mul)
            for sizes in shape.tensors.values()
            if len(sizes) > 1
        )
        for _, shape in shapes
    )


def _follows_the_batch(name: str, shapes: _Shapes) -> bool:
    values = _values(name, shapes)
    if len(_odd(values)) >= _ODD_VALUES or (len(values) >= _ROW_COUNTS and _is_row_count(name, shapes)):
        return True
    # A test of several tiles gives one shape several values.
    pairs = {(repr(shape.tensors), repr(shape.request.arguments[name])) for _, shape in shapes}
    has_rows = any(len(sizes) > 1 for sizes in shapes[0][1].tensors.values())
    return len(values) >= _TILES and has_rows and len(pairs) == len(dict(pairs))


def _is_specialised_each_way(name: str, shapes: _Shapes) -> bool:
    values = [one for one in _values(name, shapes) if type(one) is int]
    ways = {(one == 1, one % 16 == 0) for one in values}
    return len(ways) == 3 and (len(values) >= _MANY_SIZES or _is_row_count(name, shapes))


def _message(name: str, shapes: _Shapes) -> str:
    request, values = shapes[0][1].request, _values(name, shapes)
    start = f"{request.name} is compiled {len({index for index, _ in shapes})} times from this line"
    unspecialise = f'@triton.jit(do_not_specialize=["{name}"])'
    if name not in request.constexprs:
        return (
            f"{start}, because Triton compiles apart for `{name}` = 1, a multiple of 16, and the rest.\n"
            f"Use {unspecialise}."
        )
    listed = ", ".join(map(str, values if len(values) <= 8 else [*values[:6], "...", values[-1]]))
    fix = "If it sizes a block, choose it from two or three values. Otherwise remove `tl.constexpr` from it"
    fix += f", and use {unspecialise}." if type(values[-1]) is int else "."
    return f"{start}, because the constexpr `{name}` takes {len(values)} values ({listed}).\n{fix}"
