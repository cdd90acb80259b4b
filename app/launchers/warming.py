"""Compiling a decorated function ahead of its calls, from one that it has had.

Only the launcher knows its launches, so its Python runs, on tensors of our own and with each launch left out.
"""

import inspect
import random
import sys
import traceback
import weakref
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, nullcontext, suppress
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from ..core.calls import Call
from ..core.config import Config
from ..core.errors import InputError
from ..core.workload import Workload
from .calls.context import Context
from .calls.describing import describe
from .calls.examples import Example
from .calls.key import Key, tensors_in
from .calls.scaling import Scaling
from .decorated import Arguments, Tuned

if TYPE_CHECKING:
    from .recording import RecordedLaunch


@dataclass(frozen=True)
class SeenCall:
    """It keeps none of the model's tensors or objects alive."""

    rows: int
    call: Call
    objects: Sequence[Callable[[], object]]
    device: torch.device
    has_grad: bool
    is_inference: bool

    @classmethod
    def of(cls, function: Tuned, arguments: Arguments, rows: int) -> "SeenCall":
        description, device = describe(function, arguments), function.main_tensor(arguments).device
        objects = [_reference(one) for one in description.objects]
        modes = torch.is_grad_enabled(), torch.is_inference_mode_enabled()
        return cls(rows, description.call, objects, device, *modes)

    def launches(self, function: Tuned, workload: Workload, config: Config | None) -> list["RecordedLaunch"]:
        """Of the call at the workload's rows. Empty if that is no call of the workload.

        Raises `InputError`, or the launcher's own error, if the call cannot be made without harm.
        """
        objects = [one() for one in self.objects]
        if any(one is None for one in objects):
            raise InputError("an object among its arguments is gone, or takes no weak reference")
        example = Example(self.call, objects=objects)
        with torch.inference_mode(self.is_inference), torch.set_grad_enabled(self.has_grad), self.current():
            if workload.rows != self.rows:
                scaled = Scaling(function, example.on_meta(), self.call).to(workload.rows)
                example = Example(scaled, objects=objects)
            context = function.context(arguments := example.on_meta())
            if not Key(function, arguments, context).fits(workload):
                return []
            if context.keeps_state or context.changes_objects:
                raise InputError("it changes an object or its closure, so only the model may call it")
            with suppress(Exception):  # It may need a device, or values.
                if found := _launches(function, context, arguments, config, self.device):
                    return found
            return _launches(function, context, self._zeros(example), config, self.device)

    def current(self) -> Any:
        """Triton loads a binary for the current device."""
        is_host = self.device.type == "cpu"
        return nullcontext() if is_host else torch.get_device_module(self.device).device(self.device)

    def _zeros(self, example: Example) -> Arguments:
        def storage(place: int, on_host: bool) -> torch.Tensor:
            device = "cpu" if on_host else self.device
            return torch.zeros(example.sizes[place], dtype=torch.uint8, device=device)

        return example.arguments(storage, str(self.device))


def _reference(value: object) -> Callable[[], object]:
    if inspect.ismethod(value):
        return weakref.WeakMethod(value)
    return weakref.ref(value) if type(value).__weakrefoffset__ else lambda: None


def _launches(
    function: Tuned, context: Context, arguments: Arguments, config: Config | None, device: torch.device
) -> list["RecordedLaunch"]:
    from .recording import recording  # A model that never warms up need not load it.

    found: list[RecordedLaunch] = []

    def leave_out(launch: "RecordedLaunch") -> None:
        if launch.is_trial or _is_memoised(context):
            raise _MustRun(launch.request.name)
        found.append(launch)

    try:
        with (
            _keeping_generators(device),
            context.putting_back(),
            _OwnWritesOnly(arguments, context),
            recording(leave_out, run=False),
        ):
            function.rehearse(arguments, config)
    except _MustRun as error:
        raise InputError(f"`triton.autotune` or a cache would keep what a launch of {error} gives") from None
    return found


class _MustRun(BaseException):
    """An autotuner would take an `Exception` for a config's failure, and go on."""


def _is_memoised(context: Context) -> bool:
    """Whether the code that is running makes a result which the model's own calls will be given."""
    return any(frame.f_code in context.memoised for frame, _ in traceback.walk_stack(sys._getframe()))


@contextmanager
def _keeping_generators(device: torch.device) -> Iterator[None]:
    with ExitStack() as restoring:
        restoring.callback(random.setstate, random.getstate())
        if numpys := sys.modules.get("numpy.random"):
            restoring.callback(numpys.set_state, numpys.get_state(legacy=False))
        with torch.random.fork_rng([] if device.type == "cpu" else [device], device_type=device.type):
            yield


class _OwnWritesOnly(TorchDispatchMode):
    """Refuses a write to a tensor that the launcher reaches past its arguments, and a draw for a cache."""

    def __init__(self, arguments: Arguments, context: Context) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self._context = context
        self._own = {one.untyped_storage() for _, one in tensors_in(arguments)}

    def __torch_dispatch__(
        self, operator: Any, types: object, args: Sequence[Any] = (), kwargs: Mapping[str, Any] | None = None
    ) -> Any:
        parameters, kwargs = operator._schema.arguments, kwargs or {}
        given = {**dict(zip((one.name for one in parameters), args, strict=False)), **kwargs}
        written = [given.get(one.name) for one in parameters if one.alias_info and one.alias_info.is_write]
        if not _storages(written) <= self._own or given.get("generator") is not None:
            raise InputError(f"{operator} would change a tensor or a generator outside its arguments")
        if _is_memoised(self._context):
            if torch.Tag.nondeterministic_seeded in operator.tags:
                raise InputError(f"a cache would keep the random numbers of {operator}")
            return operator(*args, **kwargs)
        result = operator(*args, **kwargs)
        is_fresh = operator is torch.ops.aten.lift_fresh.default
        self._own |= _storages(result) - (set() if is_fresh else _storages(given))
        return result


def _storages(values: Any) -> set[torch.UntypedStorage]:
    return {one.untyped_storage() for one in tree_leaves(values) if isinstance(one, torch.Tensor)}
