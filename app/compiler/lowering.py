"""The two ways to compile a kernel. Both run in a child process, with the interpreter off."""

import importlib
import shutil
import subprocess
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch

from ..core.chips import Chip
from ..core.results import Verdict
from ..kernels.tensors import TORCH_DTYPES
from .bishengir import packaged_compiler, plan_memory
from .compiled import Compiled, digest, refused
from .request import KernelRequest, Pointer, triton_type


def prepare_packaged() -> None:
    importlib.import_module("triton.backends.ascend.compiler")


def prepare_host(chip: Chip, device: int) -> None:
    if chip.is_ascend:
        importlib.import_module("torch_npu")
    torch.get_device_module("npu" if chip.is_ascend else "cuda").set_device(device)


def compile_packaged(request: KernelRequest, chip: Chip) -> Compiled:
    """With no device or CANN: triton-ascend's first stages, and then the compiler of ascendnpu-ir."""
    try:
        linalg = _linalg(request, chip)
    except subprocess.CalledProcessError as error:
        return refused(error.stderr.decode(errors="replace"))
    except OSError:
        raise
    except Exception as error:
        return refused(_causes(error))
    return plan_memory(packaged_compiler(), linalg, chip, bool(request.options["multibuffer"]))


def compile_on_host(request: KernelRequest, chip: Chip) -> Compiled:
    """As a launch on this host would, which also leaves the binary in Triton's cache."""
    arguments = [
        TORCH_DTYPES[value.dtype] if isinstance(value, Pointer) else value
        for value in request.arguments.values()
    ]
    try:
        kernel = request.kernel().warmup(*arguments, grid=(request.grid,), **request.options)
    except OSError:
        raise
    except Exception as error:
        return refused(_causes(error))
    verdict = Verdict(code_hash=digest(kernel.kernel))
    linalg, executable = kernel.asm.get("ttadapter"), shutil.which("bishengir-compile")
    if linalg and executable:
        # Triton discards what the compiler says about buffers, so ask the same compiler again.
        planned = plan_memory(Path(executable), linalg, chip, bool(request.options["multibuffer"]))
        if planned.verdict.fits:
            verdict = replace(planned.verdict, code_hash=verdict.code_hash)
            return replace(planned, verdict=verdict)
    return Compiled(verdict, linalg or "")


def _linalg(request: KernelRequest, chip: Chip) -> str:
    """`triton.compile` up to the stage that needs CANN. These internals are those of triton-ascend 3.2.0."""
    from triton._C.libtriton import ir
    from triton.backends.compiler import GPUTarget
    from triton.compiler import ASTSource, make_backend

    kernel = request.kernel()
    target = GPUTarget("npu", chip.name, 0)
    backend = make_backend(target)
    options = backend.parse_options({**request.options, "compile_on_910_95": chip.family == "950"})
    values = list(request.arguments.values())
    attributes = backend.get_attrs_descriptor(
        kernel.params, [0 if isinstance(v, Pointer) else v for v in values]
    )
    signature = {
        name: triton_type(value)
        for name, value in request.arguments.items()
        if name not in request.constexprs
    }
    constants = {name: value for name, value in request.arguments.items() if name not in request.parameters()}
    context = ir.context()
    ir.load_dialects(context)
    module = ASTSource(kernel, signature, constants, attributes).make_ir(
        options, backend.get_codegen_implementation(), backend.get_module_map(), context
    )
    stages: dict[str, Any] = {}
    backend.add_stages(stages, options)
    metadata = {"target": target, **vars(options)}
    return str(stages["ttadapter"](stages["ttir"](module, metadata), metadata))


def _causes(error: BaseException) -> str:
    """Triton wraps an error once per inlined function; the innermost says what is wrong."""
    while error.__cause__ is not None:
        error = error.__cause__
    return f"{type(error).__name__}: {error}"
