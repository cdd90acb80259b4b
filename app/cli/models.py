"""`tiletune models`: what each model's calls ran and saved, through a running server."""

from collections.abc import Mapping
from typing import Annotated, Any

import typer

from .client import Client, Url
from .jobs import ChipFilter, Limit
from .output import JsonFlag, note, print_json, printable, stdout
from .tables import table

_RAN = {"measured": "measured champion", "estimate": "estimated champion", "stale": "stale champion"}
_BASES = {"measured": "measured", "extrapolated": "estimated from other rows", "estimated": "estimated"}


def models(
    chip: ChipFilter = None,
    model: Annotated[str | None, typer.Option(metavar="NAME", help="Only this model.")] = None,
    daily: Annotated[bool, typer.Option("--daily", help="Show one day at today's rate, not totals.")] = False,
    limit: Limit = 50,
    url: Url = None,
    as_json: JsonFlag = False,
) -> None:
    """Show what each model's calls ran, and the time saved.

    The saving is in device time, against the default. A process names its model with TILETUNE_MODEL.
    """
    page = Client(url).get("/v1/models", chip=chip, model=model, limit=limit)
    if page["total"] > limit:
        note(f"These are the {limit} most called of {page['total']}; --limit shows more.")
    if as_json:
        print_json(page["items"])
        return
    title = "Models, for one day at today's rate" if daily else "Models, in total"
    rows = table(title, "Model", "Calls", "Ran", "Saved vs default", unwrapped=("Calls",))
    for one in page["items"]:
        tally, name = one["daily" if daily else "total"], printable(one["model"] or "(unnamed)")
        rows.add_row(
            f"{name}\n{one['chip'] or 'every chip'}", f"{tally['calls']:,}", _ran(tally), _saved(tally)
        )
    if not page["items"]:
        stdout().print("No such calls have been reported.")
        return
    stdout().print(rows)
    stdout().print("Savings are approximate: a call counts with its champion's gain in one race.")


def _ran(tally: Mapping[str, Any]) -> str:
    parts = {_RAN.get(kind, kind): calls for kind, calls in tally["ran"].items() if kind != "default"}
    parts |= {f"default: {why.replace('_', ' ')}": calls for why, calls in tally["why_default"].items()}
    whole = max(tally["calls"], 1)
    return "\n".join(printable(f"{calls / whole:.1%} {label}") for label, calls in parts.items() if calls)


def _saved(tally: Mapping[str, Any]) -> str:
    lines = [
        f"{_duration(one['saved_us'])} of {_duration(one['default_us'])}, {label}"
        for basis, label in _BASES.items()
        if (one := tally["savings"][basis])["calls"]
    ]
    if earlier := tally["earlier_calls"]:
        lines.append(f"not known for {earlier:,} calls from before an upgrade")
    return "\n".join(lines) or "none known"


def _duration(time_us: float) -> str:
    units = (("h", 3.6e9), ("s", 1e6), ("ms", 1e3))
    unit, length = next((one for one in units if abs(time_us) >= one[1]), ("us", 1))
    return f"{time_us / length:,.1f} {unit}"
