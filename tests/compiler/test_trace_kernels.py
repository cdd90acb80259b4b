"""The kernels that a trace adds, under each real compiler."""

from contextlib import closing

import pytest

from benchmarks.check_defaults import COMPILERS
from tests.compiler.compilers import compiler
from tiletune.backends.msprof.trace.kernels import trace_plan
from tiletune.compiler.lowering import compile_packaged, prepare_packaged
from tiletune.compiler.request import requests_of
from tiletune.compiler.work import work_by_program
from tiletune.core.chips import find_chip
from tiletune.isolation import Child


@pytest.mark.parametrize("version", COMPILERS)
def test_they_compile_and_keep_their_loads_in_the_loop(version):
    with compiler(version), closing(Child(prepare_packaged, {"TRITON_INTERPRET": "0"})) as child:
        for chip in map(find_chip, ["910B3"] if version == "1.0.0" else ["910B3", "950PR_9599"]):
            marker, control = requests_of(trace_plan(chip))
            built = [child.call(compile_packaged, one, chip, timeout=120) for one in (marker, control)]
            assert [(one.verdict.rejection, one.verdict.scalar_fallback) for one in built] == [
                (None, False)
            ] * 2
            if version == COMPILERS[-1]:
                assert (
                    sum(work["load_bytes"] for work in work_by_program(built[0], marker)) >= 2 * chip.l2_bytes
                )
                assert work_by_program(built[1], control)[0]["loads"] == control.arguments["trips"]
