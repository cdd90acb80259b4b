"""A family's key as a condition in plain Python. It runs where users' code may.

It is read from calls that have the key, at several row counts. So a number in it is fixed, or follows the
rows, just as in the calls that were checked.
"""

import ast
import enum
import inspect
import re
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from fractions import Fraction
from itertools import combinations
from typing import Any

import torch

from ...checks.guards import POISON_BYTES
from ...core.config import Config
from ...core.errors import InputError, TiletuneError
from ...core.snapshot import family_of
from ...core.workload import Workload
from ..calls import call_cache
from ..calls.autograd_context import is_context
from ..calls.key import Rows, dense_strides, kind_of, overlaps
from ..calls.kinds import is_dtype, is_plain, is_tensor
from ..checking.inputs import Inputs
from ..checking.runs import CannotJudge, Refused, run_config
from ..decorated import Arguments, Tuned
from ..loading import call_of
from .plan import Condition, Term, Unwritable
from .reads import Reads
from .spelling import as_tuple, fresh, is_small_table, literal

_MAX_TERMS = 120
"""Nobody would merge more, and each costs every call."""


class _Call:
    """On meta tensors."""

    def __init__(self, workload: Workload) -> None:
        self.workload, (self.function, example) = workload, call_of(workload)
        blocks = {
            at: torch.empty(size, dtype=torch.uint8, device="meta") for at, size in example.sizes.items()
        }
        self.arguments = example.arguments(lambda place, _: blocks[place], "meta")
        self.reads = Reads(self.function, self.arguments)
        self.values = _given(self.function, self.arguments) | self.reads.values
        self.main = self.function.main_tensor(self.arguments)
        places = {block.untyped_storage()._cdata: place for place, block in blocks.items()}
        found = (pair for name, value in self.values.items() for pair in _tensors(name, value))
        self.tensors = {path: one for path, one in found if one.untyped_storage()._cdata in places}
        """Those of its arguments."""
        self.places = {path: places[one.untyped_storage()._cdata] for path, one in self.tensors.items()}

    def view(self, path: str) -> tuple[object, ...]:
        one = self.tensors[path]
        return self.places[path], one.storage_offset(), one.dtype, one.shape, one.stride()


def condition_of(workload: Workload, counts: Sequence[int], config: Config, device: str) -> Condition:
    """`config` runs at the first of the row counts. Raises `Unwritable`."""
    calls = [_Call(workload.with_rows(rows)) for rows in counts]
    known = call_cache.of_width(workload.op, workload.width)
    recorded = {one.rows for one in known if family_of(one) == family_of(workload)}
    for rows in sorted({*recorded, counts[-1] + 3 * workload.row_multiple} - {*counts}):
        with suppress(InputError):
            calls.append(_Call(workload.with_rows(rows)))
    first = calls[0]
    if any(one.values.keys() != first.values.keys() for one in calls):
        raise Unwritable("what it reads changes with the row count")
    plain = inspect.unwrap(first.function.function)
    variables = [*first.function.parameters, *plain.__code__.co_freevars]
    # Not every global: a script sets more of them between two calls, whose cases share the names.
    writer = _Writer(calls, {*variables, *(re.split(r"\W", path)[0] for path in first.values)})
    terms = [
        term for path in first.values for term in writer.terms(path, [one.values[path] for one in calls])
    ]
    terms += first.reads.guards
    for path, tensor in first.tensors.items() if first.reads.reads_grad else ():
        terms.append(Term(path, f"{'not ' * (not tensor.requires_grad)}{path}.requires_grad"))
    if len(first.tensors) > 1:
        terms += _aliasing(calls, _changed(first, config, device))
    terms = list(dict.fromkeys(terms))
    if (count := sum(not one.is_guard for one in terms)) > _MAX_TERMS:
        raise Unwritable(f"its key has {count} parts, which is too many to spell. --served needs none")
    used = {one.id for term in terms for one in ast.walk(ast.parse(term.text)) if isinstance(one, ast.Name)}
    unpacks = first.reads.unpacks
    inputs = tuple(one for one in (*variables, *(unpacks or ())[1:]) if one in used)
    return Condition(inputs, writer.main, writer.rows, writer.width, tuple(terms), unpacks)


def _given(function: Tuned, arguments: Arguments) -> dict[str, Any]:
    """With the defaults, since a call that passes another value has another key."""
    bound = inspect.BoundArguments(function.signature, dict(arguments))
    bound.apply_defaults()
    return dict(bound.arguments)


def _tensors(path: str, value: Any) -> Iterator[tuple[str, Any]]:
    if is_tensor(value):
        yield path, value
    elif isinstance(value, tuple | list | dict):
        for place, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _tensors(f"{path}[{literal(place)}]", item)


class _Writer:
    """Each value is given once for each call."""

    def __init__(self, calls: Sequence[_Call], taken: Collection[str]) -> None:
        first = calls[0]
        self._counts, self._mains = [one.workload.rows for one in calls], [one.main for one in calls]
        self._width, self._axis = first.workload.width, Rows.readings(first.function, first.arguments)[0].axis
        self.rows, self.width = fresh("rows", taken), fresh("width", taken)
        paths = [path for path, one in first.tensors.items() if one is first.main]
        if not paths:
            raise Unwritable("the tensor that holds its rows has no name in the launcher")
        self.main = paths[0]

    def terms(self, path: str, values: Sequence[Any]) -> Iterator[Term]:
        first = values[0]
        is_sizes = isinstance(first, tuple | list) and {*map(type, first)} == {int}
        if guard := _guard(path, first):
            # `tuple` would read a tensor's values, so there it always stays.
            yield Term(path, guard, is_guard=not is_sizes)
        if is_tensor(first):
            yield from (Term(path, text) for text in self._of_tensor(path, values))
        elif isinstance(first, tuple | list | dict) and not first:
            yield Term(path, f"len({path}) == 0")
        elif is_small_table(first) and first == values[-1]:
            yield Term(path, f"{path} == {literal(first)}")
        elif is_sizes:
            yield Term(path, f"tuple({path}) == {self._numbers(path, values)}")
        elif isinstance(first, tuple | list | dict):
            yield Term(path, f"len({path}) == {len(first)}")
            for place in first if isinstance(first, dict) else range(len(first)):
                yield from self.terms(f"{path}[{literal(place)}]", [one[place] for one in values])
        elif type(first) is int:
            yield Term(path, f"type({path}) is int")
            yield Term(path, f"{path} == {self._number(path, values)}")
        elif (texts := _of_constant(path, first)) == _of_constant(path, values[-1]):
            yield from (Term(path, text) for text in texts)
        else:
            raise Unwritable(f"{path} changes with the row count")

    def _of_tensor(self, path: str, tensors: Sequence[Any]) -> Iterator[str]:
        first, main, shapes = tensors[0], self._mains[0], [tuple(one.shape) for one in tensors]
        if path == self.main:
            yield f"{self.width} == {self._width}"
            yield f"{path}.dtype == {first.dtype}"
            # With the rows known, the fixed axes leave the growing one no choice.
            varying = (at for at, sizes in enumerate(zip(*shapes, strict=True)) if len(set(sizes)) > 1)
            axis = next(varying, self._axis)
            yield f"{path}.ndim == {first.ndim}"
            yield from (
                f"{path}.shape[{at}] == {size}" for at, size in enumerate(first.shape[:-1]) if at != axis
            )
        else:
            yield f"{path}.dtype == {f'{self.main}.dtype' if first.dtype == main.dtype else first.dtype}"
            is_alike = shapes == [tuple(one.shape) for one in self._mains]
            yield f"{path}.shape == {f'{self.main}.shape' if is_alike else self._numbers(path, shapes)}"
        if all(one.stride() == dense_strides(one.shape) for one in tensors):
            yield f"{path}.is_contiguous()"
        else:
            yield f"{path}.stride() == {self._numbers(path, [one.stride() for one in tensors])}"

    def _numbers(self, path: str, lists: Sequence[Sequence[int]]) -> str:
        return as_tuple([self._number(path, numbers) for numbers in zip(*lists, strict=True)])

    def _number(self, path: str, numbers: Sequence[int]) -> str:
        first, rows = numbers[0], self._counts[0]
        if len(set(numbers)) == 1:
            return self.width if first == self._width > 1 else literal(first)
        if any(one * rows != first * count for one, count in zip(numbers, self._counts, strict=True)):
            raise Unwritable(f"{path} changes with the row count, and not in proportion")
        if first == rows * self._width and self._width > 1:
            return f"{self.rows} * {self.width}"
        times, parts = Fraction(first, rows).as_integer_ratio()
        return self.rows + f" * {times}" * (times != 1) + f" // {parts}" * (parts != 1)


def _guard(path: str, value: Any) -> str | None:
    if is_tensor(value):
        return f"torch.is_tensor({path})"
    if isinstance(value, tuple | list | dict):
        return f"isinstance({path}, {'dict' if isinstance(value, dict) else '(tuple, list)'})"
    texts = _of_constant(path, value)
    read = texts[0].removeprefix(f"{path}.") if texts and texts[0].startswith(f"{path}.") else None
    return read and f"hasattr({path}, {literal(read.split()[0].partition('.')[0])})"


def _of_constant(path: str, value: Any) -> list[str]:
    """A number's type counts too: Triton compiles apart for 1 and 1.0, and a tensor must not be read."""
    if value is None or type(value) is bool:
        return [f"{path} is {value}"]
    if isinstance(value, enum.Enum):
        return [f"{path}.name == {literal(value.name)}"]
    if isinstance(value, float):
        same = f"{path} == {literal(float(value))}" if value == value else f"{path} != {path}"
        return [f"isinstance({path}, float)", same]
    if type(value) in (str, bytes):
        return [f"{path} == {literal(value)}"]
    if is_dtype(value):
        return [
            f"{path} == {value}"
            if type(value).__module__ == "torch"
            else f"str({path}) == {literal(str(value))}"
        ]
    if isinstance(value, set | frozenset):
        return [f"{path} == set({as_tuple(sorted(map(literal, value)))})"]
    if is_plain(value):
        return [f"str({path}) == {literal(str(value))}"]
    if is_context(value):
        return []
    if (kind := kind_of(value)) == getattr(value, "__name__", None):
        return [f"{path}.__name__ == {literal(kind)}"]
    if kind == type(value).__name__:
        return [f"type({path}).__name__ == {literal(kind)}"]
    if kind == getattr(getattr(value, "fn", None), "__name__", None):
        return [f"{path}.fn.__name__ == {literal(kind)}"]
    raise Unwritable(f"{path} is a {type(value).__name__}, which has no name to compare")


def _changed(call: _Call, config: Config, device: str) -> Collection[str]:
    """The tensors that the launcher changes. Where it cannot be run, all of them."""
    with suppress(CannotJudge, Refused, TiletuneError):
        inputs = Inputs.drawn(call.workload, 0, "normal", POISON_BYTES[0])
        changed = run_config(call.function, config, inputs, device).changed
        return [path for path, place in call.places.items() if place in changed]
    return call.places


def _aliasing(calls: Sequence[_Call], changed: Collection[str]) -> Iterator[Term]:
    """Tensors that are only read may overlap in any way. One that is passed twice is compared once."""
    repeated: set[str] = set()
    for one, other in combinations(calls[0].tensors, 2):
        if (one not in changed and other not in changed) or one in repeated or other in repeated:
            continue
        pair, gap = [calls[0].tensors[one], calls[0].tensors[other]], f"{other}.data_ptr() - {one}.data_ptr()"
        text = f"{one}.untyped_storage() is not {other}.untyped_storage()"
        if all(call.view(one) == call.view(other) for call in calls):
            text = f"{other}.data_ptr() == {one}.data_ptr()"
            repeated.add(other)
        elif overlap := overlaps(pair):
            text = f"{gap} == {overlap[1][1]}"
        elif any(call.places[one] == call.places[other] for call in calls):
            if not all(tensor.is_contiguous() for tensor in pair):
                raise Unwritable(f"{one} and {other} are strided parts of one storage, and one is changed")
            text = f"({text}\n or not -{other}.nbytes < {gap} < {one}.nbytes)"
        yield Term(f"{one} {other}", text)
