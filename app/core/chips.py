"""The one description of each chip. Kernels and rules take every hardware constant from here."""

import re
from dataclasses import dataclass, replace
from typing import Literal

from .errors import InputError, quoted, unknown

Family = Literal["A2", "A3", "950", "cuda"]

OFFLINE_CHIP = "Ascend910_9382"
_MIB = 1 << 20
_CUDA_NAME = re.compile(r"NVIDIA[A-Za-z0-9_.-]{1,80}")
# These match a name in lower case, without "Ascend".
_FAMILY_NAMES: dict[Family, re.Pattern[str]] = {
    "A2": re.compile(r"910b[1-9](c|-[1-9])?"),
    "A3": re.compile(r"910_93[0-9][0-9a-z]"),
    "950": re.compile(r"(910_95|950[a-z]{0,2}_9[0-9])[0-9a-z]{2,3}"),
}
"""What a device of each family may call itself. A device can be newer than the table."""
_SHIPPED_NAMES = re.compile(r"910_93[6-9][0-9]|(910|950pr|950dt)_95[07-9a][0-9a-dx-z]x?")
"""The series that CANN has. With no device to vouch for it, any other name is taken for a typo."""
_NICKNAMES = {"910b": "A2", "a2": "A2", "910c": "A3", "a3": "A3", "910": "A3", "950": "950"}
_OTHER_FAMILIES = re.compile(r"310([pb][0-9]?)?|910(a|pro[ab]|premiuma)")


class UnsupportedChip(InputError):
    """A real chip that the kernels cannot run on. The argument is its name."""

    def __str__(self) -> str:
        return f"the kernels run on A2 (910B), A3 (910C) and 950 chips, and not on {quoted(self.args[0])}"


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
    relative: str | None = None
    """For a chip that the table lacks, the listed one that lent it figures."""
    assumed: str | None = None
    """For such a chip, a sentence that tells the user which figures those are."""

    @property
    def is_ascend(self) -> bool:
        return self.family != "cuda"

    @property
    def listed_name(self) -> str:
        """The name to give a compiler that has no device to ask: it too may be older than the chip."""
        return self.relative or self.name


def _ascend(suffix: str, family: Family, cores: int, l2_mib: int, mhz: int, tb_per_s: float | None) -> Chip:
    ub_bytes = 253952 if family == "950" else 196608
    bandwidth = tb_per_s * 1e12 if tb_per_s else None
    return Chip(f"Ascend{suffix}", family, cores, cores // 2, ub_bytes, l2_mib * _MIB, mhz, bandwidth)


# Cores, UB, L2 and clock are from CANN's platform files. Bandwidths are the profiler's roofline
# ceilings on A2 and Huawei's product figures elsewhere. The 910B4-1 has twice the 910B4's.
CHIPS: dict[str, Chip] = {
    chip.name: chip
    for chip in (
        _ascend("910B1", "A2", 48, 192, 1850, 1.8),
        _ascend("910B2", "A2", 48, 192, 1800, 1.75),
        _ascend("910B2C", "A2", 48, 192, 1800, None),
        _ascend("910B3", "A2", 40, 192, 1800, 1.75),
        _ascend("910B4", "A2", 40, 96, 1500, 0.8),
        _ascend("910B4-1", "A2", 40, 168, 1500, 1.6),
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
    short = _short(name)
    if short in _BY_SHORT_NAME or _SHIPPED_NAMES.fullmatch(short):
        return npu_chip(name)
    if _OTHER_FAMILIES.fullmatch(short):
        raise UnsupportedChip(name)
    if family := _NICKNAMES.get(short):
        members = ", ".join(chip.name for chip in CHIPS.values() if chip.family == family)
        raise InputError(
            f"chip {name.strip()!r} names a family whose members differ; choose one of {members}"
        )
    raise unknown("chip", name, CHIPS)


def chip_name(name: str) -> str:
    """The canonical name of any chip that a device may be, whether or not the table has a row for it."""
    joined = "_".join(name.split())
    if _CUDA_NAME.fullmatch(joined):
        return joined
    return (npu_chip(name) if _family_of(_short(name)) else find_chip(name)).name


def is_in_family(chip: str, typed: str) -> bool:
    """Whether `typed`, such as 910C or A3, names the chip's family."""
    return _short(typed) in _NICKNAMES and _NICKNAMES[_short(typed)] == _family_of(_short(chip))


def npu_chip(name: str, properties: object = None) -> Chip:
    """The description of an NPU. `properties` are torch_npu's, and matter only where the table lacks it."""
    short = _short(name)
    if short in _BY_SHORT_NAME:
        return _BY_SHORT_NAME[short]
    family = _family_of(short)
    if family is None:
        raise UnsupportedChip(name)
    relative = min(
        (chip for chip in CHIPS.values() if chip.family == family),
        key=lambda chip: _distance(short, _short(chip.name)),
    )
    # An older torch_npu lacks these properties, and an older driver leaves them at 0.
    cores, cubes, l2_bytes = (
        getattr(properties, key, 0) for key in ("vector_core_num", "cube_core_num", "L2_cache_size")
    )
    chip = replace(
        relative,
        name=_spelled(short),
        vector_cores=cores or 2 * cubes or relative.vector_cores,
        cube_cores=cubes or cores // 2 or relative.cube_cores,
        l2_bytes=l2_bytes or relative.l2_bytes,
        # A guess that is too low would end searches early.
        bandwidth=None,
        relative=relative.name,
    )
    figures = {
        f"{chip.vector_cores} vector cores": cores or cubes,
        f"{chip.l2_bytes / _MIB:g} MiB of L2": l2_bytes,
        f"{chip.ub_bytes // 1024} KiB of UB": 0,
    }
    reported = " and ".join(figure for figure, known in figures.items() if known)
    borrowed = ", ".join(figure for figure, known in figures.items() if not known)
    return replace(
        chip,
        assumed=f"{chip.name} is not in the chip table. "
        + (f"The device reports {reported}. " if reported else "")
        + f"Assumed from {relative.name}: {borrowed} and the clock. Its bandwidth is not known.",
    )


def cuda_chip(name: str, multiprocessors: int, l2_bytes: int, bandwidth: float | None = None) -> Chip:
    """The description of a GPU, from the properties that its driver reports."""
    label = re.sub(r"[^A-Za-z0-9.-]+", "_", "NVIDIA " + name.removeprefix("NVIDIA").strip())
    register_file = 256 * 1024
    return Chip(label, "cuda", multiprocessors, 0, register_file, l2_bytes, None, bandwidth, 16, 2**31 - 1)


def _short(name: str) -> str:
    return name.strip().lower().removeprefix("ascend").strip()


def _family_of(short: str) -> Family | None:
    return next((family for family, names in _FAMILY_NAMES.items() if names.fullmatch(short)), None)


def _spelled(short: str) -> str:
    """As CANN does: capitals as far as a part number's third place, as in 950DT_95A1 and 950PR_957d."""
    series, underscore, part = short.partition("_")
    return f"Ascend{series.upper()}{underscore}{part[:3].upper()}{part[3:]}"


def _distance(one: str, other: str) -> tuple[list[int], bool]:
    """The part number decides, since its third place gives the core count. The series breaks a tie."""
    (series, _, part), (other_series, _, other_part) = one.rpartition("_"), other.rpartition("_")
    gaps = [abs(ord(a) - ord(b)) for a, b in zip(part, other_part, strict=False)]
    return gaps, series != other_series
