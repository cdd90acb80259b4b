"""Decorated functions on the fake hosts, from the call to the bytes that the driver gets."""
# ruff: noqa: F811 (a fixture is imported)

import pytest
import torch

from tests.support.fake_host.launches import as_passed, received, serve, watch
from tests.support.fake_host.process import host, on_the_host  # noqa: F401
from tiletune import runtime

pytestmark = pytest.mark.slow


@pytest.mark.parametrize("name", ["by_tunable", "by_autotune"])
@on_the_host
def test_the_default_and_then_the_served_config_reach_the_driver(host, name):
    from tests.launchers.programs import scaled_rows

    def assert_calls_run(tile_rows):
        for count in range(3):
            x, y = torch.ones(11, 64), torch.ones(11, 64)
            call = watch(getattr(scaled_rows, name), x, y)
            (launch,), values = call.launches, (x, y, None, 11, 0.5, 64, tile_rows)
            pairs = received(host, launch, scaled_rows.scale_kernel, values, -(-11 // tile_rows))
            assert [got for _, got in pairs] == [as_passed(value) for value in (x, y, 11, 0.5)]
            assert not (count and call.loads)
        return launch.binary

    serve(host)
    with runtime.trace() as choices:
        default = assert_calls_run(1)
    serve(host, {choices[0].workload: {"BT": 2}})
    assert assert_calls_run(2) != default
