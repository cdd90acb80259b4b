import pytest

from tests.support.fake_backend import FakeBackend
from tests.support.profiles import KERNEL_DETAILS, launch, write_database, write_profile
from tests.support.records import CHIP, make_champion, make_workload, store_champion
from tiletune.core.target import Toolchain
from tiletune.core.usage import Usage
from tiletune.core.workload import Workload
from tiletune.store import open_store
from tiletune.tuner.suite import load_suite

ROWS = [
    *[launch("RmsNorm", "bf16:4,32,128 fp32:128", duration=2)] * 3,
    launch("SoftmaxV2", "fp16:8,64", duration=50),
    launch("RmsNorm", "DOUBLE:8,8 DOUBLE:8"),
    launch("[red]Mul\x1b", "fp16:8"),
]
NORM, SOFTMAX = "rms_norm bf16 128x128 param_dtype=fp32", "softmax fp16 8x64"


@pytest.fixture
def profile(tmp_path):
    return write_profile(tmp_path / "op_summary_1.csv", ROWS)


def demand(chip=CHIP):
    with open_store() as store:
        return {item.workload.key: item.calls for item in store.demand.page(chip).items}


def test_a_dry_run_reports_and_writes_a_suite_but_no_database(tiletune, profile, tmp_path):
    result = tiletune("import", profile, "--dry-run", "--json", "--suite-out", tmp_path / "model.toml")
    assert result.status == 0
    assert result.json["workloads"][1] == {
        "op": "rms_norm",
        "dtype": "bf16",
        "shape": [128, 128],
        "attrs": {"param_dtype": "fp32"},
        "calls": 3,
        "profiled_time_us": 2,
    }
    assert [(item["type"], item["calls"]) for item in result.json["skipped"]] == [
        ("RmsNorm", 1),
        ("[red]Mul\x1b", 1),
    ]
    assert "unknown dtype 'double'" in result.json["skipped"][0]["reason"]
    assert "took the last axis" in result.err
    assert [workload.key for workload in load_suite(tmp_path / "model.toml")] == [SOFTMAX, NORM]
    assert not (tmp_path / "tiletune.db").exists()


def test_a_second_import_adds_nothing_unless_asked_to(tiletune, profile, tmp_path):
    first = tiletune("import", profile)
    assert all(text in first.out for text in (NORM, "50.00", "[red]Mul? (1)"))
    write_profile(tmp_path / "kernel_details.csv", ROWS, KERNEL_DETAILS)
    second = tiletune("import", tmp_path, "--chip", "910b3", "--json")
    assert (second.status, [file["stored"] for file in second.json["files"]]) == (0, [False, False])
    assert "already imported" in second.err
    assert "same run" in second.err
    assert demand() == demand("Ascend910B3") == {SOFTMAX: 1, NORM: 3}

    tiletune("import", tmp_path, "--chip", "910b3", "--again")
    assert (demand()[NORM], demand("Ascend910B3")[NORM]) == (3, 6)


def test_the_calls_count_for_the_model_that_is_named(tiletune, profile):
    assert tiletune("import", profile, "--model", "two\nlines").status == 2
    assert tiletune("import", profile, "--chip", CHIP, "--model", " Qwen3 ").status == 0
    with open_store() as store:
        assert {share.model for share in store.demand.today(CHIP, by_model=True)} == {"Qwen3"}


def test_a_profile_without_shapes_says_how_to_record_one(tiletune, tmp_path):
    rows = [["aclnnSoftmax_SoftmaxAiCore_SoftmaxV2", "N/A", "1.5", "2.5"]]
    result = tiletune("import", write_profile(tmp_path / "a.csv", rows, KERNEL_DETAILS[:4]), "--json")
    assert (result.status, result.json["workloads"]) == (2, [])
    assert result.json["skipped"][0]["type"] == "SoftmaxV2"
    assert "ProfilerLevel.Level1" in result.err
    assert "--task-time=l1" in result.err


@pytest.mark.parametrize("write", [write_profile, write_database])
@pytest.mark.parametrize(
    ("kind", "advice"), [("fused_kernel", "tiletune.tunable"), ("RmsNorm", "eager step")]
)
def test_a_kernel_without_shapes_is_no_sign_of_level_0(tiletune, tmp_path, write, kind, advice):
    result = tiletune("import", write(tmp_path / "profile", [launch(kind, "")]))
    assert result.status == 0 and f"{kind} (1)" in result.out
    assert advice in result.err and "Level1" not in result.err


def test_skipped_types_come_most_costly_first_with_their_share_of_the_time(tiletune, tmp_path):
    rows = [*[launch("Cast", "fp16:8", duration=1)] * 4, launch("hcom_allReduce_", "", duration=10)]
    rows += [launch("_fused_kernel", "fp16:8", duration=30), *ROWS[:4]]
    profile = write_profile(tmp_path / "a.csv", rows)
    skipped = tiletune("import", profile, "--json", "--dry-run").json["skipped"]
    assert [
        (item["type"], item["total_us"], item["share"], "tunable" in item["reason"]) for item in skipped
    ] == [
        ("_fused_kernel", 30, 0.3, True),
        ("hcom_allReduce_", 10, 0.1, False),
        ("Cast", 4, 0.04, False),
    ]
    out = tiletune("import", profile, "--dry-run").out
    assert out.index("30.0%") < out.index("10.0%") < out.index("Cast (4)")


def test_a_profile_with_nothing_to_tune_is_no_error(tiletune, tmp_path):
    result = tiletune("import", write_profile(tmp_path / "a.csv", ROWS[-1:]), "--suite-out", tmp_path / "s")
    assert (result.status, (tmp_path / "s").exists()) == (0, False)
    assert "no call that tiletune can tune" in result.err


def test_bad_arguments_store_and_overwrite_nothing(tiletune, profile, tmp_path):
    (tmp_path / "empty").mkdir()
    before = profile.read_text()
    for arguments, cause in [
        ([tmp_path / "missing.csv"], "No such file"),
        ([tmp_path / "empty"], "no op_summary or kernel_details"),
        ([profile, "--chip", "910B"], "family"),
        ([profile, "--suite-out", tmp_path / "missing" / "a.toml"], "No such file"),
        ([profile, "--suite-out", profile], "the profile itself"),
    ]:
        result = tiletune("import", *arguments)
        assert (result.status, result.out) == (2, "")
        assert cause in result.err
    assert (demand(), profile.read_text()) == ({}, before)


def test_demand_is_tuned_most_costly_first_until_none_is_left(tiletune, use_backend, profile):
    tiletune("import", profile)
    measured, estimated = make_workload(shape=(8, 32)), make_workload(shape=(8, 16))
    with open_store() as store:
        plugins = Workload("a_plugins", "fp16", 8, 8)
        store.demand.add(CHIP, [Usage(measured, 1000), Usage(estimated, 1), Usage(plugins, 1000)])
        store.demand.add("Ascend910B3", [Usage(make_workload(), 1000)])
        store_champion(store, make_champion(measured))
        store_champion(store, make_champion(estimated, source="estimate"))

    def tuned(*flags):
        use_backend(FakeBackend())
        result = tiletune("tune", "--demand", "--trials", 2, "--json", *flags)
        assert result.status == 0, result.err
        return [(item["op"], item["shape"]) for item in result.json], result.err

    first, notes = tuned("--top", 2)
    assert first == [("softmax", [8, 64]), ("rms_norm", [128, 128])]
    assert "2 most costly of 3" in notes
    assert "a_plugins, which may need --plugin" in notes
    assert tuned()[0] == [("rms_norm", [8, 16])]
    last, notes = tuned()
    assert last == []
    assert "No demand" in notes


@pytest.mark.parametrize(("cann", "code"), [("8.5.1", None), ("8.5.0", "another")])
def test_demand_that_this_hosts_champions_could_not_serve_is_named_and_not_tuned(
    tiletune, use_backend, cann, code
):
    backend, ours, theirs = FakeBackend(), make_workload(shape=(8, 32)), make_workload(shape=(8, 16))
    target = backend.target("rms_norm")
    with open_store() as store:
        store.demand.add(CHIP, [Usage(ours, 1, kernel_hash=target.kernel_hash)], toolchain=target.toolchain)
        store.demand.add(CHIP, [Usage(theirs, 9, kernel_hash=code)], toolchain=Toolchain("3.2.0", cann))
    use_backend(backend)
    result = tiletune("tune", "--demand", "--trials", 2, "--json")
    assert [item["shape"] for item in result.json] == [[8, 32]]
    assert "another toolchain or kernel source: 1" in result.err


@pytest.mark.parametrize(
    "arguments",
    [("--demand", "rms_norm"), ("--demand", "--suite", "quick"), ("--suite", "quick", "--top", 1)],
)
def test_demand_stands_alone(tiletune, arguments):
    result = tiletune("tune", *arguments)
    assert result.status == 2
    assert "--demand" in result.err
