"""A family's key as a condition in plain Python. It runs where users' code may.

It is read from calls that have the key, at several row counts. So a number in it is fixed, or follows the
rows, just as in the calls that were checked.
"""

import ast
import enum
import inspect
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from fractions import Fraction
from itertools import combinations
from typing import Any

from ...checks.guards import POISON_BYTES
from ...core.config import Config
from ...core.errors import InputError, TiletuneError
from ...core.workload import Workload
from ..calls.autograd_context import is_context
from ..calls.key import Rows, dense_strides, kind_of, overlaps, tensors_in
from ..calls.kinds import is_dtype, is_plain, is_tensor
from ..checking.inputs import Inputs
from ..checking.runs import CannotJudge, Refused, run_config
from ..decorated import Arguments, Tuned
from ..loading import call_of
from .plan import Condition, Term, Unwritable
from .reads import Reads
from .spelling import as_tuple, fresh, literal

_MAX_TERMS = 120
"""Nobody would merge more, and each costs every call."""


def condition_of(workload: Workload, counts: Sequence[int], config: Config, device: str) -> Condition:
    """`config` runs at the first of the row counts. Raises `Unwritable`."""
    calls = {rows: _call(workload.with_rows(rows)) for rows in counts}
    with suppress(InputError):
        further = max(counts) + 3 * workload.row_multiple
        calls[further] = _call(workload.with_rows(further))
    function, arguments = calls[counts[0]]
    reads = [Reads(*call) for call in calls.values()]
    named = [_given(*call) | read.values for call, read in zip(calls.values(), reads, strict=True)]
    if any(one.keys() != named[0].keys() for one in named):
        raise Unwritable("what it reads changes with the row count")
    plain = inspect.unwrap(function.function)
    taken = {*function.parameters, *plain.__code__.co_freevars, *plain.__globals__}
    mains = [one.main_tensor(given) for one, given in calls.values()]
    writer = _Writer(list(calls), workload.width, mains, fresh("rows", taken), fresh("width", taken))
    writer.main = _path_of(mains[0], named[0])
    terms = [term for path in named[0] for term in writer.terms(path, [one[path] for one in named])]
    terms += reads[0].guards
    tensors = {
        path: one
        for name, value in _given(function, arguments).items()
        for path, one in _tensors(name, value)
    }
    if reads[0].reads_grad:
        terms += [
            Term(path, f"{'not ' * (not one.requires_grad)}{path}.requires_grad")
            for path, one in tensors.items()
        ]
    if len(tensors) > 1:
        terms += _aliasing(tensors, _changed(workload.with_rows(counts[0]), config, device, arguments))
    if len(terms := list(dict.fromkeys(terms))) > _MAX_TERMS:
        raise Unwritable(f"its key has {len(terms)} parts, which is too many to spell. --served needs none")
    used = {one.id for term in terms for one in ast.walk(ast.parse(term.text)) if isinstance(one, ast.Name)}
    unpacks = reads[0].unpacks
    inputs = [*function.parameters, *plain.__code__.co_freevars, *(unpacks[1:] if unpacks else ())]
    return Condition(
        tuple(one for one in inputs if one in used),
        writer.main,
        writer.rows,
        writer.width,
        tuple(terms),
        unpacks,
    )


def _call(workload: Workload) -> tuple[Tuned, Arguments]:
    function, example = call_of(workload)
    return function, example.on_meta()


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


def _path_of(tensor: Any, named: Mapping[str, Any]) -> str:
    found = (path for name, value in named.items() for path, one in _tensors(name, value) if one is tensor)
    if (path := next(found, None)) is None:
        raise Unwritable("the tensor that holds its rows has no name in the launcher")
    return path


class _Writer:
    """Each value is given once for each row count."""

    main = ""

    def __init__(self, counts: list[int], width: int, mains: list[Any], rows: str, width_name: str) -> None:
        self._counts, self._width, self._mains = counts, width, mains
        self.rows, self.width = rows, width_name

    def terms(self, path: str, values: Sequence[Any]) -> Iterator[Term]:
        first = values[0]
        if is_tensor(first):
            yield from (Term(path, text) for text in self._of_tensor(path, values))
        elif isinstance(first, tuple | list | dict) and not first:
            yield Term(path, f"len({path}) == 0")
        elif isinstance(first, tuple | list) and all(type(one) is int for one in first):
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
            axis = next(varying, Rows.readings(first.shape)[0].axis)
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


def _changed(workload: Workload, config: Config, device: str, arguments: Arguments) -> set[int]:
    """The ids of the tensors that the launcher changes. Where it cannot be run, of all."""
    tensors = [one for _, one in tensors_in(arguments)]
    storages = list(dict.fromkeys(one.untyped_storage()._cdata for one in tensors))
    with suppress(CannotJudge, Refused, TiletuneError):
        inputs = Inputs.drawn(workload, 0, "normal", POISON_BYTES[0])
        places = run_config(call_of(workload)[0], config, inputs, device).changed
        if len(storages) == len(inputs.storages):
            storages = [
                one for one, place in zip(storages, sorted(inputs.storages), strict=True) if place in places
            ]
    return {id(one) for one in tensors if one.untyped_storage()._cdata in storages}


def _aliasing(tensors: Mapping[str, Any], changed: set[int]) -> Iterator[Term]:
    """Tensors that are only read may overlap in any way."""
    for (first, one), (second, other) in combinations(tensors.items(), 2):
        if changed.isdisjoint((id(one), id(other))):
            continue
        subject, is_shared = f"{first} {second}", one.untyped_storage() is other.untyped_storage()
        if not overlaps([one, other]):
            if is_shared:
                raise Unwritable(
                    f"{first} and {second} are separate parts of one storage, and one is changed"
                )
            yield Term(subject, f"{first}.untyped_storage() is not {second}.untyped_storage()")
        else:
            yield Term(subject, f"{second}.data_ptr() - {first}.data_ptr() == {overlaps([one, other])[1][1]}")
