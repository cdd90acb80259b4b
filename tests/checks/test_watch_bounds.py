"""Accesses outside a tensor's storage."""

import linecache
from types import SimpleNamespace

import pytest
import torch
import triton
import triton.language as tl

from tests.support.interpreting import interpret
from tiletune.checks.watch import NO_TENSOR, watching
from tiletune.core.triton_release import Release, installed


def found(kernel, grid, *arguments):
    with watching() as faults:
        interpret(kernel, grid, arguments)
    return [(one.kind, one.tensor, one.element) for one in faults]


@triton.jit
def copy(X, Y, read_at, write_at, n, N: tl.constexpr):
    at = tl.arange(0, N)
    x = tl.load(X + read_at + at, at < n, 1)
    tl.store(Y + write_at + at, x, at < n)


def test_a_fault_names_the_statement_the_tensor_and_the_element():
    y = torch.ones(4)
    with watching() as faults:
        interpret(copy, 1, [torch.full((4,), 7.0), y, -1, 0, 4, 4])
    [fault] = faults
    file, line = fault.location.rsplit(":", 1)
    assert "x = tl.load(X + read_at" in linecache.getline(file, int(line))
    assert str(fault) == f"copy reads outside X, at element -1 ({fault.location})"
    assert y.tolist() == [0, 7, 7, 7]


def test_lanes_that_are_masked_off_do_not_count():
    assert found(copy, 1, torch.ones(3), torch.ones(3), 0, 0, 3, 64) == []
    assert found(copy, 1, torch.ones(0), torch.ones(0), 0, 0, 0, 64) == []


def test_the_bounds_are_the_storages_and_the_element_is_counted_from_the_view():
    x = torch.ones(16, dtype=torch.bfloat16)[8:12]
    assert found(copy, 1, x, torch.ones(16), -8, 0, 16, 16) == []
    assert found(copy, 1, x, torch.ones(16), 0, 0, 16, 16) == [("out_of_bounds", "X", 8)]


class OnADevice(torch.Tensor):
    """The interpreter works on a copy of its storage."""

    is_cpu = False

    def untyped_storage(self):
        own = super().untyped_storage()
        return SimpleNamespace(device=own.device, data_ptr=own.data_ptr, cpu=own.clone, copy_=own.copy_)


def test_tensors_that_are_copied_from_a_device():
    x, y = torch.arange(6.0), torch.ones(6)
    views = (one[2:].as_subclass(OnADevice) for one in (x, y))
    assert found(copy, 1, *views, 1, 0, 4, 4) == [("out_of_bounds", "X", 4)]
    assert y.tolist() == [1, 1, 3, 4, 5, 0]


def test_a_write_that_lands_in_another_argument_is_not_carried_out():
    x, y = torch.arange(8.0), torch.zeros(8)
    gap = (x.data_ptr() - y.data_ptr()) // 4
    assert found(copy, 1, x, y, 4, gap, 4, 4) == [("out_of_bounds", "Y", gap)]
    assert torch.equal(x, torch.arange(8.0))


@pytest.mark.parametrize("far", [1 << 40, -(1 << 40), 1 << 59])
def test_the_process_survives_wild_offsets(far):
    faults = found(copy, 1, torch.ones(4), torch.ones(4), far, far, 4, 4)
    assert [kind for kind, *_ in faults] == ["out_of_bounds"] * 2


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16, torch.int32])
def test_atomics(dtype):
    @triton.jit
    def kernel(X, LOCK):
        tl.atomic_add(X + tl.arange(0, 4), tl.full((4,), 1, X.dtype.element_ty))
        tl.atomic_cas(LOCK + (1 << 30), 0, 1)

    x = torch.zeros(3, dtype=dtype)
    assert found(kernel, 1, x, torch.zeros(1, dtype=torch.int32)) == [
        ("out_of_bounds", "X", 3),
        ("out_of_bounds", "LOCK", 1 << 30),
    ]
    assert x.tolist() == [1, 1, 1]


@pytest.mark.parametrize(("axes", "faults"), [((0, 1), []), ((1,), [("out_of_bounds", "X", 12)])])
def test_block_pointers(axes, faults):
    @triton.jit
    def kernel(X, AXES: tl.constexpr):
        block = tl.make_block_ptr(X, (3, 4), (4, 1), (0, 0), (4, 4), (1, 0))
        tl.store(block, tl.zeros((4, 4), tl.float32), boundary_check=AXES)

    assert found(kernel, 1, torch.ones(3, 4), axes) == faults


@pytest.mark.skipif(installed() is Release.ASCEND_3_2, reason="its interpreter has no descriptors")
def test_descriptors():
    from triton.tools.tensor_descriptor import TensorDescriptor

    @triton.jit
    def kernel(X, Y, rows):
        tile = tl.make_tensor_descriptor(X, [rows, 4], [4, 1], [4, 4]).load([0, 0])
        Y.store([0, 0], tile)

    x, y = torch.ones(3, 4), torch.zeros(3, 4)
    assert found(kernel, 1, x, TensorDescriptor(y, [3, 4], [4, 1], [4, 4]), 3) == []
    assert torch.equal(x, y)
    assert found(kernel, 1, x, TensorDescriptor(y, [4, 4], [4, 1], [4, 4]), 4) == [
        ("out_of_bounds", "X", 12),
        ("out_of_bounds", "Y", 12),
    ]


def test_each_lane_is_judged_by_the_argument_that_it_came_from():
    @triton.jit
    def kernel(A, B, OUT):
        at = tl.arange(0, 4)
        tl.store(OUT + at, tl.load(tl.where(at % 2 == 0, A + at, B + at)))

    out = torch.empty(4)
    assert found(kernel, 1, torch.ones(3), torch.full((3,), 2.0), out) == [("out_of_bounds", "B", 3)]
    assert out.tolist() == [1, 2, 1, 0]


def test_addresses_are_real_and_may_lead_to_other_tensors():
    @triton.jit
    def kernel(TABLE, OUT):
        tl.store(OUT, tl.load(tl.load(TABLE).to(tl.pointer_type(tl.float32))))
        tl.store(TABLE, OUT.to(tl.int64))

    x, out = torch.full((1,), 5.0), torch.zeros(1)
    table = torch.tensor([x.data_ptr()])
    assert found(kernel, 1, table, out) == []
    assert (out.item(), table.item()) == (5, out.data_ptr())
    assert found(kernel, 1, torch.tensor([64]), out) == [("out_of_bounds", NO_TENSOR, 64)]


def test_each_watch_keeps_the_first_fault_of_a_statement():
    with watching() as outer:
        for offset in (1, -1):
            with watching() as inner:
                interpret(copy, 1, [torch.ones(4), torch.ones(4), offset, 0, 4, 4])
    assert ([one.element for one in outer], [one.element for one in inner]) == ([4], [-1])


def test_a_kernel_that_raises_leaves_the_interpreter_as_it_was():
    from triton.runtime import interpreter

    @triton.jit
    def failing(X):
        tl.load(X + tl.arange(0, 4), tl.arange(0, 4) < 2)
        tl.static_assert(False)

    def state():
        builder = interpreter.interpreter_builder
        return type(builder), set(vars(builder)), interpreter._interpreter.load, interpreter.ReduceOps

    interpret(copy, 1, [torch.ones(4), torch.ones(4), 0, 0, 4, 4])
    before = state()
    with pytest.raises(interpreter.InterpreterError):
        found(failing, 1, torch.ones(4))
    assert state() == before
