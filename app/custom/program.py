"""Running a user's program, with a hook of ours in each of its Python processes."""

import os
import re
import shutil
import sys
import tempfile
from pathlib import Path

from ..core.chips import find_chip
from ..core.errors import InputError
from ..isolation import ProcessGroup
from . import program_startup, standin

_STANDARD_ERROR = 2
_SITE = "TILETUNE_PROGRAM_SITE"
_QUOTED_OR_ASSIGNED = re.compile(r"""'[^']*'|"(?:\\.|[^"\\])*"|\\.|(?<![^\s;&|(])(PYTHONPATH=)""")


def run_program(
    command: str, chip_name: str | None, hook: str, folder: Path, interpret: bool = True, served: bool = True
) -> int:
    """Run a shell command, with its output on standard error, and return its exit status.

    Each Python process calls `hook`, given as `module:name`, with `folder` once it has imported torch. With
    `chip_name` it first gets the stand-in device. Without `interpret`, no kernel is run. Without `served`,
    the program gets no champions and reports no demand.
    """
    if not command.strip():
        raise InputError("--run needs a command, such as --run 'python test_norm.py'")
    chip = find_chip(chip_name).name if chip_name else ""
    with tempfile.TemporaryDirectory(prefix="tiletune-program-") as site:
        shutil.copy(program_startup.__file__, Path(site, "sitecustomize.py"))
        package = Path(__file__).parents[1]
        settings = (str(package), chip, hook, str(folder.absolute()), "interpret" if interpret else "")
        env = {
            **os.environ,
            program_startup.SETTINGS: "\n".join(settings),
            _SITE: site,
            "PYTHONPATH": os.pathsep.join(filter(None, (site, os.environ.get("PYTHONPATH")))),
        }
        if not served:
            env |= {"TILETUNE_URL": "", "TILETUNE_SNAPSHOT": ""}
        if chip:
            env |= standin.environment(chip)
        if chip or not interpret:
            # Autotuners keep their choices on disk, and those made here rest on no timing.
            env |= dict.fromkeys(("TRITON_CACHE_DIR", "FLAGGEMS_CACHE_DIR"), str(Path(site, "caches")))
        sys.stderr.flush()
        shell = ["/bin/sh", "-c", _keeping_the_hook(command)]
        with ProcessGroup(shell, env=env, stdout=_STANDARD_ERROR) as group:
            return group.process.wait()


def _keeping_the_hook(command: str) -> str:
    """A command that sets PYTHONPATH would drop it. Text in quotes stays as it is."""
    return _QUOTED_OR_ASSIGNED.sub(
        lambda found: f'{found[1]}"${_SITE}"{os.pathsep}' if found[1] else found[0], command
    )
