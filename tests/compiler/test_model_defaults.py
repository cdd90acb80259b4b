"""A sample of defaults under each real compiler. `benchmarks/check_defaults.py` takes the whole suite."""

import pytest

from benchmarks.check_defaults import CHIPS, MOST_OVER_CHAMPION, default_verdicts, fault
from tests.compiler.compilers import compiler
from tests.support.releases import under_3_6, with_separate_compiler
from tiletune.backends.estimating import estimate_of
from tiletune.backends.offline import OfflineBackend
from tiletune.compiler.screen import Screen
from tiletune.compiler.work import Work, work_by_program
from tiletune.core.catalogue import BUILTIN_SPECS
from tiletune.core.chips import OFFLINE_CHIP, find_chip
from tiletune.core.errors import HostError
from tiletune.core.workload import Workload
from tiletune.kernels.operator import load_operator
from tiletune.tuner.suite import load_suite

MODELS = load_suite("models")
BY_OPERATOR = [[one for one in MODELS if one.op == spec.name] for spec in BUILTIN_SPECS]
WIDEST = [max(group, key=lambda one: (one.width, one.rows)) for group in BY_OPERATOR]
NORM = Workload.create("rms_norm", "bf16", (4096, 7168))
# One of each kind that needs more from an older compiler than from 1.2.0.
TIGHT = [
    Workload.create("layer_norm", "bf16", (131072, 128), {"param_rows": 32}),
    Workload.create("rms_norm", "bf16", (131072, 80)),
    Workload.create("add_rms_norm", "bf16", (4096, 8192)),
    Workload.create("layer_norm", "bf16", (4096, 3008)),
    Workload.create("layer_norm", "bf16", (4096, 50272)),
    Workload.create("layer_norm_fwd_1pass", "bf16", (64, 10146), {"gate": "after_norm", "is_rms_norm": True}),
    Workload.create("ada_layer_norm", "fp32", (64, 40860)),
    Workload.create("softmax_cross_entropy", "bf16", (2048, 129280)),
    Workload.create("sparse_softmax_cross_entropy", "bf16", (4096, 1024)),
    Workload.create("mhc_pre_sinkhorn", "bf16", (16, 4096), {"need_backward": False}),
]


def default(workload, chip):
    return load_operator(workload.op).default(workload, chip)


def assert_defaults_compile(sample, screen):
    verdicts = default_verdicts(sample, screen)
    assert {str(one): fault(one, verdict) for one, verdict in verdicts.items()} == dict.fromkeys(
        map(str, sample)
    )
    assert all(0 < verdict.ub_bytes <= screen.chip.ub_bytes for verdict in verdicts.values())


def test_the_suite_has_every_operator():
    assert len(BY_OPERATOR) == 19
    assert all(BY_OPERATOR)


@pytest.mark.parametrize(
    ("chip", "sample"),
    [
        ("Ascend910B3", WIDEST),
        ("Ascend910_9382", [group[0] for group in BY_OPERATOR]),
        ("Ascend950PR_9599", WIDEST[::4]),  # It compiles ten times as slowly.
    ],
)
def test_defaults_compile_without_scalar_loops(chip, sample):
    with Screen(find_chip(chip)) as screen:
        assert_defaults_compile(sample, screen)


@pytest.mark.slow
@pytest.mark.skipif(
    not under_3_6(), reason="`benchmarks/check_defaults.py` takes the three separate compilers"
)
@pytest.mark.parametrize("chip", CHIPS)
def test_all_defaults_compile_under_3_6(chip):
    with Screen(find_chip(chip)) as screen:
        assert_defaults_compile(MODELS, screen)


@pytest.mark.parametrize(
    ("width", "under_3_2_us"), [(128, 6.91), (1024, 21.58), (4096, 69.94), (32000, 758.55)]
)
def test_softmax_is_double_buffered_and_as_fast_under_every_release(width, under_3_2_us):
    workload, chip = Workload.create("softmax", "bf16", (4096, width)), find_chip(OFFLINE_CHIP)
    with Screen(chip) as screen:
        (build,) = screen.build(workload, [default(workload, chip)])
    assert all(compiled.verdict.multibuffer for _, compiled in build)
    assert estimate_of(build, chip).time_us <= 1.1 * under_3_2_us


@with_separate_compiler
@pytest.mark.parametrize(("version", "sample"), [("1.0.0", WIDEST + TIGHT), ("1.1.0", TIGHT)])
@pytest.mark.slow
def test_an_older_compiler_takes_the_defaults_and_its_code_gives_the_same_estimate(version, sample):
    chip = find_chip("Ascend910B3")
    with Screen(chip) as screen:
        (newest,) = screen.build(NORM, [default(NORM, chip)])
    with compiler(version), Screen(chip) as screen:
        assert screen.toolchain.compiler == f"ascendnpu-ir {version}"
        assert_defaults_compile(sample, screen)
        (older,) = screen.build(NORM, [default(NORM, chip)])
    assert older[0][1].hivm != newest[0][1].hivm
    assert estimate_of(older, chip).time_us == pytest.approx(estimate_of(newest, chip).time_us, rel=0.05)


@pytest.mark.parametrize(
    ("workload", "champion"),
    [
        (Workload.create("softmax", "fp32", (8192, 128)), {"BT": 86, "fixed_shape": True}),
        (Workload.create("nll_loss", "bf16", (2048, 151936)), {"BT": 43}),
        (
            Workload.create("add_rms_norm", "bf16", (4096, 8192)),
            {"variant": "whole_row", "BT": 1, "BLOCK_N": 8192},
        ),
    ],
    ids=["an idle second wave", "tiny gathers", "a row that just fits"],
)
def test_a_default_is_near_the_champion_that_a_search_found(workload, champion):
    chip = find_chip(OFFLINE_CHIP)
    config = default(workload, chip)
    with OfflineBackend(chip) as backend:
        untuned, tuned = backend.estimate(workload, [config, config.replace(**champion)])
    assert untuned.time_us <= MOST_OVER_CHAMPION * tuned.time_us


def test_mx_calls_and_mhc_bytes_stay_within_their_aims():
    mx, mhc = (
        Workload.create(op, "fp16", (16384, 1024)) for op in ("rms_norm_dynamic_mx_quant", "mhc_pre_sinkhorn")
    )

    def work(workload, screen):
        (build,) = screen.build(workload, [default(workload, screen.chip)])
        return sum((one for request, code in build for one in work_by_program(code, request)), Work())

    with Screen(find_chip(OFFLINE_CHIP)) as screen:
        calls, moved = work(mx, screen), work(mhc, screen)
    assert calls["vector_calls"] + calls["loads"] + calls["stores"] <= 4.5 * mx.rows
    assert moved["load_bytes"] + moved["store_bytes"] <= 2 * load_operator(mhc.op).min_bytes(mhc)


@with_separate_compiler
def test_for_a_950_compiler_1_1_gives_verdicts_and_no_estimate():
    chip = find_chip("Ascend950PR_9599")
    with compiler("1.1.0"), OfflineBackend(chip) as backend:
        for workload in (Workload.create("layer_norm", "bf16", (1024, 1152)), TIGHT[-1]):
            assert backend.screen(workload, [default(workload, chip)])[0].rejection is None
        (verdict,) = backend.screen(NORM, [default(NORM, chip)])
        assert (verdict.fits, verdict.multibuffer, verdict.scalar_fallback) == (True, True, False)
        assert chip.ub_bytes / 2 < verdict.ub_bytes <= chip.ub_bytes
        with pytest.raises(HostError, match=r"cannot read the code that ascendnpu-ir 1\.1\.0 makes"):
            backend.measure(NORM, [default(NORM, chip)], 1)
