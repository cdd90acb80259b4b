import itertools

import pytest

from tiletune.core import catalogue
from tiletune.core.catalogue import BUILTIN_SPECS, OperatorSpec
from tiletune.core.catalogue.launcher import LauncherSpec, Origin
from tiletune.core.catalogue.spec import Code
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


def test_it_follows_a_function_that_is_wrapped_under_its_own_name(hash_of):
    wrapped = SOURCE.replace("class Mine", "kernel = triton.heuristics({})(kernel)\nclass Mine")
    assert hash_of(wrapped.replace("+ 1", "+ 2")) != hash_of(wrapped)


def test_a_local_variable_is_not_taken_for_the_modules(hash_of):
    shadowed = SOURCE.replace(
        "    return helper(x) + 1", "    other_kernel = helper(x)\n    return other_kernel"
    )
    assert hash_of(shadowed) == hash_of(shadowed.replace("x - 1", "x - 2"))


HELPERS = "@triton.jit\ndef helper(x):\n    return x + 1\n\n@triton.jit\ndef unused(x):\n    return x - 1\n"
KERNEL = "@triton.jit\ndef kernel(x):\n    return {}(x)\n\nclass Mine:\n    launches = [kernel]\n"
LAUNCHER = """
import tiletune
{}

@tiletune.tunable(dict(BT=range(8)))
def {}(x, *, BT=4):
    "Its words."
    {}
    return tile(BT), {}[1](x)

def tile(BT):
    return 2 * BT

x = "a test's own input"
"""


@pytest.fixture
def package(tmp_path, monkeypatch):
    """Makes a package of another name each time, so that no file is read from a cache."""
    monkeypatch.syspath_prepend(tmp_path)

    def write(helpers=HELPERS):
        (folder := tmp_path / next(_names)).mkdir()
        (folder / "__init__.py").write_text("from .ops import *\n")
        (folder / "ops.py").write_text(helpers)
        return folder.name

    return write


@pytest.mark.parametrize(
    ("statement", "name"),
    [
        ("from {}.ops import helper", "helper"),
        ("from {} import helper", "helper"),
        ("import {}.ops as ops", "ops.helper"),
        ("import {} as other", "other.ops.helper"),
        ("try:\n    from {} import ops\nexcept ImportError:\n    ops = None", "ops.helper"),
    ],
)
def test_it_follows_a_helper_into_another_package(hash_of, package, statement, name):
    def with_helpers(helpers):
        return hash_of(statement.format(package(helpers)) + "\n" + KERNEL.format(name))

    assert with_helpers(HELPERS) == with_helpers(HELPERS.replace("- 1", "- 2"))
    assert with_helpers(HELPERS) != with_helpers(HELPERS.replace("+ 1", "+ 2"))


def test_a_decorated_function_covers_its_python_and_its_kernels(hash_of, package, tmp_path):
    library = package()

    def launcher_hash(*change, helpers=HELPERS, inside=False):
        (tmp_path / library / "ops.py").write_text(helpers)
        statement = f"from {library} import helper"
        source = LAUNCHER.format("" if inside else statement, "mine", statement if inside else "", "helper")
        (file := tmp_path / f"{next(_names)}.py").write_text(source.replace(*change or ("", "")))
        origin = Origin("__main__", str(file), Code("__main__", "mine", str(file), with_python=True))
        catalogue.register(LauncherSpec(file.stem, origin=origin))
        return kernel_hash(file.stem)

    first, edited = launcher_hash(), HELPERS.replace("+ 1", "+ 2")
    for change in [("range(8)", "range(9)"), ("Its words", "Others"), ("own input", "other input")]:
        assert launcher_hash(*change) == first
    for change in [("BT=4", "BT=2"), ("2 * BT", "3 * BT")]:
        assert launcher_hash(*change) != first
    assert launcher_hash(helpers=edited) != first
    assert launcher_hash(inside=True) != launcher_hash(inside=True, helpers=edited)


def test_every_operator_has_one():
    assert all(len(kernel_hash(spec.name)) == 16 for spec in BUILTIN_SPECS)
    assert kernel_hash("rms_norm") != kernel_hash("layer_norm")
