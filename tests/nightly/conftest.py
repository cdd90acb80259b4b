import logging

import pytest

from tests.api.conftest import client  # noqa: F401
from tests.cli.conftest import tiletune, use_backend  # noqa: F401


@pytest.fixture(autouse=True)
def _contained(tmp_path, monkeypatch):
    monkeypatch.setenv("TILETUNE_LOCK_DIR", str(tmp_path / "locks"))
    # The command's log handler would outlive the captured stream that it writes to.
    monkeypatch.setattr(logging.getLogger(), "handlers", list(logging.getLogger().handlers))
