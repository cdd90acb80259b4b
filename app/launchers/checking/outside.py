"""The tensors that a run reaches past its arguments: through an object, a closure or a global."""

from collections.abc import Iterable, Iterator
from typing import Any

import torch
from torch.overrides import TorchFunctionMode


class OutsideTensors(TorchFunctionMode):
    """Saves each storage that the run uses and has not made. Recording a launch uses all of its tensors."""

    def __init__(self, arguments: Iterable[torch.Tensor]) -> None:
        super().__init__()
        self._known = {one.untyped_storage()._cdata for one in arguments}
        self._saved: list[tuple[torch.Tensor, torch.Tensor, torch.dtype]] = []

    def __torch_function__(self, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        for tensor in _dense_in([*args, *(kwargs or {}).values()]):
            if (storage := tensor.untyped_storage())._cdata not in self._known:
                self._known.add(storage._cdata)
                block = torch.empty(0, dtype=torch.uint8, device=storage.device).set_(storage)
                self._saved.append((block, block.to("cpu", copy=True), tensor.dtype))
        made = function(*args, **(kwargs or {}))
        self._known.update(one.untyped_storage()._cdata for one in _dense_in([made]))
        return made

    def changed(self) -> Iterator[torch.Tensor]:
        """In the order of their first use, each as elements of its tensor's dtype."""
        for block, before, dtype in self._saved:
            if not torch.equal(after := block.to("cpu", copy=True), before):
                yield after[: len(after) - len(after) % dtype.itemsize].view(dtype)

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
