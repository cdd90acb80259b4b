"""A call of a decorated function that can be made again: its description, and what its tensors held."""

import enum
import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

import torch

from ...core.calls import Call, extent_of
from ...core.errors import InputError, quoted
from ...core.host_memory import ensure_room
from ...core.values import TORCH_NAMES
from ...core.workload import Workload
from ..decorated import Arguments, Tuned
from .autograd_context import stand_in
from .describing import describe
from .views import Described, can_be_drawn, views_in

Values = Literal["normal", "positive", "recorded"]
"""What the float tensors hold. Some must be positive, such as a variance."""

COPIES = 6
"""Inputs, the baseline's results and a config's, each on the host and where the kernel runs."""


@dataclass(frozen=True)
class Example:
    call: Call
    contents: Mapping[int, torch.Tensor] = field(default_factory=dict)
    """The bytes of some storages, on the CPU."""
    objects: Sequence[object] = ()
    is_given: bool = False
    """Made by the user's `inputs`, whose values are never replaced."""
    guess_at: Workload | None = None
    """Its workload, if its sizes were guessed. The interpreter must try it before a device does."""

    @classmethod
    def of(cls, function: Tuned, arguments: Arguments, most_float_bytes: float = math.inf) -> "Example":
        """From real arguments. Floats past the limit are left to be drawn again."""
        description = describe(function, arguments)
        bare = cls(description.call, objects=description.objects)
        wanted = [
            place
            for place, view in bare.first_views.items()
            if sum(bare.sizes.values()) <= most_float_bytes or not can_be_drawn(view["tensor"])
        ]
        contents = {}
        for place in wanted:
            storage, start = description.storages[place]
            if storage.device.type != "meta":
                whole = torch.empty(0, dtype=torch.uint8, device=storage.device).set_(storage)
                contents[place] = whole[start : start + bare.sizes[place]].to("cpu", copy=True)
        return cls(description.call, contents, description.objects)

    @property
    def first_views(self) -> dict[int, Described]:
        """By storage."""
        return {view["storage"]: view for view in reversed(list(views_in(self.call["arguments"])))}

    @property
    def sizes(self) -> dict[int, int]:
        """The bytes of each storage, up to the last that a tensor covers."""
        sizes: dict[int, int] = {}
        for view in views_in(self.call["arguments"]):
            extent = extent_of(view["shape"], view["strides"])
            end = view["offset"] + extent * torch_dtype(view["tensor"]).itemsize
            sizes[view["storage"]] = max(end, sizes.get(view["storage"], 0))
        return sizes

    def name_of(self, storage: int) -> str:
        arguments = self.call["arguments"].items()
        return next(
            str(name) for name, one in arguments if any(v["storage"] == storage for v in views_in(one))
        )

    def ensure_complete(self) -> None:
        """Raises `InputError` unless the call can be made from what is here."""
        advice = "Give the decorator `inputs`, or run `tiletune tune --run` on this host"
        for place, view in self.first_views.items():
            if place not in self.contents and self.sizes[place] and not can_be_drawn(view["tensor"]):
                raise InputError(
                    f"{self.name_of(place)} is {view['tensor']} and may hold indexes or labels, "
                    f"which are never made up. {advice}"
                )
        ensure_room("it", COPIES * sum(self.sizes.values()))

    def storages(self, seed: int, values: Values = "normal") -> dict[int, torch.Tensor]:
        """The bytes of each, on the CPU. They may be shared, so copy them before a kernel sees them."""
        generator, found = torch.Generator().manual_seed(seed), {}
        for place, view in self.first_views.items():
            size, dtype = self.sizes[place], torch_dtype(view["tensor"])
            is_kept = self.is_given or values == "recorded" or not dtype.is_floating_point
            if is_kept and place in self.contents:
                found[place] = self.contents[place]
                continue
            drawn = torch.randn(-(-size // dtype.itemsize), generator=generator)
            if not dtype.is_floating_point:
                drawn = drawn.mul_(40).clamp_(-127, 127)
            elif values == "positive":
                drawn = drawn.abs_().add_(0.5)
            found[place] = drawn.to(dtype).view(torch.uint8)[:size]
        return found

    @property
    def context(self) -> Arguments:
        """The values that the function's closure and globals had."""
        return Example({"arguments": self.call.get("context", {})}).on_meta()

    def arguments(self, storage_for: Callable[[int, bool], torch.Tensor], device: str) -> Arguments:
        """`storage_for` takes a storage's number and whether it stays on the host, and gives its bytes."""
        blocks = {place: storage_for(place, "on_host" in view) for place, view in self.first_views.items()}

        def built(name: str, value: Any) -> Any:
            if not isinstance(value, dict):
                return value
            if "tensor" in value:
                view = view_of(blocks[value["storage"]], value)
                return view.detach().requires_grad_() if value.get("requires_grad") else view
            if "ctx" in value:
                return stand_in(value["ctx"], {key: built(key, one) for key, one in value["state"].items()})
            if "object" in value:
                if value["place"] >= len(self.objects):
                    raise InputError(
                        f"{name} is of type {quoted(value['object'])}, which cannot be described. Tune it "
                        "with `tiletune tune --run`, or give the decorator `inputs`"
                    )
                return self.objects[value["place"]]
            [(kind, content)] = value.items()
            builders: dict[str, Callable[[], object]] = {
                "rows": lambda: int(content),
                "float": lambda: float(content),
                "list": lambda: [built(name, item) for item in content],
                "tuple": lambda: tuple(built(name, item) for item in content),
                "dict": lambda: {key: built(key, item) for key, item in content.items()},
                "enum": lambda: _member(*content),
                "torch.dtype": lambda: torch_dtype(content.removeprefix("torch.")),
                "torch.device": lambda: torch.device(device),
                "triton.dtype": lambda: _triton_dtype(content),
            }
            return builders[kind]()

        return {name: built(name, value) for name, value in self.call["arguments"].items()}

    def on_meta(self) -> Arguments:
        """With shapes and strides, and no memory."""
        sizes = self.sizes
        return self.arguments(
            lambda place, _: torch.empty(sizes[place], dtype=torch.uint8, device="meta"), "meta"
        )


def view_of(block: torch.Tensor, view: Described) -> torch.Tensor:
    dtype = torch_dtype(view["tensor"])
    rest = block[view["offset"] :]
    elements = rest[: len(rest) - len(rest) % dtype.itemsize].view(dtype)
    return elements.as_strided(view["shape"], view["strides"])


def torch_dtype(name: str) -> torch.dtype:
    # Not `getattr`, which imports submodules of torch by name.
    dtype = vars(torch).get(TORCH_NAMES.get(name, name))
    if not isinstance(dtype, torch.dtype):
        raise InputError(f"{quoted(name)} is not a dtype")
    return dtype


def _triton_dtype(name: str) -> object:
    import triton.language as tl

    return tl.dtype(name)


def _member(module: str, enumeration: str, name: str) -> enum.Enum:
    """Of the enumerations that the user's code has loaded. A script has another module's name in each run."""
    named = [one for one in _subclasses(enum.Enum) if one.__qualname__ == enumeration]
    found = [one for one in named if one.__module__ == module] or named
    if not found or name not in found[-1].__members__:
        raise InputError(f"no enumeration that is loaded has {quoted(f'{enumeration}.{name}')}")
    return found[-1][name]


def _subclasses(kind: type[enum.Enum]) -> Iterator[type[enum.Enum]]:
    for one in kind.__subclasses__():
        yield from (one, *_subclasses(one))
