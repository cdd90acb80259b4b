"""A stand-in for `torch_npu.profiler`. Like the real one, it prints its errors and raises none.

Behaviours: `fault` applies to the first `times` traces (all, by default). `lost_row` loses the first row
whose name begins with `kernel`, and `na_duration` and `wrong_block_dim` spoil all such rows. `no_file`,
`truncated` and `hang` strike when the trace stops, and so does `hang_above` so many rows. Below a warm-up of
`full_clock_from` launches, the first half of a trace takes twice as long. `host` is the host's name.
"""

import csv
import os
import re
import socket
import subprocess
import time
from enum import Enum
from itertools import takewhile
from pathlib import Path

from tests.support.standin import state
from tests.support.standin.device import Stream

ProfilerActivity = Enum("ProfilerActivity", "CPU NPU")


class ProfilerLevel:
    Level0, Level1 = "Level0", "Level1"


class AiCMetrics:
    AiCoreNone, PipeUtilization = "ACL_AICORE_NONE", "ACL_AICORE_PIPE_UTILIZATION"


class _ExperimentalConfig:
    def __init__(self, profiler_level=ProfilerLevel.Level0, aic_metrics=AiCMetrics.AiCoreNone):
        self.is_detailed = (profiler_level, aic_metrics) == (ProfilerLevel.Level1, AiCMetrics.PipeUtilization)


def tensorboard_trace_handler(dir_name=None, worker_name=None):
    assert isinstance(dir_name, str), "torch_npu would write to the working folder instead"
    worker_name = worker_name or state.behaviour().get("host", socket.gethostname())
    return lambda launches: _write(Path(dir_name), worker_name, launches)


class profile:
    def __init__(self, *, activities=None, on_trace_ready=None, experimental_config=None):
        assert activities == [ProfilerActivity.NPU]
        assert experimental_config.is_detailed
        self._on_trace_ready = on_trace_ready

    def start(self):
        assert Stream.trace is None, "a trace is already running"
        Stream.trace, Stream.reports = [], True

    def stop(self):
        launches, Stream.trace = Stream.trace, None
        _print("WARNING", "Incorrect schedule: Stop profiler while current state is RECORD which may ...")
        self._on_trace_ready(launches)


def _print(level, text):
    print(f"[2026-01-01 00:00:00] [{level}] [4242] profiler.py: {text}")


def _write(folder, worker_name, launches):
    behaviour, history = state.behaviour(), state.folder() / "traces"
    fault = behaviour.get("fault") if len(state.entries(history)) < behaviour.get("times", 1 << 30) else None
    state.append(history, {"launches": launches, "mask": os.environ.get("ASCEND_RT_VISIBLE_DEVICES")})
    assert folder.resolve() == folder
    assert not folder.stat().st_mode & 0o022
    if fault == "hang" or len(launches) > behaviour.get("hang_above", 1 << 30):
        state.append(state.folder() / "pids", [os.getpid(), subprocess.Popen(["sleep", "600"]).pid])
        time.sleep(600)
    output = folder / f"{worker_name}_4242_20260101000000000_ascend_pt" / "ASCEND_PROFILER_OUTPUT"
    if re.search(r"[^A-Za-z0-9\u4e00-\u9fa5\s./_~-]", str(output)):
        _print("ERROR", f"Invalid input path: {output}")
        return
    output.mkdir(parents=True)
    if fault == "no_file":
        _print("ERROR", "Failed to export CANN Profiling data. Error msg: 'msprof' command not found!")
        return
    warm_up = len([*takewhile(lambda one: one["name"] == launches[0]["name"], launches)])
    slow = (len(launches) + warm_up) // 2 if warm_up < behaviour.get("full_clock_from", 0) else 0
    rows = [_row(index, one, 2 if index < slow else 1) for index, one in enumerate(launches)]
    victims = [row for row in rows[warm_up:] if row["Name"].startswith(behaviour.get("kernel", ""))]
    if fault == "lost_row" and victims:
        rows.remove(victims[0])
    for row in victims:
        row |= {"na_duration": {"Duration(us)": "N/A"}, "wrong_block_dim": {"Block Dim": 999}}.get(fault, {})
    path = output / "kernel_details.csv"
    with path.open("w", newline="") as file:
        writer = csv.DictWriter(file, rows[0])
        writer.writeheader()
        # The parser joins the slices of a long profile in no particular order.
        writer.writerows(rows[len(rows) // 2 :] + rows[: len(rows) // 2])
    if fault == "truncated":
        os.truncate(path, path.stat().st_size - 150)


def _row(index, launch, slowdown):
    cube = ("mac", "scalar", "mte1", "mte2", "fixpipe")
    vector = {"vec": 0.3, "scalar": 0.1, "mte2": 0.9, "mte3": 0.3}
    time_us = launch["us"] * slowdown
    return {
        "Device_id": launch["on"],
        "Model ID": 4294967295,
        "Task ID": index,
        "Stream ID": 2,
        "Name": launch["name"][-49:],
        "Type": launch["name"][-49:],
        "OP State": "static",
        "Accelerator Core": "AI_VECTOR_CORE",
        "Start Time(us)": f"{1767225600000000 + 500 * index}.125\t",
        "Duration(us)": f"{time_us:.3f}",
        "Wait Time(us)": "400.000000",
        "Block Dim": launch["grid"],
        "Mix Block Dim": 0,
        "HF32 Eligible": "NO",
        **{
            f"{side} {column}": cell
            for side in ("Input", "Output")
            for column, cell in (
                ("Shapes", '"12,32;32"'),
                ("Data Types", "FLOAT;FLOAT"),
                ("Formats", "ND;ND"),
            )
        },
        "Context ID": "N/A",
        "aicore_time(us)": 0.0,
        "aic_total_cycles": 0,
        **{f"aic_{pipe}_{unit}": 0.0 for pipe in cube for unit in ("time(us)", "ratio")},
        "aic_icache_miss_rate": 0.0,
        "aiv_time(us)": time_us,
        "aiv_total_cycles": int(1800 * time_us),
        **{
            f"aiv_{pipe}_{unit}": round(value, 3)
            for pipe, busy in vector.items()
            for unit, value in (("time(us)", busy * time_us), ("ratio", busy))
        },
        "aiv_icache_miss_rate": 0.002,
        "cube_utilization(%)": "0.000",
    }
