"""What a description of a call must look like."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tiletune.core.calls import MAX_NESTING, ensure_valid, tensor_bytes
from tiletune.core.errors import InputError

X = {"tensor": "fp16", "shape": [4, 8], "strides": [16, 1], "storage": 0, "offset": 2}


def call(x=X, **members):
    return {"arguments": {"x": x}, **members}


def nested(depth):
    return {"list": [nested(depth - 1)]} if depth else 1


def test_every_kind_is_taken_and_a_shared_storage_counts_once():
    kinds = [None, True, 1, 0.5, "a", {"rows": 4}, {"float": "nan"}, {"enum": ["m", "E", "A"]}, nested(3)]
    kinds += [{"torch.dtype": "torch.float16"}, {"torch.device": "npu:0"}, {"triton.dtype": "fp32"}]
    kinds += [{"object": "Module", "place": 0}, X | {"on_host": True, "row_axes": 1}]
    kinds += [{"dict": {"tensor": X | {"tensor": "float8_e4m3fn", "storage": 1}}}]
    described = call({"tuple": kinds}, context={"scale": 2.0}, posted=True)
    assert tensor_bytes(described) == (2 + 56 * 2) + (2 + 56)


@pytest.mark.parametrize(
    ("damaged", "fault"),
    [
        ({}, "must be objects"),
        (call(context=[]), "must be objects"),
        (call(context={"a": [1]}), "no known kind"),
        (call(more={}), "unknown member"),
        (call({"rows": -1}), "no known kind"),
        (call({"float": "1e9"}), "no known kind"),
        (call({"list": [], "tuple": []}), "no known kind"),
        (call(nested(MAX_NESTING + 1)), "nested"),
        (call({"tensor": "fp16"}), "lacks"),
        (call(X | {"tensor": "hub"}), "unknown dtype"),
        (call(X | {"shape": "a"}), "same length"),
        (call(X | {"strides": [1]}), "same length"),
        (call(X | {"strides": [-1, 1]}), "whole number"),
        (call(X | {"shape": [4.0, 8]}), "whole number"),
        (call(X | {"offset": True}), "whole number"),
        (call(X | {"storage": 1}), "not so many"),
        (call(X | {"more": "a"}), "unknown member"),
        (call(X | {"shape": [2**40, 2**40], "strides": [0, 0]}), "too many elements"),
        (call(X | {"shape": [10**11, 8]}), "limit is 256 GiB"),
    ],
)
def test_a_fault_is_named(damaged, fault):
    with pytest.raises(InputError, match=fault):
        ensure_valid(damaged)


WORDS = st.sampled_from([*X, "list", "dict", "enum", "rows", "object", "place", "float", "row_axes", "fp16"])
JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | WORDS,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(WORDS, inner, max_size=3),
)


@given(JSON | st.dictionaries(WORDS, JSON, max_size=2).map(lambda changes: X | changes))
def test_any_json_is_measured_or_refused(value):
    try:
        size = tensor_bytes(call(value))
    except InputError:
        return
    assert size >= 0
