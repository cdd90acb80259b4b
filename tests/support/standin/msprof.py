"""A stand-in for `msprof op`. It runs the application, and keeps the real tool's rules and bad habits.

Behaviours: `fault` applies to the first `times` collections (all, by default), and within them to the
kernels whose name begins with `kernel` (all, by default). `full_clock_from` is the warm-up below which
the device is down-clocked, `names` is `numbered` or `mix`, and `stray` launches on another device too.
"""

import fcntl
import os
import re
import subprocess
import sys
import time
from collections import Counter
from pathlib import Path

from tests.support.standin import state, zygote

FLAGS = {"output", "kernel-name", "launch-count", "warm-up", "aic-metrics", "replay-mode"}
BASIC_INFO = (
    "Op Name,Op Type,Task Duration(us),Block Dim,Mix Block Dim,Device Id,Pid,Current Freq,Rated Freq,"
)
PIPES = "block_id,sub_block_id,aic_cube_ratio,aiv_mte3_ratio,aiv_vec_ratio,aiv_mte2_ratio,aiv_scalar_ratio,"
REFUSALS = {
    "no_msopprof": None,
    "unsupported_chip": "Device profiling is not supported on current chip",
}


def log(level, text):
    with Path("/proc/self/fd/1").open("a") as output:
        output.write(f"2026-01-01 00:00:00 [{level}]  {text}\n")


def refuse(text):
    log("ERROR", text)
    sys.exit(0)


def parse(words):
    flags = {}
    while words[0].startswith("-"):
        name, equals, value = words.pop(0).removeprefix("--").partition("=")
        if not equals or name not in FLAGS:
            refuse(f"argument --{name} is not supported")
        flags[name] = value
    if not 1 <= int(flags.get("launch-count", 1)) <= 5000 or not 0 <= int(flags.get("warm-up", 5)) <= 500:
        refuse("argument out of range")
    if not re.fullmatch(r"[\w*|]{0,1022}", flags.get("kernel-name", "")):
        refuse("invalid kernel name")
    output = Path(flags["output"])
    if output.resolve() != output or output.stat().st_mode & 0o022 or len(str(output)) >= 200:
        refuse("the output path has a soft link, is too long or can be written by others")
    return flags, " ".join(words).split(" ")


def run_application(command, launch_log):
    environment = {**os.environ, "STANDIN_LAUNCH_LOG": str(launch_log), "TASK_QUEUE_ENABLE": "0"}
    if command[0] == sys.executable:
        status = os.waitstatus_to_exitcode(zygote.run(os.environ["STANDIN_ZYGOTE"], command, environment))
    elif os.access(command[0], os.X_OK):
        status = subprocess.run(command, env=environment).returncode
    else:
        refuse(f"{command[0]} is not executable")
    if status == 0:
        log("INFO", "All task success")
        return
    log(
        "WARN",
        f"Child process killed by signal {-status}" if status < 0 else "Child process exited with status 256",
    )
    log("WARN", "Get profiling data failed")


def captured(launches, flags, behaviour):
    binaries = list(dict.fromkeys((one["name"], one["binary"]) for one in launches))
    for one in launches:
        if one["binary"] and behaviour.get("names") == "numbered":
            siblings = [binary for name, binary in binaries if name == one["name"]]
            one["name"] += f"_{siblings.index(one['binary'])}"
        elif one["binary"] and behaviour.get("names") == "mix":
            one["name"] += "_mix_aic"
    if behaviour.get("stray"):
        launches.insert(0, {"name": launches[0]["name"] + "_init", "grid": 1, "us": 77.0, "on": 7})
    prefixes = tuple(flags.get("kernel-name", "").split("|"))
    return [one for one in launches if one["name"].startswith(prefixes)][: int(flags.get("launch-count", 1))]


def write(root, launches, flags, behaviour, fault):
    victims = [one for one in launches if one["name"].startswith(behaviour.get("kernel", ""))]
    if fault == "lost_launch" and victims:
        launches = [one for one in launches if one is not victims[0]]
    if fault == "no_data" or not launches:
        refuse("No profiling data dumped")
    counts = Counter()
    for one in launches:
        one["index"] = counts[one["on"], one["name"]]
        counts[one["on"], one["name"]] += 1
    several_devices = len({one["on"] for one in launches}) > 1
    clock = 800 if int(flags.get("warm-up", 5)) < behaviour.get("full_clock_from", 0) else 1800
    failed = 0
    for stamp, one in enumerate(sorted(launches, key=lambda one: str(one["index"]))):
        harm = fault if any(one is victim for victim in victims) else None
        folder, suffix = root, ""
        if len(launches) > 1:
            folder = (
                root / (f"device{one['on']}" if several_devices else "") / one["name"] / str(one["index"])
            )
            suffix = f"_20260101000000{stamp:03}"
        folder.mkdir(parents=True, exist_ok=True)
        if one["index"] > 999 or harm == "no_file" or (harm == "unparsed_launch" and one is victims[0]):
            failed += 1
            continue
        if harm == "failed_replay":
            log("WARN", f"Kernel run on device {one['on']} No. 1 time failed")
        duration = {"na_duration": "NA", "zero_duration": "0.000000", "failed_replay": "0.020000"}.get(
            harm, one["us"]
        )
        grid = one["grid"] + (harm == "wrong_block_dim")
        clocks = "NA,NA" if harm == "na_clock" else f"{clock},1800"
        row = f"{one['name']},vector,{duration},{grid},NA,{one['on']},4242,{clocks},\n"
        if harm == "truncated":
            row = row[: row.index(",vector,") + 9]
        (folder / f"OpBasicInfo{suffix}.csv").write_text(f"{BASIC_INFO}\n{row}")
        if flags.get("aic-metrics", "Default") != "BasicInfo":
            rows = "0,vector0,NA,0.3,0.2,0.8,0.1,\n1,vector0,NA,0.3,0.4,1.0,0.1,\n"
            (folder / f"PipeUtilization{suffix}.csv").write_text(f"{PIPES}\n{rows}")
    log("INFO", f"{len(launches) - failed} success, {failed} failed")
    log("INFO", f"Profiling results saved in {root}")


def main(words):
    assert words.pop(0) == "op"
    flags, command = parse(words)
    behaviour, history = state.behaviour(), state.folder() / "collections"
    number = len(state.entries(history))
    fault = behaviour.get("fault") if number < behaviour.get("times", 1 << 30) else None
    state.append(history, {**flags, "mask": os.environ.get("ASCEND_RT_VISIBLE_DEVICES")})
    device = (state.folder() / "device").open("w")
    try:
        fcntl.flock(device, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        (state.folder() / "collided").touch()
        refuse("Profiling data parse failed")
    if fault in REFUSALS:
        return REFUSALS[fault] and refuse(REFUSALS[fault])
    launch_log = state.folder() / f"launches{number}"
    run_application(command, launch_log)
    launches = state.entries(launch_log)
    if fault == "hang" or len(launches) > behaviour.get("hang_above", 1 << 30):
        state.append(state.folder() / "pids", [os.getpid(), subprocess.Popen(["sleep", "600"]).pid])
        time.sleep(600)
    root = Path(flags["output"]) / "OPPROF_20260101000000_ABCDEFGHIJKLMNOP"
    root.mkdir()
    write(root, captured(launches, flags, behaviour), flags, behaviour, fault)
    log("INFO", "Op profiling finish")
    sys.exit(255 if fault == "bad_status" else 0)


if __name__ == "__main__":
    main(sys.argv[1:])
