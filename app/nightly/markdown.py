"""A night's report, or its plan, as Markdown."""

import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from ..core.results import is_estimate
from ..core.target import Toolchain

# An underscore inside a word is no markup, and operators' names are full of them.
_MARKUP = re.compile(r"[\\`*\[\]<|~&$@#]|(?<![0-9A-Za-z])_|_(?![0-9A-Za-z])")
_UNPRINTABLE = re.compile(r"[\s\x00-\x1f\x7f-\x9f]+")
_CELL_LENGTH = 500


def format_report(report: Mapping[str, Any]) -> str:
    source = report["source"]
    method = ["Method"] if source == "msprof" else []
    regressions = (
        (
            one["workload"],
            f"{one['slowdown']:+.1%}",
            *(_time(one[name], source) for name in ("baseline_us", "time_us", "latest_us")),
            one["change"] or "none",
            one["resolution"] or "open",
            *([one["method"]] if method else []),
        )
        for one in report["regressions"]
    )
    tuned = (
        (
            step["workload"],
            _reason(step),
            _time(step["result"]["time_us"], source),
            *_speedups(step["result"]),
            *([step["result"]["method"]] if method else []),
        )
        for step in report["tuned"]
    )
    problems = ((_subject(one), one["reason"], one["status"], one["error"]) for one in report["problems"])
    counts = [(reason, *tally.values()) for reason, tally in report["counts"].items() if any(tally.values())]
    used = f"{report['used_seconds']:,.0f} s of {report['budget_seconds']:,g} s"
    return _document(
        f"# Nightly run {report['id']} on {_text(report['chip'])}",
        _text(report["text"]),
        f"**Error:** {_text(report['error'])}" if report["error"] else "",
        f"{_conditions(report)} Started at {report['started_at'][:19]} UTC, and used {used}.",
        _table(
            "Regressions",
            ("Workload", "Slowdown", "Before", "Found", "Now", "Change", "State", *method),
            regressions,
        ),
        _other_toolchains(report),
        _left_out(report),
        _table("Problems", ("Workload", "Step", "Outcome", "Cause"), problems),
        _table("Tuned", ("Workload", "Why", "Time", "Vs default", "Vs vendor", *method), tuned),
        _table("Steps", ("Reason", "Done", "Failed", "Skipped", "Deferred"), counts),
    )


def format_plan(plan: Mapping[str, Any]) -> str:
    steps = [(n, one["reason"], _subject(one), one["detail"]) for n, one in enumerate(plan["steps"], 1)]
    return _document(
        f"# Nightly plan for {_text(plan['chip'])}",
        f"{_conditions(plan)} Steps are taken in order until {plan['budget_seconds']:,g} s are used.",
        _table("Steps", ("No.", "Reason", "Workload", "Detail"), steps)
        or "There is nothing to do: no champion is due for timing, and no demand or suite is untuned.",
        _other_toolchains(plan),
        _left_out(plan),
    )


def _conditions(document: Mapping[str, Any]) -> str:
    estimated = " Times are estimates; nothing runs on a device." if is_estimate(document["source"]) else ""
    return _text(f"Backend {document['backend']}, with {Toolchain(**document['toolchain'])}.{estimated}")


def _subject(step: Mapping[str, Any]) -> str:
    others = ", ".join(map(str, step["other_rows"]))
    return f"{step['workload']}, also at {others} rows" if others else str(step["workload"])


def _other_toolchains(document: Mapping[str, Any]) -> str:
    found = document["other_toolchains"]
    rows = ((Toolchain(**one["toolchain"]), f"{one['daily_calls']:,}") for one in found)
    return _table(
        "Clients that need a worker with their toolchain", ("Toolchain", "Untuned calls a day"), rows
    )


def _left_out(document: Mapping[str, Any]) -> str:
    rows = ((one["op"], one["reason"]) for one in document["left_out"])
    return _table("Operators that were left out", ("Operator", "Cause"), rows)


def _reason(step: Mapping[str, Any]) -> str:
    cut_short = "" if step["result"]["raced"] else " (cut short)"
    return f"{step['reason']}: {step['detail']}".removesuffix(": ") + cut_short


def _time(time_us: float, source: str) -> str:
    return f"{time_us:.2f} us ({source})"


def _speedups(result: Mapping[str, Any]) -> list[str]:
    baselines = result["default_time_us"], result["vendor_time_us"]
    return [f"{other / result['time_us']:.2f}x" if other else "not available" for other in baselines]


def _table(title: str, headers: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    body = [[_text(cell) for cell in row] for row in rows]
    lines = [f"| {' | '.join(cells)} |" for cells in (headers, ["---"] * len(headers), *body)]
    return "\n".join([f"## {title}", "", *lines]) if body else ""


def _text(value: object) -> str:
    """A compiler's message stays text, on one line. The JSON report has it whole."""
    line = _UNPRINTABLE.sub(" ", str(value)).strip()
    return _MARKUP.sub(r"\\\g<0>", line if len(line) <= _CELL_LENGTH else f"{line[:_CELL_LENGTH]}...")


def _document(*blocks: str) -> str:
    return "\n\n".join(block for block in blocks if block) + "\n"
