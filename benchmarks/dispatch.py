"""What a repeated `Dispatcher.lookup` costs, against the cached path of `triton.autotune`.

    python benchmarks/dispatch.py

The autotuner wraps a launch that does nothing, with two tensors and two sizes as its arguments, so only
its own bookkeeping is timed. Exit status 1 if a lookup costs more than a third of that.
"""

import subprocess
import sys
import tempfile
import time
import timeit
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import torch
import triton

from tiletune.core.chips import OFFLINE_CHIP
from tiletune.core.kernel_hash import kernel_hash
from tiletune.core.snapshot import encode, write_atomically
from tiletune.core.target import Target, Toolchain, triton_version
from tiletune.runtime import Dispatcher

SIZES = (10, 100_000)
MOST = 1 / 3
ROUNDS, CALLS = 25, 5000
ROW_COUNTS = (1, 8, 64, 512, 4096)


def snapshot(champions: int, revision: str = "1") -> bytes:
    target = Target(OFFLINE_CHIP, Toolchain(triton_version() or "unknown"), kernel_hash("rms_norm")).to_json()
    common = {"grid_multiple": 1, "multibuffer": True, "num_warps": 4, "num_stages": 2}

    def champion(index: int) -> dict[str, Any]:
        family, step = divmod(index, len(ROW_COUNTS))
        width = 1024 + 8 * (family // 2)
        return {
            "op": "rms_norm",
            "dtype": "fp16",
            "shape": [ROW_COUNTS[step], width],
            "attrs": {"param_dtype": "fp32"} if family % 2 else {},
            "target": target,
            "source": "msprof",
            "config": {"variant": "whole_row", "BT": 1 + step, "BLOCK_N": width, **common},
            "time_us": 10.0,
        }

    return encode(OFFLINE_CHIP, revision, map(champion, range(champions)))


def autotuned_launch() -> Callable[[], object]:
    def kernel(x: Any, y: Any, M: int, N: int, BT: int) -> None: ...

    class EmptyLaunch:
        arg_names = ("x", "y", "M", "N", "BT")
        fn = staticmethod(kernel)

        def run(self, *arguments: Any, **options: Any) -> None: ...

    configs = [triton.Config({"BT": rows}) for rows in (1, 2)]
    tuned = triton.autotune(configs, key=["M", "N"], do_bench=lambda *_, **__: [1.0] * 3)(EmptyLaunch())
    x = torch.empty(1)
    # `run` directly, which spares the autotuner the `kernel[grid]` that its users pay for.
    return partial(tuned.run, x, x, 64, 1024, grid=(1,), warmup=False)


def longest_pause_ms(dispatcher: Dispatcher, path: Path) -> float:
    """The process's CPU time between two lookups, while the background thread takes in a new snapshot."""
    write_atomically(path, snapshot(SIZES[-1], "2"))
    longest, last = 0.0, time.process_time()
    dispatcher.refresh(timeout=0)
    while dispatcher.revision != "2":
        dispatcher.lookup("rms_norm", "fp16", (64, 1024))
        longest, last = max(longest, time.process_time() - last), time.process_time()
    return longest * 1e3


def third_party_imports() -> list[str]:
    script = (
        "import sys; before = set(sys.modules); import tiletune.runtime;"
        "print(*{name.partition('.')[0] for name in set(sys.modules) - before} - sys.stdlib_module_names)"
    )
    names = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout
    return [name for name in names.split() if name != "tiletune"]


def main(folder: Path) -> int:
    baseline = "triton.autotune, cached"
    subjects = {baseline: autotuned_launch()}
    for size in SIZES:
        path = folder / f"{size}.json"
        path.write_bytes(snapshot(size))
        began = time.process_time()
        dispatcher = Dispatcher(OFFLINE_CHIP, snapshot=path)
        print(f"Loading {size:,} champions: {time.process_time() - began:.2f} s of CPU")
        lookup = partial(dispatcher.lookup, "rms_norm", "fp16")
        subjects |= {
            f"{size:,} champions, exact": partial(lookup, (64, 1024)),
            f"{size:,} champions, nearest": partial(lookup, (100, 1024)),
            f"{size:,} champions, with an attribute": partial(lookup, (64, 1024), param_dtype="fp32"),
            f"{size:,} champions, untuned": partial(lookup, (64, 1000)),
        }
    for name, subject in subjects.items():
        assert (subject() is None) == name.endswith(("untuned", "cached")), name
    # CPU time, interleaved, and the least of each, so that a busy host slows no subject more than another.
    timers = [timeit.Timer(subject, timer=time.thread_time) for subject in subjects.values()]
    rounds = [[timer.timeit(CALLS) for timer in timers] for _ in range(ROUNDS)]
    times = dict(zip(subjects, (min(one) / CALLS * 1e9 for one in zip(*rounds, strict=True)), strict=True))
    for name, nanoseconds in times.items():
        print(f"{name:<40}{nanoseconds:8.0f} ns{nanoseconds / times[baseline]:7.2f}")
    print(f"Longest pause while {SIZES[-1]:,} are reloaded: {longest_pause_ms(dispatcher, path):.0f} ms")
    foreign = third_party_imports()
    print(f"Third-party packages that tiletune.runtime imports: {', '.join(foreign) or 'none'}")
    worst = max(value for name, value in times.items() if name != baseline) / times[baseline]
    print(f"Worst ratio: {worst:.2f}; the target is at most {MOST:.2f}")
    return int(worst > MOST or bool(foreign))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        sys.exit(main(Path(scratch)))
