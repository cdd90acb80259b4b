"""`tiletune patch`"""

import sys
from pathlib import Path
from typing import Annotated

import typer

from ..core.chips import chip_name
from ..core.errors import InputError
from .export import write_file
from .options import open_store
from .output import note


def patch(
    chip: Annotated[
        str | None, typer.Option(metavar="SOC", help="Such as Ascend910B3. Default: each that has champions.")
    ] = None,
    output: Annotated[
        Path | None,
        typer.Option("--output", "-o", metavar="FILE", help="The file to write. Default: standard output."),
    ] = None,
    allow_estimates: Annotated[
        bool, typer.Option("--allow-estimates", help="Take champions that were not measured on a device too.")
    ] = False,
    served: Annotated[
        bool,
        typer.Option("--served", help="Only add `tunable` decorators, to which the champions are served."),
    ] = False,
    cann: Annotated[
        str | None,
        typer.Option(
            metavar="VERSION", help="The one CANN that configs must fit under. Default: each supported."
        ),
    ] = None,
) -> None:
    """Write the champions of undecorated launchers as a diff."""
    from ..compiler.cann import cann_release
    from .patch_writing import Wishes, make_patch

    wishes = Wishes(chip and chip_name(chip), allow_estimates, served, cann and cann_release(cann))
    target = None if output is None or str(output) == "-" else output.absolute()
    if target and not target.parent.is_dir():
        raise InputError(f"cannot write {output}: {target.parent} is no folder")
    with open_store() as store:
        diff, names, has_failures = make_patch(store, wishes)
    if not diff:
        note("No launcher is patched, so nothing is written.")
    elif target:
        write_file(target, diff)
        note(f"Wrote {output} for {', '.join(names)}. Apply it with `patch -p1`.")
    else:
        sys.stdout.buffer.write(diff)
        sys.stdout.flush()
    if has_failures:
        raise typer.Exit(1)
