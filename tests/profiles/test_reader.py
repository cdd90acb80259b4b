import csv
import random
import shutil
import tracemalloc

import pytest

from tests.support.profiles import KERNEL_DETAILS, OP_SUMMARY, as_csv, launch, write_profile
from tiletune.core.errors import InputError
from tiletune.profiles import reader
from tiletune.profiles.folder import read_profiles
from tiletune.profiles.reader import read_profile

NORM = ("RmsNorm", "bf16:4,32,128 bf16:128")
ROWS = [
    launch(*NORM, duration=23.188),
    launch("MatMul", "fp16:8,8 fp16:8,8", duration=0.5),
    launch(*NORM, duration=1200.25),
    launch("SoftmaxV2", "fp32:32,100", duration=7),
]
EXPECTED = {"rms_norm bf16 128x128": (2, 611.719), "softmax fp32 32x100": (1, 7)}


def totals(profile):
    return {workload.key: (usage.calls, usage.time_us) for workload, usage in profile.usages.items()}


def read(tmp_path, content):
    path = tmp_path / "op_summary.csv"
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return read_profile(path)


def changed(change):
    return [[change(cell) for cell in row] for row in ROWS]


DECIMAL_COMMAS = changed(lambda cell: cell.replace("1200.", "1 200.").replace(".", ","))
SAVED_AGAIN = {
    "kernel_details": as_csv(ROWS, KERNEL_DETAILS),
    "windows": "\ufeff" + as_csv(ROWS, lineterminator="\r\n"),
    "semicolons": "sep=;\n" + as_csv(ROWS, delimiter=";"),
    "tabs": as_csv(ROWS, delimiter="\t"),
    "decimal commas": as_csv(DECIMAL_COMMAS, delimiter=";"),
    "decimal commas in quotes": as_csv(DECIMAL_COMMAS),
    "thousands": as_csv(changed(lambda cell: cell.replace("1200.", "1,200."))),
    "title and empty rows": 'Step 50; "rank 0, warm\n,,\n\n' + as_csv([[], *ROWS, [""] * 9]),
    "lost quotes": as_csv(changed(lambda cell: cell.strip('"\t'))),
    "all quoted": as_csv(ROWS, quoting=csv.QUOTE_ALL),
    "rounded start": as_csv(changed(lambda cell: "1.7E+15" if cell.endswith("\t") else cell)),
    "sorted and respelt": as_csv(
        [row[::-1] for row in ROWS[::-1]], [f"{n.upper()} " for n in OP_SUMMARY[::-1]]
    ),
    "names in another encoding": as_csv(ROWS).replace("aclnnOp", "算子").encode("gbk"),
    "types only in names": as_csv([[row[0], "N/A", *row[2:]] for row in ROWS]),
}


@pytest.mark.parametrize("form", SAVED_AGAIN)
def test_a_file_saved_another_way_is_the_same_profile(tmp_path, form):
    clean, saved = read(tmp_path, as_csv(ROWS)), read(tmp_path, SAVED_AGAIN[form])
    assert totals(clean) == totals(saved) == EXPECTED
    assert clean.fingerprint == saved.fingerprint
    assert saved.skipped.total() == 1


BAD_FILES = {
    "is empty": "",
    "no rows": as_csv([]),
    "saved as CSV in UTF-8": as_csv(ROWS).encode("utf-16"),
    "cells on line 2.*must be in quotes": as_csv(ROWS).replace('"', ""),
    "'23,188' on line 2.*decimals or thousands": as_csv([["a", "RmsNorm", "0", "23,188", *ROWS[0][4:]]]),
    "'12 ms' on line 2": as_csv([launch(*NORM, duration="12 ms")]),
    "no column Input Data Types": as_csv([ROWS[0][:5]], OP_SUMMARY[:5]),
    "no column OP Type": as_csv([ROWS[0][2:]], OP_SUMMARY[2:]),
    "msprof-report": "Op Name,Op Type,Task Duration(us),Pid,\nk,vector,1,2,\n",
    "line 2: field larger": as_csv([["x" * 200_000]]),
    "line 1 past the limit": "x" * 2_000_000,
    "row on line .* past the limit": as_csv([["x" * 500 + "\n"] * 3000]),
    "tensors on line 2": as_csv([launch("SoftmaxV2", "fp16:" + "1," * 1000 + "1")]),
}


@pytest.mark.parametrize("cause", BAD_FILES)
def test_a_bad_file_is_refused_with_its_name_and_the_cause(tmp_path, cause):
    with pytest.raises(InputError, match=f"op_summary.csv .*{cause}"):
        read(tmp_path, BAD_FILES[cause])


def test_a_launch_without_a_time_counts_and_one_cut_short_is_listed(tmp_path):
    rows = [launch(*NORM, duration=duration) for duration in (4, "N/A", "nan", -1, "1e300")]
    profile = read(tmp_path, as_csv([*rows, ROWS[0][:5]]))
    assert totals(profile) == {"rms_norm bf16 128x128": (5, 4)}
    assert profile.skipped == {("N/A", "the row is cut short"): 1}


def test_memory_does_not_grow_with_the_rows(tmp_path, monkeypatch):
    monkeypatch.setattr(reader, "MAX_SKIPPED_KINDS", 10)

    def peak(count):
        rows = (launch(*NORM, duration=n) if n % 2 else launch(f"Op{n}", "fp16:8") for n in range(count))
        path = write_profile(tmp_path / "a.csv", rows)
        tracemalloc.start()
        profile = read_profile(path)
        most = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        assert profile.skipped.total() == count // 2
        return most

    assert peak(6000) < 1.5 * peak(600)


def test_workloads_past_the_limit_are_listed_as_skipped(tmp_path, monkeypatch):
    monkeypatch.setattr(reader, "MAX_WORKLOADS", 1)
    profile = read(tmp_path, as_csv(ROWS))
    assert len(profile.usages) == 1
    assert profile.skipped["SoftmaxV2", "the file has more than the limit of 1 workloads"] == 1


def test_damaged_files_are_read_or_refused(tmp_path):
    chance = random.Random(0)
    pieces = [*(bytes([byte]) for byte in b'",;\t\r\n\0\xff-.0e'), b"9" * 30, b"N/A", "²".encode(), b""]
    forms = [form if isinstance(form, bytes) else form.encode() for form in SAVED_AGAIN.values()]
    outcomes = set()
    for _ in range(600):
        data = bytearray(chance.choice(forms))
        for _ in range(chance.randint(1, 6)):
            at = chance.randrange(len(data) + 1)
            data[at : at + chance.choice([0, 0, 1, 3, 40])] = chance.choice(pieces)
        try:
            profile = read(tmp_path, bytes(data))
        except InputError:
            outcomes.add("refused")
        else:
            assert (
                sum(usage.calls for usage in profile.usages.values()) + profile.skipped.total()
                == profile.rows
            )
            outcomes.add("read")
    assert outcomes == {"read", "refused"}


def names(found, root):
    return [str(profile.path.relative_to(root)) for profile in found.profiles]


def test_each_rank_counts_once_though_its_run_is_exported_twice(tmp_path):
    for rank in range(2):
        rows = [launch(*NORM, duration=10 * rank + n + 1, start=1e15 + n) for n in range(3)]
        run = tmp_path / f"rank{rank}_ascend_pt"
        write_profile(run / "ASCEND_PROFILER_OUTPUT/kernel_details.csv", rows[:2], KERNEL_DETAILS)
        for number, row in enumerate(rows):
            write_profile(
                run / f"PROF_1/mindstudio_profiler_output/op_summary_slice_{number}_2026.csv", [row]
            )
    write_profile(tmp_path / "rank2/op_summary_2026.csv", [launch(*NORM, duration=99, start=1e15)])
    found = read_profiles(tmp_path)
    assert [name.partition("/")[0] for name in names(found, tmp_path)] == [
        "rank0_ascend_pt",
        "rank1_ascend_pt",
        "rank2",
    ]
    assert len(found.repeats) == 6


def test_files_side_by_side_are_one_run_only_if_their_launches_or_times_agree(tmp_path):
    write_profile(tmp_path / "Kernel_Details.CSV", ROWS, KERNEL_DETAILS)
    write_profile(tmp_path / "op_summary_slice_0_1.csv", ROWS[:1])
    write_profile(tmp_path / "op_summary_2.csv", [launch(*NORM, start=1.8e15)])
    write_profile(tmp_path / "op_summary_3.csv", [launch(*NORM, start=1.8e15)])
    (tmp_path / "._op_summary_2.csv").write_bytes(b"\0\5")
    assert names(read_profiles(tmp_path), tmp_path) == ["Kernel_Details.CSV", "op_summary_2.csv"]


def test_the_slices_of_one_export_all_count(tmp_path):
    for number, row in enumerate(ROWS):
        write_profile(tmp_path / f"op_summary_slice_{number}_1.csv", [row])
    assert len(read_profiles(tmp_path).profiles) == len(ROWS)


PUBLISHED = (
    "app-2024-lpnorm",
    "app-2024-no-shapes",
    "app-triton-910b3",
    "torch-gpt-layernorm-softmax",
    "torch-level0-crlf",
    "torch-level1-crlf",
    "torch-llm-rmsnorm-cann83",
    "torch-rmsnorm-resaved",
    "torch-triton-muladd",
)


def test_published_profiles(public_data, tmp_path):
    for sample in PUBLISHED:
        shutil.copytree(public_data / "profiles" / sample, tmp_path / "samples" / sample)
    found = read_profiles(tmp_path / "samples")
    assert (len(found.profiles), found.repeats) == (11, [])
    assert sum(not profile.has_shapes for profile in found.profiles) == 2
    assert {key: calls for profile in found.profiles for key, (calls, _) in totals(profile).items()} == {
        "layer_norm fp16 4096x12288": 5,
        "rms_norm bf16 4096x1024": 19,
        "rms_norm bf16 65536x128": 10,
        "rms_norm bf16 32768x128": 10,
        "rms_norm bf16 96x7168": 3,
        "log_softmax fp32 32x1000": 1,
        "softmax_grad fp32 32x1000 log=true": 1,
        "nll_loss fp32 32x1000 has_weight=true": 1,
    }
