import random
from pathlib import Path

import pytest
import torch

from tests.support.profiles import launch, write_profile
from tiletune import kernels
from tiletune.core.catalogue import BUILTIN_SPECS
from tiletune.core.errors import InputError
from tiletune.operators.tensors import TORCH_DTYPES
from tiletune.profiles.reader import read_profile
from tiletune.profiles.tensors import parse_tensors
from tiletune.profiles.vendor_types import RULES

X, G, STAT = "fp16:2,3,64", "fp16:64", "fp32:2,3,1"
QUANTISERS = "scales1 scales2 zero_points1 zero_points2"

# The vendor's type, inputs and outputs; the key; and our function's names for the inputs, with its settings.
CASES = [
    ("RmsNorm", "bf16:5,4,8 fp32:4,8", "", "rms_norm bf16 5x32 param_dtype=fp32", "x gamma", {}),
    ("AddRmsNorm", f"{X} {X} {G}", "", "add_rms_norm fp16 6x64", "x1 x2 gamma", {}),
    ("AddRmsNormBias", f"{X} {X} {G} -", "", "add_rms_norm fp16 6x64", "x1 x2 gamma bias", {}),
    ("AddRmsNormBias", f"{X} {X} {G} {G}", "", "add_rms_norm fp16 6x64 has_bias=true",
     "x1 x2 gamma bias", {}),
    ("GemmaRmsNorm", f"{X} {G}", "", "rms_norm fp16 6x64 unit_offset=true", "x gamma", {"unit_offset": True}),
    ("_layer_norm_fwd_1pass_kernel_npu", f"fp16:6,64 {G} fp16:6,64", "fp16:6,64 fp32:6",
     "layer_norm_fwd_1pass fp16 6x64 gate=after_norm has_bias=false is_rms_norm=true",
     "x weight z", {"is_rms_norm": True}),
    ("RmsNormGrad", f"{X} {X} {STAT} fp32:64", "", "rms_norm_grad fp16 6x64 param_dtype=fp32",
     "dy x rstd gamma", {}),
    ("LayerNorm", f"{X} {G} {G}", "", "layer_norm fp16 6x64", "x weight bias", {"normalized_shape": 64}),
    ("LayerNormV3", f"{X} fp32:3,64 fp32:3,64", f"{X} fp32:2,1,1", "layer_norm fp16 2x192 param_dtype=fp32",
     "x weight bias", {"normalized_shape": (3, 64)}),
    ("LayerNormV4", f"{X} INT32:1 - fp32:64", "", "layer_norm fp16 6x64 has_weight=false param_dtype=fp32",
     "x _ weight bias", {"normalized_shape": 64}),
    ("LayerNormV4", f"{X} INT32:2", "", "layer_norm fp16 2x192 has_bias=false has_weight=false",
     "x _", {"normalized_shape": (3, 64)}),
    ("LayerNormV4", f"{X} INT32:2 - -", f"{X} fp32:2,1,1",
     "layer_norm fp16 2x192 has_bias=false has_weight=false", "x _ _ _", {"normalized_shape": (3, 64)}),
    ("LayerNormGradV3", f"{X} {X} {STAT} {STAT} {G}", f"{X} {G} -",
     "layer_norm_grad fp16 6x64 output_mask=110",
     "dy x rstd mean weight", {"output_mask": (True, True, False)}),
    ("LayerNormGrad", f"{X} {X} fp16:2,3,1 fp16:2,3,1 {G}", "",
     "layer_norm_grad fp16 6x64 has_variance=true stat_dtype=fp16",
     "dy x variance mean weight", {"rstd": None}),
    ("_layer_norm_fwd_1pass_kernel", f"fp16:6,64 {G} {G}", "fp16:6,64 fp32:6 fp32:6",
     "layer_norm_fwd_1pass fp16 6x64", "x weight bias", {}),
    ("_layer_norm_fwd_1pass_kernel", f"fp16:6,64 {G} fp16:6,64", "fp16:6,64 fp32:24",
     "layer_norm_fwd_1pass fp16 6x16 gate=after_norm has_bias=false is_rms_norm=true ngroups=4",
     "x weight z", {"ngroups": 4, "is_rms_norm": True}),
    ("AdaLayerNorm", "fp16:3,64 fp16:64 fp16:64", "", "ada_layer_norm fp16 3x64", "x scale shift", {}),
    ("AdaLayerNormV2", f"{X} fp16:2,1,64 fp16:2,1,64 fp32:64 -", "",
     "ada_layer_norm fp16 6x64 batch=2 has_weight=true param_dtype=fp32", "x scale shift weight bias", {}),
    ("AdaLayerNormQuant", f"{X} fp16:2,64 fp16:2,64 - - {G}", "DT_FLOAT8_E5M2:2,3,64",
     "ada_layer_norm_quant fp16 6x64 batch=2 has_smooth_scales=true out_format=e5m2",
     "x scale shift weight bias smooth_scales", {"out_format": "e5m2"}),
    ("AddLayerNormQuant", f"{X} {X} {G} {G} {X} {G} - - -", f"INT8:2,3,64 - {X} fp32:2,3 -",
     "add_layer_norm_quant fp16 6x64 additional_output=true full_bias=true has_bias=true has_scales1=true",
     f"x1 x2 gamma beta bias {QUANTISERS}", {"additional_output": True}),
    ("AddLayerNormQuant", f"{X} {X} {G} {G} - fp32:64 - - -", "INT8:2,3,64 - - fp32:1 fp32:1",
     "add_layer_norm_quant fp16 6x64 has_scales1=true quant_mode=static scale_dtype=fp32",
     f"x1 x2 gamma beta bias {QUANTISERS}", {"quant_mode": "static"}),
    ("RmsNormQuant", f"{X} {G} {G} fp16:1 INT8:1", "INT8:2,3,64",
     "rms_norm_quant fp16 6x64 has_beta=true has_zero_points1=true per_tensor=true zero_point_dtype=int8",
     "x gamma beta scales1 zero_points1", {}),
    ("RmsNormQuantV2", f"{X} {G} fp32:64 fp32:64 - - {G}", "DT_INT4:2,3,64",
     "rms_norm_quant fp16 6x64 has_beta=true has_scales2=true out_format=int4 scale_dtype=fp32",
     f"x gamma {QUANTISERS} beta", {"out_format": "int4"}),
    ("RmsNormQuantV3", f"{X} {G} {G}", "INT8:2,3,64", "rms_norm_quant fp16 6x64", "x gamma scales1", {}),
    ("RmsNormDynamicMxQuant", f"{X} {G} {G}", "DT_FLOAT4_E1M2:2,3,64",
     "rms_norm_dynamic_mx_quant fp16 6x64 has_beta=true out_format=e1m2",
     "x gamma beta", {"out_format": "e1m2"}),
    ("RmsNormGradQuant", f"{X} {X} {STAT} {G} fp16:1 INT32:1", "INT8:2,3,64",
     "rms_norm_grad_quant fp16 6x64 has_offset=true scale_dtype=fp16", "dy x rstd gamma scale offset", {}),
    ("SoftmaxV2", X, X, "softmax fp16 6x64", "x", {}),
    ("LogSoftmaxV2", G, G, "log_softmax fp16 1x64", "x", {}),
    ("SoftmaxGrad", f"{X} {X}", X, "softmax_grad fp16 6x64", "y dy", {}),
    ("LogSoftmaxGrad", f"{X} {X}", X, "softmax_grad fp16 6x64 log=true", "dy y", {"log": True}),
    ("SoftmaxCrossEntropyWithLogits", "fp32:6,10 fp32:6,10", "", "softmax_cross_entropy fp32 6x10",
     "logits labels", {}),
    ("SparseSoftmaxCrossEntropyWithLogits", "fp32:6,10 INT32:6", "",
     "sparse_softmax_cross_entropy fp32 6x10 label_dtype=int32", "logits labels", {}),
    ("NLLLoss", "fp32:6,10 INT64:6 fp32:10", "fp32: fp32:", "nll_loss fp32 6x10 has_weight=true",
     "x target weight", {}),
    ("NLLLoss", "fp32:6,10,2,4 INT32:6,2,4 -", "fp32:6,2,4 fp32:",
     "nll_loss fp32 6x10 inner=8 reduction=none target_dtype=int32",
     "x target weight", {"reduction": "none"}),
    ("MhcPreSinkhorn", "bf16:2,3,4,128 fp32:24,512 fp32:3 fp32:24", "bf16:2,3,128 fp32:2,3,4 fp32:2,3,16",
     "mhc_pre_sinkhorn bf16 6x128 need_backward=false", "x phi alpha bias", {"need_backward": False}),
]  # fmt: skip


class Called(Exception):
    pass


def workload_of_call(monkeypatch, op, arguments):
    def call(workload, *_, **__):
        raise Called(workload)

    function = getattr(kernels, op)
    monkeypatch.setattr("tiletune.kernels.calling._dispatch", call)
    with pytest.raises(Called) as called:
        function(**arguments)
    return called.value.args[0]


@pytest.mark.parametrize(("kind", "inputs", "outputs", "key", "names", "settings"), CASES)
def test_a_row_and_a_call_give_the_same_key(
    tmp_path, monkeypatch, kind, inputs, outputs, key, names, settings
):
    row = launch(kind, inputs, outputs)
    profile = read_profile(write_profile(tmp_path / "a.csv", [row]))
    assert ([workload.key for workload in profile.usages], profile.skipped) == ([key], {})

    tensors = zip(names.split(), parse_tensors("input", *row[4:6]).items, strict=True)
    arguments = {
        name: tensor and torch.ones(tensor.shape, dtype=TORCH_DTYPES[tensor.dtype])
        for name, tensor in tensors
        if name != "_"
    }
    assert workload_of_call(monkeypatch, key.split()[0], arguments | settings).key == key


def test_every_type_has_a_case_and_a_line_in_the_manual_and_every_operator_a_type():
    assert {case[0] for case in CASES} == set(RULES)
    assert {case[3].split()[0] for case in CASES} == {spec.name for spec in BUILTIN_SPECS}
    manual = (Path(__file__).parents[2] / "docs" / "demand.md").read_text()
    assert [kind for kind in RULES if f"`{kind}`" not in manual] == []


@pytest.mark.parametrize(
    ("kind", "inputs", "outputs", "reason"),
    [
        ("ScaledMaskedSoftmax", X, X, "no operator"),
        ("KvRmsNormRopeCache", f"{X} {G}", X, "no operator"),
        ("rmsnorm_kernel", f"{X} {G}", X, "tiletune.tunable"),
        ("RmsNorm", "", "", "no shapes"),
        ("RmsNorm", X, X, "input number 2 is missing"),
        ("RmsNorm", f"{X} fp16:32", X, "not the end"),
        ("RmsNorm", f"fp16:-1,64 {G}", X, "dynamic"),
        ("RmsNorm", f"fp16:6.5 {G}", X, "not a shape"),
        ("SoftmaxV2", "fp16:99999,99999,8", "", "rows must be"),
        ("SoftmaxV2", X, "fp32:2,3,64", "another dtype"),
        ("LayerNormV3", f"{X} {G} {G}", f"{X} fp16:2,1,1", "other axes"),
        ("SoftmaxCrossEntropyWithLogits", "fp32:6,10 fp32:1,10", "", "broadcasts"),
        ("RmsNormQuantV2", f"{X} {G} {G}", "DT_HIFLOAT8:2,3,64", "hifloat8 is not supported"),
    ],
)
def test_what_is_not_exactly_ours_is_skipped_with_a_reason(tmp_path, kind, inputs, outputs, reason):
    profile = read_profile(write_profile(tmp_path / "a.csv", [launch(kind, inputs, outputs)]))
    [(skipped_kind, given)] = profile.skipped
    assert (profile.usages, skipped_kind) == ({}, kind)
    assert reason in given


def test_blocked_formats_are_not_read_as_plain_shapes():
    with pytest.raises(InputError, match="blocked format"):
        parse_tensors("input", "4,2,16,16", "FLOAT16", "FRACTAL_NZ")


def test_any_tensors_give_a_workload_or_a_reason(tmp_path):
    chance = random.Random(0)
    odd = ["-", "fp16:", "fp32:0", "fp16:1", "INT8:1,1,1", "BOOL:3", X, G, STAT, f"fp16:{10**17},{10**17}"]

    def damaged(tensors):
        kept = tensors.split()[: chance.choice([1, 3, 9, 9, 9])]
        return " ".join(chance.choice(odd) if chance.random() < 0.3 else tensor for tensor in kept)

    rows = [launch(kind, damaged(inputs), damaged(outputs)) for kind, inputs, outputs, *_ in CASES * 100]
    profile = read_profile(write_profile(tmp_path / "a.csv", rows))
    calls = sum(usage.calls for usage in profile.usages.values())
    assert 0 < calls == len(rows) - profile.skipped.total() < len(rows)
