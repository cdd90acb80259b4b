"""One champion per workload, for figures that span a whole chip."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass

from ...core.results import Source, is_estimate
from ...core.target import Toolchain
from ..champions.served import ChipIndex, Served


@dataclass(frozen=True)
class Scope:
    """Champions whose speedups may be averaged together. Their times may be by different methods."""

    chip: str
    source: Source
    toolchain: Toolchain | None = None
    """None spans them all."""


def scopes(chips: Iterable[ChipIndex]) -> list[Scope]:
    """Each chip and source that has had a champion: measurements first, and then by how many it has."""
    sizes: Counter[tuple[str, Source]] = Counter()
    for index in chips:
        for (source, _), rungs in index.ladders():
            sizes[index.chip, source] += len(rungs)
    return [Scope(*one) for one in sorted(sizes, key=lambda one: (is_estimate(one[1]), -sizes[one], one))]


def toolchain_scopes(index: ChipIndex) -> list[Scope]:
    """Each source and toolchain that has a champion, in the order of their first."""
    firsts = {
        min(one.id for _, _, one in rungs): conditions for conditions, rungs in index.ladders() if rungs
    }
    ordered = (Scope(index.chip, source, target.toolchain) for _, (source, target) in sorted(firsts.items()))
    return list(dict.fromkeys(ordered))


def current(index: ChipIndex, scope: Scope) -> list[Served]:
    """Of each workload's champions in the scope, the one for a caller that names no target."""
    rivals = (
        rung
        for (source, target), rungs in index.ladders()
        if source == scope.source and scope.toolchain in (None, target.toolchain)
        for rung in rungs
    )
    return sorted({one.workload_key: one for _, _, one in sorted(rivals, key=lambda rung: rung[1])}.values())
