"""The dispatcher's settings. A wrong one costs a warning: it must not stop a model."""

import logging
import math
import os

from ..core.errors import InputError, quoted
from ..core.usage import model_name
from ..core.values import parse_like

log = logging.getLogger("tiletune.runtime")

DEFAULT_REFRESH_SECONDS = 60.0
_SHORTEST_SECONDS = 0.01
_LONGEST_SECONDS = 86400.0


def text(name: str) -> str | None:
    return os.environ.get(f"TILETUNE_{name}", "").strip() or None


def flag(name: str) -> bool:
    try:
        return bool(parse_like(False, text(name) or False, f"TILETUNE_{name}"))
    except InputError as error:
        log.warning("%s; taken as false", error)
        return False


def model() -> str | None:
    try:
        return model_name(text("MODEL") or "")
    except InputError as error:
        log.warning("TILETUNE_MODEL is ignored: %s", error)
        return None


def refresh_seconds(given: float | None) -> float:
    typed = text("REFRESH_SECONDS") if given is None else given
    try:
        seconds = DEFAULT_REFRESH_SECONDS if typed is None else float(typed)
    except ValueError:
        seconds = math.nan
    if seconds >= 0:
        return seconds and min(max(seconds, _SHORTEST_SECONDS), _LONGEST_SECONDS)
    log.warning(
        "TILETUNE_REFRESH_SECONDS must be a number that is not negative, not %s; taken as %g",
        quoted(typed),
        DEFAULT_REFRESH_SECONDS,
    )
    return DEFAULT_REFRESH_SECONDS
