"""The compiler's verdict, as `tiletune check` prints it."""

from typing import Any

from ..core.chips import Chip
from ..core.results import Verdict

_ANSWERS = {True: "yes", False: "no", None: "not told"}


def verdict_json(verdict: Verdict, chip: Chip) -> dict[str, Any]:
    return {
        "fits": verdict.fits,
        "cause": verdict.rejection.cause if verdict.rejection else None,
        "reason": str(verdict.rejection) if verdict.rejection else None,
        "ub_bytes": verdict.ub_bytes,
        "ub_capacity_bytes": chip.ub_bytes if chip.is_ascend else None,
        "multibuffer": verdict.multibuffer,
        "scalar_fallback": verdict.scalar_fallback,
        "code_hash": verdict.code_hash,
    }


def verdict_cell(verdict: Verdict, chip: Chip, asked_for_multibuffer: bool) -> str:
    lines = [outcome(verdict)]
    if verdict.ub_bytes is not None:
        lines.append(f"UB: {verdict.ub_bytes} of {chip.ub_bytes} bytes")
    if verdict.fits:
        lines.append(f"double-buffered: {_ANSWERS[verdict.multibuffer]}")
        if asked_for_multibuffer and verdict.multibuffer is False:
            lines.append("  (the compiler dropped it)")
        lines.append(f"scalar fallback: {_ANSWERS[verdict.scalar_fallback]}")
    return "\n".join(lines)


def outcome(verdict: Verdict) -> str:
    if verdict.rejection is None:
        return "fits"
    return "does not fit" if verdict.rejection.cause == "ub_overflow" else "does not compile"
