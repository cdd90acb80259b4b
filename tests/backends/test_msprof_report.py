import json

import pytest

from tiletune.cli.main import main

HEADER = "Op Name,Op Type,Task Duration(us),Block Dim,Mix Block Dim,Device Id,Pid,Current Freq,Rated Freq,\n"
RUN = "OPPROF_20260101000000_ABCDEFGHIJKLMNOP"


def launch(folder, duration, name="k", stamp="", clock=1800):
    folder.mkdir(parents=True, exist_ok=True)
    path = folder / f"OpBasicInfo{stamp}.csv"
    path.write_text(f"{HEADER}{name},vector,{duration},48,NA,0,NA,{clock},1800,\n")
    return path


@pytest.fixture
def report(capsys):
    def run(folder, *flags):
        with pytest.raises(SystemExit) as ending:
            main(["msprof-report", str(folder), *flags])
        output = capsys.readouterr()
        return ending.value.code, output.out, output.err

    return run


@pytest.fixture
def launches(report):
    def run(folder, *keys):
        status, out, err = report(folder, "--json")
        assert status == 0, err
        return [tuple(one[key] for key in keys or ("kernel", "index", "time_us")) for one in json.loads(out)]

    return run


def test_one_launch_lies_flat_and_is_found_from_either_folder(tmp_path, launches):
    launch(tmp_path / RUN, 7.5)
    assert launches(tmp_path) == launches(tmp_path / RUN) == [("k", 0, 7.5)]


def test_launches_are_ordered_by_number_and_not_by_stamp(tmp_path, launches):
    for stamp, index in enumerate(sorted(range(12), key=str)):
        launch(tmp_path / RUN / "k" / str(index), index + 1, stamp=f"_20260101000000{stamp:03}")
    expected = [("k", index, index + 1) for index in range(12)]
    assert launches(tmp_path) == launches(tmp_path / RUN / "k") == expected


def test_several_devices_and_runs_stay_apart(tmp_path, launches):
    for device in (1, 0):
        launch(tmp_path / RUN / f"device{device}" / "k" / "0", 5 + device, stamp="_1")
    launch(tmp_path / "OPPROF_20260202000000_A", 9)
    assert launches(tmp_path, "run", "device", "time_us") == [
        (RUN, 0, 5),
        (RUN, 1, 6),
        ("OPPROF_20260202000000_A", 0, 9),
    ]


@pytest.mark.parametrize("duration", ["NA", "N/A", "0.000000", "-1", "nan", "inf", ""])
def test_a_launch_without_a_duration_is_listed_without_one(tmp_path, launches, duration):
    launch(tmp_path / "k" / "0", duration)
    launch(tmp_path / "k" / "1", 2)
    assert launches(tmp_path) == [("k", 0, None), ("k", 1, 2)]


def test_a_file_cut_anywhere_gives_no_time(tmp_path, report):
    path = launch(tmp_path, 347.3)
    whole = path.read_text()
    for length in range(0, len(whole) - 1, 3):
        path.write_text(whole[:length])
        status, out, err = report(tmp_path, "--json")
        assert (status, out) == (2, ""), length
        assert "OpBasicInfo.csv" in err


def test_a_file_saved_on_windows_reads_the_same(tmp_path, launches):
    path = launch(tmp_path, 3.5)
    path.write_text(path.read_text() + ",,\n", encoding="utf-8-sig", newline="\r\n")
    assert launches(tmp_path) == [("k", 0, 3.5)]


@pytest.mark.parametrize(
    ("separator", "duration", "clock"),
    [(",", '"1,234.5"', '"1,800"'), (";", "1234,5", "1.800"), ("\t", "1234.5", "1,800")],
)
def test_a_file_saved_by_a_spreadsheet_reads_the_same(tmp_path, launches, separator, duration, clock):
    row = separator.join(["k", "vector", duration, "48", "NA", "0", "NA", clock, "1800", ""])
    launch(tmp_path, 0).write_text(f"Tuesday's run\n\n{HEADER.replace(',', separator)}{row}\n")
    assert launches(tmp_path, "time_us", "current_mhz") == [(1234.5, 1800)]


def test_a_clock_that_cannot_be_read_is_not_passed_over(tmp_path, report):
    launch(tmp_path, 3.5, clock="1.8 GHz")
    status, _, err = report(tmp_path)
    assert status == 2
    assert "'1.8 GHz' on line 2" in err


def test_the_busiest_pipe_may_be_the_cube_cores(tmp_path, report):
    launch(tmp_path, 160)
    (tmp_path / "PipeUtilization.csv").write_text(
        "block_id,sub_block_id,aic_cube_ratio,aic_mte2_ratio,aiv_vec_ratio,aiv_scalar_ratio,\n"
        "0,cube0,0.13,0.63,NA,NA,\n0,vector0,NA,NA,0.001,0.01,\n"
    )
    assert "cube_mte2 63%" in report(tmp_path)[1]


def test_the_table_names_its_source_and_warns_of_a_low_clock(tmp_path, report):
    launch(tmp_path, 3.5, name="[red]k\x1b", clock=1710)
    status, out, err = report(tmp_path)
    assert status == 0
    assert all(text in out for text in ("[red]k?", "3.50", "source: msprof"))
    assert "1710 of 1800 MHz" in err


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (None, "does not exist"),
        (".", "Give the folder"),
        (RUN, "captured nothing"),
        (f"{RUN}/simulator", "simulator"),
        ("PROF_000001", "whole model"),
    ],
)
def test_a_folder_without_launches_is_explained(tmp_path, report, content, words):
    if content:
        (tmp_path / "out" / content).mkdir(parents=True)
    status, _, err = report(tmp_path / "out")
    assert status == 2
    assert words in err


@pytest.mark.parametrize(
    ("sample", "time_us", "blocks", "busiest"),
    [
        ("op-vector-cann852-910b2", 181.660004, 48, "vector"),
        ("op-vector-cann910-910c", 347.306946, 48, "mte2"),
        ("op-mix-cann852-910b2", 7.98, 1, "mte2"),
        ("op-mix-extra-columns", 575.780029, 20, "cube_scalar"),
        ("op-cube-na-slash", 413.988281, 24, "cube_mte2"),
        ("op-cube-mix", 160.160004, 24, "cube_mte2"),
    ],
)
def test_published_single_launches(public_data, launches, sample, time_us, blocks, busiest):
    ((time, block_dim, pipes),) = launches(
        public_data / "profiles" / sample, "time_us", "block_dim", "pipe_utilisation"
    )
    assert (time, block_dim, max(pipes, key=pipes.get)) == (time_us, blocks, busiest)
    assert all(0 <= busy <= 1 for busy in pipes.values())


def test_a_published_run_of_many_launches(public_data, launches):
    found = launches(public_data / "profiles" / "op-multi-launch", "index", "time_us")
    assert [index for index, _ in found] == [4, 6, 7, 12, 15, 16, 22]
    assert found[-1] == (22, 28.34)
