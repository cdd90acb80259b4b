"""The tensors that a run reaches past its arguments: through an object, a closure or a global."""

import re
from collections.abc import Iterable, Iterator
from typing import Any

import torch
from torch.overrides import TorchFunctionMode, _get_current_function_mode_stack

_IN_PLACE = re.compile(r"[a-z]\w*[a-z\d]_|__setitem__|__i(add|sub|mul|truediv|floordiv|and|or|xor)__")


class OutsideTensors(TorchFunctionMode):
    """Saves each storage that the run uses and has not made. Recording a launch uses all of its tensors."""

    def __init__(self, arguments: Iterable[torch.Tensor], in_place_only: bool = False) -> None:
        """With `in_place_only`, it saves only what PyTorch's operators write to."""
        super().__init__()
        self._in_place_only = in_place_only
        self._known = {one.untyped_storage()._cdata for one in arguments}
        self._saved: list[tuple[torch.Tensor, torch.Tensor, torch.dtype]] = []

    @staticmethod
    def is_active() -> bool:
        modes = _get_current_function_mode_stack()  # type: ignore[no-untyped-call]
        return any(isinstance(one, OutsideTensors) for one in modes)

    def __torch_function__(self, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        used = [*args, *(kwargs or {}).values()]
        if self._in_place_only:
            writes = _IN_PLACE.fullmatch(getattr(function, "__name__", ""))
            used = [args[:1] if writes else None, (kwargs or {}).get("out")]
        for tensor in _dense_in(used):
            if (storage := tensor.untyped_storage())._cdata not in self._known:
                self._known.add(storage._cdata)
                block = torch.empty(0, dtype=torch.uint8, device=storage.device).set_(storage)
                self._saved.append((block, block.to("cpu", copy=True), tensor.dtype))
        made = function(*args, **(kwargs or {}))
        # A view of a tensor that was not saved is no new tensor.
        given = {one.untyped_storage()._cdata for one in _dense_in(args)} if self._in_place_only else set()
        self._known |= {one.untyped_storage()._cdata for one in _dense_in([made])} - given
        return made

    def changed(self) -> Iterator[torch.Tensor]:
        """In the order of their first use, each as elements of its tensor's dtype."""
        for block, before, dtype in self._saved:
            if not torch.equal(after := block.to("cpu", copy=True), before):
                yield after[: len(after) - len(after) % dtype.itemsize].view(dtype)

    def forget_unchanged(self) -> None:
        self._saved = [one for one in self._saved if not torch.equal(one[0].cpu(), one[1])]

    def close(self) -> None:
        """Restores them, or one config's right values would stand in for those that the next leaves out."""
        for block, before, _ in self._saved:
            # What is only read may be mapped from a file.
            if not torch.equal(block.cpu(), before):
                block.copy_(before)


def _dense_in(values: Iterable[Any]) -> Iterator[torch.Tensor]:
    for value in values:
        if isinstance(value, tuple | list):
            yield from _dense_in(value)
        elif type(value) in (torch.Tensor, torch.nn.Parameter):
            yield from [value] if value.layout == torch.strided and not value.is_meta else []
