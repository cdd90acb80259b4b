"""A recorded call at another row count, with integer tensors that are grown from their recorded values."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass, replace

import torch

from ...core.workload import Workload
from .examples import Example, view_of
from .key import Rows
from .scaling import Scaling
from .views import Described, can_be_drawn, leaves_in, views_in


@dataclass(frozen=True)
class Growth:
    """Values are repeated unless this says otherwise, since the default has accepted each of them."""

    distinct: Collection[str] = ()
    """The tensors that are continued with unused values, as slots that are written through must be."""
    within_rows: bool = False
    """Whether values below the recorded row count stay below a smaller one, as indexes of rows must."""
    collapsed: str | None = None
    """For a trial: the tensor that holds only one of its values."""


@dataclass(frozen=True)
class Recording:
    """The call from which the others of its family are made."""

    workload: Workload
    example: Example
    scaling: Scaling

    def indexes(self) -> Iterator[tuple[str, torch.Tensor, list[int]]]:
        """Each tensor that cannot be drawn at random: its name, its values, and its growing axes."""
        for name, view in _index_views(self.example):
            yield (
                name,
                view_of(self.example.contents[view["storage"]], view),
                self.scaling.growing(name, view),
            )

    def distinct(self) -> list[str]:
        """Those that grow, and hold no value twice."""
        found = ((name, values) for name, values, axes in self.indexes() if axes and _are_integers(values))
        return [name for name, values in found if _are_distinct(values)]

    def at(self, rows: int, growth: Growth) -> Example:
        made = Example(self.scaling.to(rows), objects=self.example.objects)
        contents: dict[int, torch.Tensor] = {}
        views, old = dict(_index_views(made)), self.scaling.rows
        for name, values, axes in self.indexes():
            view = views[name]
            if name == growth.collapsed:
                values = values.max().expand(values.shape)
            if axes:
                grown = _grown(values, axes[0], view["shape"][axes[0]], name in growth.distinct, growth)
            else:
                grown = _rescaled(values, old, rows // old.multiple, growth)
            place = view["storage"]
            target = view_of(
                contents.setdefault(place, torch.zeros(made.sizes[place], dtype=torch.uint8)), view
            )
            # An axis that is broadcast cannot be written whole.
            own = tuple(slice(None if step else 1) for step in view["strides"])
            target[own] = grown[own]
        return replace(made, contents=contents)


def has_indexes(example: Example) -> bool:
    return any(_index_views(example))


def _index_views(example: Example) -> Iterator[tuple[str, Described]]:
    for name, holder, at in leaves_in(example.call["arguments"]):
        yield from ((name, one) for one in views_in(holder[at]) if _holds_indexes(one))


def _holds_indexes(view: Described) -> bool:
    return not can_be_drawn(view["tensor"]) and all(view["shape"])


def _grown(values: torch.Tensor, axis: int, size: int, is_distinct: bool, growth: Growth) -> torch.Tensor:
    """A tensor with an entry for each row."""
    rows, old = values.movedim(axis, 0), values.shape[axis]
    if _are_integers(values) and size < old and int(values.max()) < old:
        if rows.ndim == 1 and torch.equal(rows.sort().values.long(), torch.arange(old)):
            return rows[rows < size]  # A permutation stays one.
        if growth.within_rows:
            rows = rows[rows < size] if is_distinct and rows.ndim == 1 else _below(rows, size)
    if is_distinct and (missing := (size - len(rows)) * values.numel() // old) > 0:
        unused = torch.arange(rows.numel() + missing)
        unused = unused[~torch.isin(unused, rows.long())][:missing]
        rows = torch.cat([rows, unused.to(rows.dtype).view(-1, *rows.shape[1:])])
    return rows[torch.arange(size) % len(rows)].movedim(0, axis)


def _rescaled(values: torch.Tensor, rows: Rows, length: int, growth: Growth) -> torch.Tensor:
    """A tensor that keeps its size. Its values may divide the rows, or point into them."""
    if not _are_integers(values):
        return values
    wide, totals = values.long(), (rows.length, rows.length * rows.multiple)
    if values.ndim == 1 and int(wide.min()) >= 0:
        if len(wide) > 1 and int(wide[0]) == 0 and int(wide[-1]) in totals and (wide.diff() >= 0).all():
            return wide * length // rows.length  # Offsets.
        if rows.length > 1 and int(wide.sum()) in totals:  # The lengths of parts.
            return (wide.cumsum(0) * length // rows.length).diff(prepend=wide.new_zeros(1))
    if rows.length > 1 and int(wide.max()) == rows.length:  # Lengths, of which the longest fills the axis.
        return wide.where(wide < 0, -(-wide * length // rows.length))
    return _below(wide, length) if growth.within_rows and int(wide.max()) < rows.length else wide


def _below(values: torch.Tensor, limit: int) -> torch.Tensor:
    """Negative values mark padding, and stay."""
    return values.where(values < 0, values.long() % limit).to(values.dtype)


def _are_integers(values: torch.Tensor) -> bool:
    """Bytes hold quantised values or masks."""
    return values.dtype in (torch.int16, torch.int32, torch.int64)


def _are_distinct(values: torch.Tensor) -> bool:
    used = values[values >= 0]
    return 0 < len(used) == len(torch.unique(used))
