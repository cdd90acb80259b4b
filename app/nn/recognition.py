"""Recognising other libraries' norm classes, such as Hugging Face's, by what they compute.

Names cannot tell: Gemma's class has the attributes of Llama's, and multiplies by 1 + weight.
A formula counts only where trials proved it and ruled out the others. Any other call runs the original code.
"""

import inspect
import math
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cache
from typing import Any, Literal

import torch
from torch import Tensor
from torch.nn.functional import silu
from torch.overrides import TorchFunctionMode

from ..kernels.remembered import Constant

Kind = Literal["rms", "unit_offset", "centred", "centred_unit_offset", "gate_after", "gate_before"]
"""RMSNorm and LayerNorm, each also with 1 + weight, and RMSNorms whose result or input takes silu(gate)."""
OutputDtype = Literal["promoted", "input", "weight"]

_OUTPUT_DTYPES: dict[tuple[torch.dtype, ...], OutputDtype] = {
    (torch.bfloat16, torch.float32, torch.float32): "promoted",
    (torch.bfloat16, torch.bfloat16, torch.float32): "input",
    (torch.bfloat16, torch.float32, torch.bfloat16): "weight",
}
"""By the results for all in bf16, for a bf16 input with fp32 parameters, and for the reverse."""
_USUAL_EPS = (1e-5, 1e-6, 1e-8, 1e-12)
"""For a class that has its eps in its code."""
_WIDENED_BY_AUTOCAST = frozenset(
    {"pow", "__pow__", "rsqrt", "reciprocal", "sum", "norm", "layer_norm", "rms_norm"}
)
_ANY_WIDTH = 240
_NO_KERNEL = "it computes a formula that no kernel has"
_REFUSALS = (RuntimeError, ValueError, IndexError, AssertionError)
"""What a class raises for an input that it does not take."""


class NotSwapped(Exception):
    """Its message is the reason."""


@dataclass(frozen=True, eq=False)
class Formula(Constant):
    """What one module computes. Pickled models hold these, so a new field needs a default."""

    eps_name: str | None
    argument: str
    output_dtype: OutputDtype
    kind: Kind = "rms"
    eps: float = 0.0
    """Where there is no `eps_name`."""
    gate_argument: str | None = None
    groups: int = 1
    parameters: tuple[str, ...] = ("weight",)
    shape: tuple[int, ...] = ()
    """The weight's in the trials. Without one, the width that the module declares, if it does."""
    ndims: tuple[int, ...] = ()
    """The input's numbers of axes in the trials that it took."""
    follows_autocast: bool = False
    """Whether a device's autocast changes its result's dtype."""
    keeps_layout: bool = False
    """Whether a transposed input gives a transposed result, on which a later `view` may rely."""


_shared = cache(Formula)
"""Modules with one formula then share their remembered calls."""


def formula_of(module: torch.nn.Module) -> Formula:
    """Runs a copy with parameters of our own, so the model may be on any device, and is not touched."""
    parameters = dict(module.named_parameters(remove_duplicate=False))
    if [*module.children()]:
        raise NotSwapped("it holds other modules")
    if [*module.buffers()]:
        raise NotSwapped("it has buffers")
    if loose := [name for name, value in vars(module).items() if isinstance(value, Tensor)]:
        raise NotSwapped(f"its {loose[0]} is a tensor but not a parameter, so no trial can vary it")
    if sorted(parameters) not in ([], ["weight"], ["bias", "weight"]):
        raise NotSwapped(f"its parameters are {', '.join(parameters)}, not a weight and perhaps a bias")
    try:
        arguments = list(inspect.signature(module.forward).parameters)
        if len(arguments) not in (1, 2):
            raise NotSwapped(f"its forward takes {len(arguments)} arguments, not an input and perhaps a gate")
        with (
            torch.inference_mode(False),
            torch.enable_grad(),
            torch.device("cpu"),
            torch.autocast("cpu", enabled=False),
            torch.random.fork_rng(devices=[]),
        ):
            shapes = {name: _whole_shape(module, one) for name, one in parameters.items()}
            return _shared(**vars(_Probe(module, arguments, shapes).formula()))
    except NotSwapped:
        raise
    except Exception as error:  # Foreign code, on inputs that it did not expect.
        raise NotSwapped(f"it fails on a trial input on the CPU, with {type(error).__name__}") from error


def _whole_shape(module: torch.nn.Module, parameter: Tensor) -> tuple[int, ...]:
    """DeepSpeed's ZeRO-3 empties a parameter between its uses, and notes its shape in `ds_shape`."""
    shape = tuple(getattr(parameter, "ds_shape", parameter.shape))
    if 0 in shape and not (shape := _declared_shape(module)):
        raise NotSwapped("its parameters are empty, as in a sharded model, and nothing gives their shape")
    return shape


def _declared_shape(module: torch.nn.Module) -> tuple[int, ...]:
    declared = getattr(module, "normalized_shape", None)
    return tuple(declared) if isinstance(declared, tuple | list) else ()


class _Probe:
    def __init__(
        self, module: torch.nn.Module, arguments: list[str], shapes: dict[str, tuple[int, ...]]
    ) -> None:
        self.module, self.arguments = module, arguments
        self.generator = torch.Generator().manual_seed(0)
        self.parameters = {name: self.random(*shape).requires_grad_() for name, shape in shapes.items()}
        self.fixed_shape = shapes.get("weight", _declared_shape(module)[:1])
        self.shape = self.fixed_shape if shapes else self.fixed_shape or (_ANY_WIDTH,)
        named = [(name, getattr(module, name)) for name in dir(module) if "eps" in name.lower()]
        self.eps: list[tuple[str | None, float]] = [
            (name, eps) for name, eps in named if type(eps) is float and 0 <= eps < math.inf
        ]
        self.eps += [(None, eps) for eps in _USUAL_EPS]

    def formula(self) -> Formula:
        inputs = self.inputs(2)
        formula = self.only_fit(inputs)
        ndims = self.proven_ndims(formula)
        if not self.has_the_gradients(formula):
            raise NotSwapped("its gradients are not those of its formula")
        dtypes = self.dtypes(inputs)
        rules = [
            rule
            for results, rule in _OUTPUT_DTYPES.items()
            if all(dtype in (result, None) for dtype, result in zip(dtypes, results, strict=True))
        ]
        if len(rules) != 1:
            raise NotSwapped("its result has neither its input's dtype nor its weight's")
        with _LikeAutocast(), torch.autocast("cpu"):
            follows_autocast = self.dtypes(inputs) != dtypes
        return replace(
            formula,
            output_dtype=rules[0],
            ndims=ndims,
            follows_autocast=follows_autocast,
            keeps_layout=self.keeps_layout(),
        )

    def only_fit(self, inputs: list[Tensor]) -> Formula:
        y = self.run(inputs, self.parameters)
        fits = [one for one in self.candidates() if _agrees(y, _expected(one, inputs, self.parameters))]
        if any(
            one.kind != fits[0].kind or not math.isclose(one.eps, fits[0].eps, rel_tol=0.01) for one in fits
        ):
            raise NotSwapped(f"its results for the shape {list(self.shape)} fit more than one formula")
        if formula := next((one for one in fits if self.reads_eps(one, inputs)), None):
            return formula
        raise NotSwapped(_NO_KERNEL)

    def reads_eps(self, formula: Formula, inputs: list[Tensor]) -> bool:
        """An attribute may have the value of the eps in use, and yet not be its source."""
        name, eps = formula.eps_name, 2 * formula.eps + 1
        if name is None or isinstance(getattr(type(self.module), name, None), property):
            return True
        y = self.run(inputs, self.parameters, **{name: eps})
        return _agrees(y, _expected(replace(formula, eps=eps), inputs, self.parameters))

    def proven_ndims(self, formula: Formula) -> tuple[int, ...]:
        """It must also hold in training, for large weights of either sign, and at each width it claims."""

        def prove(inputs: list[Tensor], scale: float = 1, training: bool = False) -> None:
            parameters = {name: one * scale for name, one in self.parameters.items()}
            y = self.run(inputs, parameters, training=training)
            if not _agrees(y, _expected(formula, inputs, parameters), abs(scale)):
                raise NotSwapped(_NO_KERNEL)

        prove(self.inputs(2), 1000, training=True)
        prove(self.inputs(2), -1000)
        if not self.fixed_shape:
            prove([torch.cat([one, one + 1], -1) for one in self.inputs(2)])
        one_row, ndims = [one[-2] for one in self.inputs()], []
        for inputs in (one_row, *(self.inputs(*leading) for leading in ((), (2,), (2, 3), (2, 2, 2)))):
            with suppress(*_REFUSALS):
                prove(inputs)
                ndims.append(inputs[0].ndim)
        return tuple(ndims)

    def dtypes(self, inputs: list[Tensor]) -> list[torch.dtype | None]:
        """In the order of `_OUTPUT_DTYPES`, with None for a mix that it refuses."""
        half = [one.bfloat16() for one in inputs]
        halved = {name: one.bfloat16() for name, one in self.parameters.items()}
        found: list[torch.dtype | None] = [self.run(half, halved).dtype, None, None]
        for place, trial in enumerate([(half, self.parameters), (inputs, halved)], 1):
            with suppress(*_REFUSALS):
                found[place] = self.run(*trial).dtype
        return found

    def keeps_layout(self) -> bool:
        try:
            y = self.run([one.transpose(0, 1) for one in self.inputs(2)], self.parameters)
        except RuntimeError:  # It takes a view of its input.
            return False
        return not y.is_contiguous()

    def candidates(self) -> Iterator[Formula]:
        x, gate = (*self.arguments, None)[:2]
        names, kinds = tuple(sorted(self.parameters)), list[Kind]()
        if len(self.shape) == 1 and "bias" not in names:
            kinds += ["gate_after", "gate_before"] if gate else ["rms", "unit_offset"]
        if not gate and self.shape and len({one.shape for one in self.parameters.values()}) <= 1:
            kinds += ["centred", "centred_unit_offset"]
        size = getattr(self.module, "group_size", None)
        groups = self.shape[-1] // size if gate and type(size) is int and size > 0 else 1
        for eps_name, eps in self.eps:
            for kind in kinds:
                if names or kind in ("rms", "centred"):
                    yield Formula(eps_name, str(x), "input", kind, eps, gate, groups, names, self.fixed_shape)

    def has_the_gradients(self, formula: Formula) -> bool:
        """A norm may detach its statistics, its weight or its result."""
        inputs = [self.random(2, 3, *self.shape).requires_grad_() for _ in self.arguments]
        y, dy = self.run(inputs, self.parameters), self.random(2, 3, *self.shape)
        leaves = [*inputs, *self.parameters.values()]
        try:
            actual = torch.autograd.grad(y, leaves, dy, materialize_grads=True)
        except RuntimeError:  # A backward pass that fails has no numbers to keep.
            return y.requires_grad
        expected = torch.autograd.grad(_expected(formula, inputs, self.parameters), leaves, dy)
        return all(torch.allclose(*pair, rtol=1e-3, atol=1e-4) for pair in zip(actual, expected, strict=True))

    def random(self, *shape: int) -> Tensor:
        return torch.randn(shape, generator=self.generator, dtype=torch.float32)

    def inputs(self, *leading: int) -> list[Tensor]:
        """Rows about as small as sqrt(eps) show eps and where it is added, and large ones show a clamp."""
        sizes = torch.tensor([*(eps**0.5 or 1 for _, eps in self.eps), 1, 1000], dtype=torch.float32)
        x = (self.random(*leading, len(sizes), *self.shape) + 1) * sizes.view(-1, *[1] * len(self.shape))
        return [x, *(self.random(*x.shape) for _ in self.arguments[1:])]

    def run(self, inputs: list[Tensor], parameters: dict[str, Tensor], **settings: Any) -> Tensor:
        twin = object.__new__(type(self.module))
        own = dict.fromkeys(self.module._parameters) | parameters  # ZeRO-3's mapping gathers what is read.
        vars(twin).update(vars(self.module) | {"_parameters": own, "training": False} | settings)
        attributes, given = dict(vars(twin)), [one.clone() for one in inputs]
        y = twin.forward(*given)
        if not all(map(torch.equal, given, inputs)):
            raise NotSwapped("it changes its input in place")
        if changed := [name for name, value in vars(twin).items() if value is not attributes.get(name)]:
            raise NotSwapped(f"its forward sets its attribute {changed[0]}")
        if not isinstance(y, Tensor):
            raise NotSwapped(f"it returns a {type(y).__name__}, not one tensor")
        return y


def _expected(formula: Formula, inputs: list[Tensor], parameters: dict[str, Tensor]) -> Tensor:
    x, gate = inputs[0], silu(inputs[-1])
    rows = torch.unflatten(x * gate if formula.kind == "gate_before" else x, -1, (formula.groups, -1))
    if formula.kind.startswith("centred"):
        rows = rows - rows.mean(-1, keepdim=True)
    y = (rows * (rows.square().mean(-1, keepdim=True) + formula.eps).rsqrt()).flatten(-2)
    gain = parameters.get("weight", 1.0) + float(formula.kind.endswith("unit_offset"))
    y = y * gain + parameters.get("bias", 0.0)
    return y * gate if formula.kind == "gate_after" else y


def _agrees(y: Tensor, expected: Tensor, scale: float = 1) -> bool:
    is_alike = (y.shape, y.dtype) == (expected.shape, expected.dtype)
    return is_alike and torch.allclose(y, expected, rtol=1e-4, atol=1e-5 * scale)


class _LikeAutocast(TorchFunctionMode):
    """Runs in fp32 what autocast does on a device. On the CPU it leaves these functions alone."""

    def __torch_function__(
        self, function: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        def widened(value: Any) -> Any:
            is_widened = isinstance(value, Tensor) and function.__name__ in _WIDENED_BY_AUTOCAST
            return value.float() if is_widened else value

        return function(*map(widened, args), **{key: widened(one) for key, one in (kwargs or {}).items()})
