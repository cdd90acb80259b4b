"""Calls the launchers of `theirs` that its arguments name, or else all."""

import sys

import torch
import torch_npu  # noqa: F401
from theirs import norms
from theirs.norms import ladder

x = torch.randn(48, 64, device="npu")
plain = "unpacked literal constant keyword through_a_helper own_configs heuristic wrapped custom"
calls = {
    "ladder": ladder,
    **{name: getattr(norms, name) for name in plain.split()},
    "method": norms.Norm(),
    "autograd": lambda x: norms.Function.apply(x.requires_grad_()).backward(torch.ones_like(x)),
}
for name in sys.argv[1:] or calls:
    (calls.get(name) or getattr(norms, name))(x.clone())
