import itertools

import pytest

from tiletune.core import catalogue
from tiletune.core.catalogue import BUILTIN_SPECS, OperatorSpec
from tiletune.core.kernel_hash import kernel_hash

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


def test_every_operator_has_one():
    assert all(len(kernel_hash(spec.name)) == 16 for spec in BUILTIN_SPECS)
    assert kernel_hash("rms_norm") != kernel_hash("layer_norm")
