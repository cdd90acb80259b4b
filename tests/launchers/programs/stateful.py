"""A program whose launchers work only after its start-up. It writes what it does to the file `diary`.

Importing it sets nothing up. Its arguments are the device, and words that change its course.
"""

import os
import random
import signal
import sys
import threading
import time
from pathlib import Path

import torch
import triton
import triton.language as tl

import tiletune

if "cuda:0" not in sys.argv:
    import torch_npu  # noqa: F401


def start_up():
    """Where no record of a call can see it."""
    sys.modules["started_up"] = sys


def write(line):
    with Path("diary").open("a") as diary:
        diary.write(f"{line}\n")


@triton.jit
def scale_kernel(X, ORDER, Y, M, N: tl.constexpr, BT: tl.constexpr):
    rows, columns = tl.program_id(0) * BT + tl.arange(0, BT)[:, None], tl.arange(0, N)[None, :]
    sources = rows if ORDER is None else tl.load(ORDER + rows, rows < M, 0)
    tl.store(Y + rows * N + columns, tl.load(X + sources * N + columns, rows < M) * 2, rows < M)


def scaled(x, BT, order=None):
    assert "started_up" in sys.modules, "call start_up() first"
    y = torch.empty(x.shape, device=x.device)
    scale_kernel[(triton.cdiv(len(x), BT),)](x, order, y, len(x), x.shape[1], BT)
    return y


@tiletune.tunable({"BT": (2, 4)}, inputs=lambda workload: torch.randn(workload.shape))
def early(x, *, BT=8):
    return scaled(x, BT)


@tiletune.tunable({"BT": (2, 4)})
def late(x, order, *, BT=8):
    return scaled(x, BT, order)


@tiletune.tunable({"BT": (2, 4)})
def in_backward(x, *, BT=8):
    return scaled(x, BT)


def main(device, *words):
    is_again = Path("diary").exists()
    write(f"started {os.getpid()}")
    print("the program's own output")
    if is_again and "once" in words:
        sys.exit("the output folder exists")
    if is_again and "hangs" in words:
        time.sleep(600)
    start_up()
    random.seed(0)
    torch.manual_seed(0)
    x = torch.randn(8, 16, device=device)
    capturing = [True]
    torch.cpu.is_current_stream_capturing = lambda: bool(capturing)
    early(x)
    write(f"captured {capturing.pop()}")
    signal.alarm(500)
    with torch.inference_mode():
        early(x.clone())
    draws = torch.rand(1).item(), random.random()
    write(f"state {draws} {torch.is_grad_enabled()} {signal.alarm(0) > 0} {'TUNER' in os.environ}")
    torch.set_default_dtype(torch.float16)
    late(x, torch.arange(8, device=device).flip(0))
    x.requires_grad_().register_hook(lambda gradient: in_backward(gradient).float())
    thread = threading.Thread(target=(x * 3).sum().backward)
    thread.start()
    thread.join()
    write("ended")


if __name__ == "__main__":
    main(*sys.argv[1:])
