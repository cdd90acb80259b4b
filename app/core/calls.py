"""The description of one call of a user's decorated function, as it travels and is stored."""

import json
from collections.abc import Mapping
from typing import Any

from .errors import InputError

Call = Mapping[str, Any]
"""JSON with shapes, strides, dtypes, aliasing and scalars, and no tensor's contents.

Only `launchers/describing.py` and `launchers/examples.py` look inside. To the service it is text.
"""

MAX_CALL_BYTES = 16384


def call_text(call: Call) -> str:
    """Raises `InputError` for a description that is too large, or is not plain JSON."""
    try:
        text = json.dumps(call, separators=(",", ":"), allow_nan=False)
    except (ValueError, RecursionError) as error:
        raise InputError(f"the description of the call is not plain JSON: {error}") from None
    if len(text) > MAX_CALL_BYTES:
        raise InputError(f"the description of the call takes more than {MAX_CALL_BYTES} bytes")
    return text
