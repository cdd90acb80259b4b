"""The built-in operators give the watch nothing to report."""

import pytest

from tests.support.operator_cases import SMALL_CHIP, all_cases, one_config_per_variant, verify
from tiletune.checks.watch import watching
from tiletune.kernels.operator import load_operator


@pytest.mark.parametrize("case", all_cases(), ids=str)
def test_no_variant_has_a_fault(case):
    with watching() as faults:
        for workload in (case.workload(width=width) for width in case.widths):
            for config in one_config_per_variant(load_operator(case.op), workload, SMALL_CHIP):
                assert verify(workload, config, SMALL_CHIP, "cpu") is None
    assert list(map(str, faults)) == []
