"""The inputs of one run of a decorated function, and the slightly different ones that show its rounding."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any

import torch

from ...core.workload import Workload
from ..calls.examples import Example, Values, torch_dtype
from ..calls.views import views_in
from ..loading import call_of
from ..running import fresh_storages

HALVES = (torch.float16, torch.bfloat16)


@dataclass(frozen=True)
class Inputs:
    example: Example
    storages: Mapping[int, torch.Tensor]
    """The bytes of each, on the CPU."""
    poison: int

    @classmethod
    def drawn(cls, workload: Workload, seed: int, values: Values, poison: int) -> "Inputs":
        function, example = call_of(workload, seed)
        storages = fresh_storages(function, example, seed, values)
        return cls(example, storages, poison)

    def elements(self, place: int, block: torch.Tensor | None = None) -> torch.Tensor:
        """A storage, or another `block` of its bytes, in its tensor's dtype."""
        block = self.storages[place] if block is None else block
        dtype = torch_dtype(self.example.first_views[place]["tensor"])
        return block[: len(block) - len(block) % dtype.itemsize].view(dtype)

    def holding(self, elements: Mapping[int, torch.Tensor]) -> "Inputs":
        blocks = {place: values.view(torch.uint8) for place, values in elements.items()}
        return replace(self, storages={**self.storages, **blocks})

    def given(self, name: str, value: int) -> "Inputs":
        """With another value for a scalar argument."""
        call = {**self.example.call, "arguments": {**self.example.call["arguments"], name: value}}
        return replace(self, example=replace(self.example, call=call))

    def plain_storages(self) -> Iterator[tuple[int, torch.Tensor]]:
        """The elements of those that no tensor reads in another dtype."""
        views = list(views_in(self.example.call["arguments"]))
        for place, block in self.storages.items():
            if len(block) and len({view["tensor"] for view in views if view["storage"] == place}) == 1:
                yield place, self.elements(place)

    def floats(self) -> dict[int, torch.Tensor]:
        """Of 16 bits or more."""
        found = self.plain_storages()
        return {place: one for place, one in found if one.is_floating_point() and one.element_size() > 1}

    def nudged(self, step: float) -> tuple["Inputs", "Inputs"]:
        """Each float is moved at random by about `step` of itself, and then as far the other way."""
        generator, up, down = torch.Generator().manual_seed(0), {}, {}
        for place, values in self.floats().items():
            if torch.equal(values, values.round()):  # They may be indexes.
                continue
            signs = torch.randint(2, values.shape, generator=generator, dtype=torch.int8) * 2 - 1
            # Away from 0, the step is one that the dtype can also take towards 0.
            move = (values * (1 + step) - values).nan_to_num(0.0, 0.0, 0.0) * signs
            up[place], down[place] = values + move, values - move
        return self.holding(up), self.holding(down)

    def widened(self) -> "Inputs | None":
        """With fp32 copies of the 16-bit floats, if there are any."""
        wide = {place: values.float() for place, values in self.floats().items() if values.dtype in HALVES}

        def described(value: Any) -> Any:
            if isinstance(value, list):
                return [described(item) for item in value]
            if not isinstance(value, dict):
                return value
            if "tensor" in value and value.get("storage") in wide:
                return value | {"tensor": "fp32", "offset": 2 * value["offset"]}
            return {name: described(item) for name, item in value.items()}

        example = replace(self.example, call=described(self.example.call))
        return replace(self, example=example).holding(wide) if wide else None
