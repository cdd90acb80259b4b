"""Fixtures for tuning the mutants, where the config with the tallest tile is always the fastest."""

import importlib
import sys

import pytest

from tests.support.records import CHIP
from tiletune.backends.offline import OfflineBackend
from tiletune.core.chips import find_chip
from tiletune.core.results import Measurement
from tiletune.store import open_store

ROWS, WIDTH = 48, 32
MUTANTS = "tests.launchers.mutants"


class TallestWins(OfflineBackend):
    """The real compiler and the real checks. Only the times are made up, so that no mutant loses by luck."""

    def estimate(self, workload, configs, deadline=None):
        return [Measurement(((100.0 + workload.rows) / config["BT"],)) for config in configs]


@pytest.fixture(scope="module")
def mutants():
    yield importlib.import_module(MUTANTS)
    del sys.modules[MUTANTS]


@pytest.fixture(scope="module")
def offline(mutants):
    with TallestWins(find_chip(CHIP)) as backend:
        yield backend


@pytest.fixture
def store():
    with open_store() as opened:
        yield opened
