"""Real `tiletune` processes, such as workers, whose backend is a scripted double."""

import json
import multiprocessing
import os
import time
from dataclasses import replace
from pathlib import Path

from tests.support.fake_backend import FakeBackend
from tiletune.core.errors import DeviceError
from tiletune.core.results import Rejection

# Forked from one process that has done the slow imports.
_context = multiprocessing.get_context("forkserver")
_context.set_forkserver_preload(
    [
        "tiletune.cli.main",
        "tiletune.jobs.worker",
        "tiletune.kernels.ops.rms_norm",
        "alembic.command",
        "pytest",
    ]
)

QUICK = {
    "TILETUNE_WORKER_LOST_SECONDS": "3",
    "TILETUNE_JOB_RETRY_SECONDS": "0.05",
    "TILETUNE_DEVICE_RETRY_SECONDS": "0.2",
}


class ScriptedBackend(FakeBackend):
    """Reads its script file at each measurement, so that a test can change it while a worker runs.

    `broken` fails the device. The others list row counts: `faulting` workloads raise a device's error,
    `breaking` ones leave the device broken, `crashing` ones get no time, `fatal` ones kill the process, and
    `held` ones wait after two batches.
    """

    def __init__(self, name, chip, script):
        self._script = script
        source = "estimate" if name == "offline" else name
        cann = None if name == "offline" else self._read_script().get("cann", "8.5.0")
        super().__init__(self._time, source=source, chip=chip or "Ascend910_9382", cann=cann, batch_size=1)
        self.name = name
        self.toolchain = replace(self.toolchain, compiler=self._read_script().get("compiler"))
        self._workload, self._batches = None, 0

    def measure(self, workload, subjects, repeats, deadline=None):
        self._batches = self._batches + 1 if workload == self._workload else 1
        self._workload = workload
        while workload.rows in (script := self._read_script()).get("held", ()) and self._batches > 2:
            self._script.with_suffix(".held").touch()
            time.sleep(0.02)
        time.sleep(script.get("seconds", 0))
        broke = self._script.with_suffix(".broke")
        if workload.rows in script.get("breaking", ()):
            broke.touch()
        if script.get("broken") or broke.exists() or workload.rows in script.get("faulting", ()):
            raise DeviceError("the device does not answer")
        if workload.rows in script.get("fatal", ()):
            os._exit(9)
        self._crashing = workload.rows in script.get("crashing", ())
        return super().measure(workload, subjects, repeats, deadline)

    def _time(self, config, n):
        return Rejection("crash", "aicore error 507015") if self._crashing else 10 + 8 / config.tile_rows

    def _read_script(self):
        return json.loads(self._script.read_text())


def _run(arguments, env, script, log):
    import tiletune.backends.selection
    from tiletune.cli.main import main

    os.environ.clear()
    os.environ.update(env)
    with log.open("a") as output:
        os.dup2(output.fileno(), 1)
        os.dup2(output.fileno(), 2)
    tiletune.backends.selection.open_backend = lambda name, chip, *_: ScriptedBackend(name, chip, script)
    main(arguments)


class Member:
    def __init__(self, path, arguments, env, script):
        self.log, self._script = path.with_suffix(".log"), path.with_suffix(".json")
        self.log.touch()
        self.script(**script)
        self.process = _context.Process(target=_run, args=(arguments, env, self._script, self.log))
        self.process.start()

    def script(self, **script):
        draft = self._script.with_suffix(".draft")
        draft.write_text(json.dumps(script))
        draft.replace(self._script)

    @property
    def is_held(self):
        return self._script.with_suffix(".held").exists()

    @property
    def broke(self):
        return self._script.with_suffix(".broke").exists()

    def wait(self):
        self.process.join(60)
        return self.process.exitcode

    def kill(self):
        self.process.kill()
        self.process.join()


class Pool:
    def __init__(self, folder: Path, database_url):
        self._folder = folder
        self.env = {
            **QUICK,
            "TILETUNE_DATABASE_URL": database_url,
            "TILETUNE_LOCK_DIR": str(folder / "locks"),
        }
        self.members = []

    def start(self, *arguments, **script):
        path = self._folder / f"member-{len(self.members)}"
        self.members.append(Member(path, list(map(str, arguments)), {**os.environ, **self.env}, script))
        return self.members[-1]

    def worker(self, *arguments, backend="msprof", device=None, **script):
        device = len(self.members) if device is None else device
        return self.start("worker", "--backend", backend, "--device", device, *arguments, **script)

    def logs(self):
        return "\n".join(f"{member.log.name}:\n{member.log.read_text()}" for member in self.members)

    def until(self, condition, seconds=60):
        """The first true value of `condition()`."""
        give_up = time.monotonic() + seconds
        while not (value := condition()):
            assert time.monotonic() < give_up, f"waited {seconds} s in vain\n{self.logs()[-20000:]}"
            time.sleep(0.05)
        return value

    def close(self):
        for member in self.members:
            member.kill()
