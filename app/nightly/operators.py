"""Which operators this host can time and tune. The database may hold users' own, whose modules it lacks."""

from ..core.catalogue import known_spec
from ..core.errors import describe_error
from ..core.kernel_hash import kernel_hash
from ..store import Store
from ..store.pool.workers import Environment

_FADED = 0.01
"""Calls a day. One call is above this for ten days."""


def why_lacking(op: str) -> str | None:
    if known_spec(op) is None:
        return f"this host has not loaded the operator {op}; name its module in --plugin or TILETUNE_PLUGINS"
    try:
        kernel_hash(op)
    except Exception as error:
        return describe_error(error)
    return None


def left_out(store: Store, environment: Environment) -> list[dict[str, str]]:
    """The operators that are in demand or have champions, and that this host lacks."""
    chip = environment.chip
    served = store.served.of(chip).unexpired(store.expiry.of(chip))
    wanted = {one.op for one in served if one.source == environment.source}
    wanted |= {share.workload.op for share in store.demand.today(chip) if share.daily_calls >= _FADED}
    return [{"op": op, "reason": reason} for op in sorted(wanted) if (reason := why_lacking(op))]
