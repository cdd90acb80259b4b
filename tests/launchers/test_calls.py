"""From a call to a workload and a description, and back."""

import enum
import json
import subprocess
import sys

import pytest
import torch
import triton

import tiletune
from tiletune.core.errors import InputError
from tiletune.core.workload import Workload
from tiletune.launchers import loading
from tiletune.launchers.calls import call_cache
from tiletune.launchers.calls.describing import describe
from tiletune.launchers.calls.examples import Example
from tiletune.launchers.calls.key import Key, overlaps
from tiletune.launchers.decorated import functions

X, WEIGHT = torch.ones(2, 6, 32, dtype=torch.bfloat16), torch.ones(32, dtype=torch.bfloat16)


def workload_of(name, *args, **kwargs):
    return str(Key(functions[name], functions[name].bind(args, kwargs)).workload)


def example_of(name, *args, **kwargs):
    call = describe(functions[name], functions[name].bind(args, kwargs)).call
    return Example(json.loads(json.dumps(call)))


def layout(tensor):
    return tuple(tensor.shape), tensor.stride(), tensor.storage_offset(), tensor.dtype


def test_a_kernels_shape_comes_from_rows_and_key(user):
    assert (
        workload_of("summed_rows", X.flatten(), WEIGHT.float(), 12, N=32) == "summed_rows bf16 12x32 out=fp32"
    )


def test_a_description_keeps_layout_and_aliasing_and_no_values(user):
    wide = torch.full((4096, 96), 12345.0)
    x, bias = wide[1024:1030, 32:64], wide[1024, :32]
    example = example_of("plain_norm", x, WEIGHT, bias, eps=float("inf"))
    assert "12345" not in json.dumps(example.call)
    storages = example.storages(0)
    built = example.arguments(lambda place, _: storages[place], "cpu")
    assert layout(built["x"]) == ((6, 32), (96, 1), 32, torch.float32)
    assert built["x"].data_ptr() - built["bias"].data_ptr() == 128
    assert built["eps"] == float("inf")
    assert sum(example.sizes.values()) < 4096


def test_rows_are_scaled_where_every_size_is_accounted_for(recorded):
    @tiletune.tunable({"BT": (1, 2)}, key=[])
    def fused(q, k, weight, count, *, BT=1): ...

    def scaled(rows, *args):
        return loading.example_for(recorded("fused", *args).with_rows(rows)).on_meta()

    qk = torch.ones(2, 6, 64)
    built = scaled(100, qk[..., :32], qk[..., 32:], WEIGHT, 12)
    assert layout(built["k"]) == ((2, 50, 32), (3200, 64, 1), 32, torch.float32)
    assert (built["weight"].shape, built["count"]) == ((32,), 100)
    built = scaled(7, torch.ones(32, 6).T, None, torch.ones(6, 8), 6 * 32)
    assert (layout(built["q"])[:2], built["weight"].shape, built["count"]) == (((7, 32), (1, 7)), (7, 8), 224)
    halves = torch.ones(12, 32)
    built = scaled(100, halves[:6], halves[6:], WEIGHT, 6)
    assert built["k"].shape == (100, 32) and not overlaps([built["q"], built["k"]])
    for unclear in [
        (halves[:6], halves[3:9], WEIGHT, 6),
        (X, torch.ones(5, 8), WEIGHT, 12),
        (X, X.clone(), WEIGHT, 3),
        (X, torch.zeros(12, dtype=torch.int64), WEIGHT, 12),
        (torch.ones(32, 32), None, WEIGHT, 32),
        (torch.ones(2, 9, 32)[:, :6], None, WEIGHT, 12),
    ]:
        assert not example_of("fused", *unclear).call["any_rows"]


class Mode(enum.Enum):
    LLAMA, GEMMA = range(2)


def test_an_enumerations_member_is_found_again_and_nothing_is_imported_for_it(user):
    example = example_of("plain_norm", X, WEIGHT, mode=Mode.GEMMA)
    assert example.on_meta()["mode"] is Mode.GEMMA and example.call["any_rows"]
    example.call["arguments"]["mode"] = {"enum": ["this", "Zen", "GEMMA"]}
    with pytest.raises(InputError, match=r"no enumeration.*Zen"):
        example.on_meta()
    assert "this" not in sys.modules


def test_an_object_that_cannot_be_described_is_named(recorded):
    with pytest.raises(InputError, match=r"eps is of type 'object'.*`inputs`"):
        loading.example_for(recorded("plain_norm", X, WEIGHT, eps=object()))


def test_labels_are_never_made_up(recorded):
    workload = recorded("pick", X[0], torch.zeros(6, dtype=torch.int64))
    with pytest.raises(InputError, match=r"labels is int64 and may hold indexes.*`inputs`"):
        loading.example_for(workload)


def test_inputs_give_the_labels_and_the_attributes(user):
    asked = Workload.create("pick_with_inputs", "bf16", "10x32")
    workload, _ = loading.call_meant_by(asked)
    assert str(workload) == "pick_with_inputs bf16 10x32 labels=int64:m"
    labels = loading.example_for(workload).storages(0)[1].view(torch.int64)
    assert len(labels) == 10 and 0 <= labels.min() < labels.max() < 32


def test_a_call_that_was_recorded_before_a_parameter_was_renamed_is_not_made(recorded):
    def renamed(x, w, *, BT=1): ...

    tiletune.tunable({"BT": (1, 2)})(renamed)
    workload = recorded("renamed", X, WEIGHT)

    def renamed(x, weight, *, BT=1): ...

    tiletune.tunable({"BT": (1, 2)})(renamed)
    with pytest.raises(InputError, match=r"parameters have changed.*w, weight"):
        loading.example_for(workload)


def test_a_shape_that_was_not_recorded_says_what_was(user, recorded):
    workload = recorded("summed_rows", X[0], WEIGHT.float(), 6, 32, grid=lambda meta: (6 // meta["BT"], 2))
    assert loading.row_counts(workload) == [6]
    assert list(loading.example_for(workload).on_meta()["grid"].values()) == [(3, 2), (1, 2), (0, 2)]
    with pytest.raises(InputError, match="recorded with 6 rows"):
        loading.example_for(workload.with_rows(7))
    with pytest.raises(InputError, match=r"summed_rows bf16 6x32 out=fp32. Choose by --dtype"):
        loading.call_meant_by(Workload.create("summed_rows", "fp16", "6x32"))


@pytest.mark.parametrize(
    "damage",
    [
        {"shape": [10**9, 10**6], "strides": [10**6, 1]},
        {"shape": [5, 32]},
        {"strides": [-1, 1]},
        {"tensor": "hub"},
        {"offset": "far"},
    ],
)
def test_a_damaged_description_is_refused(user, damage):
    workload = Workload.create("in_place_norm", "bf16", "6x32")
    call = example_of("in_place_norm", X[0], WEIGHT).call
    call["arguments"]["x"] |= damage
    call_cache.save(workload, call | {"any_rows": False})
    with pytest.raises(InputError, match="no call of in_place_norm bf16 6x32 can be made"):
        loading.example_for(workload)


@pytest.mark.parametrize(
    ("choices", "options", "message"),
    [
        ({"Bt": (1, 2)}, {}, "unknown parameter 'Bt'"),
        ({"x": (1, 2)}, {}, "x must be a keyword parameter with a default"),
        ({"BT": ()}, {}, "BT needs 1 to"),
        ({"BT": range(10**12)}, {}, "BT needs 1 to"),
        ({"BT": 4}, {}, "BT needs 1 to"),
        ([1, 2], {}, "must map parameters to their values"),
        ({"BT": (1, 2)}, {"rows": "y"}, "rows: unknown parameter 'y'"),
        ({"BT": (1, 2)}, {"key": ["y"]}, "key: unknown parameter 'y'"),
        ({"BT": (1, 2)}, {"rtol": -1}, "rtol must be"),
        ({"BT": (1, 2)}, {"name": "rms_norm"}, "already registered.*another name"),
    ],
)
def test_a_wrong_decorator_says_why(choices, options, message):
    with pytest.raises(InputError, match=message):
        tiletune.tunable(choices, **options)(lambda x, BT=1: None)


def test_each_decorator_points_to_the_other(user):
    with pytest.raises(InputError, match="use `autotune`"):
        tiletune.tunable({"BT": (1, 2)})(user.pick_kernel)
    with pytest.raises(InputError, match="use `tunable`"):
        tiletune.autotune([triton.Config({"BT": 1})], ["M"])(user.scale)


def test_a_module_that_is_run_with_dash_m_has_the_hash_that_its_import_gives(tmp_path):
    (package := tmp_path / "theirs").mkdir()
    (package / "kernels.py").write_text("jit = lambda kernel: kernel\n@jit\ndef kernel(X): ...")
    (package / "launcher.py").write_text(
        "import tiletune\n"
        "from tiletune.core.catalogue import find_spec\n"
        "from tiletune.core.kernel_hash import kernel_hash\n"
        "from .kernels import kernel\n"
        "@tiletune.tunable({'BT': (1, 2)})\n"
        "def launch(x, BT=1): kernel[(1,)](x)\n"
        "print(kernel_hash('launch'), find_spec('launch').origin.module)\n"
    )
    run, imported = (
        subprocess.check_output([sys.executable, *words], cwd=tmp_path)
        for words in (("-m", "theirs.launcher"), ("-c", "import theirs.launcher"))
    )
    assert run == imported


def test_a_built_ins_name_gets_one_prefix_however_the_module_is_started(tmp_path):
    (package := tmp_path / "log").mkdir()
    (package / "__init__.py").touch()
    (package / "norms.py").write_text(
        "import tiletune\n"
        "from tiletune.launchers.decorated import functions\n"
        "@tiletune.tunable({'BT': (1, 2)})\n"
        "def rms_norm(x, BT=1): ...\n"
        "@tiletune.tunable({'BT': (1, 2)})\n"
        "def softmax(x, BT=1): ...\n"
        "print(*functions)\n"
    )
    for words in (["log/norms.py"], ["-m", "log.norms"], ["-c", "import log.norms"]):
        names = subprocess.check_output([sys.executable, *words], cwd=tmp_path, text=True)
        assert names.split() == ["log_rms_norm", "log_softmax_"]
