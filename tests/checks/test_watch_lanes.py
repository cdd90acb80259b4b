"""Lanes that a load leaves unset, on their way to a store."""

import pytest
import torch
import triton
import triton.language as tl

from tests.support.interpreting import interpret
from tiletune.checks.watch import watching


def found(kernel, *arguments):
    with watching() as faults:
        interpret(kernel, 1, arguments)
    assert {one.kind for one in faults} <= {"uninitialised"}
    return [one.element for one in faults]


@triton.jit
def apply(X, OUT, formula: tl.constexpr, stored):
    at = tl.arange(0, 16)
    x = tl.load(X + at, at < 13)
    tl.store(OUT + at, tl.zeros((16,), tl.float32) + formula(x, at < 13, X), at < stored)


@triton.jit
def larger(a, b):
    return tl.maximum(a, b)


def square(x):
    return tl.reshape(x, (4, 4))


def flat(x):
    return tl.reshape(x, (16,))


def whole(x):
    return x.to(tl.int32)


FIRST_UNSET = {
    "as loaded": (lambda x, live, X: x, 13),
    "arithmetic": (lambda x, live, X: tl.exp(-x.to(tl.float32) * 2 + 1), 13),
    "where": (lambda x, live, X: tl.sum(tl.where(live, x, 0)), None),
    "where on unset lanes": (lambda x, live, X: tl.where(x > 0, 1, 0), 13),
    "sum": (lambda x, live, X: tl.sum(x), 0),
    "max": (lambda x, live, X: tl.max(x, 0), 0),
    "argmax": (lambda x, live, X: tl.argmax(x, 0), 0),
    "own reduction": (lambda x, live, X: tl.reduce(x.to(tl.float32), 0, larger), 0),
    "rows": (lambda x, live, X: flat(tl.sum(square(x), 1)[:, None] + tl.zeros((4, 4), x.dtype)), 12),
    "columns": (lambda x, live, X: flat(tl.sum(square(x), 0, keep_dims=True) + tl.zeros((4, 4), x.dtype)), 1),
    "scan": (lambda x, live, X: tl.cumsum(x, 0), 13),
    "reverse scan": (lambda x, live, X: tl.cumsum(x, 0, reverse=True), 0),
    "transpose": (lambda x, live, X: flat(tl.trans(square(x), 1, 0)), 7),
    "join and split": (lambda x, live, X: tl.split(tl.join(x, tl.zeros_like(x)))[1], None),
    "sort": (lambda x, live, X: tl.sort(x), 0),
    "gather": (lambda x, live, X: tl.gather(x.to(tl.float32), 15 - tl.arange(0, 16), 0), 0),
    "dot, by rows": (lambda x, live, X: flat(tl.dot(square(x), tl.full((4, 4), 1, x.dtype))), 12),
    "dot, by columns": (lambda x, live, X: flat(tl.dot(tl.full((4, 4), 1, x.dtype), square(x))), 1),
    "and": (lambda x, live, X: tl.sum(whole(live & (x > 0))), None),
    "or": (lambda x, live, X: tl.sum(whole(~live | (x > 0))), None),
    "an integer times zero": (lambda x, live, X: whole(x) * whole(live), None),
    "a float times zero may be NaN": (lambda x, live, X: x * live, 13),
    "as an index": (lambda x, live, X: tl.load(X + whole(x)), 13),
    "as a masked index": (lambda x, live, X: tl.load(X + whole(x), live, 0), None),
    "as a mask": (lambda x, live, X: tl.load(X + tl.arange(0, 16), x > 0, 0), 13),
}


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
@pytest.mark.parametrize("name", FIRST_UNSET)
def test_the_first_unset_lane_that_is_stored(name, dtype):
    (formula, first), x = FIRST_UNSET[name], torch.arange(13, dtype=dtype)
    watched, plain = torch.zeros(16), torch.zeros(16)
    assert found(apply, x, watched, formula, 16) == ([] if first is None else [first])
    interpret(apply, 1, [x, plain, formula, 16])
    assert torch.equal(watched, plain)
    assert found(apply, x, watched, formula, first or 0) == []


@pytest.mark.parametrize(("other", "faults"), [(None, [0]), (0, [])])
def test_an_atomic_and_a_scalar(other, faults):
    @triton.jit
    def kernel(X, OUT, n, OTHER: tl.constexpr):
        tl.atomic_add(OUT, tl.load(X, n > 0, OTHER))

    assert found(kernel, torch.ones(1), torch.zeros(1), 0, other) == faults
    assert found(kernel, torch.ones(1), torch.zeros(1), 1, other) == []


@pytest.mark.parametrize(("padding", "rows", "faults"), [("", 3, []), ("", 4, [3]), ("zero", 4, [])])
def test_block_pointers(padding, rows, faults):
    @triton.jit
    def kernel(X, OUT, rows, PADDING: tl.constexpr):
        x = tl.load(tl.make_block_ptr(X, (3,), (1,), (0,), (8,), (0,)), None, None, (0,), PADDING)
        tl.store(tl.make_block_ptr(OUT, (rows,), (1,), (0,), (8,), (0,)), x, boundary_check=(0,))

    assert found(kernel, torch.ones(3), torch.zeros(4), rows, padding) == faults
