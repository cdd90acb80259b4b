import itertools

import pytest

from tiletune.core import catalogue
from tiletune.core.catalogue import BUILTIN_SPECS, OperatorSpec
from tiletune.core.kernel_hash import SAME_CODE, kernel_hash

SOURCE = """
raise SystemExit("the hash must not import this")
SCALE = tl.constexpr(2)

@triton.jit
def helper(x):
    return x * SCALE

@triton.jit(do_not_specialize=["M"])
def kernel(x, M):
    "What it does."
    return helper(x) + 1

@triton.jit
def other_kernel(x):
    return x - 1

class Mine:
    tile = 4

    def launches(self):
        return [kernel]
"""
# Operators that still compile to the code of 0.1.0, whose champions must still be served.
RELEASED = {
    "layer_norm_fwd_1pass": "78568df9525572ce",
    "layer_norm": "558e4faec4f3dc0b",
    "rms_norm": "cc5b28d868253b9d",
    "add_rms_norm": "5d057d8b0dde3bd1",
    "layer_norm_grad": "17844fef30236526",
    "rms_norm_grad": "34e0acceffbd6769",
    "rms_norm_grad_quant": "a40cd502d0ecefc7",
    "rms_norm_quant": "1fb5045b14d8c28d",
    "add_layer_norm_quant": "abf9a937ee1f93de",
    "ada_layer_norm": "c64fa614d7f364bc",
    "ada_layer_norm_quant": "49add2dbbf0485e3",
    "softmax": "cbb90bc5791036e3",
    "log_softmax": "597b16528a97c5a5",
    "softmax_grad": "2f67b0928a3fad60",
    "softmax_cross_entropy": "1d288d4321c9cad5",
    "sparse_softmax_cross_entropy": "e5596304274fe95a",
    "nll_loss": "ee0f8b8a42002d05",
}
_names = (f"hashed{number}" for number in itertools.count())


@pytest.fixture
def hash_of(tmp_path, monkeypatch):
    monkeypatch.setattr(catalogue, "_SPECS", dict(catalogue._SPECS))

    def compute(source):
        name = next(_names)
        (tmp_path / f"{name}.py").write_text(source)
        monkeypatch.syspath_prepend(tmp_path)
        catalogue.register(OperatorSpec(name, f"{name}:Mine", "", ("only",)))
        return kernel_hash(name)

    return compute


@pytest.mark.parametrize(
    "change", [("+ 1", "+ 2"), ("x * SCALE", "x / SCALE"), ("constexpr(2)", "constexpr(3)"), ('["M"]', "[]")]
)
def test_it_follows_kernels_helpers_and_constants(hash_of, change):
    assert hash_of(SOURCE.replace(*change)) != hash_of(SOURCE)


@pytest.mark.parametrize(
    "change", [("x - 1", "x - 2"), ("What it", "All it"), ("+ 1", "+ 1  # why\n"), ("tile = 4", "tile = 8")]
)
def test_it_ignores_other_kernels_comments_and_rules(hash_of, change):
    assert hash_of(SOURCE.replace(*change)) == hash_of(SOURCE)


def test_released_hashes_still_hold():
    assert {op: kernel_hash(op) for op in RELEASED} == RELEASED
    assert set(SAME_CODE.values()) <= set(RELEASED.values())


def test_a_kept_hash_does_not_survive_a_further_edit(hash_of, monkeypatch):
    released, rewritten = hash_of(SOURCE), SOURCE.replace("helper", "scaled")
    monkeypatch.setitem(SAME_CODE, hash_of(rewritten), released)
    assert hash_of(rewritten) == released
    assert hash_of(rewritten.replace("+ 1", "+ 2")) != released


def test_every_operator_has_one():
    assert all(len(kernel_hash(spec.name)) == 16 for spec in BUILTIN_SPECS)
    assert kernel_hash("rms_norm") != kernel_hash("layer_norm")
