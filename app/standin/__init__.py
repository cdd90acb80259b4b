"""A stand-in for an NPU, on which an unedited program runs with no device and no CANN."""

import os

from ..core.chips import Chip, find_chip

_chip: Chip | None = None


def install(chip_name: str) -> None:
    """Call it before the user's code is imported. A later call only changes the chip."""
    global _chip
    first, _chip = _chip is None, find_chip(chip_name)
    os.environ.update(environment(_chip.name))
    if first:
        from . import cann, device, driver, libraries, tensors, vendor

        npu = device.install()
        tensors.install()
        vendor.install(npu)
        driver.install(npu)
        cann.install()
        libraries.install()


def environment(chip_name: str) -> dict[str, str]:
    return {
        "TRITON_INTERPRET": "1",
        # torch would load a real torch_npu, which raises on a host with no CANN.
        "TORCH_DEVICE_BACKEND_AUTOLOAD": "0",
        # `torch.compile` would trace the interpreter itself, and fail.
        "TORCHDYNAMO_DISABLE": "1",
        # FlagGems would keep its autotuners' picks for a real device, and those made here rest on no timing.
        "FLAGGEMS_DB_URL": "sqlite:///file:picks?mode=memory&cache=shared&uri=true",
        "TILETUNE_CHIP": chip_name,
    }


def chip() -> Chip:
    assert _chip is not None
    return _chip
