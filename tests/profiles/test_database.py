"""Profiles in their SQLite form."""

import random
import sqlite3
from contextlib import closing, suppress

import pytest

from tests.profiles.test_reader import EXPECTED, NORM, ROWS, names, totals
from tests.support.profiles import KERNEL_DETAILS, launch, write_database, write_profile
from tiletune.core.errors import InputError
from tiletune.profiles.folder import read_profiles
from tiletune.profiles.reader import read_profile

TORCH = "ASCEND_PROFILER_OUTPUT/ascend_pytorch_profiler_0.db"


def test_a_database_is_the_same_profile_as_its_csv_file_under_any_name(tmp_path):
    path = write_database(tmp_path / "a run?#%20.csv", ROWS)
    before = path.read_bytes()
    database, table = read_profile(path), read_profile(write_profile(tmp_path / "a.csv", ROWS))
    assert totals(database) == EXPECTED
    assert (database.fingerprint, database.skipped_us) == (table.fingerprint, table.skipped_us)
    assert path.read_bytes() == before and len(list(tmp_path.iterdir())) == 2


def test_a_database_of_level_0_is_known(tmp_path):
    profile = read_profile(
        write_database(tmp_path / "a.db", [["a_RmsNorm", "N/A", "1.000", 2, *["N/A"] * 5]])
    )
    assert not profile.is_level_1 and [kind for kind, _ in profile.skipped] == ["RmsNorm"]


def test_a_run_counts_once_in_whichever_forms_it_was_exported(tmp_path):
    runs = [[launch(*NORM, duration=number + 1)] for number in range(5)]
    write_profile(tmp_path / "0/ASCEND_PROFILER_OUTPUT/kernel_details.csv", runs[0], KERNEL_DETAILS)
    (tmp_path / "0" / TORCH).write_text("never opened")
    write_database(tmp_path / "1" / TORCH, runs[1])
    write_database(tmp_path / "1/PROF_1/msprof_2026.db", runs[1] * 2)
    (tmp_path / "1/ASCEND_PROFILER_OUTPUT/analysis.db").touch()
    write_profile(tmp_path / "2/PROF_1/mindstudio_profiler_output/op_summary_1.csv", runs[2])
    write_database(tmp_path / "2/PROF_1/msprof_2026.db", runs[2] * 2)
    write_database(tmp_path / "2/PROF_2/msprof_2026.db", runs[3])
    write_profile(tmp_path / "3/kernel_details.csv", runs[4], KERNEL_DETAILS)
    write_database(tmp_path / "3/ascend_pytorch_profiler.db", runs[4] * 2)
    found = read_profiles(tmp_path)
    assert sorted(name[0] + name[-3:] for name in names(found, tmp_path)) == [
        "0csv",
        "1.db",
        "2.db",
        "2csv",
        "3csv",
    ]
    assert len(found.repeats) == 4


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ("DROP TABLE TASK", "has no table TASK"),
        ("DELETE FROM TASK", "holds no compute task"),
        ("ALTER TABLE TASK DROP COLUMN endNs", "no such column"),
        ("UPDATE STRING_IDS SET value = zeroblob(2000000) WHERE id = 0", "too big"),
    ],
)
def test_a_bad_database_is_refused_with_its_name_and_the_cause(tmp_path, change, cause):
    with closing(sqlite3.connect(write_database(tmp_path / "a.db", ROWS))) as database, database:
        database.execute(change)
    with pytest.raises(InputError, match=f"a.db .*{cause}"):
        read_profile(tmp_path / "a.db")


@pytest.mark.parametrize("change", ["DROP TABLE COMPUTE_TASK_INFO", "DELETE FROM TASK"])
def test_a_process_that_used_no_device_does_not_spoil_a_folder(tmp_path, change):
    with closing(sqlite3.connect(write_database(tmp_path / "server" / TORCH, ROWS))) as database, database:
        database.execute(change)
    with pytest.raises(InputError, match=r"profiler_0.db .*holds no \w+ task"):
        read_profiles(tmp_path)
    write_database(tmp_path / "worker" / TORCH, ROWS)
    found = read_profiles(tmp_path)
    assert [totals(profile) for profile in found.profiles] == [EXPECTED]
    assert "profiler_0.db" in str(*found.without_tasks)


def test_damaged_databases_are_read_or_refused(tmp_path):
    chance, path, read = random.Random(0), write_database(tmp_path / "a.db", ROWS), 0
    whole = path.read_bytes()
    used = [at for at, byte in enumerate(whole) if byte]
    for _ in range(200):
        data = bytearray(whole[: chance.choice([5000, None, None, None])].ljust(len(whole), b"\0"))
        data[chance.choice(used)] = chance.randrange(256)
        path.write_bytes(data)
        with suppress(InputError):
            read += read_profile(path).rows > 0
    assert 0 < read < 200


def test_published_profiles_of_serving_and_in_a_database(public_data):
    (database,) = read_profiles(public_data / "profiles/torch-db-level1").profiles
    assert (database.rows, len(database.usages)) == (187, 3)
    (serving,) = read_profiles(public_data / "profiles/torch-vllm-serving").profiles
    assert totals(serving)["add_rms_norm bf16 12x2048"][0] == 3
    assert all("tunable" in reason for _, reason in serving.skipped)
