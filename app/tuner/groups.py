"""Groups of workloads that are tuned in one search, and the row counts that stand for a range."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from itertools import pairwise
from typing import Any

from ..core.catalogue import spec_of
from ..core.errors import InputError, quoted
from ..core.integers import powers_of_two, round_up
from ..core.row_ranges import spell_range
from ..core.values import parse_like, parse_shape_range
from ..core.workload import Workload

Group = tuple[Workload, ...]
"""Workloads that differ only in their row count, in rising order."""
Create = Callable[[str, object, Any, Mapping[str, object]], Workload]

_NEAREST_TO_AN_END = 1.2


def group_of(
    op: str, dtype: object, shape: Any, attrs: Mapping[str, object], create: Create = Workload.create
) -> Group:
    """`shape` is as for `Workload.create`, or else A..BxN."""
    first, last, width = parse_shape_range(shape) if isinstance(shape, str) else (0, 0, 0)
    if first == last:
        return (create(op, dtype, (last, width) if first else shape, attrs),)
    multiple = _row_multiple(op, attrs)
    if round_up(first, multiple) > last:
        raise InputError(f"{op}: no row count in {quoted(shape)} is a multiple of {multiple}")
    largest = create(op, dtype, (last - last % multiple, width), attrs)
    return spanning(create(op, dtype, (round_up(first, multiple), width), attrs).rows, largest)


def spanning(first: int, largest: Workload) -> Group:
    """Both ends, and the powers of two between them, in units of the workload's row multiple."""
    multiple = largest.row_multiple
    powers = (multiple * units for units in powers_of_two(1, largest.rows // multiple))
    inner = (rows for rows in powers if first * _NEAREST_TO_AN_END < rows < largest.rows / _NEAREST_TO_AN_END)
    return tuple(map(largest.with_rows, sorted({first, *inner, largest.rows})))


def without_gaps(group: Sequence[Workload]) -> Group:
    """With the powers of two between any neighbours that are far apart."""
    wide = ((low, high) for low, high in pairwise(group) if high.rows > 2 * _NEAREST_TO_AN_END * low.rows)
    return by_family([*group, *(one for low, high in wide for one in spanning(low.rows, high))])[0]


def by_family(workloads: Iterable[Workload]) -> list[Group]:
    """In the order of each family's first workload."""
    families: dict[Workload, set[Workload]] = {}
    for workload in workloads:
        families.setdefault(workload.with_rows(1), set()).add(workload)
    return [tuple(sorted(members, key=lambda one: one.rows)) for members in families.values()]


def distinct(groups: Iterable[Group]) -> list[Group]:
    """Each once, and without a single workload that a range holds too."""
    unique = dict.fromkeys(groups)
    in_ranges = {one for group in unique if len(group) > 1 for one in group}
    return [group for group in unique if len(group) > 1 or group[0] not in in_ranges]


def members(groups: Iterable[Group]) -> list[Workload]:
    return list(dict.fromkeys(one for group in groups for one in group))


def spell_shape(group: Sequence[Workload]) -> str:
    return f"{spell_range((group[0].rows, group[-1].rows))}x{group[0].width}"


def spell_group(group: Sequence[Workload]) -> str:
    """Such as `rms_norm bf16 1..8192x5120`."""
    return group[-1].key.replace(f" {spell_shape(group[-1:])}", f" {spell_shape(group)}", 1)


def _row_multiple(op: str, attrs: Mapping[str, object]) -> int:
    """Known before the workload is, since a row count that is no multiple makes none."""
    name = spec_of(op, import_plugins=True).row_multiple
    given = (parse_like(1, value, key) for key, value in attrs.items() if key.lower() == name)
    return max(int(next(given, 1)), 1)
