"""Compiling under triton-ascend 3.6, with its own compiler, by one path on a host and offline."""

import contextlib
import importlib
import os
import shutil
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any
from unittest.mock import patch

from ..core.errors import HostError
from ..core.results import Verdict
from ..core.triton_release import without_batching
from ..operators.request import KernelRequest
from .bishengir import PLANNED, folder_with_scripts
from .compiled import RETRY, Compiled, accepted, digest, ensure_disk_had_room, failed
from .jit import Compiler, active_driver, answer_without_device, warm_up
from .launch_options import ONLY_IN_3_2

_LAST_STAGES = ("bisheng", "ld.lld")
_INPUT, _RETRIED = "input.mlir", "retried"
_WRITE_EMPTY_OBJECT = """#!/bin/sh
for argument; do
    case $previous$argument in -o*.o) : > "$argument";; esac
    previous=$argument
done
"""


class Ascend36(Compiler):
    foreign_options = ONLY_IN_3_2

    def without_inert_options(self, request: KernelRequest) -> KernelRequest:
        # A 950 runs some operations as threads, in warps.
        return request.without_options(("num_stages",) + ("num_warps",) * (self.chip.family != "950"))

    def when_grid_is_limited(self) -> str:
        return "of a kernel with atomics, inline assembly or volatile loads"

    def build_launcher(self, request: KernelRequest) -> None:
        """All kernels share one."""
        kernel = warm_up(request)
        active_driver().launcher_cls(kernel.src, kernel.metadata)

    def _start_driver(self) -> None:
        import triton
        from triton.backends.ascend import compiler, launcher
        from triton.backends.ascend.driver import NPUDriver, NPUUtils
        from triton.backends.compiler import GPUTarget

        # Within a compile, a later build's lack of these would pass for the config's fault.
        _ = compiler._run_vendor_npubin, compiler._finalize_program_launch_policy, launcher.make_launch_spec
        # Triton would ask torch_npu, which opens the device.
        NPUUtils.get_device_core = lambda _: (self.chip.cube_cores, self.chip.vector_cores)
        if self.device is None:
            NPUUtils._build_or_get_cached_so = lambda _: None
            compiler.get_cann_version_file_hash = lambda: ""
            os.environ["ASCEND_HOME_PATH"] = os.devnull
        else:
            importlib.import_module("torch_npu")
            compiler.get_cann_version_file_hash()
        driver = NPUDriver()
        name = self.chip.listed_name if self.device is None else self.chip.name
        driver.get_current_target = lambda: GPUTarget("npu", name, 0)
        answer_without_device(driver, self.device or 0)
        triton.runtime.driver.set_active(driver)

    def _compile(self, request: KernelRequest) -> Compiled:
        request = replace(request, options=without_batching(request.options))
        scripts = dict.fromkeys(_LAST_STAGES if self.device is None else (), _WRITE_EMPTY_OBJECT)
        with folder_with_scripts(scripts) as (folder, environment):
            # Offline, the binaries are empty and not worth keeping.
            offline = patch.dict(os.environ, environment, clear=True, TRITON_CACHE_DIR=str(folder))
            with offline if scripts else contextlib.nullcontext(), _saving_code(folder):
                request.kernel().device_caches.clear()
                try:
                    kernel = warm_up(request)
                except Exception as error:
                    if isinstance(error, HostError) or not Path(folder, _INPUT).exists():
                        raise
                    return replace(failed(error, request.source), linalg=Path(folder, _INPUT).read_text())
            retried = Path(folder, _RETRIED).exists()
            code = Path(folder, PLANNED).read_text() if Path(folder, PLANNED).exists() else ""
        linalg = kernel.asm.get("ttadapter", "")
        # With a factor of the caller's, the binary that runs was compiled in another process.
        if code and request.options["block_batching_factor"] == 1:
            compiled = replace(accepted(linalg, code), retried=retried)
        else:
            compiled = Compiled(Verdict(code_hash=kernel.hash[:16]), linalg)
        if self.device is not None:
            compiled = replace(compiled, verdict=replace(compiled.verdict, code_hash=digest(kernel.kernel)))
        try:
            return _with_grid_rules(compiled, kernel.metadata)
        except (AttributeError, LookupError) as error:
            raise HostError(f"tiletune cannot read this build of triton-ascend 3.6: {error!r}") from error


@contextlib.contextmanager
def _saving_code(folder: Path) -> Iterator[None]:
    """Have the compiler run, whatever is cached, and leave its input, code and any retry in `folder`."""
    import triton
    from triton.backends.ascend import compiler

    run = compiler._run_vendor_npubin

    def run_saving(command: list[str], *args: Any, **kwargs: Any) -> Any:
        shutil.copy(command[1], folder / _INPUT)
        done = run([*command, f"--save-temps={folder}"], *args, **kwargs)
        printed = getattr(done, "stderr", b"").decode(errors="replace")
        ensure_disk_had_room(printed)
        if RETRY in printed:
            (folder / _RETRIED).touch()
        return done

    with patch.object(compiler, "_run_vendor_npubin", run_saving), triton.knobs.compilation.scope():
        triton.knobs.compilation.always_compile = True
        yield


def _with_grid_rules(compiled: Compiled, metadata: Any) -> Compiled:
    """Its passes may merge programs, and its launcher then shrinks the grid to match."""
    from triton.backends.ascend.launcher import make_launch_spec

    cores = make_launch_spec(metadata, active_driver().utils).physical_blocks
    merged, most = [1, 1, 1], None
    if metadata.row_coalescing_applied:
        merged[metadata.coalesce_axis] = metadata.coalesce_factor
    for one in (metadata.program_grid_transforms or {}).get("transforms", ()):
        if one["kind"] == "cap":
            most = one["factor"]
        else:
            merged[one["axis"]] *= one["factor"]
            most = cores if one["persistent_coverage"] else most
    folded_onto = cores if metadata.auto_blockify_enabled else None
    return replace(compiled, merged=merged, most_programs=most, folded_onto=folded_onto)
