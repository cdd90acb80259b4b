import gc
import os
import tempfile
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    max_examples=60,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")

pytest_plugins = ["tests.support.databases"]

PUBLIC_DATA = Path(
    os.environ.get("TILETUNE_TEST_DATA") or Path(__file__).resolve().parents[2] / "shared" / "data"
)


def pytest_configure(config):
    on_device = config.getoption("markexpr") in ("npu", "cuda")
    for name in [
        name for name in os.environ if name.startswith("TILETUNE_") and name != "TILETUNE_TEST_DATA"
    ]:
        del os.environ[name]
    # Triton reads this when it is imported, so it cannot be left to a fixture.
    os.environ["TRITON_INTERPRET"] = "0" if on_device else "1"
    os.environ["OMP_NUM_THREADS"] = "1"
    cache = tempfile.TemporaryDirectory(prefix="tiletune-tests-")
    os.environ["TILETUNE_CACHE_DIR"] = cache.name
    config.add_cleanup(cache.cleanup)


@pytest.hookimpl(wrapper=True)
def pytest_collection():
    """Searching all that the tests import for garbage would take a minute of each run."""
    gc.disable()
    try:
        return (yield)
    finally:
        gc.freeze()
        gc.enable()


@pytest.fixture(autouse=True)
def _own_database(tmp_path, monkeypatch):
    monkeypatch.setenv("TILETUNE_DATABASE_URL", f"sqlite:///{tmp_path / 'tiletune.db'}")


@pytest.fixture(autouse=True)
def _own_plugins(monkeypatch):
    """`load_plugins` writes this variable, which would reach the child processes of later tests."""
    monkeypatch.setenv("TILETUNE_PLUGINS", os.environ.get("TILETUNE_PLUGINS", ""))


@pytest.fixture
def public_data():
    """Other people's profiles, tuning spaces and timings, which are not part of the project."""
    if not PUBLIC_DATA.is_dir():
        pytest.skip("TILETUNE_TEST_DATA does not name the folder of third-party data")
    return PUBLIC_DATA
