"""Recognising other libraries' norm classes, such as Hugging Face's, by what they compute.

Names cannot tell: Gemma's class has the attributes of Llama's, and multiplies by 1 + weight.
"""

import inspect
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any, Literal

import torch
from torch import Tensor
from torch.nn.functional import silu
from torch.overrides import TorchFunctionMode

Kind = Literal["rms", "unit_offset", "centred", "gate_after", "gate_before"]
"""An RMSNorm, one with 1 + weight, a LayerNorm, and RMSNorms whose result or input takes silu(gate)."""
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


class NotSwapped(Exception):
    """Its message is the reason."""


@dataclass(frozen=True)
class Formula:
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
    width: int | None = None
    """Of a module without a weight, if it takes only one."""
    follows_autocast: bool = False
    """Whether a device's autocast changes its result's dtype."""
    keeps_layout: bool = False
    """Whether a transposed input gives a transposed result, on which a later `view` may rely."""


def formula_of(module: torch.nn.Module) -> Formula:
    """Runs a copy with parameters of our own, so the model may be on any device, and is not touched."""
    parameters = dict(module.named_parameters(remove_duplicate=False))
    if [*module.children()]:
        raise NotSwapped("it holds other modules")
    if [*module.buffers()]:
        raise NotSwapped("it has buffers")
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
            return _Probe(module, arguments, {name: one.shape for name, one in parameters.items()}).formula()
    except NotSwapped:
        raise
    except Exception as error:  # Foreign code, on inputs that it did not expect.
        raise NotSwapped(f"it fails on a trial input on the CPU, with {type(error).__name__}") from error


class _Probe:
    def __init__(self, module: torch.nn.Module, arguments: list[str], shapes: dict[str, torch.Size]) -> None:
        self.module, self.arguments = module, arguments
        self.generator = torch.Generator().manual_seed(0)
        self.parameters = {name: self.random(*shape).requires_grad_() for name, shape in shapes.items()}
        declared = getattr(module, "normalized_shape", None)
        self.width = declared[0] if not shapes and isinstance(declared, tuple | list) else None
        self.shape = tuple(shapes.get("weight", (self.width or _ANY_WIDTH,)))
        named = [
            name for name in dir(module) if "eps" in name.lower() and type(getattr(module, name)) is float
        ]
        self.eps: list[tuple[str | None, float]] = [(name, getattr(module, name)) for name in named]
        self.eps += [(None, eps) for eps in _USUAL_EPS]

    def formula(self) -> Formula:
        inputs = self.inputs(2)
        y = self.run(inputs, self.parameters)
        formula = next((one for one in self.candidates() if _agrees(y, self.expected(one, inputs))), None)
        if formula is None or not self.holds_everywhere(formula):
            raise NotSwapped("it computes a formula that no kernel has")
        if not self.has_the_gradients(formula):
            raise NotSwapped("its gradients are not those of its formula")
        half = [one.bfloat16() for one in inputs]
        halved = {name: one.bfloat16() for name, one in self.parameters.items()}
        trials = (half, halved), (half, self.parameters), (inputs, halved)
        dtypes = tuple(self.run(*trial).dtype for trial in trials)
        if dtypes not in _OUTPUT_DTYPES:
            raise NotSwapped("its result has neither its input's dtype nor its weight's")
        with _LikeAutocast():
            follows_autocast = tuple(self.run(*trial).dtype for trial in trials) != dtypes
        return replace(
            formula,
            output_dtype=_OUTPUT_DTYPES[dtypes],
            follows_autocast=follows_autocast,
            keeps_layout=self.keeps_layout(),
        )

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
            kinds.append("centred")
        size = getattr(self.module, "group_size", None)
        groups = self.shape[-1] // size if gate and type(size) is int and size > 0 else 1
        for eps_name, eps in self.eps:
            for kind in kinds:
                if names or kind in ("rms", "centred"):
                    yield Formula(eps_name, str(x), "input", kind, eps, gate, groups, names, self.width)

    def holds_everywhere(self, formula: Formula) -> bool:
        """In training too, and whatever the input's number of axes, of those that it takes."""
        trials = [self.inputs(2), self.inputs(), self.inputs(2, 3)]
        if not self.parameters and self.width is None:
            trials.append([torch.cat([one, one + 1], -1) for one in trials[0]])
        for inputs in trials:
            try:
                y = self.run(inputs, self.parameters, training=inputs is trials[0])
            except (RuntimeError, ValueError, IndexError, AssertionError):
                continue
            if not _agrees(y, self.expected(formula, inputs)):
                return False
        return True

    def has_the_gradients(self, formula: Formula) -> bool:
        """A norm may detach its statistics, its weight or its result."""
        inputs = [self.random(2, 3, *self.shape).requires_grad_() for _ in self.arguments]
        y, dy = self.run(inputs, self.parameters), self.random(2, 3, *self.shape)
        leaves = [*inputs, *self.parameters.values()]
        try:
            actual = torch.autograd.grad(y, leaves, dy, materialize_grads=True)
        except RuntimeError:  # A backward pass that fails has no numbers to keep.
            return y.requires_grad
        expected = torch.autograd.grad(self.expected(formula, inputs), leaves, dy)
        return all(torch.allclose(*pair, rtol=1e-3, atol=1e-4) for pair in zip(actual, expected, strict=True))

    def random(self, *shape: int) -> Tensor:
        return torch.randn(shape, generator=self.generator, dtype=torch.float32)

    def inputs(self, *leading: int) -> list[Tensor]:
        """Rows about as small as sqrt(eps) show eps and where it is added, and large ones show a clamp."""
        sizes = torch.tensor([*(abs(eps) ** 0.5 or 1 for _, eps in self.eps), 1, 1000], dtype=torch.float32)
        x = (self.random(*leading, len(sizes), *self.shape) + 1) * sizes.view(-1, *[1] * len(self.shape))
        return [x, *(self.random(*x.shape) for _ in self.arguments[1:])]

    def run(self, inputs: list[Tensor], parameters: dict[str, Tensor], training: bool = False) -> Tensor:
        twin = object.__new__(type(self.module))
        vars(twin).update(
            vars(self.module), _parameters=self.module._parameters | parameters, training=training
        )
        attributes, given = dict(vars(twin)), [one.clone() for one in inputs]
        y = twin.forward(*given)
        if not all(map(torch.equal, given, inputs)):
            raise NotSwapped("it changes its input in place")
        if changed := [name for name, value in vars(twin).items() if value is not attributes.get(name)]:
            raise NotSwapped(f"its forward sets its attribute {changed[0]}")
        if not isinstance(y, Tensor):
            raise NotSwapped(f"it returns a {type(y).__name__}, not one tensor")
        return y

    def expected(self, formula: Formula, inputs: list[Tensor]) -> Tensor:
        x, gate = inputs[0], silu(inputs[-1])
        rows = torch.unflatten(x * gate if formula.kind == "gate_before" else x, -1, (formula.groups, -1))
        if formula.kind == "centred":
            rows = rows - rows.mean(-1, keepdim=True)
        y = (rows * (rows.square().mean(-1, keepdim=True) + formula.eps).rsqrt()).flatten(-2)
        gain = self.parameters.get("weight", 1.0) + float(formula.kind == "unit_offset")
        y = y * gain + self.parameters.get("bias", 0.0)
        return y * gate if formula.kind == "gate_after" else y


def _agrees(y: Tensor, expected: Tensor) -> bool:
    return (y.shape, y.dtype) == (expected.shape, expected.dtype) and torch.allclose(y, expected, 1e-4, 1e-5)


class _LikeAutocast(TorchFunctionMode):
    """Runs in fp32 what autocast does on a device. On the CPU it leaves these functions alone."""

    def __torch_function__(
        self, function: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        def widened(value: Any) -> Any:
            is_widened = isinstance(value, Tensor) and function.__name__ in _WIDENED_BY_AUTOCAST
            return value.float() if is_widened else value

        return function(*map(widened, args), **{key: widened(one) for key, one in (kwargs or {}).items()})
