"""Time our kernels beside their peers, on the NPU or GPU of this host.

    python benchmarks/kernels.py [--backend msprof|cuda] [--shape MxN]... [--trials N] [--json]

Each workload is tuned first, in a throwaway database. The aim, where 64 MB or more is moved, is 85% of a
plain copy's bandwidth and no peer faster; the exit status is 1 if it is missed.
"""

import argparse
import importlib.util
import json
import sys
import tempfile
from typing import Any

import published_kernels as published
from peer_plugin import OPERATORS, PEERS

from tiletune.backends.base import VENDOR, Backend, Subject
from tiletune.backends.selection import open_backend
from tiletune.core.catalogue import load_plugins
from tiletune.core.config import Config
from tiletune.core.errors import HostError, TiletuneError
from tiletune.core.results import Measurement
from tiletune.core.workload import Workload
from tiletune.kernels.operator import load_operator
from tiletune.store import Store, open_store
from tiletune.tuner.budget import Budget
from tiletune.tuner.tune import tune

SHAPES = ("4096x1024", "16384x1024", "8192x4096", "4096x7168")
LARGE_BYTES = 64e6
COPY_SHARE = 0.85


def mindspeed_config(workload: Workload, default: Config) -> Config:
    """Our whole-row kernel under MindSpeed-Ops' rule: its tile, warps and stages, and a program per core."""
    rows, columns = published.mindspeed_tile(workload.width)
    warps, stages = published.mindspeed_warps_and_stages(workload.width)
    return default.replace(
        variant="whole_row", BT=rows, BLOCK_N=columns, grid_multiple=1, num_warps=warps, num_stages=stages
    )


def compare(workload: Workload, backend: Backend, store: Store, trials: int, repeats: int) -> dict[str, Any]:
    operator = load_operator(workload.op)
    champion = tune(workload, backend, store, Budget(trials)).champion
    subjects: dict[str, Subject] = {
        "champion": champion.config,
        "default": champion.default_config,
        "mindspeed_rule": mindspeed_config(workload, champion.default_config),
        "vendor": VENDOR,
    }
    times: dict[str, Measurement] = dict(
        zip(subjects, backend.measure(workload, list(subjects.values()), repeats), strict=True)
    )
    for peer in PEERS:
        available = peer != "liger" or importlib.util.find_spec("liger_kernel")
        if peer == "copy" or (backend.name == "cuda" and available):
            stand_in = Workload.create(
                "peer", workload.dtype, workload.shape, {"peer": peer, "of": workload.op}
            )
            (times[peer],) = backend.measure(stand_in, [VENDOR], repeats)
    ours, copy, moved = times["champion"].time_us, times["copy"].time_us, operator.min_bytes(workload)
    copied = 2 * operator.inputs(workload)["x"].nbytes
    share = round(moved / ours / (copied / copy), 3) if ours and copy else None
    peers = [times[name].time_us for name in times if name not in ("champion", "default", "copy")]
    fastest = ours is not None and all(ours <= time for time in peers if time)
    return {
        **workload.to_json(),
        "chip": backend.chip.name,
        "source": backend.source,
        "config": dict(champion.config),
        "time_us": {name: measured.time_us for name, measured in times.items()},
        "not_timed": {
            name: str(measured.rejection) for name, measured in times.items() if measured.rejection
        },
        "share_of_copy_bandwidth": share,
        "meets_aim": None if moved < LARGE_BYTES else fastest and (share or 0) >= COPY_SHARE,
    }


def run(arguments: argparse.Namespace) -> list[dict[str, Any]]:
    load_plugins(["peer_plugin"])
    results = []
    with (
        open_backend(arguments.backend, device=arguments.device) as backend,
        tempfile.TemporaryDirectory() as folder,
        open_store(f"sqlite:///{folder}/tiletune.db") as store,
    ):
        if backend.source == "estimate":
            raise HostError("this host has no NPU or GPU, and this benchmark reports measurements only")
        for op in arguments.op or OPERATORS:
            for shape in arguments.shape or SHAPES:
                workload = Workload.create(op, arguments.dtype, shape)
                results.append(
                    result := compare(workload, backend, store, arguments.trials, arguments.repeats)
                )
                times = ", ".join(f"{name} {time:.1f}" for name, time in result["time_us"].items() if time)
                print(
                    f"{workload} on {backend.chip.name} ({backend.source}), us: {times}; "
                    f"share of the copy's bandwidth: {result['share_of_copy_bandwidth']}",
                    file=sys.stderr if arguments.json else sys.stdout,
                    flush=True,
                )
    return results


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--backend", default="auto", choices=("auto", "msprof", "cuda"))
    parser.add_argument("--device", default=0, type=int)
    parser.add_argument("--op", action="append", choices=OPERATORS)
    parser.add_argument("--shape", action="append")
    parser.add_argument("--dtype", default="fp16")
    parser.add_argument("--trials", default=30, type=int)
    parser.add_argument("--repeats", default=5, type=int)
    parser.add_argument("--json", action="store_true")
    arguments = parser.parse_args()
    # Liger imports a package named `kernels`, which this script must not stand in for.
    sys.path.append(sys.path.pop(0))
    try:
        results = run(arguments)
    except TiletuneError as error:
        sys.exit(f"error: {error}")
    if arguments.json:
        print(json.dumps(results, indent=1))
    sys.exit(any(result["meets_aim"] is False for result in results))


if __name__ == "__main__":
    main()
