"""One recorded call of a public function, repeated on other tensors of the same layout."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from operator import itemgetter
from typing import Any

import torch
from torch import Tensor

from .calling import Run
from .direct_launch import is_direct, launcher_arguments, stream_getter, tested_convention
from .launch import Launch


@dataclass(frozen=True)
class _Slot:
    """Stands for a tensor while a launch is bound: its place among a call's tensors."""

    index: int


@dataclass(frozen=True, slots=True)
class _Direct:
    launchers: Sequence[tuple[Callable[..., object], Callable[[list[Any]], Any]]]
    """Each with what picks its arguments from the tensors, the constants and, last, the stream."""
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
        by_address = {one.data_ptr(): one for one in results if one is not None}
        self._allocators: list[Callable[[], Tensor]] = []
        self._retyped: list[tuple[int, torch.dtype, torch.Size]] = []
        places = {}
        for name in (*plan.outputs, *plan.workspaces):
            flat = run.tensors[name]
            public = by_address.get(flat.data_ptr(), flat)
            place = self._slots[name] = places[flat.data_ptr()] = given + len(self._allocators)
            if public.dtype != flat.dtype:
                self._retyped.append((place, public.dtype, public.shape))
                public = flat
            # PyTorch parses separate sizes, and no keywords, in half the time.
            sizes: Any = public.shape or [()]
            self._allocators.append(partial(flat.new_empty(0).new_empty, *sizes))

        # Constants follow the tensors, so that one `itemgetter` picks a launch's arguments or the results.
        self._first_constant = given + len(self._allocators)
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

    def run(self, tensors: list[Any]) -> Any:
        for allocate in self._allocators:
            tensors.append(allocate())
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
        for place, dtype, shape in self._retyped:
            tensors[place] = tensors[place].view(dtype).view(shape).detach()
        return self._pick_result(tensors)

    def _through_triton(self, tensors: list[Any]) -> list[Any]:
        named = {name: tensors[place] for name, place in self._slots.items()}
        return [launch.run(named, self._scalars) for launch in self._launches]

    def _prepare(self, kernels: list[Any]) -> _Direct | None:
        pairs = list(zip(self._launches, kernels, strict=True))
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
