"""Every kernel compiles for sm_90 under upstream Triton, which needs no GPU."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
UPSTREAM_TRITON = ROOT / ".upstream-triton"


def compile_for_sm90(op_names):
    """Runs in a process where `triton` is upstream's. Prints one line per compiled kernel."""
    import triton
    from triton.backends.compiler import GPUTarget
    from triton.compiler import ASTSource

    from tests.support.operator_cases import all_cases, one_config_per_variant
    from tiletune.compiler.request import requests_of, triton_type
    from tiletune.core.chips import cuda_chip
    from tiletune.kernels.operator import load_operator

    gpu = cuda_chip("NVIDIA H100", 132, 50 << 20)
    # One case per operator: its last, which switches the most on.
    for case in {case.op: case for case in all_cases() if not op_names or case.op in op_names}.values():
        operator, workload = load_operator(case.op), case.workload()
        for config in one_config_per_variant(operator, workload, gpu):
            for request in requests_of(operator.plan(workload, config, gpu)):
                constants = {
                    k: v for k, v in request.arguments.items() if k in request.constexprs or v is None
                }
                signature = {
                    k: "constexpr" if k in constants else triton_type(v) for k, v in request.arguments.items()
                }
                source = ASTSource(request.kernel(), signature, constants)
                compiled = triton.compile(source, GPUTarget("cuda", 90, 32), dict(request.options))
                print(case.op, config.variant, request.name, len(compiled.asm["cubin"]), flush=True)


def test_every_operator_compiles_for_sm90(tmp_path):
    from tiletune.core.catalogue import BUILTIN_SPECS

    if not UPSTREAM_TRITON.is_dir():
        (pytest.fail if os.environ.get("CI") else pytest.skip)(
            "`make test` installs upstream Triton for this"
        )
    env = {
        "PYTHONPATH": f"{UPSTREAM_TRITON}:{ROOT}",
        "TRITON_INTERPRET": "0",
        "TRITON_CACHE_DIR": str(tmp_path),
    }
    done = subprocess.run(
        [sys.executable, "-P", __file__], env=os.environ | env, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr[-4000:]
    assert {line.split()[0] for line in done.stdout.splitlines()} == {spec.name for spec in BUILTIN_SPECS}


if __name__ == "__main__":
    compile_for_sm90(sys.argv[1:])
