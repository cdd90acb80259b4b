"""A program whose launchers work only after its start-up. It writes what it does to the file `diary`.

Importing it sets nothing up. Its arguments are the device, and steps that it takes before its calls.
"""

import os
import random
import signal
import sys
import threading
import time
from pathlib import Path

import torch
import torch_npu  # noqa: F401
import triton
import triton.language as tl

import tiletune

SETTINGS = {}


def start_up():
    SETTINGS["device"] = object()


def write(line):
    with Path("diary").open("a") as diary:
        diary.write(f"{line}\n")


@triton.jit
def scale_kernel(X, Y, M, N: tl.constexpr, BT: tl.constexpr):
    rows = tl.program_id(0) * BT + tl.arange(0, BT)[:, None]
    places = rows * N + tl.arange(0, N)[None, :]
    tl.store(Y + places, tl.load(X + places, rows < M) * 2, rows < M)


def scaled(x, BT):
    assert SETTINGS, "call start_up() first"
    y = torch.empty_like(x)
    scale_kernel[(triton.cdiv(len(x), BT),)](x, y, len(x), x.shape[1], BT)
    return y


@tiletune.tunable({"BT": (2, 4)})
def early(x, *, BT=8):
    return scaled(x, BT)


@tiletune.tunable({"BT": (2, 4)})
def late(x, *, BT=8):
    return scaled(x, BT)


@tiletune.tunable({"BT": (2, 4)})
def threaded(x, *, BT=8):
    return scaled(x, BT)


def main(device, *steps):
    is_again = Path("diary").exists()
    write("started")
    print("the program's own output")
    if is_again and "once" in steps:
        sys.exit("the output folder exists")
    if is_again and "hangs" in steps:
        time.sleep(600)
    start_up()
    random.seed(0)
    torch.manual_seed(0)
    x = torch.randn(8, 16, device=device)
    signal.alarm(500)
    torch.set_default_dtype(torch.bfloat16)
    with torch.inference_mode(), torch.autocast("cpu"):
        early(x.clone())
    state = torch.rand(1).item(), random.random(), torch.is_grad_enabled(), torch.get_default_dtype()
    write((*state, signal.alarm(0) > 0, os.environ.get("TRITON_CACHE_DIR", "").count("/triton/")))
    late(x)
    thread = threading.Thread(target=threaded, args=(x,))
    thread.start()
    thread.join()
    write("ended")


if __name__ == "__main__":
    main(*sys.argv[1:])
