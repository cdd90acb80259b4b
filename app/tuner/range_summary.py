"""What a range of rows is served after its tuning, and what a model then compiles."""

from dataclasses import dataclass

from ..core.config import Config
from ..core.results import is_estimate
from ..core.row_ranges import RowRange
from ..core.usage import ClientTarget
from ..store import Store
from .patching.pieces import joined, served_pieces
from .row_times import RowTimes


@dataclass(frozen=True)
class RangeSummary:
    pieces: tuple[tuple[RowRange, Config | None], ...]
    """In rising order, by the serving rule and with earlier runs' champions. None is the default rule."""
    compiles: int
    default_compiles: int
    counted_at: int
    """The number of row counts at which the distinct binaries were counted."""


def summarise(times: RowTimes, store: Store, span: RowRange, only_at: list[int] | None) -> RangeSummary:
    """`only_at` are the row counts of a function that runs at no others."""
    backend, step = times.backend, times.step
    target = backend.target(times.family.op)
    client = ClientTarget(target.toolchain, target.kernel_hash)
    index, estimates = store.served.of(target.chip), is_estimate(backend.source)
    pieces: list[tuple[RowRange, Config | None]] = []
    unserved = span[0]
    for one in joined(served_pieces(index, times.family, client, estimates), step):
        if one.rows[1] >= span[0] and one.rows[0] <= span[1]:
            pieces += [((unserved, one.rows[0] - step), None)] * (unserved < one.rows[0])
            pieces.append((one.rows, one.config))
            unserved = one.rows[1] + step
    pieces += [((unserved, span[1]), None)] * (unserved <= span[1])

    # Triton compiles apart for a multiple of 16, which many stretches end at and none begins at.
    stretches = times.stretches(span, [rows[1] for rows, _ in pieces])
    counts = only_at or sorted({rows for stretch in stretches for rows in stretch})
    ours, defaults = set[str](), set[str]()
    for rows in counts:
        if default := times.default(rows):
            served = next((config for (first, last), config in pieces if first <= rows <= last), None)
            ours |= times.binaries(rows, served or default)
            defaults |= times.binaries(rows, default)
    return RangeSummary(tuple(pieces), len(ours), len(defaults), len(counts))
