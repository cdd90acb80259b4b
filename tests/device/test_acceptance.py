"""The acceptance suite for whoever has a device: `pytest -m npu` or `pytest -m cuda`.

DEVICE_INDEX picks the device. Every registered operator and variant is covered, plugins included.
"""

import os

import pytest

from tiletune.backends import registry
from tiletune.backends.base import VENDOR
from tiletune.backends.selection import open_backend
from tiletune.core import catalogue
from tiletune.core.errors import HostError, InputError
from tiletune.core.workload import Workload
from tiletune.kernels.operator import load_operator

SPECS = catalogue.specs()
OPERATORS = [spec.name for spec in SPECS]
VARIANTS = [(spec.name, variant) for spec in SPECS for variant in spec.variants]
DTYPES = [(spec.name, dtype) for spec in SPECS for dtype in spec.dtypes]
# A tail tile on a pitch that is not a multiple of 32 bytes, more rows than one grid holds, and a wide row.
AWKWARD_SHAPES = [(5, 123), (65537, 8), (3, 151936)]
VARIANT_SHAPES = [(1001, 1024), (101, 128), (101, 16384)]


@pytest.fixture(
    scope="module",
    params=[
        pytest.param(spec, marks=getattr(pytest.mark, spec.device.kind), id=spec.method or spec.name)
        for spec in registry.SPECS
        if spec.device
    ],
)
def backend(request):
    try:
        device = int(os.environ.get("DEVICE_INDEX", "0"))
        opened = open_backend(request.param.name, device=device, method=request.param.method)
    except HostError as error:
        pytest.skip(str(error))
    with opened:
        yield opened


def workload_of(op, shape, dtype=None):
    try:
        return Workload.create(op, dtype or catalogue.find_spec(op).dtypes[0], shape)
    except InputError as error:
        pytest.skip(f"not a workload of this operator: {error}")


def default_of(workload, backend):
    return load_operator(workload.op).default(workload, backend.chip)


def fitting_config(op, variant, backend):
    for shape in VARIANT_SHAPES:
        workload = workload_of(op, shape)
        for config in load_operator(op).space(workload, backend.chip):
            if config.variant == variant and backend.screen(workload, [config])[0].fits:
                return workload, config
    pytest.fail(f"no config of {op} {variant} compiles at any of {VARIANT_SHAPES}")


def test_each_reading_belongs_to_its_config(backend):
    """The one check of the launch order that msprof is assumed to keep. Run it first."""
    workload = workload_of("rms_norm", (16384, 1024))
    fast = default_of(workload, backend)
    slow = fast.replace(variant="column_loop", BT=1, BLOCK_N=32)
    slower = slow.replace(BLOCK_N=16)
    measured = backend.measure(workload, [slow, fast, slower], 3)
    assert [len(one.samples_us) for one in measured] == [3, 3, 3], measured
    assert max(measured[1].samples_us) < min(measured[0].samples_us)
    assert max(measured[0].samples_us) < min(measured[2].samples_us)


def test_times_repeat_and_respect_the_memory_bandwidth(backend):
    workload = workload_of("rms_norm", (65536, 4096))
    (measured,) = backend.measure(workload, [default_of(workload, backend)], 5)
    assert len(measured.samples_us) == 5, measured
    assert max(measured.samples_us) < 1.2 * min(measured.samples_us)
    if backend.chip.bandwidth:
        from_memory = load_operator(workload.op).min_bytes(workload) - 2 * backend.chip.l2_bytes
        assert measured.time_us > from_memory / backend.chip.bandwidth * 1e6


def test_pipe_utilisation_is_reported_on_ascend(backend):
    workload = workload_of("rms_norm", (4096, 1024))
    pipes = backend.pipe_utilisation(workload, default_of(workload, backend))
    if backend.chip.is_ascend:
        assert set(pipes) == {"vector", "scalar", "mte2", "mte3"}
        assert all(0 < busy <= 1 for busy in pipes.values())
    else:
        assert pipes is None


def test_an_oversized_tile_is_refused_by_the_hosts_compiler(backend):
    if not backend.chip.is_ascend:
        pytest.skip("a GPU spills registers instead")
    workload = workload_of("rms_norm", (4, 131072), "fp32")
    config = default_of(workload, backend).replace(variant="whole_row", BT=1, BLOCK_N=131072)
    assert backend.screen(workload, [config])[0].rejection.cause == "ub_overflow"


@pytest.mark.parametrize(("op", "variant"), VARIANTS)
def test_every_variant_is_right_and_can_be_timed(backend, op, variant):
    workload, config = fitting_config(op, variant, backend)
    assert backend.check(workload, [config]) == [None]
    (measured,) = backend.measure(workload, [config], 2)
    assert len(measured.samples_us) == 2, measured


@pytest.mark.parametrize("shape", AWKWARD_SHAPES, ids="{0[0]}x{0[1]}".format)
@pytest.mark.parametrize(("op", "dtype"), DTYPES)
def test_the_default_config_is_right_on_awkward_shapes(backend, op, dtype, shape):
    workload = workload_of(op, shape, dtype)
    config = default_of(workload, backend)
    assert backend.screen(workload, [config])[0].rejection is None
    assert backend.check(workload, [config]) == [None]


@pytest.mark.parametrize("op", OPERATORS)
def test_the_vendors_call_and_the_host_cost_are_timed(backend, op):
    workload = workload_of(op, (1024, 1024))
    (vendor,) = backend.measure(workload, [VENDOR], 2)
    assert vendor.rejection is None
    times = backend.host_times(workload, default_of(workload, backend))
    assert times.ours_us > 0
    assert (times.vendor_us is None) == (vendor.time_us is None)
