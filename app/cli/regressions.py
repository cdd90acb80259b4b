"""`tiletune regressions`: the slowdowns that nightly runs have found, through a running server."""

from typing import Annotated

import typer

from .client import Client, Url
from .jobs import ChipFilter, Limit
from .output import JsonFlag, note, print_json, stdout
from .tables import table, time_cell


def regressions(
    chip: ChipFilter = None,
    closed_too: Annotated[bool, typer.Option("--all", help="The closed ones too.")] = False,
    accept: Annotated[
        int | None,
        typer.Option(metavar="ID", min=1, help="Close this one, and take its slower time as the new normal."),
    ] = None,
    limit: Limit = 50,
    url: Url = None,
    as_json: JsonFlag = False,
) -> None:
    """List the open regressions, newest first, or accept one."""
    client = Client(url)
    if accept is None:
        page = client.get("/v1/regressions", chip=chip, limit=limit, open=None if closed_too else True)
        listed = page["items"]
        if page["total"] > limit:
            note(f"These are the newest {limit} of {page['total']}; --limit shows more.")
    else:
        listed = [client.post(f"/v1/regressions/{accept}/accept")]
    if as_json:
        print_json(listed)
        return
    headers = "Id", "Workload", "Before", "Latest", "Change", "State"
    rows = table("Regressions", *headers, unwrapped=("Id", "Before", "Latest", "State"))
    for one in listed:
        times = (time_cell(one[name], one["source"], one["method"]) for name in ("baseline_us", "latest_us"))
        subject, state = f"{one['workload']}\n{one['chip']}", one["resolution"] or "open"
        rows.add_row(str(one["id"]), subject, *times, one["change"] or "none", state)
    stdout().print(rows if listed else "There are no such regressions.")
