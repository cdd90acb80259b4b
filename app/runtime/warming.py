"""Which workloads `warmup` compiles."""

from collections.abc import Collection, Sequence

from ..core.catalogue import registered_names, specs
from ..core.errors import InputError, quoted
from ..core.snapshot import family_of
from ..core.workload import MAX_ROWS, Workload
from .compilers import users_functions
from .problems import Problems
from .table import Table


def checked_rows(rows: Collection[int]) -> Collection[int]:
    for count in rows:
        if type(count) is not int or not 1 <= count <= MAX_ROWS:
            raise InputError(f"rows must be whole numbers from 1 to {MAX_ROWS}, not {quoted(count)}")
    return rows


def to_warm(
    table: Table,
    known: Sequence[Workload],
    counted: Sequence[Workload],
    rows: Collection[int],
    problems: Problems,
) -> list[Workload]:
    """The `known` ones. Then, for their families and the `counted` ones', the tuned row counts and `rows`."""
    families = dict.fromkeys(map(family_of, (*known, *counted)))
    if not families:
        if table.operators - registered_names():
            with problems.tolerating("plugins are not warmed up"):
                specs()
        loaded = sorted(table.operators & registered_names())
        families = dict.fromkeys(family for op in loaded for family in table.families(op))
    # At another row count, a user's call may be read as one of another family.
    users, widths = {one.name for one in users_functions}, {family[:3] for family in families}
    alike = (family for op in sorted(users) for family in table.families(op) if family[:3] in widths)
    tuned = table.workloads(families | dict.fromkeys(alike))
    ones = [Workload(op, dtype, 1, width, attrs) for op, dtype, width, attrs in families]
    sized = (one.at_rows(count) for one in ones for count in rows)
    return list(dict.fromkeys([*known, *tuned, *filter(None, sized)]))
