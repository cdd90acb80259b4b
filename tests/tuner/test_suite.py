import contextlib

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tiletune.core.errors import InputError
from tiletune.core.workload import Workload
from tiletune.tuner.suite import MAX_BYTES, load_suite, parse_suite, write_suite

CLEAN = """version = 1

[[workloads]]
op = "layer_norm"
dtypes = ["bf16"]
shapes = ["4096x1024"]
attrs = { has_bias = false }
"""
EXPECTED = [Workload.create("layer_norm", "bf16", (4096, 1024), {"has_bias": False})]


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("version", "\ufeffversion"),
        ("\n", "\r\n"),
        ("version = 1", ""),
        ("version = 1", 'Version = "1"'),
        ("version = 1", "# " + "." * 120),
        ("bf16", "BF16"),
        ("bf16", "torch.bfloat16"),
        ("4096x1024", "4096X1024"),
        ("4096x1024", " 4096 x 1024 "),
        ('["4096x1024"]', "[4096, 1024]"),
        ('["4096x1024"]', '[[4096, 1024], "4096x1024"]'),
        ('shapes = ["4096x1024"]', 'Shape = "4096x1024"'),
        ('dtypes = ["bf16"]', 'DTYPE = "bf16"'),
        ("[[workloads]]", "[[Workload]]"),
        ("[[workloads]]", "[workloads]"),
        ('"layer_norm"', '"Layer-Norm"'),
        ("has_bias = false", 'HAS_BIAS = "No", has_weight = true'),
    ],
)
def test_a_suite_as_people_type_it(old, new):
    assert parse_suite(CLEAN.replace(old, new).encode()) == EXPECTED


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("version = 1", "version = 2\nnew_key = 1", "version 2"),
        ("version", "verison", "Did you mean version"),
        ("shapes", "shaeps", "number 1: unknown key 'shaeps'"),
        ("dtypes", 'dtype = "fp16"\ndtypes', "two ways"),
        ("has_bias", "bias", "attribute 'bias'"),
        ("{ has_bias = false }", '"has_bias=false"', "expected a table"),
        ('op = "layer_norm"', "", "name of an operator"),
        ('["4096x1024"]', "[]", "needs shapes"),
        ('["4096x1024"]', "[1.5]", "needs shapes"),
        ('["4096x1024"]', "[8, 4096, 1024]", "two whole numbers"),
        ("4096x1024", "0x1024", "rows must be"),
        ('"bf16"', '"fp64"', "unknown dtype"),
        ('"layer_norm"', "layer_norm", "not valid TOML.*line 4"),
        (CLEAN, "", r"no \[\[workloads\]\]"),
    ],
)
def test_a_mistake_is_named(old, new, message):
    with pytest.raises(InputError, match=message):
        parse_suite(CLEAN.replace(old, new).encode())


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (b"#" * (MAX_BYTES + 1), "larger than"),
        (b"a = " + b"[" * 50_000, "nested"),
        (b"a." * 200_000 + b"a = 1", "nested"),
        (b"a = " + b"9" * 5000, "not valid TOML"),
        (b"version = 0x" + b"f" * 5000, "not valid TOML"),
        (CLEAN.replace('"4096x1024"', f"[0x{'f' * 5000}, 1]").encode(), "not valid TOML"),
        (CLEAN.replace('"4096x1024"', '"1x1",' * 10_001).encode(), "10000 workloads"),
        (CLEAN.encode("utf-16"), "UTF-8"),
    ],
    ids=range(8),
)
def test_input_past_a_limit_is_refused(data, message):
    with pytest.raises(InputError, match=message):
        parse_suite(data)


@given(st.integers(0, len(CLEAN)), st.integers(0, 12), st.text('[]{}=,."\n 1x-truefals', max_size=6))
def test_damage_gives_workloads_or_an_input_error(start, length, text):
    with contextlib.suppress(InputError):
        assert parse_suite((CLEAN[:start] + text + CLEAN[start + length :]).encode())


def test_a_table_is_every_shape_in_every_dtype():
    text = '[[workloads]]\nop = "softmax"\nshapes = ["1x8", "2x8"]\ndtypes = ["fp32", "bf16"]'
    assert [one.key for one in parse_suite(text.encode())] == [
        f"softmax {dtype} {rows}x8" for dtype in ("fp32", "bf16") for rows in (1, 2)
    ]


def test_what_is_written_reads_back_in_order(tmp_path):
    workloads = [*load_suite("quick"), *EXPECTED, Workload.create("softmax", "fp16", "3x5", {"inner": 7})]
    write_suite(tmp_path / "mine.toml", workloads)
    assert load_suite(tmp_path / "mine.toml") == workloads


def test_a_suite_that_could_not_be_read_back_is_not_written(tmp_path):
    with pytest.raises(InputError):
        write_suite(tmp_path / "empty.toml", [])
    assert not (tmp_path / "empty.toml").exists()


def test_quick_has_model_widths_for_each_first_operator():
    quick = load_suite("quick")
    assert {one.width for one in quick} >= {128, 1024, 7168, 16384, 151936}
    assert {one.op for one in quick} >= {"layer_norm_fwd_1pass", "layer_norm", "rms_norm", "softmax"}


@pytest.mark.parametrize("name", ["quik", "."])
def test_a_missing_suite_names_the_shipped_ones(name):
    with pytest.raises(InputError, match=r"Shipped suites: .*quick"):
        load_suite(name)
