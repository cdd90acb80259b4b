"""Swaps a small model's norms, and shows which config each call gets.

TRITON_INTERPRET=1 TILETUNE_URL=http://127.0.0.1:8000 python examples/swap_model.py

On an NPU or a GPU, leave out TRITON_INTERPRET. Run it again after `tiletune tune --demand`; without a
device, add TILETUNE_ALLOW_ESTIMATES=1.
"""

import torch

import tiletune.nn
import tiletune.runtime
from tiletune.kernels.devices import current_device

device = current_device()
layers = torch.nn.RMSNorm(1024), torch.nn.Linear(1024, 256), torch.nn.LayerNorm(256)
model = torch.nn.Sequential(*layers).to(device)
x = torch.randn(512, 1024, device=device)

with torch.no_grad():
    expected = model(x)
    print("Swapped:", tiletune.nn.swap_norms(model))
    model(x)  # So that warmup knows the model's workloads.
    tiletune.runtime.warmup()
    tiletune.runtime.freeze()
    with tiletune.runtime.trace() as calls:
        y = model(x)

print(*calls, sep="\n")
print(f"Largest difference from PyTorch: {(y - expected).abs().max():.1e}")
