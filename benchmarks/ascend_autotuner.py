"""For `tune_peers.py`: the best of the configs that triton-ascend 3.6 generates, beside our champions.

Its autotuner cannot change a launcher. Here its tiles are set where tiletune found them, so that grids
follow, and a size that is no knob is kept from it. Both sides get the same estimate and the same check.
"""

from collections.abc import Sequence
from contextlib import suppress
from statistics import geometric_mean
from types import SimpleNamespace
from typing import Any

import torch

from tiletune.backends.base import Backend
from tiletune.backends.selection import open_backend
from tiletune.cli.program_calls import calls_of_program
from tiletune.cli.program_flags import ProgramOptions
from tiletune.core.catalogue import find_spec
from tiletune.core.config import Config
from tiletune.core.errors import InputError
from tiletune.core.workload import Workload
from tiletune.launchers import planning
from tiletune.launchers.autotuning.ascend import generated
from tiletune.launchers.calls import call_cache
from tiletune.launchers.calls.examples import torch_dtype
from tiletune.launchers.found import FoundSpec
from tiletune.operators.protocol import tunable_of
from tiletune.operators.request import KernelRequest, Pointer
from tiletune.store import open_store


def generated_for(_: Workload, request: KernelRequest, tiles: Sequence[str]) -> list[dict[str, Any]]:
    """In the program, which has a stand-in for the device."""
    kernel = request.kernel()
    given = {
        name: torch.empty(1, dtype=torch_dtype(one.dtype))
        if isinstance(one, Pointer)
        else request.values()[name]
        for name, one in request.arguments.items()
        if name not in tiles
    }
    sizes = [name for name, one in given.items() if type(one) is int]
    tuner = SimpleNamespace(fn=kernel, arg_names=kernel.arg_names, hints={}, keys=sizes)
    with suppress(Exception):  # It does not understand every kernel.
        configs = generated(tuner, given, {"grid": lambda _: request.axes})
        return [one.kwargs for one in configs if one.kwargs.keys() >= set(tiles)]
    return []


def its_best(workload: Workload, backend: Backend) -> tuple[Config, float] | None:
    """Of the configs that it makes for the launcher's first launch."""
    spec, default = find_spec(workload.op), backend.default(workload)
    assert isinstance(spec, FoundSpec)
    request = tunable_of(workload.op).requests(workload, default, backend.chip)[0]
    knobs = {one.parameter: one.name for one in spec.knobs if one.role == "tile"}
    knobs |= {name.rpartition(".")[2]: name for some in spec.autotuned for name in some[0]}
    tiles = [name for name in knobs if name in request.constexprs]
    made = planning.ask(backend.chip, generated_for, workload, request, tiles) if tiles else []
    configs = [default.replace(**{knobs.get(name, name): one[name] for name in one}) for one in made]
    times = zip(configs, backend.estimate(workload, configs), strict=True)
    ranked = sorted(
        ((one, reading.time_us) for one, reading in times if reading.time_us), key=lambda one: one[1]
    )
    return next((one for one in ranked if backend.check(workload, [one[0]]) == [None]), None)


def compare_with_autotuner(program: str, chip: str, results: list[dict[str, Any]]) -> None:
    """At the fewest and the most rows at which each launcher's first call was tuned."""
    ratios, done = [], set()
    print("| Launcher | Rows | Ours, us | triton-ascend's best, us | Ratio | Its config |")
    print("|---|--:|--:|--:|--:|---|")
    with (
        call_cache.scratch(keeps_nothing=True),
        open_backend("offline", chip) as backend,
        open_store() as store,
        calls_of_program(ProgramOptions(program, (), {}, None), backend, store, None, False, False) as calls,
    ):
        for family in calls.families:
            call = family[0]
            ours = {one["shape"][0]: one["time_us"] for one in results if _is_of(one, call)}
            with suppress(InputError):
                if len(ours) < 3 or call.op in done or not calls.prepare(family).group:
                    continue
                done.add(call.op)
                for rows in (sorted(ours)[1], max(ours)):
                    if best := its_best(call.with_rows(rows), backend):
                        ratios.append(best[1] / ours[rows])
                        cells = call.op, rows, ours[rows], best[1], f"{ratios[-1]:.2f}", best[0].key
                        print(f"| {' | '.join(map(str, cells))} |", flush=True)
    slower = sum(one < 1 for one in ratios)
    print(f"Its estimate is {geometric_mean(ratios):.2f} times ours, and lower in {slower} of {len(ratios)}.")


def _is_of(result: dict[str, Any], call: Workload) -> bool:
    named = result["op"], result["dtype"], result["shape"][1], result["attrs"]
    return named == (call.op, call.dtype, call.width, dict(call.attrs))
