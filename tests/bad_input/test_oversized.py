"""Input that would take all of the memory is refused in a process that has little."""

import gzip
import json
import subprocess
import sys

import pytest

from tests.support.records import CHIP, make_workload
from tests.support.snapshots import running_service, snapshot_of
from tiletune.core import host_memory
from tiletune.core.chips import find_chip
from tiletune.core.errors import InputError
from tiletune.kernels.built_in import verify_sample
from tiletune.kernels.operator import load_operator
from tiletune.operators.protocol import tunable_of

CAPPED = """
import json, resource, sys
resource.setrlimit(resource.RLIMIT_DATA, (1 << 30, 1 << 30))
from tiletune.cli.main import main
from tiletune.runtime import Dispatcher

for arguments in json.loads(sys.argv[1]):
    if isinstance(arguments, dict):
        dispatcher = Dispatcher(**arguments)
        print(dispatcher.refresh(60), dispatcher.lookup("rms_norm", "fp16", (64, 1024)), file=sys.stderr)
    else:
        try:
            main(arguments)
        except SystemExit as ending:
            print("status", ending.code, file=sys.stderr)
    print("-----", file=sys.stderr)
"""


def under_a_cap(cases):
    """Each case is a command's or a dispatcher's arguments, and what its output must hold."""
    inputs = json.dumps([arguments for arguments, *_ in cases], default=str)
    done = subprocess.run([sys.executable, "-c", CAPPED, inputs], capture_output=True, text=True, timeout=300)
    assert done.returncode == 0, done.stderr
    for (arguments, *expected), output in zip(cases, done.stderr.split("-----")[:-1], strict=True):
        assert all(part in output for part in expected), (arguments, output)
        assert len(output) < 2000


def test_endless_deep_and_compressed_input(tmp_path, monkeypatch):
    monkeypatch.setenv("TILETUNE_REFRESH_SECONDS", "0")
    monkeypatch.setenv("no_proxy", "*")
    deep, sparse = tmp_path / "deep", tmp_path / "sparse"
    deep.write_text("a = " + "[" * 500_000)
    with sparse.open("wb") as file:
        file.truncate(1 << 40)
    opening = snapshot_of().partition(b"[")[0] + b"["
    gzipped = {"Content-Encoding": "gzip"}
    with running_service() as bomb, running_service() as dense, running_service() as nested:
        bomb.body, bomb.extra_headers = gzip.compress(bytes(1 << 22)) * 4096, gzipped
        dense.body, dense.extra_headers = gzip.compress(opening) + gzip.compress(b"{}," * 10**6) * 20, gzipped
        nested.body = b"[" * 200_000
        under_a_cap(
            [
                (["tune", "--suite", "/dev/zero"], "larger than the limit", "status 2"),
                (["check", "--suite", deep], "nested too deeply", "status 2"),
                (["import", sparse], "line 1 past the limit", "status 2"),
                (["bench", "softmax", "--shape", f"{10**18}x8"], "rows must be between", "status 2"),
                (["jobs", "list", "--url", bomb.url], "larger than 16 MiB", "status 1"),
                (["jobs", "list", "--url", nested.url], "did not answer in JSON", "status 1"),
                ({"chip": CHIP, "snapshot": "/dev/zero"}, "not a regular file", "False None"),
                ({"chip": CHIP, "snapshot": sparse}, "at most 256 MiB", "False None"),
                ({"chip": CHIP, "url": bomb.url}, "larger than 256 MiB", "False None"),
                ({"chip": CHIP, "url": dense.url}, "more values than", "False None"),
                ({"chip": CHIP, "url": nested.url}, "not JSON", "False None"),
            ]
        )


@pytest.mark.parametrize(("body", "cause"), [(b"[]", "JSON object"), (b'{"jobs": []}', "has no 'items'")])
def test_another_kind_of_server_is_named(tiletune, body, cause):
    with running_service() as service:
        service.body = body
        result = tiletune("jobs", "list", "--url", service.url)
    assert (result.status, cause in result.err, "is it a tiletune server" in result.err) == (1, True, True)


@pytest.mark.parametrize(
    "workload",
    [
        make_workload("softmax", shape=(8, 4096), inner=2**31 - 1),
        make_workload("ada_layer_norm", shape=(10**9, 4096), batch=10**9),
        make_workload("layer_norm_fwd_1pass", shape=(8, 4096), ngroups=10**9),
    ],
    ids=str,
)
def test_an_attribute_that_makes_even_a_few_rows_enormous(workload):
    chip = find_chip(CHIP)
    with pytest.raises(InputError, match="GiB of this host's memory"):
        verify_sample(workload, load_operator(workload.op).default(workload, chip), chip)


def test_a_containers_limit_counts(tmp_path, monkeypatch):
    limit, workload = tmp_path / "memory.max", make_workload(shape=(65536, 1024))
    monkeypatch.setattr(host_memory, "_CGROUP_LIMITS", [limit])
    limit.write_text("max\n")
    host_memory.ensure_room(workload, tunable_of(workload.op).host_bytes(workload))
    limit.write_text(f"{1 << 29}\n")
    with pytest.raises(InputError, match=r"the limit is 0\.4 GiB"):
        host_memory.ensure_room(workload, tunable_of(workload.op).host_bytes(workload))
