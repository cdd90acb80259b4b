"""`tiletune bans`: the configs that gave a wrong output."""

from typing import Annotated

import typer

from ..core.config import Config
from ..core.errors import InputError
from ..core.target import Toolchain
from .champion_access import Server, open_champions
from .jobs import ChipFilter, Limit
from .output import JsonFlag, note, print_json, printable, stdout
from .pins import Note
from .tables import table


def bans(
    chip: ChipFilter = None,
    lifted: Annotated[bool, typer.Option("--lifted", help="The lifted ones in place of the others.")] = False,
    lift: Annotated[
        int | None,
        typer.Option(
            metavar="ID", min=1, max=2**63 - 1, help="Lift this one, so that tuning tries it again."
        ),
    ] = None,
    reason: Note = None,
    limit: Limit = 50,
    url: Server = None,
    as_json: JsonFlag = False,
) -> None:
    """List the banned configs, or lift a ban."""
    if reason is not None and lift is None:
        raise InputError("--note goes with --lift")
    with open_champions(url) as access:
        listed = access.bans(chip, lifted, limit) if lift is None else [access.lift(lift, reason)]
    if lift is not None:
        note("The ban is lifted. The config is served again only if it passes a new check.")
    if as_json:
        print_json(listed)
        return
    rows = table("Bans", "Id", "Workloads", "Config", "Wrong output", "State", unwrapped=("Id", "State"))
    for one in listed:
        target = one["target"]
        tools = Toolchain(target["triton"], target["cann"], target["compiler"])
        rows.add_row(
            str(one["id"]),
            f"{one['family']}\n{target['chip']} ({tools})",
            Config(one["config"]).key,
            printable(one["detail"]),
            "lifted" if one["lifted_at"] else "banned",
        )
    stdout().print(rows if listed else "There are no such bans.")
