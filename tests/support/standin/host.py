"""Dresses this machine up as a device host, through the environment alone."""

import contextlib
import json
import os
import platform
import runpy
import shlex
import sys
import time
from pathlib import Path

import pytest

from tests.support.standin import state
from tiletune.core import catalogue
from tiletune.isolation import ProcessGroup

HERE = Path(__file__).parent
PLUGINS = ("tests.support.standin.plugin",)


class StandInHost:
    def __init__(self, folder):
        self.folder = folder
        self.cann = folder / "cann"
        (self.cann / "bin").mkdir(parents=True)
        (info := self.cann / f"{platform.machine()}-linux").mkdir()
        (info / "ascend_toolkit_install.info").write_text("version=8.5.0\n")
        msprof = self.cann / "bin" / "msprof"
        python = shlex.quote(sys.executable)
        msprof.write_text(f'#!/bin/sh\nexec {python} -S -m tests.support.standin.msprof "$@"\n')
        msprof.chmod(0o755)
        # The host's needs are looked for, but the stand-in device compiles nothing with them.
        for tool in ("bisheng", "bishengir-compile", "clang++", "clang"):
            (self.cann / "bin" / tool).write_text("#!/bin/sh\nexit 1\n")
            (self.cann / "bin" / tool).chmod(0o755)
        (self.cann / "Python.h").touch()
        self.behave()

    def enter(self, monkeypatch, kind):
        monkeypatch.syspath_prepend(HERE / f"{kind}_site")
        monkeypatch.setenv("STANDIN_STATE", str(self.folder))
        monkeypatch.setenv("STANDIN_ZYGOTE", str(self.folder / "zygote"))
        monkeypatch.setenv("TILETUNE_LOCK_DIR", str(self.folder / "locks"))
        monkeypatch.setenv("ASCEND_TOOLKIT_HOME", str(self.cann))
        monkeypatch.setenv("ASCEND_HOME_PATH", str(self.cann))
        monkeypatch.setenv("CPATH", str(self.cann))
        monkeypatch.setenv("PATH", str(self.cann / "bin"), prepend=os.pathsep)

    def behave(self, **behaviour):
        """Also forgets what happened so far."""
        for pattern in ("collections", "launches*", "traces", "pids", "collided"):
            for path in self.folder.glob(pattern):
                path.unlink()
        (self.folder / "behaviour.json").write_text(json.dumps(behaviour))

    @property
    def collections(self):
        """The flags of each run of msprof."""
        return state.entries(self.folder / "collections")

    @property
    def traces(self):
        """The `launches` and the device `mask` of each run of torch_npu's profiler."""
        return state.entries(self.folder / "traces")

    def launches(self, collection):
        return state.entries(self.folder / f"launches{collection}")

    def survivors(self):
        """Of the processes that hung, those still alive."""
        pids = [pid for group in state.entries(self.folder / "pids") for pid in group]
        assert pids, "nothing hung"
        patience = time.monotonic() + 5
        while (alive := [pid for pid in pids if _is_running(pid)]) and time.monotonic() < patience:
            time.sleep(0.02)
        return alive


def _is_running(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2][0] != "Z"
    except OSError:
        return False


@contextlib.contextmanager
def standin_host(folder, kind):
    """The stand-ins' operators exist only inside the context, so that no other test meets them."""
    host = StandInHost(folder)
    with pytest.MonkeyPatch.context() as monkeypatch, contextlib.ExitStack() as stack:
        host.enter(monkeypatch, kind)
        catalogue.specs()
        monkeypatch.setattr(catalogue, "_SPECS", dict(catalogue._SPECS))
        for plugin in PLUGINS:
            runpy.run_module(plugin)
        monkeypatch.setenv("TILETUNE_PLUGINS", ",".join(PLUGINS))
        if kind == "npu":
            command = [sys.executable, "-m", "tests.support.standin.zygote", os.environ["STANDIN_ZYGOTE"]]
            environment = {**os.environ, "TRITON_INTERPRET": "0", "PYTHONPATH": os.pathsep.join(sys.path)}
            stack.enter_context(ProcessGroup(command, env=environment))
        yield host
