"""Why no champion serves a call of a user's function: how its key differs from those that were tuned."""

from collections.abc import Collection, Iterable
from typing import TYPE_CHECKING

from .values import Value, spell

if TYPE_CHECKING:
    from .snapshot import Family

MANY_VALUES = 8
"""An argument with more is unlikely to take one of them again."""
_MOST_SHOWN = 4


def difference(family: "Family", tuned: Iterable["Family"], label: str = "a tuned call") -> str | None:
    """From the nearest of its operator's tuned families. None if it has none, or is one of them."""
    ours = _parts(family)

    def differing(theirs: dict[str, Value]) -> list[str]:
        return [name for name in ours | theirs if ours.get(name) != theirs.get(name)]

    others = (_parts(one) for one in tuned if one[0] == family[0])
    nearest = min(others, key=lambda one: (len(differing(one)), spell(one.items())), default=ours)
    parts = [f"{name} ({_shown(ours, name)}, not {_shown(nearest, name)})" for name in differing(nearest)]
    more = f" and {len(parts) - _MOST_SHOWN} more" if len(parts) > _MOST_SHOWN else ""
    return f"it differs from {label} in {', '.join(parts[:_MOST_SHOWN])}{more}" if parts else None


def hint(families: Collection["Family"]) -> str | None:
    """For the families in which one function was called."""
    values: dict[tuple[str, int], set[Value]] = {}
    for _, _, width, attrs in families:
        for name, value in attrs:
            if ":" not in str(value):  # A tensor has its dtype before one.
                values.setdefault((name, width), set()).add(value)
    if many := sorted({name for (name, _), taken in values.items() if len(taken) > MANY_VALUES}):
        return (
            f"{', '.join(many)} takes many values, and each needs its own champion. If one config is right "
            "for all of them, give the decorator a `key` that leaves it out"
        )
    return None


def _parts(family: "Family") -> dict[str, Value]:
    return {"the dtype": family[1], "the width": family[2], **dict(family[3])}


def _shown(parts: dict[str, Value], name: str) -> str:
    return str(parts.get(name, "the usual")).lower()
