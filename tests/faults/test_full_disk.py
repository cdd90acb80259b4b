"""Writes fail part of the way through, here by a limit on the size of a file."""

import resource
import sys
from contextlib import contextmanager

import pytest

from tests.support.fake_backend import FakeBackend
from tests.support.records import CHIP, make_champion, make_workload, store_champion
from tiletune.compiler.bishengir import plan_memory
from tiletune.compiler.compiled import refused
from tiletune.core.chips import find_chip
from tiletune.core.errors import HostError
from tiletune.store import open_store

TUNE = ("tune", "rms_norm", "--shape", "4096x1024", "--trials", 12, "--json")
COMPLAINT = "LLVM ERROR: IO failure on output stream: No space left on device"


@contextmanager
def files_up_to(size):
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, before[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)


def test_a_run_that_fills_the_database_keeps_its_trials_and_is_taken_up(tiletune, use_backend):
    def timer(config, n):
        if len(backend.batches) == 2 and not n:
            resource.setrlimit(resource.RLIMIT_FSIZE, (4096, unlimited[1]))
        return 10.0

    unlimited = resource.getrlimit(resource.RLIMIT_FSIZE)
    backend = use_backend(FakeBackend(timer))
    with files_up_to(unlimited[0]):
        failed = tiletune(*TUNE)
    assert (failed.status, failed.json, "tiletune.db: disk I/O error" in failed.err) == (1, [], True)
    with open_store() as store:
        assert store.champions.page().total == 0
        kept = store.trials.page(1, rejected=False).total
    use_backend(FakeBackend())
    assert tiletune(*TUNE).json[0]["reused"] == kept > 0


def test_an_export_that_does_not_fit_leaves_the_last_one(tiletune, tmp_path):
    snapshot = tmp_path / "out" / "snapshot.json"
    snapshot.parent.mkdir()
    assert tiletune("export", "--chip", CHIP, "-o", snapshot).status == 0
    last = snapshot.read_bytes()
    with open_store() as store:
        for rows in range(1, 90):
            store_champion(store, make_champion(make_workload(shape=(rows, 64))))
    with files_up_to(33_000):  # Room for SQLite's index of its log, and not for the snapshot.
        failed = tiletune("export", "--chip", CHIP, "-o", snapshot)
    assert (failed.status != 0, f"cannot write {snapshot}: File too large" in failed.err) == (True, True)
    assert {one: one.read_bytes() for one in snapshot.parent.iterdir()} == {snapshot: last}


def test_a_compiler_without_room_blames_no_config_and_its_cut_output_is_not_taken(tmp_path):
    compiler = tmp_path / "compiler"
    compiler.write_text(
        f"#!{sys.executable}\nopen('module.hivm.opt.mlir', 'w').write('module {{')\nprint({COMPLAINT!r})\n"
    )
    compiler.chmod(0o700)
    with pytest.raises(HostError, match=r"No space left on device.*TMPDIR"):
        plan_memory(compiler, "", find_chip(CHIP), {})
    with pytest.raises(HostError, match="No space left on device"):
        refused(COMPLAINT)
