"""The one description of each chip. Kernels and rules take every hardware constant from here."""

import re
from dataclasses import dataclass
from typing import Literal

from .errors import InputError, unknown

Family = Literal["A2", "A3", "950", "cuda"]

OFFLINE_CHIP = "Ascend910_9382"
_MIB = 1 << 20
_CUDA_NAME = re.compile(r"NVIDIA[A-Za-z0-9_.-]{1,80}")


@dataclass(frozen=True)
class Chip:
    name: str
    family: Family
    vector_cores: int
    """Streaming multiprocessors, on a GPU."""
    cube_cores: int
    ub_bytes: int
    """The Unified Buffer of one vector core; the register file of one multiprocessor, on a GPU."""
    l2_bytes: int
    clock_mhz: int | None
    bandwidth: float | None
    """Bytes per second to and from device memory, where a figure is published."""
    alignment: int = 32
    """Bytes that the last axis of a tile is padded to."""
    max_grid: int = 65535

    @property
    def is_ascend(self) -> bool:
        return self.family != "cuda"


def _ascend(suffix: str, family: Family, cores: int, l2_mib: int, mhz: int, tb_per_s: float | None) -> Chip:
    ub_bytes = 253952 if family == "950" else 196608
    bandwidth = tb_per_s * 1e12 if tb_per_s else None
    return Chip(f"Ascend{suffix}", family, cores, cores // 2, ub_bytes, l2_mib * _MIB, mhz, bandwidth)


# Cores, UB, L2 and clock are from CANN's platform files. Bandwidths are the profiler's roofline
# ceilings on A2 and Huawei's product figures elsewhere.
CHIPS: dict[str, Chip] = {
    chip.name: chip
    for chip in (
        _ascend("910B1", "A2", 48, 192, 1850, 1.8),
        _ascend("910B2", "A2", 48, 192, 1800, 1.75),
        _ascend("910B2C", "A2", 48, 192, 1800, None),
        _ascend("910B3", "A2", 40, 192, 1800, 1.75),
        _ascend("910B4", "A2", 40, 96, 1500, 0.8),
        _ascend("910B4-1", "A2", 40, 168, 1500, 0.8),
        _ascend("910_9391", "A3", 48, 192, 1850, 1.6),
        _ascend("910_9392", "A3", 48, 192, 1850, 1.6),
        _ascend("910_9381", "A3", 48, 192, 1800, 1.6),
        _ascend("910_9382", "A3", 48, 192, 1800, 1.6),
        _ascend("910_9372", "A3", 40, 192, 1800, 1.6),
        _ascend("910_9362", "A3", 40, 168, 1500, 1.6),
        _ascend("950PR_9579", "950", 56, 128, 1650, None),
        _ascend("950PR_9589", "950", 64, 128, 1650, None),
        _ascend("950PR_9599", "950", 72, 128, 1800, None),
        _ascend("950PR_957b", "950", 56, 112, 1650, 1.4),
        _ascend("950PR_957c", "950", 56, 112, 1650, 1.4),
        _ascend("950DT_9571", "950", 56, 128, 1650, None),
        _ascend("950DT_9581", "950", 64, 128, 1650, None),
        _ascend("950DT_9591", "950", 72, 128, 1800, None),
    )
}
_BY_SHORT_NAME = {name.lower().removeprefix("ascend"): chip for name, chip in CHIPS.items()}


def find_chip(name: str) -> Chip:
    """The Ascend chip of that SoC name, in any letter case and with or without "Ascend"."""
    short = name.strip().lower().removeprefix("ascend").strip()
    if short in _BY_SHORT_NAME:
        return _BY_SHORT_NAME[short]
    family = {"910b": "A2", "a2": "A2", "910c": "A3", "a3": "A3", "910": "A3", "950": "950"}.get(short)
    if family:
        members = ", ".join(chip.name for chip in CHIPS.values() if chip.family == family)
        raise InputError(
            f"chip {name.strip()!r} names a family whose members differ; choose one of {members}"
        )
    raise unknown("chip", name, CHIPS)


def chip_name(name: str) -> str:
    """The canonical name of an Ascend chip or an NVIDIA GPU, which has no row in the table."""
    joined = "_".join(name.split())
    return joined if _CUDA_NAME.fullmatch(joined) else find_chip(name).name


def cuda_chip(name: str, multiprocessors: int, l2_bytes: int, bandwidth: float | None = None) -> Chip:
    """The description of a GPU, from the properties that its driver reports."""
    label = re.sub(r"[^A-Za-z0-9.-]+", "_", "NVIDIA " + name.removeprefix("NVIDIA").strip())
    register_file = 256 * 1024
    return Chip(label, "cuda", multiprocessors, 0, register_file, l2_bytes, None, bandwidth, 16, 2**31 - 1)
