"""Poisoned memory with margins, which shows an output that a kernel missed or overran."""

import torch

from .watch import is_watching

# Each round has new inputs and another poison, which catches stores that are only sometimes lost.
POISON_BYTES = (0xFF, 0x7F)
# A multiple of every chip's alignment, so that a guarded tensor compiles like a fresh one.
_GUARD_BYTES = 512

Margins = tuple[torch.Tensor, ...]


def guarded(size: int, poison: int, device: torch.device | str) -> tuple[torch.Tensor, Margins]:
    """Poisoned bytes, and the margins around them. All-ones bytes are NaN in every float type."""
    block = torch.full((size + 2 * _GUARD_BYTES,), poison, dtype=torch.uint8, device=device)
    inner = block[_GUARD_BYTES:-_GUARD_BYTES]
    if is_watching():  # The watch judges by a tensor's storage, so the margins must be no part of it.
        inner = block.new_empty(0).set_(block.untyped_storage()[_GUARD_BYTES : _GUARD_BYTES + size])
    return inner, (block[:_GUARD_BYTES], block[-_GUARD_BYTES:])


def is_overrun(margins: Margins, poison: int) -> bool:
    return any((margin.cpu() != poison).any() for margin in margins)
