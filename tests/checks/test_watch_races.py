"""Programs that race on an address, and those that only seem to."""

import pytest
import torch
import triton
import triton.language as tl

from tests.support.interpreting import interpret
from tiletune.checks import watch_races
from tiletune.checks.watch import watching
from tiletune.core.triton_release import Release, installed

if installed() is Release.ASCEND_3_2:
    extension = tl
else:
    from triton.language.extra.cann import extension


def found(kernel, grid, *arguments):
    with watching() as faults:
        interpret(kernel, grid, arguments)
    return [(one.kind, one.tensor, one.element) for one in faults]


@triton.jit
def read(at, value):
    tl.load(at)


@triton.jit
def write(at, value):
    tl.store(at, value)


@triton.jit
def write_one(at, value):
    tl.store(at, 1)


@triton.jit
def write_one_and_read(at, value):
    tl.store(at, 1)
    tl.load(at)


@triton.jit
def add(at, value):
    tl.atomic_add(at, tl.full(at.shape, 1, at.dtype.element_ty))


@triton.jit
def add_plainly(at, value):
    tl.store(at, tl.load(at) + 1)


@triton.jit
def pair(X, first: tl.constexpr, second: tl.constexpr, shift):
    if tl.program_id(1) == 0:
        first(X + tl.arange(0, 4), 1)
    else:
        second(X + shift + tl.arange(0, 4), 2)


RACING = [(write, write), (read, write), (write, read), (add_plainly, add_plainly)]
RACING += [(add, read), (read, add), (add, write), (write, add)]
HARMLESS = [(read, read), (add, add), (write_one, write_one), (write_one_and_read, write_one_and_read)]


@pytest.mark.parametrize("dtype", [torch.float32, torch.float16, torch.int32])
@pytest.mark.parametrize(("first", "second"), RACING + HARMLESS, ids=lambda one: one.fn.__name__)
def test_two_programs(first, second, dtype):
    expected = {("race", "X", 3)} if (first, second) in RACING else set()
    assert set(found(pair, (1, 2), torch.zeros(8, dtype=dtype), first, second, 3)) == expected
    assert found(pair, (1, 2), torch.zeros(8, dtype=dtype), first, second, 4) == []


def test_a_race_is_seen_though_memory_already_holds_the_value():
    """As `torch.empty` does, when it reuses the memory of the last run."""
    with watching() as faults:
        interpret(pair, (1, 2), [torch.full((8,), 2.0), read, write, 3])
    assert "programs of pair race on X: one writes element 3, which another has read" in str(faults[0])


def test_reads_are_remembered_beyond_those_that_may_wait(monkeypatch):
    monkeypatch.setattr(watch_races, "_MOST_WAITING", 0)
    assert found(pair, (1, 2), torch.zeros(8), read, write, 3) == [("race", "X", 3)]


def test_launches_do_not_race_with_each_other():
    x = torch.zeros(8)
    with watching() as faults:
        for shift in (4, 4):
            interpret(pair, (1, 2), [x, add_plainly, add_plainly, shift])
    assert faults == []


def test_arguments_that_share_a_storage():
    @triton.jit
    def copy(X, Y):
        tl.store(Y + tl.program_id(0), tl.load(X + tl.program_id(0)))

    x = torch.arange(5.0)
    assert found(copy, 4, x, x) == []
    assert found(copy, 4, x[1:], x) == [("race", "Y", 1)]


@pytest.mark.parametrize(("byte", "faults"), [(3, [("race", "X", 0)]), (4, [])])
def test_accesses_of_different_widths(byte, faults):
    @triton.jit
    def kernel(X, byte):
        if tl.program_id(0) == 0:
            tl.store(X, 1)
        else:
            tl.store(X.to(tl.pointer_type(tl.int8)) + byte + tl.program_id(0) // 2 * 4, 7)

    assert found(kernel, 3, torch.zeros(4, dtype=torch.int32), byte) == faults


@triton.jit
def locked_sum(OUT, LOCKS, locks, sums, HOW: tl.constexpr):
    lock, count = LOCKS + tl.program_id(0) % locks, LOCKS + 4 + tl.program_id(0) % locks
    at = OUT + tl.program_id(0) % sums * 4 + tl.arange(0, 4)
    total = tl.full((4,), 1, tl.float32)
    while tl.atomic_cas(lock, 0, 1) == 1:
        pass
    if tl.load(count) == 0:
        tl.atomic_xchg(count, 1)
    else:
        total += tl.load(at)
    if HOW != "too early":
        tl.store(at, total)
    if HOW == "plainly":
        tl.store(lock, 0)
    else:
        tl.atomic_xchg(lock, 0)
    if HOW == "too early":
        tl.store(at, total)


@pytest.mark.parametrize(
    ("locks", "sums", "unlocks", "races"),
    [
        (2, 2, "atomically", False),
        (2, 2, "plainly", False),
        (2, 2, "too early", True),
        (2, 1, "atomically", True),
    ],
)
def test_sections_under_a_lock(locks, sums, unlocks, races):
    faults = found(locked_sum, 24, torch.zeros(8), torch.zeros(8, dtype=torch.int32), locks, sums, unlocks)
    assert set(faults) == ({("race", "OUT", 0)} if races else set())


@pytest.mark.parametrize(("dtype", "races"), [(torch.int32, False), (torch.float32, True)])
def test_the_last_program_to_count_itself_may_read_all_but_a_sum_of_floats_orders_nothing(dtype, races):
    @triton.jit
    def kernel(PARTS, DONE, OUT):
        tl.store(PARTS + tl.program_id(0), 1)
        if tl.atomic_add(DONE, 1) == 3:
            tl.store(OUT, tl.sum(tl.load(PARTS + tl.arange(0, 4))))

    faults = found(kernel, 4, torch.zeros(4), torch.zeros(1, dtype=dtype), torch.zeros(1))
    assert faults == ([("race", "PARTS", 0)] if races else [])


def test_a_program_may_wait_for_a_flag():
    @triton.jit
    def kernel(SUMS, FLAGS):
        me = tl.program_id(0)
        if me > 0:
            while tl.load(FLAGS + me - 1, volatile=True) == 0:
                pass
        tl.store(SUMS + me, tl.load(SUMS + me - 1, me > 0, 0) + 1)
        tl.store(FLAGS + me, 1)

    assert found(kernel, 4, torch.zeros(4), torch.zeros(4, dtype=torch.int32)) == []


def test_a_barrier_across_the_grid_is_no_race():
    @triton.jit
    def kernel(X):
        tl.store(X + tl.program_id(0), 1)
        extension.sync_block_all("all", 0)
        tl.load(X)

    assert found(kernel, 2, torch.zeros(2)) == []
