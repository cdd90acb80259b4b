"""Compiling with no device or CANN. It runs in a compile worker, with the interpreter off."""

import importlib
from typing import Any

from ..core.chips import Chip
from .bishengir import packaged_compiler, plan_memory
from .compiled import Compiled, failed
from .request import KernelRequest, Pointer, triton_type


def prepare_packaged() -> None:
    importlib.import_module("triton.backends.ascend.compiler")


def compile_packaged(request: KernelRequest, chip: Chip) -> Compiled:
    """The first stages of triton-ascend, and then the compiler of ascendnpu-ir."""
    try:
        with request.applied_environment():
            linalg = _linalg(request, chip)
    except Exception as error:
        return failed(error, request.source)
    return plan_memory(packaged_compiler(), linalg, chip, request.options)


def _linalg(request: KernelRequest, chip: Chip) -> str:
    """`triton.compile` up to the stage that needs CANN. These internals are those of triton-ascend 3.2.0."""
    from triton._C.libtriton import ir
    from triton.backends.compiler import GPUTarget
    from triton.compiler import ASTSource, make_backend

    kernel = request.kernel()
    target = GPUTarget("npu", chip.listed_name, 0)
    backend = make_backend(target)
    options = backend.parse_options({**request.options, "compile_on_910_95": chip.family == "950"})
    values = request.values()
    attributes = backend.get_attrs_descriptor(kernel.params, list(values.values()))
    signature = {
        one.name: one.annotation_type or triton_type(request.arguments[one.name])
        for one in kernel.params
        if not one.is_constexpr
    }
    constants = {name: value for name, value in values.items() if name not in request.parameters()}
    if request.source:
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
    """What `JITFunction.run` checks before it compiles."""
    if unknown := [name for name in request.options if name not in vars(options)]:
        raise TypeError(f"{unknown[0]} is neither a parameter of the kernel nor an option of this Triton")
    for name, value in request.arguments.items():
        if callable(constants.get(name)):
            raise TypeError(f"{name} is a function or a tl.constexpr, which this Triton takes as no argument")
        if name not in constants and not isinstance(value, Pointer | int | float):
            raise TypeError(f"{name} is {value!r}, but only a constexpr can be other than a tensor or number")
    # It looks up every name in the text, even in a branch that is never compiled.
    _ = kernel.cache_key
