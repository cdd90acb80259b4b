"""The way from a public function to its launches."""

from collections.abc import Callable, Mapping
from contextvars import ContextVar
from dataclasses import dataclass, field, replace
from functools import lru_cache, partial

import torch

from ..core.catalogue import find_spec
from ..core.chips import Chip
from ..core.config import Config
from ..core.errors import InputError
from ..core.values import Value
from ..core.workload import Workload
from ..operators.plan import Plan
from ..runtime.choice import Choice, record, traces
from ..runtime.process import dispatcher_for, preload
from .arguments import as_rows
from .devices import chip_of, is_current
from .fallback import Result, default_in_effect, is_refusal, replace_default
from .formats import has_formats, in_base_format
from .operator import load_operator

_REMEMBERED_SHAPES = 8192


@dataclass(frozen=True)
class Run:
    """A plan that ran, with its inputs, outputs and workspaces."""

    plan: Plan
    tensors: Mapping[str, torch.Tensor]
    scalars: Mapping[str, float]


@dataclass
class Recording:
    """What a public function did, for `remembered` to repeat."""

    counted: Choice | None = None
    """The dispatcher's answer to this call, if it was asked already and must not count the call twice."""
    choices: list[tuple[Chip, Choice]] = field(default_factory=list)
    runs: list[Run] = field(default_factory=list)


recording: ContextVar[Recording | None] = ContextVar("recording", default=None)
on_new_default: list[Callable[[], None]] = []
"""Each drops a cache of plans."""


@lru_cache(_REMEMBERED_SHAPES, typed=True)
def workload_of(op: str, dtype: str, rows: int, width: int, **attrs: Value) -> Workload:
    """The workload of a call, which unlike a tuned one may have no rows."""
    return Workload.create(op, dtype, (rows or _some_rows(op, attrs), width), attrs).with_rows(rows)


def _some_rows(op: str, attrs: Mapping[str, Value]) -> int:
    return int(attrs.get(find_spec(op).row_multiple or "", 1))


def call(
    workload: Workload,
    inputs: Mapping[str, torch.Tensor | None],
    config: Config | None = None,
    **scalars: float,
) -> dict[str, torch.Tensor]:
    """Run an operator on inputs in its flat shapes, and return its outputs by name.

    Without a `config` the dispatcher chooses one.
    """
    tensors = {name: tensor for name, tensor in inputs.items() if tensor is not None}
    return _dispatch(workload, tensors, config, scalars)


def call_flattened(
    workload: Workload, inputs: Mapping[str, torch.Tensor | None], **scalars: float
) -> dict[str, torch.Tensor]:
    """`call` on checked inputs in the caller's shapes. The kernels must take each matrix's row stride."""
    if not workload.rows:
        return call(workload, inputs)
    matrices = _matrix_shapes(workload)
    flat = {}
    for name, tensor in inputs.items():
        if tensor is not None:
            shape = matrices.get(name)
            flat[name] = as_rows(tensor, shape[0], shape[1]) if shape else tensor.contiguous().view(-1)
    return _dispatch(workload, flat, None, scalars)


@lru_cache(_REMEMBERED_SHAPES)
def _matrix_shapes(workload: Workload) -> dict[str, tuple[int, int]]:
    specs = load_operator(workload.op).inputs(workload)
    return {name: (spec.shape[0], spec.row_stride) for name, spec in specs.items() if len(spec.shape) > 1}


def _dispatch(
    workload: Workload, tensors: dict[str, torch.Tensor], config: Config | None, scalars: Mapping[str, float]
) -> dict[str, torch.Tensor]:
    device = _common_device(tensors)
    if not workload.rows:
        return load_operator(workload.op).empty_outputs(workload, device)
    if has_formats(device):
        tensors = {name: in_base_format(tensor) for name, tensor in tensors.items()}
    chip = chip_of(device)
    if config is not None:
        if traces:
            record(Choice(workload, "given", "the caller gave the config", config))
        return _run(_plan(workload, config, chip), tensors, device, scalars)
    dispatcher = dispatcher_for(chip.name)
    recorded = recording.get()
    choice = (recorded and recorded.counted) or dispatcher.choose(workload)
    if recorded:
        recorded.choices.append((chip, choice))
    try:
        outputs = _run(served_plan(workload, choice.config, chip), tensors, device, scalars)
    except Exception as error:
        if recorded:
            recorded.choices.clear()  # What runs now is not what was chosen.
        run = partial(_run, tensors=tensors, device=device, scalars=scalars)
        if choice.config is None:
            outputs = _after_default_failed(workload, chip, error, run)
        else:
            # Only if the default runs was the config at fault, and not the inputs or the device.
            outputs = with_default(workload, chip, run)
            if isinstance(error, torch.OutOfMemoryError):
                choice = Choice(workload, "default", "there was no memory for the served config")
            else:
                choice = dispatcher.reject(choice, error)
    if traces:
        record(replace(choice, config=choice.config or default_in_effect(workload, chip)))
    return outputs


def served_plan(workload: Workload, config: Config | None, chip: Chip) -> Plan:
    return _plan(workload, config, chip, True)


def with_default(workload: Workload, chip: Chip, attempt: Callable[[Plan], Result]) -> Result:
    """`attempt` on the default's plan, or on a smaller tile's if the compiler refuses that."""
    try:
        return attempt(served_plan(workload, None, chip))
    except Exception as error:
        return _after_default_failed(workload, chip, error, attempt)


def _after_default_failed(
    workload: Workload, chip: Chip, error: Exception, attempt: Callable[[Plan], Result]
) -> Result:
    if not is_refusal(error):
        raise error
    result = replace_default(workload, chip, error, lambda config: attempt(_plan(workload, config, chip)))
    _plan.cache_clear()
    for forget in on_new_default:
        forget()
    return result


@lru_cache(_REMEMBERED_SHAPES)
def _plan(workload: Workload, config: Config | None, chip: Chip, served: bool = False) -> Plan:
    operator = load_operator(workload.op)
    if config is not None and served:
        _check_keys(config, operator.default(workload, chip))
    return operator.plan(workload, config or default_in_effect(workload, chip), chip)


def _check_keys(served: Config, default: Config) -> None:
    """A kernel is given every config key that it names, so a stray one could replace a stride or eps."""
    for key in (*served, *default):
        if key not in served or key not in default:
            raise InputError(f"the config {'has the unknown' if key in served else 'lacks the'} key {key}")
        if type(served[key]) is not type(default[key]):
            raise InputError(f"the config's {key} must be of type {type(default[key]).__name__}")


def _run(
    plan: Plan, tensors: dict[str, torch.Tensor], device: torch.device, scalars: Mapping[str, float]
) -> dict[str, torch.Tensor]:
    results = plan.allocate(device)
    if is_current(device):
        plan.run(tensors | results, **scalars)
    else:
        with torch.get_device_module(device).device(device):
            plan.run(tensors | results, **scalars)
    if recorded := recording.get():
        recorded.runs.append(Run(plan, tensors | results, scalars))
    return {name: results[name] for name in plan.outputs}


def _common_device(tensors: Mapping[str, torch.Tensor]) -> torch.device:
    (first, leader), *others = tensors.items()
    device = leader.device
    for name, tensor in others:
        if tensor.device != device:
            raise InputError(f"{name} is on {tensor.device}, but {first} is on {device}")
    return device


preload()
