"""What a call costs the host, from the public function down to a driver that does nothing.

    python benchmarks/dispatch.py [calls | decorators | prefill | lookups]

`calls` compares with a plain launcher of the same kernel, which allocates the results and calls
`kernel[grid](...)`, and checks nothing. Both sides leave out the C launcher and the device's runtime, and
allocate on the CPU.

`decorators` compares what `tunable` and `autotune` add to a call with what `triton.autotune` adds.

`prefill` makes the same two comparisons with each call at a row count that the process has not had before.

`lookups` compares `Dispatcher.lookup` alone with the cached path of `triton.autotune`, around a launch that
does nothing.

Exit status 1 if a target is missed.
"""

import argparse
import random
import subprocess
import sys
import tempfile
import time
import timeit
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import decorators
import null_driver
import torch
import triton
from null_driver import CHIP, SOURCE

from tiletune.core.kernel_hash import kernel_hash
from tiletune.core.snapshot import encode, write_atomically
from tiletune.core.target import Target, Toolchain, triton_version
from tiletune.runtime import Dispatcher, Workload, use

SIZES = (10, 100_000)
MOST = 1 / 3
MOST_AT_NEW_ROWS = 1.0
PREFILL_WIDTH, PREFILL_ROWS, PREFILL_ROUND = 64, 12_000, 200
"""Rows are short, since the CPU's allocator would otherwise take most of the time on both sides."""
MOST_FOR_A_FUNCTION, MOST_FOR_A_MODULE = 0.5, 0.75
ROUNDS = 25
DECODE_SHAPE = (8, 1, 4096)
ROW_COUNTS = (1, 8, 64, 512, 4096)


def snapshot(champions: int, revision: str = "1") -> bytes:
    target = Target(CHIP.name, Toolchain(triton_version() or "unknown"), kernel_hash("rms_norm")).to_json()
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
            "source": SOURCE,
            "config": {"variant": "whole_row", "BT": 1 + step, "BLOCK_N": width, **common},
            "time_us": 10.0,
            "min_rows": ROW_COUNTS[step],
            "max_rows": 2 * ROW_COUNTS[step],
        }

    return encode(CHIP.name, revision, map(champion, range(champions)))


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
        # One reading ends a step and starts the next. A pause between two readings would be missed.
        now = time.process_time()
        longest, last = max(longest, now - last), now
    return longest * 1e3


def third_party_imports() -> list[str]:
    script = (
        "import sys; before = set(sys.modules); import tiletune.runtime;"
        "print(*{name.partition('.')[0] for name in set(sys.modules) - before} - sys.stdlib_module_names)"
    )
    names = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout
    return [name for name in names.split() if name != "tiletune"]


def best_ns(subjects: dict[str, Callable[[], object]], calls: int, rounds: int) -> dict[str, float]:
    """CPU time, interleaved, and the least of each, so that a busy host slows all subjects alike."""
    timers = [timeit.Timer(subject, timer=time.thread_time) for subject in subjects.values()]
    readings = [[timer.timeit(calls) for timer in timers] for _ in range(rounds)]
    return dict(zip(subjects, (min(one) / calls * 1e9 for one in zip(*readings, strict=True)), strict=True))


def plain_launcher(x: torch.Tensor, gamma: torch.Tensor) -> "partial[object]":
    """As one writes it by hand. Its source is made from the kernel's parameters, so that it follows them."""
    from tiletune.kernels.calling import served_plan, workload_of
    from tiletune.kernels.devices import chip_of

    workload = workload_of("rms_norm", "fp16", x.numel() // len(gamma), len(gamma))
    (launch,) = served_plan(workload, None, chip_of(x.device)).launches
    spelt = {name: repr(value) for name, value in launch.values.items()}
    spelt |= {f"{name}_ptr": name for name in ("gamma", "y", "rstd")}
    spelt |= {"x_ptr": "rows", "x_stride": "rows.stride(0)", "M": "M", "N": "N", "eps": "eps"}
    arguments = [spelt.get(name, "None") for name in launch.kernel.arg_names]
    arguments += [f"{name}={value!r}" for name, value in launch.options.items()]
    source = f"""
def rms_norm(x, gamma, eps=1e-6):
    rows = x.view(-1, x.shape[-1])
    M, N = rows.shape
    y = torch.empty_like(x)
    rstd = torch.empty(M, dtype=torch.float32, device=x.device)
    kernel[(min(M, {launch.grid}),)]({", ".join(arguments)})
    return y, rstd
"""
    names = {"torch": torch, "kernel": launch.kernel}
    exec(source, names)
    return partial(names["rms_norm"], x, gamma)


class LlamaRMSNorm(torch.nn.Module):
    """A class of another library, which `swap_norms` knows by what it computes."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.weight, self.variance_epsilon = torch.nn.Parameter(torch.ones(width)), 1e-6

    def forward(self, hidden_states: torch.Tensor) -> torch.Tensor:
        x = hidden_states.float()
        rstd = (x.square().mean(-1, keepdim=True) + self.variance_epsilon).rsqrt()
        return self.weight * (x * rstd).to(hidden_states.dtype)


@torch.no_grad()
def whole_calls(folder: Path) -> bool:
    driver = null_driver.install()
    from tiletune import kernels, nn
    from tiletune.kernels.ops.rms_norm import rms_norm as unremembered

    (folder / "served.json").write_bytes(snapshot(SIZES[-1] // 10))
    dispatcher = use(Dispatcher(CHIP.name, snapshot=folder / "served.json"))
    x, width = torch.ones(DECODE_SHAPE).half(), DECODE_SHAPE[-1]
    gamma = torch.ones(width).half()
    modules = torch.nn.ModuleList([torch.nn.RMSNorm(width), LlamaRMSNorm(width), torch.nn.LayerNorm(width)])
    nn.swap_norms(modules.half())
    baseline = "plain launcher of rms_norm"
    subjects: dict[str, tuple[Callable[[], object], float | None]] = {
        baseline: (plain_launcher(x, gamma), None),
        "kernels.rms_norm": (partial(kernels.rms_norm, x, gamma), MOST_FOR_A_FUNCTION),
        "swapped torch.nn.RMSNorm": (partial(modules[0], x), MOST_FOR_A_MODULE),
        "swapped LlamaRMSNorm": (partial(modules[1], x), MOST_FOR_A_MODULE),
        "nn.functional.rms_norm": (partial(nn.functional.rms_norm, x, (width,), gamma), None),
        "rms_norm, with nothing remembered": (partial(unremembered, x, gamma), None),
        "kernels.add_rms_norm": (partial(kernels.add_rms_norm, x, x.clone(), gamma), None),
        "kernels.softmax": (partial(kernels.softmax, x), None),
        "swapped torch.nn.LayerNorm": (partial(modules[2], x), None),
    }
    for name, (subject, _) in subjects.items():
        driver.launches = 0
        for _ in range(4):
            subject()
        assert driver.launches == 4, f"{name} did not reach the driver once a call"
    times = best_ns({name: subject for name, (subject, _) in subjects.items()}, 200, 8 * ROUNDS)
    served = dispatcher.explain("rms_norm", "fp16", (x.numel() // width, width)).match
    print(
        f"Whole calls on fp16 {list(DECODE_SHAPE)}, Triton {triton.__version__}; rms_norm's config: {served}"
    )
    met = True
    for name, (_, most) in subjects.items():
        ratio = times[name] / times[baseline]
        print(f"{name:<40}{times[name]:8.0f} ns{ratio:7.2f}" + (f"  (at most {most:.2f})" if most else ""))
        met &= most is None or ratio <= most
    return met


def decorated_calls(folder: Path) -> bool:
    met = True
    for size, group in decorators.subjects(folder).items():
        calls = {f"{name} {side}": call for name, pair in group.items() for side, call in enumerate(pair)}
        times = best_ns(calls, 1000, 4 * ROUNDS)
        added = {name: times[f"{name} 0"] - times[f"{name} 1"] for name in group}
        baseline, *ours = added.values()
        for name, nanoseconds in added.items():
            print(f"{f'{name}, {size}':<40}{nanoseconds:8.0f} ns{nanoseconds / baseline:7.2f}")
        met &= max(ours) <= decorators.MOST * baseline
    print(f"The target for ours is at most {decorators.MOST:.2f}")
    return met


def at_new_rows(subjects: dict[str, Callable[..., object]], calls: list[tuple[Any, ...]]) -> dict[str, Any]:
    """Each subject's nanoseconds a call, in its quickest round and over all. It gets each call once."""
    rounds: dict[str, list[float]] = {name: [] for name in subjects}
    for start in range(0, len(calls), PREFILL_ROUND):
        some = calls[start : start + PREFILL_ROUND]
        for name, subject in subjects.items():
            began = time.thread_time_ns()
            for arguments in some:
                subject(*arguments)
            rounds[name].append((time.thread_time_ns() - began) / len(some))
    return {name: torch.tensor([min(times), sum(times) / len(times)]) for name, times in rounds.items()}


def report(name: str, times: torch.Tensor, baseline: torch.Tensor) -> bool:
    least, mean = (times / baseline).tolist()
    print(f"{name:<54}{times[0]:8.0f} ns{least:7.2f}   over all calls{mean:6.2f}")
    return bool(least <= MOST_AT_NEW_ROWS)


@torch.no_grad()
def prefill(folder: Path) -> bool:
    driver = null_driver.install()
    from tiletune import kernels, nn

    counts = random.Random(0).sample(range(1, PREFILL_ROWS + 1), PREFILL_ROWS)
    x, gamma = torch.ones(PREFILL_ROWS, PREFILL_WIDTH).half(), torch.ones(PREFILL_WIDTH).half()
    config = {"variant": "whole_row", "BT": 32, "BLOCK_N": PREFILL_WIDTH, "grid_multiple": 1}
    config |= {"multibuffer": True, "num_warps": 4, "num_stages": 2}
    decorators.serve(folder / "prefill.json", {Workload.create("rms_norm", "fp16", x.shape): config}, True)
    modules = torch.nn.ModuleList([torch.nn.RMSNorm(PREFILL_WIDTH), LlamaRMSNorm(PREFILL_WIDTH)])
    nn.swap_norms(modules.half())
    plain, wide = plain_launcher(x, gamma).func, gamma.float()
    subjects: dict[str, Callable[..., object]] = {
        "plain launcher of rms_norm": lambda x: plain(x, gamma),
        "kernels.rms_norm": lambda x: kernels.rms_norm(x, gamma),
        "kernels.rms_norm, untuned": lambda x: kernels.rms_norm(x, wide),
        "swapped torch.nn.RMSNorm": modules[0],
        "swapped LlamaRMSNorm": modules[1],
    }
    times = at_new_rows(subjects, [(x[:count],) for count in counts])
    assert driver.launches == len(subjects) * len(counts), "a call did not reach the driver once"
    print(f"Each call at a new row count of 1..{PREFILL_ROWS}, Triton {triton.__version__}")
    results = [report(name, one, times["plain launcher of rms_norm"]) for name, one in times.items()]
    for size, (arguments, group) in decorators.prefill_subjects(folder).items():
        sides = {f"{name} {side}": call for name, pair in group.items() for side, call in enumerate(pair)}
        times = at_new_rows(sides, list(map(arguments, counts)))
        added = {name: times[f"{name} 0"] - times[f"{name} 1"] for name in group}
        results += [report(f"{name}, {size}", one, added[decorators.BASELINE]) for name, one in added.items()]
    print(f"The target for ours is at most {MOST_AT_NEW_ROWS:.2f}")
    return all(results)


def lookups(folder: Path) -> bool:
    baseline = "triton.autotune, cached"
    subjects = {baseline: autotuned_launch()}
    for size in SIZES:
        path = folder / f"{size}.json"
        path.write_bytes(snapshot(size))
        began = time.process_time()
        dispatcher = Dispatcher(CHIP.name, snapshot=path)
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
    times = best_ns(subjects, 5000, ROUNDS)
    for name, nanoseconds in times.items():
        print(f"{name:<40}{nanoseconds:8.0f} ns{nanoseconds / times[baseline]:7.2f}")
    print(f"Longest pause while {SIZES[-1]:,} are reloaded: {longest_pause_ms(dispatcher, path):.0f} ms")
    foreign = third_party_imports()
    print(f"Third-party packages that tiletune.runtime imports: {', '.join(foreign) or 'none'}")
    worst = max(value for name, value in times.items() if name != baseline) / times[baseline]
    print(f"Worst ratio: {worst:.2f}; the target is at most {MOST:.2f}")
    return worst <= MOST and not foreign


if __name__ == "__main__":
    parts = {"lookups": lookups, "calls": whole_calls, "decorators": decorated_calls, "prefill": prefill}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("part", nargs="?", choices=parts)
    chosen = parser.parse_args().part
    with tempfile.TemporaryDirectory() as scratch:
        results = [part(Path(scratch)) for name, part in parts.items() if chosen in (None, name)]
    sys.exit(not all(results))
