"""Running a user's program, with a hook of ours in each of its Python processes."""

import os
import re
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Mapping
from pathlib import Path

from ... import standin
from ...core.chips import find_chip
from ...core.errors import InputError
from . import startup, supervisor

_STANDARD_ERROR = 2
_SITE = "TILETUNE_PROGRAM_SITE"
_QUOTED_OR_ASSIGNED = re.compile(r"""'[^']*'|"(?:\\.|[^"\\])*"|\\.|(?<![^\s;&|(])(PYTHONPATH=)""")


def run_program(
    command: str,
    chip_name: str | None,
    hook: str,
    folder: Path,
    interpret: bool = True,
    served: bool = True,
    variables: Mapping[str, str] | None = None,
    seconds: float | None = None,
) -> int | None:
    """Run a shell command, with its output on standard error, and return its exit status.

    Each Python process calls `hook`, given as `module:name`, with `folder` once it has imported torch. With
    `chip_name` it first gets the stand-in device. Without `interpret`, no kernel is run. Without `served`,
    the program gets no champions and reports no demand. `variables` are added to its environment. After
    `seconds` it is stopped, and the status is None. Nothing that it started is left running.
    """
    program = Program(command, chip_name, hook, folder, interpret, served, variables)
    try:
        return program.process.wait(seconds)
    except subprocess.TimeoutExpired:
        return None
    finally:
        program.kill()


class Program:
    """The program of `run_program`, once started. `output` is a file descriptor."""

    def __init__(
        self,
        command: str,
        chip_name: str | None,
        hook: str,
        folder: Path,
        interpret: bool = True,
        served: bool = True,
        variables: Mapping[str, str] | None = None,
        output: int = _STANDARD_ERROR,
    ) -> None:
        if not command.strip():
            raise InputError("--run needs a command, such as --run 'python test_norm.py'")
        chip = find_chip(chip_name).name if chip_name else ""
        self._site = tempfile.TemporaryDirectory(prefix="tiletune-program-")
        site = self._site.name
        shutil.copy(startup.__file__, Path(site, "sitecustomize.py"))
        package = Path(__file__).parents[2]
        settings = (str(package), chip, hook, str(folder.absolute()), "interpret" if interpret else "")
        env = {
            **os.environ,
            **(variables or {}),
            startup.SETTINGS: "\n".join(settings),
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
        # In a group of its own, so that it can clean up after a signal that kills all of ours.
        self.process = subprocess.Popen(
            [sys.executable, "-I", "-S", supervisor.__file__, str(os.getpid()), *shell],
            env=env,
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
            process_group=0,
        )

    def kill(self) -> None:
        self.process.terminate()
        self.process.wait()
        self._site.cleanup()


def _keeping_the_hook(command: str) -> str:
    """A command that sets PYTHONPATH would drop it. Text in quotes stays as it is."""
    return _QUOTED_OR_ASSIGNED.sub(
        lambda found: f'{found[1]}"${_SITE}"{os.pathsep}' if found[1] else found[0], command
    )
