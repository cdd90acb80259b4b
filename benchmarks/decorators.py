"""What `tunable` and `autotune` add to a call, beside what `triton.autotune` adds to the same call.

This is the part `decorators` of `dispatch.py`. The launch does nothing, and its own cost is taken off every
figure. Each call is served a champion and is counted as demand. The question whether a graph is being
captured is left out, since only a device can answer it.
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
from tiletune.runtime import Dispatcher, trace, use

MOST = 0.5
ROWS, WIDTH = 8, 4096

Call = Callable[[], object]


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


def subjects(folder: Path) -> dict[str, dict[str, tuple[Call, Call]]]:
    """By the number of arguments and by decorator: the decorated call, and the same call undecorated."""
    null_driver.install()
    x, weight, stats = torch.ones(ROWS, WIDTH).half(), torch.ones(WIDTH).half(), torch.ones(ROWS)
    arguments: dict[Any, tuple[Any, ...]] = {
        short: (x, x.clone(), ROWS, WIDTH),
        long: (x, x.clone(), weight, None, x.clone(), stats, stats.clone(), WIDTH, WIDTH, ROWS, WIDTH, 1e-6),
    }
    configs = [triton.Config({"BT": rows}) for rows in (1, 2)]
    found: dict[str, dict[str, tuple[Call, Call]]] = {}
    for function, args in arguments.items():
        kernel, name = EmptyKernel(function), function.__name__
        theirs = triton.autotune(configs, ["M", "N"], do_bench=lambda *_, **__: [1.0] * 3)(kernel)
        ours = tiletune.autotune(configs, ["M", "N"], rows="M", name=f"{name}_kernel")(kernel)
        launcher = tiletune.tunable({"BT": (1, 2)}, rows="x", key="N")(function)
        unnarrowed = tiletune.tunable({"BT": (1, 2)}, rows="x", name=f"{name}_whole")(function)
        bare = partial(launch, kernel, *args)
        found[f"{len(args)} arguments"] = {
            "triton.autotune, cached": (partial(launch, theirs, *args), bare),
            "tiletune.autotune": (partial(launch, ours, *args), bare),
            "tiletune.tunable": (partial(unnarrowed, *args), partial(function, *args)),
            "tiletune.tunable with key": (partial(launcher, *args), partial(function, *args)),
        }
    calls = [call for group in found.values() for call, _ in group.values()]
    serve_champions(calls, folder / "decorated.json")
    return found


def serve_champions(calls: list[Call], path: Path) -> None:
    def choices() -> list[Any]:
        with trace() as made:
            for call in calls:
                call()
        return list(made)

    toolchain = Toolchain(triton_version() or "unknown")
    champions = [
        {
            **choice.workload.to_json(),
            "target": Target(CHIP.name, toolchain, kernel_hash(choice.workload.op)).to_json(),
            "source": SOURCE,
            "config": {"BT": 2},
            "time_us": 10.0,
        }
        for choice in choices()
    ]
    path.write_bytes(encode(CHIP.name, "1", champions))
    use(Dispatcher(CHIP.name, snapshot=path))
    assert [choice.config for choice in choices()] == [{"BT": 2}] * 6, "a call was not served its champion"
