import pytest
import torch

from tests.support.snapshots import own_dispatchers, serve  # noqa: F401


@pytest.fixture(autouse=True)
def _seeded():
    torch.manual_seed(0)
