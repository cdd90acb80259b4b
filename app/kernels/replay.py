"""One recorded call of a public function, repeated on other tensors of the same layout or with other rows."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import count
from operator import itemgetter
from typing import Any

import torch
from torch import Tensor

from ..operators.plan import Plan
from ..operators.request import constexprs_of, unspecialised_of
from .calling import Run
from .direct_launch import is_direct, launcher_arguments, stream_getter, tested_convention
from .launch import Launch

Sizes = tuple[list[partial[Tensor]], list[Any]]
"""What follows the row count: a call's allocations, and its numbers, such as the grids."""

_free: dict[object, frozenset[str]] = {}


@dataclass(frozen=True)
class _Slot:
    """Stands for a tensor or a number while a launch is bound: its place among a call's values."""

    index: int


@dataclass(frozen=True, slots=True)
class _Direct:
    launchers: Sequence[tuple[Callable[..., object], Callable[[list[Any]], Any]]]
    """Each with what picks its arguments from the tensors, numbers, constants and, last, the stream."""
    constants: list[Any]
    current_stream: Callable[[], int]


class Replay:
    """A call's tensors are its tensor arguments, and then those that it allocates.

    A kernel needs only a tensor's address and dtype, so none is flattened, and each result is allocated in
    its final shape. The first replay goes through Triton, which gives the compiled kernels for later ones.
    """

    def __init__(self, run: Run, slots: dict[str, int], given: int, result: Any) -> None:
        """`slots` places the inputs among the `given` tensor arguments."""
        plan, self._slots = run.plan, dict(slots)
        results = result if isinstance(result, tuple) else (result,)
        by_address = {one.data_ptr(): at for at, one in enumerate(results) if one is not None}
        self._allocated: list[tuple[str, Callable[..., Tensor], int | None]] = []
        """Each with its place among the results, unless it is allocated in its flat shape."""
        retyped, places = [], {}
        for name in (*plan.outputs, *plan.workspaces):
            flat = run.tensors[name]
            place = self._slots[name] = places[flat.data_ptr()] = given + len(self._allocated)
            if (at := by_address.get(flat.data_ptr())) is not None and results[at].dtype != flat.dtype:
                retyped.append((place, results[at].dtype, at))
                at = None
            self._allocated.append((name, flat.new_empty(0).new_empty, at))
        self._retyped: list[tuple[int, torch.dtype, int]] = retyped
        self.shapes = tuple(() if one is None else tuple(one.shape) for one in results)
        allocations, numbers = self.layout(plan, self.shapes)
        self.sizes: Sizes = [partial(empty, *sizes) for empty, sizes in allocations], numbers
        """Those of the recorded call."""

        # Numbers and constants follow the tensors, so one `itemgetter` picks arguments or results.
        self._first_number = given + len(self._allocated)
        self._first_constant = self._first_number + len(numbers)
        picked = [self._first_constant if one is None else places[one.data_ptr()] for one in results]
        self._pick_result = itemgetter(*picked)
        self._scalars = {**plan.scalars, **run.scalars}
        self._launches = [_with_strides(launch, run) for launch in plan.launches]
        self._pre_run_hooks = [getattr(launch.kernel, "pre_run_hooks", ()) for launch in plan.launches]
        self._convention = tested_convention()
        self._direct: _Direct | None = None
        self.current_device = torch.get_device_module(flat.device).current_device
        self.device = self.current_device()
        """It must be the current one for a replay, since Triton loads a kernel for one device."""

    @property
    def fixed(self) -> tuple[object, ...]:
        """What the public function passed on, other than tensors."""
        given = [one.values for one in self._launches]
        strides = {pair for values in given for pair in values.items() if pair[0].endswith("_stride")}
        return frozenset(strides), *self._scalars.items(), *self._slots.items()

    def layout(self, plan: Plan, shapes: Sequence[Any]) -> tuple[list[tuple[Any, Sequence[Any]]], list[Any]]:
        """The allocations and the numbers for a plan of the same kernels, whose results have these shapes."""
        specs = plan.tensors
        # PyTorch parses separate sizes, and no keywords, in half the time.
        allocations = [
            (empty, (specs[name].shape if at is None else shapes[at]) or [()])
            for name, empty, at in self._allocated
        ]
        numbers = [shapes[at] for _, _, at in self._retyped]
        for launch in plan.launches:
            numbers += [launch.grid, *(launch.values[name] for name in free_values(launch))]
        return allocations, numbers

    def run(self, tensors: list[Any], sizes: Sizes) -> Any:
        allocators, numbers = sizes
        for allocate in allocators:
            tensors.append(allocate())
        tensors += numbers
        convention, direct = self._convention, self._direct
        if convention is None or convention.is_watched() or any(self._pre_run_hooks):
            self._through_triton(tensors)
            tensors.append(None)
        elif direct is None:
            self._direct = self._prepare(self._through_triton(tensors))
            tensors.append(None)
        else:
            tensors += direct.constants
            tensors.append(direct.current_stream())
            for launcher, pick in direct.launchers:
                launcher(*pick(tensors))
        if self._retyped:
            for (place, dtype, _), shape in zip(self._retyped, numbers, strict=False):
                tensors[place] = tensors[place].view(dtype).view(shape).detach()
        return self._pick_result(tensors)

    def _with_numbers(self, value_at: Callable[[int], Any]) -> Iterator[Launch]:
        numbers = map(value_at, count(self._first_number + len(self._retyped)))
        for launch in self._launches:
            grid, free = next(numbers), {name: next(numbers) for name in free_values(launch)}
            yield replace(launch, grid=grid, values={**launch.values, **free})

    def _through_triton(self, tensors: list[Any]) -> list[Any]:
        named = {name: tensors[place] for name, place in self._slots.items()}
        return [launch.run(named, self._scalars) for launch in self._with_numbers(tensors.__getitem__)]

    def _prepare(self, kernels: list[Any]) -> _Direct | None:
        pairs = list(zip(self._with_numbers(_Slot), kernels, strict=True))
        if self._convention is None or not all(is_direct(*pair) for pair in pairs):
            return None
        named = {name: _Slot(place) for name, place in self._slots.items()}
        launchers, constants, stream = [], list[Any]([None]), _Slot(-1)
        for launch, compiled in pairs:
            places = []
            passed = launcher_arguments(self._convention, launch, compiled, launch.bind(named, self._scalars))
            for value in (launch.grid, 1, 1, stream, *passed):
                if isinstance(value, _Slot):
                    places.append(value.index)
                else:
                    places.append(self._first_constant + len(constants))
                    constants.append(value)
            launchers.append((compiled.run, itemgetter(*places)))
        return _Direct(launchers, constants, stream_getter())


def free_values(launch: Launch) -> list[str]:
    """Those of a launch's values that its binary does not depend on."""
    kernel = launch.kernel
    if (free := _free.get(kernel.fn)) is None:  # To hash a kernel itself would parse its source.
        free = _free[kernel.fn] = unspecialised_of(kernel) - constexprs_of(kernel)
    return [name for name in launch.values if name in free]


def replay_of(run: Run, arguments: Sequence[Tensor], result: Any) -> Replay | None:
    """None unless the kernels read the arguments where they lie, and the results are whole outputs."""
    if any(type(launch) is not Launch or launch.interpreted for launch in run.plan.launches):
        return None
    allocated = {**run.plan.outputs, **run.plan.workspaces}
    places = {(one.data_ptr(), one.dtype): place for place, one in enumerate(arguments)}
    slots = {}
    for name, tensor in run.tensors.items():
        if name not in allocated:
            if (place := places.get((tensor.data_ptr(), tensor.dtype))) is None:
                return None
            slots[name] = place
    outputs = {run.tensors[name].data_ptr(): run.tensors[name].nbytes for name in run.plan.outputs}
    # `itemgetter` cannot give a tuple of one.
    for one in result if type(result) is tuple and len(result) > 1 else (result,):
        is_output = isinstance(one, Tensor) and outputs.pop(one.data_ptr(), None) == one.nbytes
        if one is not None and not (is_output and one.is_contiguous()):
            return None
    return Replay(run, slots, len(arguments), result)


def _with_strides(launch: Launch, run: Run) -> Launch:
    """With the strides of the flat tensors, which those in the caller's shapes do not have."""
    bound = zip(
        launch.kernel.arg_names, launch.bind(run.tensors, {**run.plan.scalars, **run.scalars}), strict=True
    )
    strides = {name: value for name, value in bound if name.endswith("_stride")}
    return replace(launch, values={**launch.values, **strides})
