"""Putting tiletune's norms into an existing model."""

from functools import cache
from typing import Any, get_args

import torch
from torch import Tensor
from torch.nn.utils.parametrize import is_parametrized

from ..core.errors import InputError, unknown
from .fallback import suits_kernels
from .llama import LlamaFormula, llama_formula
from .modules import LayerNorm, RMSNorm
from .vendor import Vendor

_COUNTERPARTS: dict[Any, type] = {torch.nn.LayerNorm: LayerNorm, torch.nn.RMSNorm: RMSNorm}


def swap_norms(model: torch.nn.Module, *, vendor: Vendor = "auto") -> list[str]:
    """Move a model's LayerNorms and RMSNorms onto tiletune's kernels, in place, and return their names.

    Each module stays the same object and only its class changes, so parameters, ties, hooks, optimisers
    and state dicts are as they were.
    """
    if not isinstance(model, torch.nn.Module):
        raise InputError(f"model must be a torch.nn.Module, not {type(model).__name__}")
    if vendor not in get_args(Vendor):
        raise unknown("vendor", vendor, get_args(Vendor))
    swapped = []
    for name, module in model.named_modules():
        if isinstance(module, LayerNorm | RMSNorm) or _swap(module):
            vars(module)["vendor"] = vendor
            swapped.append(name)
    return swapped


class _ForeignRMSNorm(RMSNorm):
    """Comes before a class that has the Llama formula."""

    _formula: LlamaFormula
    _original: Any

    def forward(self, x: Any = None, **named: Tensor) -> Any:
        formula, weight = self._formula, self.weight
        if named:
            x = named[formula.argument]
        # Some models let a weight broadcast, which the kernels do not.
        if not suits_kernels(x, weight) or x.shape[-1:] != weight.shape:
            return self._original.forward(self, x)
        dtype = formula.result_dtype(x, weight)
        # A wider result must not pass through the input's precision.
        y = self._normalise(
            x.float() if dtype == torch.float32 else x, weight, getattr(self, formula.eps_name)
        )
        return y if y.dtype == dtype else y.to(dtype)


def _swap(module: torch.nn.Module) -> bool:
    # A `forward` on the instance, such as an offloading wrapper's, would hide the class's. Parametrisation
    # has a class of its own that must stay on top.
    if "forward" in vars(module) or is_parametrized(module):
        return False
    original: Any = type(module)
    for theirs, ours in _COUNTERPARTS.items():
        if isinstance(module, theirs) and original.forward is theirs.forward:
            module.__class__ = ours if original is theirs else _combined(ours, original)
            return True
    formula = llama_formula(module)
    if formula is None or isinstance(module, torch.nn.LayerNorm | torch.nn.RMSNorm):
        return False
    module.__class__ = _combined(_ForeignRMSNorm, original)
    attributes = vars(module)
    attributes["_formula"] = formula
    attributes.setdefault("eps", getattr(module, formula.eps_name))
    attributes.setdefault("normalized_shape", tuple(module.get_parameter("weight").shape))
    attributes.setdefault("elementwise_affine", True)
    return True


@cache
def _combined(ours: type, original: Any) -> type:
    """Under the original's name, by which libraries find layers to initialise, shard or keep in fp32."""

    def reduce(self: Any, _protocol: int) -> tuple[Any, ...]:
        return _blank, (ours, original), self.__getstate__()

    members = {
        "__init__": original.__init__,
        "__reduce_ex__": reduce,
        "__module__": __name__,
        "_original": original,
        "extra_repr": original.extra_repr,
    }
    if hasattr(original, "reset_parameters"):
        members["reset_parameters"] = original.reset_parameters
    return type(original.__name__, (ours, original), members)


def _blank(ours: type, original: type) -> torch.nn.Module:
    """For pickle and deepcopy, which cannot find a combined class by name."""
    blank: torch.nn.Module = object.__new__(_combined(ours, original))
    return blank
