"""Made-up jobs and places, for tests of the pool."""

import pytest

from tests.support.records import CHIP, make_workload
from tiletune.core.target import Toolchain
from tiletune.store.pool.jobs import Order
from tiletune.store.pool.workers import Environment

PLACE = Environment(CHIP, "msprof", "msprof", Toolchain("3.2.0", "8.5.0"))

postgres_only = pytest.mark.parametrize("database_url", ["postgres"], indirect=True)


def make_order(rows=64, chip=CHIP, backend="msprof", trials=4, **fields):
    return Order(chip, backend, make_workload(shape=(rows, 1024)), trials, **fields)
