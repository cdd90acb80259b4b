"""`torch_npu.testing`, as far as tests of kernels use it, with its tolerances."""

import contextlib
import random
import re
import unittest
from collections.abc import Callable, Iterator, Mapping, Sequence
from numbers import Number
from types import ModuleType
from typing import Any

import numpy
import torch

from . import chip
from .device import module

_DEVICE = "npu:0"
_SEED = 666


class TestCase(unittest.TestCase):
    precision = 1e-5
    exact_dtype = False
    npu_device = _DEVICE

    def setUp(self) -> None:
        torch.manual_seed(_SEED)
        random.seed(_SEED)

    def assertRtolEqual(
        self,
        x: Any,
        y: Any,
        prec: float = 1e-4,
        prec16: float = 1e-3,
        auto_trans_dtype: bool = False,
        message: str | None = None,
    ) -> None:
        """The tolerance is absolute or relative, and is also the share of elements that may miss it."""
        if isinstance(x, Sequence) and isinstance(y, Sequence):
            for pair in zip(x, y, strict=True):
                self.assertRtolEqual(pair[0], pair[1], prec, prec16, auto_trans_dtype, message)
            return
        x, y = _tensor(x, y), _tensor(y, x)
        x = x.to(y.dtype) if auto_trans_dtype else x
        super().assertEqual((x.shape, x.dtype), (y.shape, y.dtype), message)
        if x.dtype in (torch.bool, torch.bfloat16):
            torch.testing.assert_close(x.float(), y.float(), rtol=prec16, atol=prec16, msg=message)
            return
        tolerance = prec16 if x.dtype == torch.float16 else prec
        x, y = x.double(), y.double()
        error = (x - y).abs()
        misses = min(int((~(error <= tolerance * scale)).sum()) for scale in (1, x.abs().maximum(y.abs())))
        if misses > tolerance * x.numel():
            self.fail(message or f"{misses} of {x.numel()} elements differ by more than {tolerance}")

    def assertEqual(
        self,
        x: Any,
        y: Any,
        prec: float | str | None = None,
        message: str | None = None,
        allow_inf: bool = False,
        exact_dtype: bool | None = None,
    ) -> None:
        """Numbers and tensors, also in containers, may differ by `prec`."""
        if isinstance(prec, str):
            prec, message = None, prec
        if isinstance(x, Mapping) and isinstance(y, Mapping) and x.keys() == y.keys():
            x, y = list(x.values()), [y[key] for key in x]
        if all(isinstance(one, torch.Tensor | Number) for one in (x, y)):
            if isinstance(x, torch.Tensor) and isinstance(y, torch.Tensor):
                super().assertEqual(x.shape, y.shape, message)
                if self.exact_dtype if exact_dtype is None else exact_dtype:
                    super().assertEqual(x.dtype, y.dtype, message)
                y = y.to(x.dtype)
            x, y = (torch.as_tensor(one, dtype=torch.float64).squeeze() for one in (x, y))
            self.assertTrue(allow_inf or not x.isinf().any(), message or "a value is infinite")
            tolerance = self.precision if prec is None else prec
            torch.testing.assert_close(x, y, rtol=0, atol=tolerance, equal_nan=True, msg=message or None)
        elif all(isinstance(one, list | tuple | numpy.ndarray | torch.Tensor) for one in (x, y)):
            super().assertEqual(len(x), len(y), message)
            for pair in zip(x, y, strict=True):
                self.assertEqual(pair[0], pair[1], prec, message, allow_inf, exact_dtype)
        else:
            super().assertEqual(x, y, message)

    def assertAlmostEqual(  # type: ignore[override]
        self, x: Any, y: Any, places: int | None = None, msg: str | None = None, delta: float | None = None
    ) -> None:
        self.assertEqual(x, y, 10**-places if places else delta, msg)

    def assertNotEqual(
        self, x: Any, y: Any, prec: float | str | None = None, message: str | None = None
    ) -> None:
        with self.assertRaises(AssertionError, msg=message or f"{x} equals {y}"):
            self.assertEqual(x, y, prec, allow_inf=True)


def _tensor(value: Any, other: Any) -> torch.Tensor:
    if isinstance(value, torch.Tensor):
        return value.detach()
    return torch.tensor(numpy.array(value), dtype=other.dtype if isinstance(value, Sequence) else None)


def run_tests() -> None:
    unittest.main()


def create_common_tensor(
    item: Sequence[Any], minValue: float, maxValue: float, device: object = None
) -> tuple[torch.Tensor, torch.Tensor]:
    """One for the CPU and one for the NPU. `item` is a NumPy dtype, a format and a shape."""
    made = torch.from_numpy(numpy.random.uniform(minValue, maxValue, item[2]).astype(item[0]))
    return made, made.clone()


def get_npu_device() -> str:
    return _DEVICE


@contextlib.contextmanager
def freeze_rng_state() -> Iterator[None]:
    with torch.random.fork_rng(devices=[], device_type="cpu"):
        yield


def SupportedDevices(supported_devices: Sequence[str]) -> Callable[[Any], Any]:
    family = re.sub(r"(Ascend950|Ascend910_\d\d|Ascend\w{4}).*", r"\1", chip().name)
    return unittest.skipUnless(family in supported_devices, f"it runs only on {supported_devices}")


def skipIfUnsupportMultiNPU(npu_number_needed: int) -> Callable[[Any], Any]:
    return unittest.skipIf(npu_number_needed > 1, "the stand-in has one device")


def install() -> ModuleType:
    contents: dict[str, dict[str, Any]] = {
        "testcase": {"TestCase": TestCase, "run_tests": run_tests},
        "common_utils": {
            "create_common_tensor": create_common_tensor,
            "freeze_rng_state": freeze_rng_state,
            "get_npu_device": get_npu_device,
            "set_npu_device": get_npu_device,
            "SupportedDevices": SupportedDevices,
        },
        "common_distributed": {"skipIfUnsupportMultiNPU": skipIfUnsupportMultiNPU},
    }
    parts = {name: module(f"torch_npu.testing.{name}", members) for name, members in contents.items()}
    return module("torch_npu.testing", parts)
