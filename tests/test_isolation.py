"""A child process cannot take the host's memory."""

import time
from contextlib import closing

import pytest

from tiletune import isolation
from tiletune.isolation import Child, ChildCrash, ChildFailure


def hoard():
    held = []
    for _ in range(100):
        held.append(b"x" * (4 << 20))
        time.sleep(0.05)


def allocate(size, room):
    with isolation.memory_limit(room):
        return len(bytearray(size))


@pytest.mark.parametrize("scarce", ["host_memory", "available_memory"])
def test_a_child_is_stopped_before_memory_runs_out_and_the_next_call_works(monkeypatch, scarce):
    with closing(Child()) as child:
        assert child.call(int, timeout=60) == 0
        with monkeypatch.context() as patch, pytest.raises(ChildCrash, match="memory ran low"):
            patch.setattr(isolation, scarce, lambda: 8 << 20)
            child.call(hoard, timeout=60)
        assert child.call(int, "7", timeout=60) == 7


def test_a_limit_holds_for_its_block_alone():
    with closing(Child()) as child:
        with pytest.raises(ChildFailure, match="MemoryError"):
            child.call(allocate, 64 << 20, 16 << 20, timeout=60)
        assert child.call(allocate, 64 << 20, 128 << 20, timeout=60) == 64 << 20
