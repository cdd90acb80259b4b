"""What a call should hand to the driver, and what it did. All of it runs in a process on a fake host."""

import struct
from dataclasses import dataclass
from unittest import mock

import torch
import triton

from tests.support.fake_host import events
from tiletune.core.kernel_hash import kernel_hash
from tiletune.core.snapshot import encode
from tiletune.core.target import Target, Toolchain, cann_version, triton_version
from tiletune.core.triton_release import Release, installed
from tiletune.runtime import Dispatcher, use


@dataclass
class Call:
    result: object
    launches: list
    loads: int
    """How many binaries were new to the driver."""
    through_triton: int


def watch(function, *arguments, **keywords):
    run = triton.JITFunction.run
    spy = mock.patch.object(triton.JITFunction, "run", autospec=True, side_effect=run)
    with events.watching() as seen, spy as through_triton:
        result = function(*arguments, **keywords)
    launches = [one for one in seen if one.event == "launch"]
    return Call(result, launches, sum(one.event == "load" for one in seen), through_triton.call_count)


def serve(host, champions=None):
    """Makes each config the champion of its workload, and leaves all other workloads untuned."""
    toolchain = Toolchain(triton_version(), cann_version())
    records = [
        {
            **workload.to_json(),
            "target": Target(host.chip.name, toolchain, kernel_hash(workload.op)).to_json(),
            "source": "msprof" if host.chip.is_ascend else "cuda",
            "config": dict(config),
            "time_us": 10.0,
        }
        for workload, config in (champions or {}).items()
    ]
    (host.folder / "snapshot.json").write_bytes(encode(host.chip.name, "1", records))
    use(Dispatcher(host.chip.name, snapshot=host.folder / "snapshot.json"))


def received(host, event, kernel, values, grid):
    """Pairs of a kernel's argument and what the driver got for it, once the rest of the launch is checked."""
    passed = [
        value
        for parameter, value in zip(kernel.params, values, strict=True)
        if not parameter.is_constexpr and value is not None
        if not (type(value) is int and value == 1 and not parameter.do_not_specialize)
    ]
    layout = "".join(
        "P" if isinstance(one, torch.Tensor) else "f" if isinstance(one, float) else "i" for one in passed
    )
    # triton-ascend 3.6 folds a large grid onto the cores, and ends with an address for printing.
    folded = installed() is Release.ASCEND_3_6
    if host.chip.is_ascend:  # Three addresses for the runtime come first, and the grid follows.
        got = event.arguments(f"PPP{layout}iii{'P' * folded}")[3:]
        assert got[len(passed) :][:3] == [grid, 1, 1], (got, grid)
    else:  # Two addresses of scratch memory come last.
        got = event.arguments(f"{layout}PP")
    assert event.blocks == (min(grid, host.chip.vector_cores) if folded else grid), (event, grid)
    assert event.name == kernel.fn.__name__, event
    return list(zip(passed, got, strict=False))


def as_passed(value):
    if isinstance(value, torch.Tensor):
        return value.data_ptr()
    return struct.unpack("f", struct.pack("f", value))[0] if isinstance(value, float) else value


def assert_ran(host, call, plan, tensors):
    """`tensors` are those that the caller sees. Each other one must keep one address of its own."""
    unseen = {name: spec.empty("meta") for name, spec in plan.tensors.items()}
    names = {id(tensor): name for name, tensor in unseen.items()}
    addresses = {name: tensor.data_ptr() for name, tensor in tensors.items()}
    for event, launch in zip(call.launches, plan.launches, strict=True):
        values = launch.bind(unseen, plan.scalars)
        for value, got in received(host, event, launch.kernel, values, launch.grid):
            name = names.get(id(value))
            expected = addresses.setdefault(name, got) if name else as_passed(value)
            assert got == expected, f"{launch.name} got {got} in place of {name or ''} {expected}"
    assert 0 not in addresses.values() and len(set(addresses.values())) == len(addresses), addresses
