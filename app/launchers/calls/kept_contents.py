"""The part of a recorded call's contents that stays on the host after its command."""

import torch

from .examples import Example, torch_dtype
from .views import can_be_drawn, views_in


def lasting(example: Example) -> dict[int, torch.Tensor]:
    """The storages that cannot be drawn again, with zeros in the bytes that no tensor covers.

    The last column of a batch of prompts lies in a storage that holds all of them.
    """
    views = list(views_in(example.call["arguments"]))
    needed = {view["storage"] for view in views if not can_be_drawn(view["tensor"])} & example.contents.keys()
    covered = {place: torch.zeros_like(example.contents[place], dtype=torch.bool) for place in needed}
    for view in views:
        if view["storage"] in needed and all(view["shape"]):
            size = torch_dtype(view["tensor"]).itemsize
            axes = [
                (count, step * size)
                for count, step in zip(view["shape"], view["strides"], strict=True)
                if step
            ]
            shape, strides = zip(*axes, (size, 1), strict=True)
            covered[view["storage"]].as_strided(shape, strides, view["offset"]).fill_(True)
    return {place: example.contents[place] * mask for place, mask in covered.items()}
