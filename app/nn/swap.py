"""Putting tiletune's norms into an existing model."""

import inspect
from functools import cache, update_wrapper
from types import FunctionType
from typing import Any, get_args

import torch
from torch.nn.utils.parametrize import is_parametrized

from ..core.errors import InputError, unknown
from ..kernels.autograd.vendor import Vendor
from ..runtime.settings import log
from .foreign import ForeignNorm
from .modules import LayerNorm, RMSNorm
from .recognition import NotSwapped, formula_of

_COUNTERPARTS: dict[Any, type] = {torch.nn.LayerNorm: LayerNorm, torch.nn.RMSNorm: RMSNorm}


def swap_norms(model: torch.nn.Module, *, vendor: Vendor = "auto") -> list[str]:
    """Move a model's LayerNorms and RMSNorms onto tiletune's kernels, in place, and return their names.

    Each module stays the same object and only its class changes, so parameters, ties, hooks, optimisers
    and state dicts are as they were. A warning names each norm that is left, with the reason.
    """
    if not isinstance(model, torch.nn.Module):
        raise InputError(f"model must be a torch.nn.Module, not {type(model).__name__}")
    if vendor not in get_args(Vendor):
        raise unknown("vendor", vendor, get_args(Vendor))
    swapped = []
    left: dict[tuple[str, str], list[str]] = {}
    for name, module in model.named_modules():
        kind = getattr(module, "original_name", "") if _is_scripted(module) else type(module).__name__
        if "norm" not in kind.lower() and not isinstance(module, (*_COUNTERPARTS, ForeignNorm)):
            continue
        try:
            _swap(module)
        except NotSwapped as reason:
            left.setdefault((kind, str(reason)), []).append(name or "the model itself")
        else:
            vars(module)["vendor"] = vendor
            swapped.append(name)
    for (kind, why), names in left.items():
        log.warning("tiletune: swap_norms left %s, since %s: %s", kind, why, ", ".join(names))
    return swapped


class _ForeignRMSNorm(ForeignNorm, RMSNorm):
    """For Llama's formula alone. Code that finds a `torch.nn.RMSNorm` may set its weight to ones."""


def _is_scripted(module: torch.nn.Module) -> bool:
    return isinstance(module, torch.jit.ScriptModule)


def _swap(module: torch.nn.Module) -> None:
    if isinstance(module, LayerNorm | RMSNorm | ForeignNorm):
        return
    if _is_scripted(module):
        raise NotSwapped("it is compiled by TorchScript")
    if "forward" in vars(module):
        raise NotSwapped("a wrapper, such as one for offloading, has replaced its forward")
    if is_parametrized(module):
        raise NotSwapped("it is parametrised, which needs a class of its own")
    original: Any = type(module)
    for theirs, ours in _COUNTERPARTS.items():
        if isinstance(module, theirs) and original.forward is theirs.forward:
            module.__class__ = ours if original is theirs else _combined(ours, original)
            return
    if isinstance(module, torch.nn.GroupNorm | torch.nn.modules.batchnorm._NormBase):
        raise NotSwapped("tiletune has no kernel for this kind of norm")
    formula, attributes = formula_of(module), vars(module)
    attributes["_formula"] = formula
    if formula.kind != "rms" or not formula.parameters or isinstance(module, tuple(_COUNTERPARTS)):
        module.__class__ = _combined(ForeignNorm, original)
        return
    module.__class__ = _combined(_ForeignRMSNorm, original)
    for name, value in (
        ("eps", formula.eps),
        ("normalized_shape", formula.shape),
        ("elementwise_affine", True),
    ):
        if not hasattr(module, name):
            attributes[name] = value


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
    if issubclass(ours, ForeignNorm):
        members["forward"] = _in_place_of(original.forward)
        members["__annotations__"] = inspect.get_annotations(original)
        members["__constants__"] = getattr(original, "__constants__", ())
    if hasattr(original, "reset_parameters"):
        members["reset_parameters"] = original.reset_parameters
    return type(original.__name__, (ours, original), members)


def _in_place_of(original: Any) -> Any:
    """Ours, with the original's signature, source and globals. TorchScript thus compiles the original."""

    def forward(self: Any, *args: Any, **kwargs: Any) -> Any:
        return self._tiletune_forward(*args, **kwargs)

    return update_wrapper(FunctionType(forward.__code__, getattr(original, "__globals__", {})), original)


def _blank(ours: type, original: type) -> torch.nn.Module:
    """For pickle and deepcopy, which cannot find a combined class by name."""
    blank: torch.nn.Module = object.__new__(_combined(ours, original))
    return blank
