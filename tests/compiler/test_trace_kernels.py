"""The kernels that a trace adds, under each real compiler."""

import pytest

from benchmarks.check_defaults import COMPILERS
from tests.compiler.compilers import compiler
from tiletune.backends.msprof.trace.kernels import trace_plan
from tiletune.compiler.screen import Screen
from tiletune.compiler.work import work_by_program
from tiletune.core.chips import find_chip
from tiletune.operators.request import requests_of


@pytest.mark.parametrize("version", COMPILERS)
@pytest.mark.slow
def test_they_compile_and_keep_their_loads_in_the_loop(version):
    with compiler(version):
        for chip in map(find_chip, ["910B3"] if version == "1.0.0" else ["910B3", "950PR_9599"]):
            with Screen(chip) as screen:
                (marker, control), built = zip(*screen.compile(requests_of(trace_plan(chip))), strict=True)
            assert [(one.verdict.rejection, one.verdict.scalar_fallback) for one in built] == [
                (None, False)
            ] * 2
            if version == COMPILERS[0] or chip.family != "950":
                assert (
                    sum(work["load_bytes"] for work in work_by_program(built[0], marker)) >= 2 * chip.l2_bytes
                )
                assert work_by_program(built[1], control)[0]["loads"] == control.arguments["trips"]
