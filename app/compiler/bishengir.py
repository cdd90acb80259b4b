"""Runs Huawei's `bishengir-compile` on Linalg text."""

import importlib.util
import os
import re
import subprocess
import tempfile
from pathlib import Path

from ..core.chips import Chip
from ..core.errors import HostError
from .compiled import Compiled, accepted, ensure_disk_had_room, refused


def packaged_compiler() -> Path:
    spec = importlib.util.find_spec("ascendnpuir")
    if spec is None or spec.origin is None:
        raise HostError("compiling without a device needs ascendnpu-ir: install tiletune's `offline` extra")
    return Path(spec.origin).parent / "bin" / "bishengir-compile"


def plan_memory(executable: Path, linalg: str, chip: Chip, multibuffer: bool) -> Compiled:
    """Compile with triton-ascend's flags, keeping the code as it is after memory planning.

    The last stage ships only with CANN, so the exit status is 1 even for a good kernel.
    """
    flags = [
        f"--target={chip.name}",
        f"--enable-auto-multi-buffer={multibuffer}",
        "--enable-auto-bind-sub-block=True",
        "--enable-hfusion-compile=true",
        *([] if chip.family == "950" else ["--enable-hivm-compile=true"]),
        "--enable-triton-kernel-compile=true",
    ]
    with tempfile.TemporaryDirectory(prefix="tiletune-compile-") as folder:
        Path(folder, "kernel.mlir").write_text(re.sub(r', mix_mode\s*=\s*"[^"]*"', "", linalg))
        done = subprocess.run(
            [executable, "kernel.mlir", *flags, f"--save-temps={folder}", "-o", "kernel"],
            cwd=folder,
            # For a 950 it starts a sibling executable by name.
            env={**os.environ, "PATH": f"{executable.parent}{os.pathsep}{os.environ.get('PATH', '')}"},
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            errors="replace",
        )
        ensure_disk_had_room(done.stdout)
        saved = Path(folder, "module.hivm.opt.mlir")
        if saved.exists():
            return accepted(linalg, saved.read_text())
        crash = f"\nthe compiler was killed by signal {-done.returncode}" if done.returncode < 0 else ""
        return refused(done.stdout.replace(f"{folder}/", "") + crash, linalg)
