import importlib
import os
import shutil
import sys

import pytest

from tests.cli.conftest import tiletune  # noqa: F401
from tiletune import runtime
from tiletune.core import catalogue
from tiletune.core.paths import cache_folder
from tiletune.launchers import decorated
from tiletune.launchers.calls import call_cache
from tiletune.launchers.calls.describing import describe
from tiletune.launchers.calls.key import Key

USER_KERNELS = "tests.launchers.user_kernels"


def python_path(folder):
    """The tests' own path stays, since it may lead to the release of Triton that is tested."""
    return os.pathsep.join(filter(None, (str(folder), os.environ.get("PYTHONPATH"))))


@pytest.fixture(scope="module", autouse=True)
def _own_operators():
    """No other test meets the functions that these decorate."""
    catalogue.specs()
    with pytest.MonkeyPatch.context() as monkeypatch:
        monkeypatch.setattr(catalogue, "_SPECS", dict(catalogue._SPECS))
        yield
    decorated.functions.clear()
    sys.modules.pop(USER_KERNELS, None)


@pytest.fixture(autouse=True)
def _own_records(monkeypatch):
    shutil.rmtree(cache_folder() / "calls", ignore_errors=True)
    monkeypatch.setattr(sys, "argv", list(sys.argv))
    yield
    runtime.reset()


@pytest.fixture(scope="module")
def user():
    return importlib.import_module(USER_KERNELS)


@pytest.fixture
def recorded(user):
    """Keeps a call's description on this host, and gives its workload."""

    def record(name, *args, **kwargs):
        function = decorated.functions[name]
        arguments = function.bind(args, kwargs)
        call_cache.save(workload := Key(function, arguments).workload, describe(function, arguments).call)
        return workload

    return record
