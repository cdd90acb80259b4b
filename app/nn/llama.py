"""Recognising other libraries' RMSNorm classes, such as Hugging Face's, by what they compute."""

import inspect
from dataclasses import dataclass
from typing import Literal

import torch
from torch import Tensor

_EPS_NAMES = ("variance_epsilon", "eps", "epsilon")

OutputDtype = Literal["promoted", "input", "weight"]

_OUTPUT_DTYPES: dict[tuple[torch.dtype, ...], OutputDtype] = {
    (torch.float32, torch.float32): "promoted",
    (torch.bfloat16, torch.float32): "input",
    (torch.float32, torch.bfloat16): "weight",
}
"""By the results for a bf16 input with an fp32 weight, and for the reverse."""


@dataclass(frozen=True)
class LlamaFormula:
    """How one module spells `weight * x / sqrt(mean(x ** 2) + eps)`."""

    eps_name: str
    argument: str
    output_dtype: OutputDtype

    def result_dtype(self, x: Tensor, weight: Tensor) -> torch.dtype:
        if self.output_dtype == "promoted":
            return torch.promote_types(x.dtype, weight.dtype)
        return x.dtype if self.output_dtype == "input" else weight.dtype


def llama_formula(module: torch.nn.Module) -> LlamaFormula | None:
    """Names cannot tell: Gemma's class has the same attributes, and multiplies by 1 + weight."""
    eps_name = next((name for name in _EPS_NAMES if type(getattr(module, name, None)) is float), None)
    parameters = dict(module.named_parameters())
    if eps_name is None or "norm" not in type(module).__name__.lower() or list(parameters) != ["weight"]:
        return None
    if parameters["weight"].ndim != 1 or [*module.children(), *module.buffers()]:
        return None
    try:
        (argument,) = inspect.signature(module.forward).parameters  # A gated norm has a second.
        with torch.no_grad(), torch.device("cpu"), torch.autocast("cpu", enabled=False):
            output_dtype = _probe(module, len(parameters["weight"]), getattr(module, eps_name))
    except Exception:  # Foreign code, on inputs that it did not expect.
        return None
    return LlamaFormula(eps_name, argument, output_dtype) if output_dtype else None


def _probe(module: torch.nn.Module, width: int, eps: float) -> OutputDtype | None:
    """Runs a copy with a weight of our own, so the model may be on any device, and is not touched."""
    generator = torch.Generator().manual_seed(0)
    weight = torch.randn(width, generator=generator, dtype=torch.float32)
    # Rows about as small as sqrt(eps) show where eps is added, and large ones show a clamp.
    sizes = torch.tensor([eps**0.5 or 1, 1, 1000], dtype=torch.float32)[:, None]
    x = (torch.randn(2, 3, width, generator=generator, dtype=torch.float32) + 1) * sizes

    def run(x: Tensor, weight: Tensor, training: bool = False) -> Tensor:
        twin = object.__new__(type(module))
        vars(twin).update(
            vars(module), _parameters={**module._parameters, "weight": weight}, training=training
        )
        y: Tensor = twin.forward(x.clone())
        return y

    expected = weight * x * (x.square().mean(-1, keepdim=True) + eps).rsqrt()
    for y in (run(x, weight), run(x, weight, training=True)):
        if y.shape != x.shape or not torch.allclose(y, expected, rtol=1e-4, atol=1e-6):
            return None
    if run(x.bfloat16(), weight.bfloat16()).dtype != torch.bfloat16:
        return None
    return _OUTPUT_DTYPES.get((run(x.bfloat16(), weight).dtype, run(x, weight.bfloat16()).dtype))
