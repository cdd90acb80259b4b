"""Runs Huawei's `bishengir-compile` on Linalg text."""

import contextlib
import importlib.util
import os
import re
import subprocess
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from ..core.chips import Chip
from ..core.errors import HostError
from ..core.paths import cache_folder
from ..core.triton_release import Release, installed
from ..core.values import Value
from .compiled import RETRY, Compiled, accepted, blamed_on, ensure_disk_had_room, refused

_LAST_STAGES = ("hivmc", "hivmc-a5")
PLANNED = "module.hivm.opt.mlir"
_OPTION_FLAGS = {
    "enable_hivm_auto_cv_balance": "enable-hivm-auto-cv-balance",
    "sync_solver": "enable-hivm-graph-sync-solver",
    "unit_flag": "enable-hivm-unit-flag-sync",
    "inject_barrier_all": "enable-hivm-inject-barrier-all-sync",
    "inject_block_all": "enable-hivm-inject-block-all-sync",
    "limit_auto_multi_buffer_only_for_local_buffer": "limit-auto-multi-buffer-only-for-local-buffer",
    "limit_auto_multi_buffer_of_local_buffer": "limit-auto-multi-buffer-of-local-buffer",
    "set_workspace_multibuffer": "set-workspace-multibuffer",
    "tile_mix_vector_loop": "tile-mix-vector-loop",
    "tile_mix_cube_loop": "tile-mix-cube-loop",
    "disable_auto_inject_block_sync": "disable-auto-inject-block-sync",
}
"""The launch options that reach the compiler only when they are given."""
_KEEP_INPUT = f"""#!/bin/sh
for argument; do
    case $argument in *.mlir) exec cp "$argument" {PLANNED};; esac
done
"""


def packaged_compiler() -> Path:
    spec = importlib.util.find_spec("ascendnpuir")
    if spec is None or spec.origin is None:
        raise HostError("compiling without a device needs ascendnpu-ir: install tiletune's `offline` extra")
    return Path(spec.origin).parent / "bin" / "bishengir-compile"


def offline_executable() -> Path:
    """The compiler that judges where there is no CANN."""
    if installed() is not Release.ASCEND_3_6:
        return packaged_compiler()
    return Path(importlib.import_module("triton.backends.ascend.utils")._get_npucompiler_path()[0])


def plan_memory(
    executable: Path, linalg: str, chip: Chip, options: Mapping[str, Value], folds_grid: bool = False
) -> Compiled:
    """Compile with triton-ascend 3.2's flags for a launch's `options`, as far as memory planning."""
    code, output, status = _run(executable, linalg, _flags(linalg, chip, options, folds_grid))
    if code:
        return replace(accepted(linalg, code), retried=RETRY in output)
    return blamed_on(executable.name, refused(output, linalg, status))


def printed_by(
    executable: Path,
    linalg: str,
    chip: Chip,
    options: Mapping[str, Value],
    folds_grid: bool,
    more_flags: Sequence[str],
) -> str:
    return _run(executable, linalg, [*_flags(linalg, chip, options, folds_grid), *more_flags])[1]


def _flags(linalg: str, chip: Chip, options: Mapping[str, Value], folds_grid: bool) -> list[str]:
    return [
        f"--target={chip.listed_name}",
        f"--enable-auto-multi-buffer={options.get('multibuffer', True)}",
        f"--enable-auto-bind-sub-block={options.get('enable_auto_bind_sub_block', True)}",
        *(
            f"--{flag}={options[name]}"
            for name, flag in _OPTION_FLAGS.items()
            if options.get(name) is not None
        ),
        *(["--enable-auto-blockify-loop"] if folds_grid else []),
        *(["--enable-debug-info=true"] if "#loc" in linalg else []),
        "--enable-hfusion-compile=true",
        *([] if chip.family == "950" else ["--enable-hivm-compile=true"]),
        "--enable-triton-kernel-compile=true",
    ]


def _run(executable: Path, linalg: str, flags: Sequence[str]) -> tuple[str, str, int]:
    """The planned code if there is any, what the compiler printed, and its exit status.

    A script of ours takes the place of the last stage, which ships only with CANN, and keeps what it is
    given. That works with every release, whereas `--save-temps` came with 1.2.0.
    """
    # For a 950 it starts a sibling executable by name.
    with folder_with_scripts(dict.fromkeys(_LAST_STAGES, _KEEP_INPUT), executable.parent) as (folder, env):
        Path(folder, "kernel.mlir").write_text(re.sub(r', mix_mode\s*=\s*"[^"]*"', "", linalg))
        done = subprocess.run(
            [executable, "kernel.mlir", *flags, "-o", "kernel"],
            cwd=folder,
            env=env,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            errors="replace",
        )
        ensure_disk_had_room(done.stdout)
        planned = Path(folder, PLANNED)
        code = planned.read_text() if planned.exists() else ""
        return code, done.stdout.replace(f"{folder}/", ""), done.returncode


@contextlib.contextmanager
def folder_with_scripts(scripts: Mapping[str, str], *more: Path) -> Iterator[tuple[Path, dict[str, str]]]:
    """A temporary folder, and the environment in which the compiler finds these in place of CANN's tools."""
    with tempfile.TemporaryDirectory(prefix="tiletune-compile-", dir=_place_for_scripts()) as folder:
        for name, text in scripts.items():
            Path(folder, name).write_text(text)
            Path(folder, name).chmod(0o700)
        search_path = os.pathsep.join((folder, *map(str, more), os.environ.get("PATH", os.defpath)))
        environment = {**os.environ, "PATH": search_path}
        environment.pop("BISHENG_INSTALL_PATH", None)  # It is searched before PATH.
        yield Path(folder), environment


def _place_for_scripts() -> Path:
    """Hardened hosts and containers mount the temporary folder with noexec."""
    place = Path(tempfile.gettempdir())
    if os.statvfs(place).f_flag & os.ST_NOEXEC:
        place = cache_folder().absolute()
        place.mkdir(parents=True, exist_ok=True)
    return place
