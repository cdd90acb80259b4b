"""What `tunable` and `autotune` add to a call, beside what `triton.autotune` adds to the same call.

It serves the parts `decorators` and `prefill` of `dispatch.py`. The launch does nothing, and its own cost is
taken off every figure. Each call is served a champion and is counted as demand. The question whether a graph
is being captured is left out, since only a device can answer it.
"""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import null_driver
import torch
import triton
from null_driver import CHIP, SOURCE

import tiletune
from tiletune.core.kernel_hash import kernel_hash
from tiletune.core.snapshot import encode
from tiletune.core.target import Target, Toolchain, triton_version
from tiletune.runtime import Dispatcher, Workload, trace, use

MOST = 0.5
ROWS, MOST_ROWS, WIDTH = 8, 12_001, 4096
BASELINE = "triton.autotune, cached"

Call = Callable[[], object]
Pair = tuple[Callable[..., object], Callable[..., object]]


def short(x: Any, y: Any, M: int, N: int, *, BT: int = 1) -> None: ...


def long(
    x: Any, y: Any, weight: Any, bias: Any, z: Any, mean: Any, rstd: Any,
    x_stride: int, y_stride: int, M: int, N: int, eps: float, *, BT: int = 1,
) -> None: ...  # fmt: skip


class EmptyKernel:
    def __init__(self, function: Any) -> None:
        self.fn, self.arg_names = function, list(function.__code__.co_varnames)

    def __getitem__(self, grid: Any) -> Callable[..., None]:
        return lambda *args, **kwargs: self.run(*args, grid=grid, warmup=False, **kwargs)

    def run(self, *args: Any, **kwargs: Any) -> None: ...


def launch(kernel: Any, *args: Any) -> None:
    kernel[(1,)](*args)


SHORT = EmptyKernel(short)


def with_a_variable(x: Any, y: Any, M: int, N: int) -> None:
    BT = 1
    SHORT[(M // BT,)](x, y, M, N, BT=BT)


def with_a_setting(x: Any, y: Any, M: int, N: int) -> None:
    SHORT[(M,)](x, y, M, N, BT=1)


def arguments_by_rows(most: int) -> dict[Any, Callable[[int], tuple[Any, ...]]]:
    """By function. No tensor's memory is touched."""
    x, y, z = (torch.empty(most, WIDTH, dtype=torch.float16) for _ in range(3))
    weight, mean, rstd = torch.ones(WIDTH).half(), torch.ones(most), torch.ones(most)
    return {
        short: lambda m: (x[:m], y[:m], m, WIDTH),
        long: lambda m: (x[:m], y[:m], weight, None, z[:m], mean[:m], rstd[:m], WIDTH, WIDTH, m, WIDTH, 1e-6),
    }


def pairs(function: Any, tritons_key: list[str], suffix: str = "") -> dict[str, Pair]:
    """By decorator: the decorated function, and the same one undecorated."""
    configs, choices = [triton.Config({"BT": rows}) for rows in (1, 2)], {"BT": (1, 2)}
    kernel, name = EmptyKernel(function), function.__name__ + suffix
    theirs = triton.autotune(configs, tritons_key, do_bench=lambda *_, **__: [1.0] * 3)(kernel)
    ours = tiletune.autotune(configs, ["M", "N"], rows="M", name=f"{name}_kernel")(kernel)
    bare = partial(launch, kernel)
    found: dict[str, Pair] = {
        BASELINE: (partial(launch, theirs), bare),
        "tiletune.autotune": (partial(launch, ours), bare),
        "tiletune.tunable": (tiletune.tunable(choices, rows="x", name=f"{name}_whole")(function), function),
        "tiletune.tunable with key": (tiletune.tunable(choices, "x", key="N", name=name)(function), function),
    }
    for one in (with_a_variable, with_a_setting) if function is short else ():
        decorated = tiletune.tunable(choices, rows="x", name=one.__name__ + suffix)(one)
        found[f"tiletune.tunable {one.__name__.replace('_', ' ')}"] = decorated, one
    return found


def subjects(folder: Path) -> dict[str, dict[str, tuple[Call, Call]]]:
    """By the number of arguments and by decorator: the decorated call, and the same call undecorated."""
    null_driver.install()
    found: dict[str, dict[str, tuple[Call, Call]]] = {}
    for function, arguments in arguments_by_rows(ROWS).items():
        args, group = arguments(ROWS), pairs(function, ["M", "N"]).items()
        found[f"{len(args)} arguments"] = {
            name: (partial(a, *args), partial(b, *args)) for name, (a, b) in group
        }
    calls = [call for group in found.values() for name, (call, _) in group.items() if name != BASELINE]
    serve_champions(calls, folder / "decorated.json", False)
    return found


def prefill_subjects(folder: Path) -> dict[str, tuple[Callable[[int], tuple[Any, ...]], dict[str, Pair]]]:
    """With what makes the arguments for a row count. Triton's key lacks the rows, so that it never tunes."""
    found, calls = {}, list[Call]()
    for function, arguments in arguments_by_rows(MOST_ROWS).items():
        args, group = arguments(MOST_ROWS), pairs(function, ["N"], "_prefill")
        found[f"{len(args)} arguments"] = arguments, group
        calls += [partial(call, *args) for name, (call, _) in group.items() if name != BASELINE]
    serve_champions(calls, folder / "decorated_prefill.json", True)
    return found


def serve_champions(calls: list[Call], path: Path, whole_range: bool) -> None:
    def choices() -> list[Any]:
        with trace() as made:
            for call in calls:
                call()
        return list(made)

    serve(path, {choice.workload: {"BT": 2} for choice in choices()}, whole_range)
    assert [choice.config for choice in choices()] == [{"BT": 2}] * len(calls), "a champion was not served"


def serve(path: Path, configs: dict[Workload, Any], whole_range: bool) -> None:
    """With `whole_range`, each family has a champion at every power of four, and they cover all rows."""
    toolchain = Toolchain(triton_version() or "unknown")
    champions = [
        {
            **workload.with_rows(rows).to_json(),
            "target": Target(CHIP.name, toolchain, kernel_hash(workload.op)).to_json(),
            "source": SOURCE,
            "config": config,
            "time_us": 10.0,
            "min_rows": rows // 2 + 1,
            "max_rows": 2 * rows,
        }
        for workload, config in configs.items()
        for rows in ([4**power for power in range(8)] if whole_range else [workload.rows])
    ]
    path.write_bytes(encode(CHIP.name, "1", champions))
    use(Dispatcher(CHIP.name, snapshot=path))
