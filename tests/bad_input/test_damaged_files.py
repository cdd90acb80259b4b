"""Seeded damage to the bytes of snapshots and of `msprof op` output. `FUZZ_EXAMPLES=50000` is a long run."""

import json
import os
import random

from tests.support.snapshots import champion, snapshot_of
from tiletune.backends.msprof.output import read_run
from tiletune.core.errors import InputError
from tiletune.core.snapshot import Entry, decode

EXAMPLES = int(os.environ.get("FUZZ_EXAMPLES", "400"))
PIECES = [
    *(bytes([byte]) for byte in b'",;:{}[]\t\r\n\0\xff-.0e\\'),
    *b"null true NaN nan inf 1e999 NA \\ud800 [] {}".split(),
    b"9" * 400,
    b"9" * 5000,
    "²".encode(),
    b"",
]
BASIC_INFO = (
    b"Op Name,Op Type,Task Duration(us),Block Dim,Mix Block Dim,Device Id,Pid,Current Freq,Rated Freq,\n"
    b"kernel,vector,7.500000,48,NA,0,NA,1800,1800,\n"
)


def damaged(data):
    chance = random.Random(0)
    for _ in range(EXAMPLES):
        copy = bytearray(data)
        for _ in range(chance.randint(1, 3)):
            at = chance.randrange(len(copy) + 1)
            copy[at : at + chance.choice([0, 1, 2, 4, 20])] = chance.choice(PIECES)
        yield bytes(copy)


def test_a_snapshot_is_refused_or_gives_usable_champions():
    outcomes = set()
    for data in damaged(snapshot_of(champion(), champion((8, 64), op="softmax", attrs={"inner": 2}))):
        try:
            entries = list(map(Entry.of, decode(data).records))
        except InputError:
            outcomes.add("refused")
            continue
        outcomes.add("read")
        for entry in entries:
            assert entry.workload.rows >= 1 and entry.config.variant
            json.dumps(entry.time_us, allow_nan=False)
    assert outcomes == {"read", "refused"}


def test_a_launch_has_a_positive_time_or_a_problem(tmp_path):
    outcomes = set()
    for data in damaged(BASIC_INFO):
        (tmp_path / "OpBasicInfo.csv").write_bytes(data)
        (reading,) = read_run(tmp_path)
        assert reading.problem or 0 < reading.time_us < float("inf"), data
        outcomes.add(bool(reading.problem))
    assert outcomes == {True, False}
