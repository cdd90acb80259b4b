"""What each operator's default config compiles to. These are counts from Huawei's compiler, not times.

python benchmarks/compiled_code.py [--chip SOC]
"""

import argparse
from collections.abc import Iterable

import published_kernels as published
from published_kernels import screen_for

from tiletune.compiler import hivm
from tiletune.compiler.screen import Build, verdict_of
from tiletune.compiler.work import Work, work_by_program
from tiletune.core.catalogue import BUILTIN_SPECS
from tiletune.core.chips import OFFLINE_CHIP, Chip, find_chip
from tiletune.core.workload import Workload
from tiletune.kernels.operator import load_operator
from tiletune.operators.plan import Plan
from tiletune.operators.request import requests_of

SHAPE = (16384, 1024)


def build(plan: Plan, chip: Chip) -> Build:
    return screen_for(chip).compile(requests_of(plan))


def print_row(cells: Iterable[object]) -> None:
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def print_kernel(label: str, tile: str, workload: Workload, kernels: Build) -> None:
    verdict = verdict_of(kernels)
    work = sum((one for request, compiled in kernels for one in work_by_program(compiled, request)), Work())
    moved = (work["load_bytes"] + work["store_bytes"]) / load_operator(workload.op).min_bytes(workload)
    answers = ("yes" if answer else "no" for answer in (verdict.multibuffer, verdict.scalar_fallback))
    kib = round((verdict.ub_bytes or 0) / 1024)
    calls = work["vector_calls"] + work["cube_calls"] + work["loads"] + work["stores"]
    print_row([label, tile, f"{calls / workload.rows:.2f}", f"{moved:.2f}", kib, *answers])


def calls_in_row_loop(kernels: Build) -> int:
    """With the fills that only a tail tile runs."""
    ((_, compiled),) = kernels
    nodes = (node for function in hivm.parse(compiled.hivm).functions.values() for node in function.body)
    loop = next(node for node in nodes if isinstance(node, hivm.Loop))
    if compiled.folded_onto:  # That was the loop over programs.
        loop = next(node for node in loop.body if isinstance(node, hivm.Loop))
    return sum(isinstance(node, hivm.Call) for node in hivm.walk(loop.body))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--chip", default=OFFLINE_CHIP, type=find_chip)
    chip = parser.parse_args().chip
    print_row(
        [
            "Operator",
            "Tile",
            "Calls per row",
            "Bytes over minimum",
            "UB KiB",
            "Double-buffered",
            "Scalar loop",
        ]
    )
    print_row(["---", "---", "--:", "--:", "--:", "---", "---"])
    for spec in BUILTIN_SPECS:
        operator, workload = load_operator(spec.name), Workload.create(spec.name, "fp16", SHAPE)
        config = operator.default(workload, chip)
        kernels = build(operator.plan(workload, config, chip), chip)
        print_kernel(f"`{spec.name}`", f"{config.tile_rows} x {config.tile_columns}", workload, kernels)

    operator, workload = load_operator("layer_norm"), Workload.create("layer_norm", "fp16", SHAPE)
    config, (rows, columns) = operator.default(workload, chip), published.mindspeed_tile(workload.width)
    tensors = operator.inputs(workload) | operator.outputs(workload)
    values = {"M": workload.rows, "N": workload.width, "BT": rows, "BLOCK_N": columns}
    theirs = build(published.plan_of(published.tiled_norm, chip.vector_cores, tensors, **values), chip)
    print_kernel("MindSpeed-style LayerNorm", f"{rows} x {columns}", workload, theirs)
    ours = build(operator.plan(workload, config, chip), chip)
    for label, kernels, tile_rows in (("ours", ours, config.tile_rows), ("MindSpeed-style", theirs, rows)):
        calls = calls_in_row_loop(kernels)
        print(f"\nRow loop, {label}: {calls} calls for {tile_rows} rows, {calls / tile_rows:.2f} a row")


if __name__ == "__main__":
    main()
