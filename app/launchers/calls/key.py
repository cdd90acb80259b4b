"""The key of a call: everything about it but its row count and its tensors' contents.

A workload's attributes spell it. A size that follows the rows is spelled `m`, so the attributes and a row
count give every size, stride and scalar of a call. A champion was checked on such calls, and serves no other.
"""

import enum
import hashlib
import inspect
import math
import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import islice, product
from operator import itemgetter
from typing import Any

from ...core.catalogue.launcher import ROW_MULTIPLE
from ...core.values import PLAIN_WORD, dtype_name
from ...core.workload import Workload
from ..decorated import Arguments, Tuned
from . import roles
from .autograd_context import is_context, state_of
from .context import Context, Read
from .kinds import CONTAINERS, is_dtype, is_plain, is_tensor

UNKNOWN = object()
"""Stands for a value that a tracer does not know."""

_MAX_SPELLINGS = 64
"""Of one argument. Each of its numbers that happens to equal the row count doubles them."""
_SYMBOLS = ("m", "t", "mn")
_OWN_WORD = re.compile(r"(?!(?:m|t|mn|none|true|false|inf|nan)$)[a-z_][a-z0-9_]*")


class Unknown(Exception):
    """The key holds a value that is not known until a graph runs."""


@dataclass(frozen=True)
class Rows:
    """One reading of a main tensor's shape: the leading axis that grows with the row count."""

    shape: tuple[int, ...]
    axis: int | None = None

    @classmethod
    def readings(cls, function: Tuned, arguments: Arguments) -> list["Rows"]:
        """The one that the tuner varies first. It is the longest axis, unless other arguments tell."""
        shape = tuple(function.main_tensor(arguments).shape)
        axes = sorted(
            range(len(shape) - 1),
            key=lambda axis: (roles.evidence_for(axis, shape, arguments), shape[axis], axis),
            reverse=True,
        )
        return [cls(shape, axis) for axis in axes] or [cls(shape or (1,))]

    @cached_property
    def fixed(self) -> list[int]:
        """The sizes of the other axes."""
        return [size for axis, size in enumerate(self.shape) if axis != self.axis]

    @cached_property
    def length(self) -> int:
        return 1 if self.axis is None else self.shape[self.axis]

    @cached_property
    def multiple(self) -> int:
        return 1 if self.axis is None else math.prod(self.fixed[:-1])

    @cached_property
    def symbols(self) -> dict[str, int]:
        """The rows, the growing axis if it holds only a part of them, and the elements."""
        rows = self.length * self.multiple
        symbols = {"m": rows, "t": self.length, "mn": rows * self.shape[-1]}
        return {name: size for name, size in symbols.items() if self.axis is not None and _is_own(name, self)}

    def follows(self, number: int, name: str = "") -> bool:
        """Whether the number is taken to grow with the rows."""
        if number not in self.symbols.values() or roles.is_constant(name):
            return False
        is_telling = number > 1 and number not in self.fixed
        return is_telling or (roles.is_of_the_rows(name) and number == self.length * self.multiple)

    def growing(self, shape: Sequence[int], name: str) -> list[int]:
        """The axes of a tensor that are taken to grow."""
        if len(shape) == 1 and roles.is_of_the_rows(name):
            return [0] * self.follows(shape[0], name)
        leading = self.shape[:-1]
        is_alike = len(shape) > 1 and tuple(shape[: len(leading)]) == leading
        return [at for at, size in enumerate(shape) if self.follows(size) or (is_alike and at == self.axis)]

    def spellings(self, number: int, grows: bool, literal: str) -> list[str]:
        symbols = [name for name, size in self.symbols.items() if size == number]
        return [*symbols, literal] if grows else [literal, *symbols]


def _is_own(symbol: str, rows: Rows) -> bool:
    return (symbol != "t" or rows.multiple > 1) and (symbol != "mn" or rows.shape[-1] > 1)


class Key:
    """A number may equal the row count by chance, so one call can belong to several families."""

    def __init__(self, function: Tuned, arguments: Arguments, context: Context | None = None) -> None:
        main = function.main_tensor(arguments)
        self.any_config_is_right = function.any_config_is_right
        rows, width, spent = function.shape(arguments)
        readings = [Rows((width,))] if function.any_config_is_right else Rows.readings(function, arguments)
        context = context or function.context(arguments)
        reads = function.reads(context)
        literal = _Speller(Rows((width,)), {})
        saved = [one for one in reads if one.is_on_ctx]
        others = (one for one in reads if not (one.is_as_written or one.is_on_ctx))
        outside = [(one.name, literal.spellings(one.value)[:1]) for one in others]
        spelled = partial(_of_arguments, function, arguments, saved, spent, context.reads_grad)
        self._readings = [_named(function, [*spelled(one), *outside], one) for one in readings]
        attrs = {name: words[0] for name, words in self._readings[0].items() if words[0]}
        self.workload = Workload.of(function.spec, dtype_name(main.dtype), (rows, width), attrs)
        """Under the likeliest reading."""

    def fits(self, workload: Workload) -> bool:
        """Whether the call is one of this workload's."""
        ours, attrs = self.workload, {name: str(value).lower() for name, value in workload.attrs}
        return (workload.op, workload.dtype, workload.shape) == (ours.op, ours.dtype, ours.shape) and any(
            all(attrs.get(name, "") in words.get(name, [""]) for name in attrs.keys() | words.keys())
            for words in self._readings
        )


def _of_arguments(
    function: Tuned,
    arguments: Arguments,
    saved: list[Read],
    spent: Collection[str],
    reads_grad: bool,
    rows: Rows,
) -> Iterator[tuple[str, list[str]]]:
    """Each argument's spellings, the likeliest first. An empty one leaves it out of the workload's name."""
    main, tensors = function.main_tensor(arguments), list(tensors_in(arguments))
    shared = {} if function.any_config_is_right else overlaps([tensor for _, tensor in tensors])
    within = {tensors[at][0]: f":{tensors[first][0]}{gap:+}" for at, (first, gap) in shared.items()}
    for name, tensor in tensors if reads_grad else ():
        within[name] = within.get(name, "") + ":grad" * tensor.requires_grad
    speller, dtype = _Speller(rows, within), dtype_name(main.dtype)
    plain = _Speller(rows, {}).of_main(main.shape, dense_strides(main.shape), dtype)
    counted = function.counted(arguments)
    for name, value in arguments.items():
        if name in spent:
            continue
        parameter = function.parameters.get(name)
        default = parameter.default if parameter else inspect.Parameter.empty
        is_main = name == function.main_name(arguments) and not function.any_config_is_right
        if is_main and is_tensor(value):
            word = speller.of_main(value.shape, value.stride(), dtype) + within.get(name, "")
            words = ["" if word == f"{dtype}:m,n" else word]
        elif is_main or name in counted or value is None:
            words = speller.spellings(value, name)
            if is_tensor(value) and default is inspect.Parameter.empty:
                words = ["" if word == plain else word for word in words]
            elif is_plain(value) and type(value) is type(default) and value == default:
                words = ["", *words] if name not in function.knobs(arguments) else words
        elif is_tensor(value):
            is_told = dtype_name(value.dtype) != dtype or default is not inspect.Parameter.empty
            words = [dtype_name(value.dtype) * is_told + within.get(name, "")]
        else:
            continue
        yield name, words
    yield from ((one.name, speller.spellings(one.value, one.name)) for one in saved)


def _named(function: Tuned, spelled: Iterable[tuple[str, list[str]]], rows: Rows) -> dict[str, list[str]]:
    """An attribute's name has no case, and kernels often have both a tensor `k` and a size `K`."""
    named = {ROW_MULTIPLE: [str(rows.multiple) if rows.multiple > 1 else ""]}
    upper = {name.lower() for name in function.parameters if name != name.lower()}
    for name, words in spelled:
        name = f"{name}_" if name in upper else name.lower()
        while name in named:
            name += "_"
        named[name] = words
    return {_short(name): [_short(word) for word in words] for name, words in named.items()}


@dataclass(frozen=True)
class _Speller:
    rows: Rows
    within: dict[str, str]
    """By tensor: where it overlaps an earlier one, and whether it needs a gradient."""

    def spellings(self, value: Any, name: str = "") -> list[str]:
        if is_tensor(value):
            growing = self.rows.growing(shape := value.shape, name)
            sizes = [
                self.rows.spellings(size, at in growing, self._size(size)) for at, size in enumerate(shape)
            ]
            start, end = f"{dtype_name(value.dtype)}:", self.within.get(name, "")
            return [start + self._layout(shape, value.stride(), one) + end for one in _combinations(sizes)]
        if type(value) is int:
            return self.rows.spellings(value, self.rows.follows(value, name), str(value))
        if isinstance(value, CONTAINERS):
            parts = [
                [label + self._item(word, item) for word in self.spellings(item, f"{name}.{place}")]
                for label, place, item in _items(value)
            ]
            return [",".join(one) + "," * (len(parts) < 2) for one in _combinations(parts)]
        return [_word(value)]

    def of_main(self, shape: Sequence[int], strides: Sequence[int], dtype: str) -> str:
        symbol = "t" if self.rows.multiple > 1 else "m"
        sizes = [symbol if at == self.rows.axis else self._size(size) for at, size in enumerate(shape)]
        return f"{dtype}:{self._layout(shape, strides, sizes)}"

    def _size(self, size: int) -> str:
        return "n" if size == self.rows.shape[-1] else str(size)

    def _layout(self, shape: Sequence[int], strides: Sequence[int], sizes: Sequence[str]) -> str:
        if tuple(strides) == dense_strides(shape):
            return ",".join(sizes)
        grown = growing_strides(shape, strides, [at for at, size in enumerate(sizes) if size in _SYMBOLS])
        steps = (f"{one // self.rows.length}t" if at in grown else str(one) for at, one in enumerate(strides))
        return f"{','.join(sizes)}:{','.join(steps)}"

    @staticmethod
    def _item(word: str, item: Any) -> str:
        """Nested commas would run together."""
        return f"({word})" if isinstance(item, CONTAINERS) or is_tensor(item) else word


def dense_strides(shape: Sequence[int]) -> tuple[int, ...]:
    return tuple(math.prod(max(size, 1) for size in shape[at + 1 :]) for at in range(len(shape)))


def growing_strides(shape: Sequence[int], strides: Sequence[int], growing: Sequence[int]) -> set[int]:
    """The axes that lie outside a growing one with no gap, so that their strides grow too."""
    found: set[int] = set()
    if growing:
        inner = min(growing, key=strides.__getitem__)
        reach = shape[inner] * strides[inner]
        for axis in sorted(set(range(len(shape))) - {inner}, key=lambda axis: (strides[axis], -axis)):
            if reach and strides[axis] == reach:
                found.add(axis)
                reach *= shape[axis]
    return found


def tensors_in(value: Any, name: str = "") -> Iterator[tuple[str, Any]]:
    if is_tensor(value):
        yield name, value
    elif is_context(value):
        yield from tensors_in(state_of(value), name)
    elif isinstance(value, tuple | list | dict):
        for place, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield from tensors_in(item, f"{name}.{place}" if name else str(place))


def overlaps(tensors: Sequence[Any]) -> dict[int, tuple[int, int]]:
    """For each tensor whose rows overlap an earlier one's: that one, and the bytes between their starts."""
    spans: dict[int, list[tuple[int, int, int]]] = {}
    found = {}
    for at, tensor in enumerate(tensors):
        start = tensor.storage_offset() * (size := tensor.element_size())
        end = start + size * max(map(int.__mul__, tensor.shape, tensor.stride()), default=1)
        earlier = spans.setdefault(tensor.untyped_storage()._cdata, [])
        for first, its_start, its_end in earlier:
            if start < its_end and its_start < end:
                found[at] = first, start - its_start
                break
        earlier.append((at, start, end))
    return found


def kind_of(value: Any) -> str:
    """Of an object: the name of a function or a class, or else that of its type."""
    while isinstance(value, partial) or {"fn", "arg_names"} <= getattr(value, "__dict__", {}).keys():
        value = value.func if isinstance(value, partial) else value.fn
    if code := getattr(value, "__code__", None):
        return f"{code.co_name}.{code.co_firstlineno}" if code.co_name == "<lambda>" else str(value.__name__)
    name = getattr(value, "__name__", None)
    return name if isinstance(name, str) else type(value).__name__


def _items(container: Any) -> list[tuple[str, Any, Any]]:
    """Each with the text before it, and its place."""
    if isinstance(container, dict):
        return sorted(((f"{_word(key)}:", key, item) for key, item in container.items()), key=itemgetter(0))
    ordered = container if isinstance(container, Sequence) else sorted(container, key=_word)
    return [("", place, item) for place, item in enumerate(ordered)]


def _word(value: Any) -> str:
    if value is UNKNOWN:
        raise Unknown
    if isinstance(value, enum.Enum):
        return str(value.name or value.value).lower()
    if isinstance(value, str):
        # Attributes have no case and no quotes, but "N" is not "n", and "1" is not 1.
        return value if _OWN_WORD.fullmatch(value) else f"{value.lower()}.{_digest(value)[:4]}"
    if is_dtype(value):
        return dtype_name(value)
    return str(value).lower() if is_plain(value) else kind_of(value).lower()


def _combinations(parts: Sequence[Sequence[str]]) -> Iterator[tuple[str, ...]]:
    return islice(product(*parts), _MAX_SPELLINGS)


def _short(text: str) -> str:
    return text.lower() if not text or PLAIN_WORD.fullmatch(text) else _digest(text)[:12]


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode(errors="replace")).hexdigest()
