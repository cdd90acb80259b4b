import pytest
from hypothesis import given
from hypothesis import strategies as st

from tiletune.core.catalogue import spec_of
from tiletune.core.chips import chip_name, find_chip
from tiletune.core.config import Config
from tiletune.core.errors import InputError
from tiletune.core.values import parse_assignments
from tiletune.core.workload import Workload


@pytest.mark.parametrize("dtype", ["bf16", "BF16", " bfloat16", "torch.bfloat16"])
@pytest.mark.parametrize("shape", ["4096x1024", "4096X1024", " 4096 x 1024 ", "4096\u00d71024", (4096, 1024)])
def test_spellings_give_one_key(dtype, shape):
    attrs = {"Is_RMS_Norm": "True", "ngroups": "1", "param_dtype": "BFloat16", "gate": "After_Norm"}
    key = Workload.create("Layer_Norm_Fwd_1pass", dtype, shape, attrs).key
    assert key == "layer_norm_fwd_1pass bf16 4096x1024 gate=after_norm is_rms_norm=true"


@pytest.mark.parametrize(
    ("op", "dtype", "shape", "attrs", "message"),
    [
        ("rmsnorm", "fp16", "1x1", {}, "Did you mean rms_norm"),
        ("rms_norm", "fp64", "1x1", {}, "unknown dtype 'fp64'"),
        ("rms_norm", "fp16", "4096", {}, "is not MxN"),
        ("rms_norm", "fp16", "0x8", {}, "rows must be between"),
        ("rms_norm", "fp16", "8x99999999", {}, "width must be between"),
        ("rms_norm", "fp16", (8.0, 8), {}, "two whole numbers"),
        ("rms_norm", "fp16", "8x8", {"eps": "1"}, "unknown rms_norm attribute 'eps'"),
        ("layer_norm", "fp16", "8x8", {"has_bias": "maybe"}, "has_bias must be true or false"),
        ("layer_norm_fwd_1pass", "fp16", "8x8", {"ngroups": "0"}, "ngroups must be between"),
        ("layer_norm_fwd_1pass", "fp16", "8x8", {"gate": "up"}, "unknown gate 'up'"),
    ],
)
def test_bad_input_names_its_cause(op, dtype, shape, attrs, message):
    with pytest.raises(InputError, match=message):
        Workload.create(op, dtype, shape, attrs)


@given(
    st.text() | st.from_regex(r"\d{1,22}[xX]\d{1,22}", fullmatch=True),
    st.dictionaries(st.sampled_from(["ngroups", "gate", "has_bias"]), st.text() | st.integers() | st.none()),
)
def test_any_shape_and_attributes_are_refused_or_read_back_from_their_key(shape, attrs):
    try:
        workload = Workload.create("layer_norm_fwd_1pass", "fp16", shape, attrs)
    except InputError as error:
        assert len(str(error)) < 400
    else:
        op, dtype, spelt, *settings = workload.key.split()
        assert Workload.create(op, dtype, spelt, parse_assignments(settings, "attr")) == workload


def test_chip_names():
    assert find_chip("910b3") is find_chip("ASCEND910B3")
    assert chip_name("NVIDIA H100 80GB HBM3") == "NVIDIA_H100_80GB_HBM3"
    with pytest.raises(InputError, match=r"family.*Ascend910_9382"):
        find_chip("910C")


def test_a_config_takes_a_users_values_only_for_its_own_keys():
    config, parse = Config(multibuffer=True, BT=4, variant="whole_row"), spec_of("rms_norm").parse_setting
    assert (
        config.overridden({"bt": "12", "multibuffer": "off"}, parse).key
        == "variant=whole_row BT=12 multibuffer=false"
    )
    for typed, message in (
        ({"BT": "0"}, "between 1"),
        ({"BT": "x"}, "whole number"),
        ({"BM": "1"}, "config key"),
    ):
        with pytest.raises(InputError, match=message):
            config.overridden(typed, parse)


def test_a_launchers_knobs_take_any_value_even_beside_one_named_variant():
    typed = {"b": "0", "variant": "Fast"}
    config = Config(variant=2, B="default").overridden(typed, spec_of("their_norm").parse_setting)
    assert config == {"variant": "Fast", "B": 0}
