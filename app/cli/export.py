"""`tiletune export`"""

import errno
import os
import sys
from pathlib import Path
from typing import Annotated

import typer

from ..core.chips import chip_name
from ..core.errors import HostError, InputError
from ..core.results import is_estimate
from ..core.snapshot import write_atomically
from .options import open_store
from .output import JsonFlag, note, print_json


def export(
    chip: Annotated[str, typer.Option(metavar="SOC", help="Such as Ascend910B3.")],
    output: Annotated[
        Path, typer.Option("--output", "-o", metavar="FILE", help="The file to write; - is standard output.")
    ],
    as_json: JsonFlag = False,
) -> None:
    """Write a chip's champions as a snapshot file. It serves hosts with no route to the service."""
    name = chip_name(chip)
    with open_store() as store:
        index = store.served.of(name)
        served = index.champions()
        champions = len(served)
        tuned_chips = "" if champions else ", ".join(store.served.by_chip()) or "none"
        database = store.database.name
    data = index.snapshot()
    estimates = sum(is_estimate(one.source) for one in served)
    if str(output) == "-":
        sys.stdout.write(data.decode())
    else:
        write_file(output, data)
        if as_json:
            counts = {"champions": champions, "estimates": estimates}
            print_json({"chip": name, "file": str(output), "revision": index.etag, **counts})
    note(f"Champions of {name} written to {output}: {champions}.")
    if not champions:
        note(f"The snapshot is empty. Chips with champions in {database}: {tuned_chips}.")
    if estimates:
        note(f"Estimates among them: {estimates}. Only TILETUNE_ALLOW_ESTIMATES=1 uses those.")


def write_file(path: Path, data: bytes) -> None:
    try:
        if path.exists() and not path.is_file():
            path.write_bytes(data)  # A pipe or a device must not be replaced.
        else:
            write_atomically(Path(os.path.realpath(path)), data)
    except OSError as error:
        kind = HostError if error.errno in (errno.ENOSPC, errno.EDQUOT) else InputError
        raise kind(f"cannot write {path}: {error.strerror}") from None
