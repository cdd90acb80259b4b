"""A remembered call at other row counts, with no check and no plan."""

from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any

from ..core.catalogue import find_spec
from ..core.chips import Chip
from ..core.config import Config
from ..operators.plan import Plan
from ..runtime.choice import Choice
from ..runtime.row_patterns import Pattern
from .operator import load_operator
from .replay import Replay, Sizes, free_values
from .tracing import Trace, Traced, pinned

_INT32 = 2**31
"""From here on Triton gives a number another type, and so the kernel another binary."""


def sizes_by_length(
    replay: Replay, pattern: Pattern[Any], length: int, choice: Choice, config: Config, chip: Chip
) -> Callable[[int], Sizes | None] | None:
    """It gives None where the same rules lead to other kernels. None if the rules cannot be traced."""
    trace, operator = Trace(length), load_operator(choice.workload.op)
    rows, *shapes = pattern.sizes_at(trace.length)
    workload = choice.workload.with_rows(rows)
    with suppress(Exception):  # They do something that a traced number cannot, so each call is planned.
        find_spec(workload.op).parse_attrs(workload.dtype, rows, workload.width, dict(workload.attrs))
        if choice.config is None:
            operator.default(workload, chip)  # For its guards: a config spells its values, which pins them.
        plan = operator.plan(workload, config, chip)
        _pin_what_is_compiled(plan)
        allocations, numbers = replay.layout(plan, shapes)
        names = {f"empty{at}": empty for at, (empty, _) in enumerate(allocations)}
        calls = (f"partial(empty{at}, {repr([*sizes])[1:-1]})" for at, (_, sizes) in enumerate(allocations))
        at = trace.function(f"[{', '.join(calls)}], {numbers!r}", {"partial": partial, **names})
        traced, recorded = ([[one.args for one in made], given] for made, given in (at(length), replay.sizes))
        return at if traced == recorded else None
    return None


def _pin_what_is_compiled(plan: Plan) -> None:
    for launch in plan.launches:
        free = free_values(launch)
        for name, value in (*launch.values.items(), *launch.options.items()):
            if name not in free or (isinstance(value, Traced) and not 0 <= value < _INT32):
                pinned(value)
        for name, spec in {**plan.outputs, **plan.workspaces}.items():
            if f"{name}_stride" in launch.kernel.arg_names:
                pinned(spec.row_stride)
