"""A script with no main guard, whose launches have each fault that `check --run` reports."""

import os
import signal
import subprocess
import sys

import torch
import triton
import triton.language as tl
from triton.language.extra.cann import extension


@triton.jit
def scale(X, Y, M, N: tl.constexpr, BT: tl.constexpr, POWER: tl.constexpr = 2):
    columns = tl.arange(0, N)[None, :]
    for first in range(tl.program_id(0) * BT, M, tl.num_programs(0) * BT):
        rows = first + tl.arange(0, BT)[:, None]
        x = tl.load(X + rows * N + columns, rows < M)
        tl.store(Y + rows * N + columns, x * POWER, rows < M)


@triton.jit
def gather(X, INDEX, Y):
    index = extension.extract_slice(tl.load(INDEX + tl.arange(0, 32)), [0], [16], [1])
    tl.store(Y + tl.arange(0, 16), tl.load(X + index))


@triton.jit
def mistaken(X):
    tl.store(X, tl.arange(0, 4) + tl.arange(0, 8))  # the mistake


x = torch.ones(3, 1024, device="npu")
y = torch.zeros_like(x)
if sys.argv[1:] == ["child"]:
    scale[1,](x, y, 3, 1024, 64)  # overflows
    os.kill(os.getpid(), signal.SIGKILL)

print("the program's own output")
for rows in (2, 3):
    scale[rows,](x, y, rows, 1024, 2)  # fits
print("the kernel ran:", bool(y.all()), flush=True)

configs = [triton.Config({"BT": 2}, num_warps=warps) for warps in (2, 8)]
triton.autotune(configs, key=["M"])(scale)[1,](x, y, 3, 1024)  # tuned
mistaken[1,](x)  # does not compile
if os.fork() == 0:
    gather[1,](x, torch.arange(32).npu(), y)  # scalar
    os._exit(0)
os.wait()
subprocess.run([sys.executable, __file__, "child"], env={"PATH": os.environ["PATH"]}, check=True)
