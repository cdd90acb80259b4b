"""The encoders, bit for bit, and the comparison that judges them."""

import math
from itertools import product

import pytest
import torch
import triton
import triton.language as tl

from tests.support.interpreting import interpret
from tiletune.kernels.families.formats import FORMATS, INT8
from tiletune.kernels.steps.microscaling import store_microscaled
from tiletune.kernels.steps.quantise import round_to, row_divisor, row_peak, store_divided, store_quantised

FP4_MAGNITUDES = {"e2m1": [0, 0.5, 1, 1.5, 2, 3, 4, 6], "e1m2": [0.25 * index for index in range(8)]}


@triton.jit
def encode_row(x_ptr, y_ptr, N: tl.constexpr, FORMAT: tl.constexpr, ROUND_MODE: tl.constexpr):
    tile = tl.load(x_ptr + tl.arange(0, N))[None, :]
    store_quantised(y_ptr, tl.arange(0, 1), 1, 0, N, 1, N, tile, FORMAT, ROUND_MODE)


@triton.jit
def scale_rows(x_ptr, y_ptr, scales_ptr, M: tl.constexpr):
    rows = tl.arange(0, M)
    tile = tl.load(x_ptr + rows[:, None] * 2 + tl.arange(0, 2)[None, :])
    tile /= row_divisor(scales_ptr, rows, M, row_peak(tile), "int8")
    store_divided(y_ptr, rows, M, 0, 2, M, 2, tile, "int8")


@triton.jit
def round_row(x_ptr, y_ptr, N: tl.constexpr):
    tl.store(y_ptr + tl.arange(0, N), round_to(tl.load(x_ptr + tl.arange(0, N)), tl.bfloat16))


@triton.jit
def microscale_blocks(x_ptr, y_ptr, scales_ptr, M: tl.constexpr, FORMAT: tl.constexpr, MODE: tl.constexpr):
    rows = tl.arange(0, M)
    tile = tl.load(x_ptr + rows[:, None] * 64 + tl.arange(0, 64)[None, :])
    store_microscaled(y_ptr, scales_ptr, rows, M, 0, 64, tile, FORMAT, 0, MODE)


def encoded(values, name, round_mode="rint"):
    values = torch.as_tensor(values, dtype=torch.float32)
    stored = FORMATS[name].spec(1, len(values)).empty("cpu")
    interpret(encode_row, 1, [values, stored, len(values), name, round_mode])
    return stored[0]


def every_fp16():
    """With zero in place of infinities and NaN."""
    return torch.arange(1 << 16).to(torch.int16).view(torch.float16).nan_to_num(0, 0, 0).float()


def with_neighbours(values):
    """The fp32 numbers on either side too, which shows a value that was rounded twice."""
    return torch.cat([values, *(values.nextafter(torch.tensor(end)) for end in (-math.inf, math.inf))])


@pytest.mark.parametrize("name", ["e4m3fn", "e5m2"])
def test_fp8_has_the_bits_of_torchs_cast_for_every_finite_fp16(name):
    fp8, values = FORMATS[name], with_neighbours(every_fp16())
    cast = values.clamp(-fp8.largest, fp8.largest).to(fp8.dtype)
    assert torch.equal(encoded(values, name), cast.view(torch.uint8))
    assert torch.equal(fp8.rounded(values.double()), cast.double())


@pytest.mark.parametrize("name", ["e4m3fn", "e5m2"])
def test_fp8_saturates_infinity_and_keeps_nan(name):
    fp8 = FORMATS[name]
    device_nan = torch.tensor([0x7FFFFFFF, -1], dtype=torch.int32).view(torch.float32)
    values = torch.cat([torch.tensor([math.inf, -math.inf, 3e38, math.nan]), device_nan])
    decoded = fp8.decoded(encoded(values, name))
    assert decoded[:3].tolist() == [fp8.largest, -fp8.largest, fp8.largest]
    assert decoded[3:].isnan().all()


def test_int8_rounds_ties_to_even_and_clamps():
    values = torch.cat([with_neighbours(every_fp16()), torch.tensor([math.inf, -math.inf, 3e38, -3e38])])
    assert torch.equal(encoded(values, "int8"), values.round().clamp(-128, 127).to(torch.int8))


def test_a_row_with_its_own_scale_stays_within_int8_at_every_magnitude():
    # From the smallest subnormal number to the largest finite one.
    peaks = torch.linspace(1, 0x7F7FFFFF, 1 << 16, dtype=torch.float64).int().view(torch.float32)
    x = torch.stack([peaks, -peaks], 1)
    y, scales = torch.empty_like(x, dtype=torch.int8), torch.empty_like(peaks)
    interpret(scale_rows, 1, [x, y, scales, len(x)])
    assert torch.equal(y.float(), (x / scales.clamp(min=2.0**-126)[:, None]).round())
    assert y[peaks > 1e-35].unique(dim=0).tolist() == [[127, -127]]


def test_int4_packs_eight_values_with_the_first_in_the_lowest_bits():
    stored = encoded([0.5, 1.5, 2.5, -1, -8.4, -99, 7.5, -2.5], "int4")
    assert stored.view(torch.int32).item() & 0xFFFFFFFF == 0xE788F220
    assert FORMATS["int4"].decoded(stored).tolist() == [0, 2, 2, -1, -8, -8, 7, -2]


@pytest.mark.parametrize("name", FP4_MAGNITUDES)
@pytest.mark.parametrize("round_mode", ["rint", "round", "floor"])
def test_fp4_picks_from_its_table_for_every_finite_fp16(name, round_mode):
    values, table = with_neighbours(every_fp16()), torch.tensor(FP4_MAGNITUDES[name], dtype=torch.float64)
    magnitude = values.double().abs().clamp(max=table[-1])
    below = torch.bucketize(magnitude, table, right=True) - 1
    above = torch.bucketize(magnitude, table)
    middle = (table[below] + table[above]) / 2
    goes_up = {
        "rint": (magnitude > middle) | (magnitude == middle) & (above % 2 == 0),
        "round": magnitude >= middle,
        "floor": values < 0,
    }[round_mode]
    index = torch.where(goes_up, above, below)
    nibbles = index + 8 * values.signbit()
    stored = encoded(values, name, round_mode)
    assert torch.equal(stored, (nibbles[0::2] + 16 * nibbles[1::2]).to(torch.uint8))
    assert torch.equal(FORMATS[name].decoded(stored), table[index].copysign(values))
    assert torch.equal(FORMATS[name].rounded(values.double(), round_mode), table[index].copysign(values))


@pytest.mark.parametrize(
    ("name", "round_mode"),
    [("e4m3fn", "rint"), ("e5m2", "rint"), *product(FP4_MAGNITUDES, ["rint", "round", "floor"])],
)
def test_the_mx_encoder_has_the_same_bits_for_every_16_bit_value(name, round_mode):
    out_format = FORMATS[name]
    every_bf16 = torch.arange(1 << 16).to(torch.int16).view(torch.bfloat16).float()
    # fp16 values reach the encoder times any power of two, so they are also tried below fp16's own range.
    values = torch.cat([every_fp16(), every_fp16() * 2.0**-16, every_bf16])
    values = values[values.abs() < 2 * 2 ** math.floor(math.log2(out_format.largest))]
    blocks = torch.nn.functional.pad(values, (0, -len(values) % 62)).view(-1, 31)
    x = torch.nn.functional.pad(blocks, (1, 0), value=out_format.largest).view(-1, 64)
    y, scales = out_format.spec(*x.shape).empty("cpu"), torch.empty(len(x), 2, dtype=torch.uint8)
    interpret(microscale_blocks, 1, [x, y, scales, len(x), name, round_mode])
    assert (scales == 127).all()
    assert torch.equal(y.flatten(), encoded(x.flatten(), name, round_mode))


def test_rounding_to_bf16_is_to_nearest_even_in_the_interpreter_too():
    values = torch.cat([with_neighbours(every_fp16()), torch.tensor([3.4e38, -math.inf, math.nan, 1e-40])])
    rounded = torch.empty_like(values)
    interpret(round_row, 1, [values, rounded, len(values)])
    torch.testing.assert_close(rounded, values.bfloat16().float(), rtol=0, atol=0, equal_nan=True)


def test_the_comparison_allows_a_step_only_beside_a_tie():
    exact = torch.tensor([[2.500001, 2.6, -40.0]], dtype=torch.float64)

    def mismatch(*codes):
        return INT8.mismatch(torch.tensor([codes], dtype=torch.int8), exact)

    assert mismatch(3, 3, -40) is None
    assert mismatch(2, 3, -40) is None
    assert "at [0, 0] it is 4, not 3" in mismatch(4, 3, -40)
    assert "at [0, 1] it is 2, not 3" in mismatch(3, 2, -40)


@pytest.mark.parametrize("name", ["int8", "e4m3fn", "e5m2"])
def test_the_comparison_forgives_few_elements(name):
    out_format = FORMATS[name]
    exact = torch.randn(1, 8192, generator=torch.Generator().manual_seed(0)).double() * out_format.largest / 4
    assert out_format.mismatch(encoded(exact[0] * (1 + 5e-6), name)[None], exact) is None
    assert out_format.mismatch(encoded(exact[0] * (1 + 5e-4), name)[None], exact) is not None
