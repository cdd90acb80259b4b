"""Compiling under triton-ascend 3.2, whose `triton.compile` needs CANN and hides the compiler's output."""

import contextlib
import importlib
import os
import shutil
from dataclasses import replace
from pathlib import Path
from typing import Any

from filelock import FileLock

from ..core.errors import HostError
from ..core.results import Verdict
from ..core.triton_release import FOLD_GRID, folds_grids
from ..operators.request import KernelRequest, Pointer, triton_type
from .bishengir import packaged_compiler, plan_memory
from .compiled import Compiled, digest
from .jit import Compiler, active_driver, answer_without_device, warm_up
from .launch_options import AFTER_3_2_0, ONLY_IN_3_2

_INERT = ("num_warps", "num_stages", "num_ctas", *ONLY_IN_3_2)
"""Options of `triton.Config` that it accepts and, in its vector mode, never reads."""


class Ascend32(Compiler):
    foreign_options = AFTER_3_2_0

    def without_inert_options(self, request: KernelRequest) -> KernelRequest:
        return request.without_options(_INERT)

    def when_grid_is_limited(self) -> str:
        return f"unless {FOLD_GRID}=1 is set"

    def build_launcher(self, request: KernelRequest) -> None:
        kernel, folder = warm_up(request), Path(os.environ["TRITON_CACHE_DIR"])
        # The first build also precompiles a header for all others, which 3.2.0 does with no lock.
        header_is_built = folder / "launcher-header-built"
        # A kernel's configs mostly share one launcher, so one worker builds it and the others then find it.
        with FileLock(folder / f"launcher-{request.name}.lock"):
            with FileLock(folder / "launcher-header.lock"):
                if not header_is_built.exists():
                    active_driver().launcher_cls(kernel.src, kernel.metadata)
                    header_is_built.touch()
                    return
            active_driver().launcher_cls(kernel.src, kernel.metadata)

    def _start_driver(self) -> None:
        if self.device is None:
            packaged_compiler()
            importlib.import_module("triton.backends.ascend.compiler")
            return
        importlib.import_module("torch_npu")
        if self._cann_answers_unopened(active_driver().utils):
            answer_without_device(active_driver(), self.device)
        else:
            super()._start_driver()

    def _cann_answers_unopened(self, utils: Any) -> bool:
        """A compile needs only the chip's name and core count."""
        try:
            native = utils.npu_utils_mod
            return native.get_arch() == self.chip.name and bool(native.get_aicore_num())
        except Exception:
            return False

    def _compile(self, request: KernelRequest) -> Compiled:
        if self.device is None:
            with request.applied_environment():
                return self._planned(packaged_compiler(), self._linalg(request), request)
        kernel = warm_up(request)
        verdict, linalg = Verdict(code_hash=digest(kernel.kernel)), kernel.asm.get("ttadapter", "")
        if linalg and (executable := _tritons_compiler()):
            # Triton discards what the compiler says about buffers, so ask the same compiler again.
            # The kernel did compile, so a failure here costs only those figures.
            with contextlib.suppress(HostError):
                planned = self._planned(executable, linalg, request)
                if planned.verdict.fits:
                    return replace(planned, verdict=replace(planned.verdict, code_hash=verdict.code_hash))
        return Compiled(verdict, linalg, folded_onto=self._folded_onto(request, linalg))

    def _planned(self, executable: Path, linalg: str, request: KernelRequest) -> Compiled:
        cores = self._folded_onto(request, linalg)
        planned = plan_memory(executable, linalg, self.chip, request.options, folds_grid=bool(cores))
        return replace(planned, folded_onto=cores)

    def _folded_onto(self, request: KernelRequest, linalg: str) -> int | None:
        if not folds_grids(request.environment):
            return None
        return self.chip.vector_cores if 'mix_mode = "aiv"' in linalg else self.chip.cube_cores

    def _linalg(self, request: KernelRequest) -> str:
        """`triton.compile` up to the stage that needs CANN."""
        from triton._C.libtriton import ir
        from triton.backends.compiler import GPUTarget
        from triton.compiler import ASTSource, make_backend

        kernel = request.kernel()
        target = GPUTarget("npu", self.chip.listed_name, 0)
        backend = make_backend(target)
        options = backend.parse_options({**request.options, "compile_on_910_95": self.chip.family == "950"})
        values = request.values()
        attributes = backend.get_attrs_descriptor(kernel.params, list(values.values()))
        signature = {
            one.name: one.annotation_type or triton_type(request.arguments[one.name])
            for one in kernel.params
            if not one.is_constexpr
        }
        constants = {name: value for name, value in values.items() if name not in request.parameters()}
        _refuse_as_a_launch_would(request, kernel, options, constants)
        context = ir.context()
        ir.load_dialects(context)
        module = ASTSource(kernel, signature, constants, attributes).make_ir(
            options, backend.get_codegen_implementation(), backend.get_module_map(), context
        )
        stages: dict[str, Any] = {}
        backend.add_stages(stages, options)
        metadata = {"target": target, **vars(options)}
        return str(stages["ttadapter"](stages["ttir"](module, metadata), metadata))


def _refuse_as_a_launch_would(
    request: KernelRequest, kernel: Any, options: Any, constants: dict[str, Any]
) -> None:
    """What `JITFunction.run` checks."""
    if unknown := [name for name in request.options if name not in vars(options)]:
        raise TypeError(f"{unknown[0]} is neither a parameter of the kernel nor an option of this Triton")
    for name, value in request.arguments.items():
        if callable(constants.get(name)):
            raise TypeError(f"{name} is a function or a tl.constexpr, which this Triton takes as no argument")
        if name not in constants and not isinstance(value, Pointer | int | float):
            raise TypeError(f"{name} is {value!r}, but only a constexpr can be other than a tensor or number")
    # It looks up every name in the text, even in a branch that is never compiled.
    _ = kernel.cache_key
    for (name, _), (value, scope) in kernel.used_global_vals.items():
        if scope.get(name) != value:
            raise RuntimeError(f"Global variable {name} does not equal itself, so Triton refuses each launch")


def _tritons_compiler() -> Path | None:
    """From 3.2.1, triton-ascend prefers a compiler of its own to PATH's, and gives an environment with it."""
    utils = importlib.import_module("triton.backends.ascend.utils")
    found = getattr(utils, "_get_npucompiler_path", lambda: "bishengir-compile")()
    path = shutil.which(found[0] if isinstance(found, tuple) else found)
    return Path(path).absolute() if path else None
