"""The mended interpreter against PyTorch."""

import pytest
import torch
import triton
import triton.language as tl
from triton.language import static_range
from triton.language.extra.ascend import libdevice
from triton.language.math import rsqrt

from tiletune.kernels.checks.interpreter import interpret

SIZE = 1 << 12


@triton.jit
def apply(X, Y, OUT, formula: tl.constexpr, N: tl.constexpr):
    at = tl.arange(0, N)
    tl.store(OUT + at, formula(tl.load(X + at), tl.load(Y + at)))


def applied(formula, x, y, dtype):
    out = torch.empty(len(x), dtype=dtype)
    interpret(apply, 1, [x, y, out, formula, len(x)])
    return out


def random(dtype, seed):
    return (4 * torch.randn(SIZE, generator=torch.Generator().manual_seed(seed))).to(dtype)


EXACT = {
    "square": (lambda x, y: x * x, None),
    "each step is rounded": (lambda x, y: (x + y) * x - y, None),
    "constants": (lambda x, y: -x * 0.5 + 3, None),
    "division": (lambda x, y: x / y, None),
    "comparison": (lambda x, y: tl.where(x < y, x, -y), lambda x, y: torch.where(x < y, x, -y)),
    "truth as a number": (lambda x, y: (x >= y).to(x.dtype) * y, None),
    "maximum": (lambda x, y: tl.maximum(x, tl.abs(y)), lambda x, y: torch.maximum(x, y.abs())),
    "clamp": (lambda x, y: tl.clamp(x, -1.0, 2.0), lambda x, y: x.clamp(-1, 2)),
    "through integers": (lambda x, y: x.to(tl.int32).to(x.dtype), lambda x, y: x.int().to(x.dtype)),
    "full": (lambda x, y: tl.full(x.shape, 0.3, x.dtype) + y, lambda x, y: torch.full_like(x, 0.3) + y),
    "sort": (lambda x, y: tl.flip(tl.sort(x)), lambda x, y: x.sort(descending=True).values),
    "largest": (lambda x, y: x - tl.max(y, 0), lambda x, y: (x.float() - y.max().float()).to(x.dtype)),
}


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16])
@pytest.mark.parametrize("name", EXACT)
def test_16_bit_arithmetic_gives_pytorchs_bits(name, dtype):
    (ours, theirs), x, y = EXACT[name], random(dtype, 0), random(dtype, 1)
    assert torch.equal(applied(ours, x, y, dtype), (theirs or ours)(x, y))


def test_a_cast_to_bf16_rounds_to_nearest_even_for_every_exponent():
    upper = torch.arange(-(1 << 15), 1 << 15, dtype=torch.int32) << 16
    x = (upper[:, None] | torch.tensor([0, 0x7FFF, 0x8000, 0x8001, 0xFFFF], dtype=torch.int32)).view(
        torch.float32
    )
    x = x.flatten()
    rounded = applied(lambda x, y: x, x, x, torch.bfloat16)
    torch.testing.assert_close(rounded, x.bfloat16(), rtol=0, atol=0, equal_nan=True)
    widened = applied(lambda x, y: x, rounded, rounded, torch.float32)
    torch.testing.assert_close(widened, rounded.float(), rtol=0, atol=0, equal_nan=True)


@triton.jit
def library(X, OUT, NAME: tl.constexpr, N: tl.constexpr):
    x = tl.load(X + tl.arange(0, N))
    if NAME == "pow":
        y = libdevice.pow(x, x)
    elif NAME == "rsqrt":
        y = rsqrt(x)
    else:
        y = getattr(libdevice, NAME)(x)
    tl.store(OUT + tl.arange(0, N), y)


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float32])
@pytest.mark.parametrize("name", ["exp", "log", "erf", "tanh", "rsqrt", "pow", "sqrt", "isnan"])
def test_library_functions(name, dtype):
    if (name, dtype) == ("tanh", torch.bfloat16):
        dtype = torch.float16  # Ascend has no bf16 tanh.
    x, out = random(dtype, 0).abs() + 0.1, torch.empty(SIZE, dtype=dtype)
    interpret(library, 1, [x, out, name, SIZE])
    torch.testing.assert_close(out, (x**x if name == "pow" else getattr(x, name)()).to(dtype))


@triton.jit
def swap_halves(X, OUT, scale, flag, rows):
    columns = tl.arange(0, 8)
    for row in tl.parallel(0, rows, bind_sub_block=True):
        inside = columns > 0 and not columns > 6
        x = tl.load(X + row.to(tl.int64) * 8 + columns, inside, 0.0)
        tl.compile_hint(x, "mayDiscretememaccess")
        tl.multibuffer(x, 2)
        y = tl.zeros([8], x.dtype)
        for half in static_range(2):
            y = tl.insert_slice(y, tl.extract_slice(x, [4 * half], [4], [1]), [4 - 4 * half], [4], [1])
        if flag:
            y = max(y, tl.get_element(x, [1]))
        tl.store(OUT + row * 8 + columns, y * scale)


def test_ascends_extensions_and_pythons_operators_mean_what_they_do_compiled():
    x, out = random(torch.bfloat16, 0)[:24].view(3, 8), torch.empty(3, 8)
    interpret(swap_halves, 1, [x, out, 0.3, True, 3])
    swapped = (x * torch.tensor([0, 1, 1, 1, 1, 1, 1, 0])).roll(4, 1)
    # A float argument is an fp32 value, and no constant that takes the tile's type.
    assert torch.equal(out, torch.maximum(swapped, x[:, 1:2]).float() * 0.3)


def test_a_saturating_cast():
    x = torch.tensor([-300.0, -5, 127, 128, 1e9])
    saturated = applied(lambda x, y: tl.cast(x, tl.int8, overflow_mode="saturate"), x, x, torch.int8)
    assert saturated.tolist() == [-128, -5, 127, 127, 127]


@triton.jit
def compose(scale, shift, later_scale, later_shift):
    return scale * later_scale, shift * later_scale + later_shift


@triton.jit
def fold(A, B, SCANNED, REDUCED, PRODUCT, SUMS):
    at = tl.arange(0, 16)[:, None] * 21 + tl.arange(0, 21)[None, :]
    a, b = tl.load(A + at), tl.load(B + at)
    wide = a.to(tl.float32), b.to(tl.float32)
    tl.store(SCANNED + at, tl.associative_scan(wide, 1, compose)[1])
    tl.store(REDUCED + tl.arange(0, 16), tl.reduce(wide, 1, compose)[1])
    tl.store(PRODUCT + tl.arange(0, 16)[:, None] * 16 + tl.arange(0, 16)[None, :], tl.dot(a, b.T))
    tl.store(SUMS + tl.arange(0, 16), tl.sum((a > 0).to(tl.int32), 1) + tl.argmax(b, 1))


def test_reductions_scans_and_products_of_bf16():
    a, b = (random(torch.bfloat16, seed)[: 16 * 21].view(16, 21) / 4 for seed in (0, 1))
    scanned, reduced, product, sums = (
        torch.empty(16, 21),
        torch.empty(16),
        torch.empty(16, 16),
        torch.empty(16),
    )
    interpret(fold, 1, [a, b, scanned, reduced, product, sums])
    state = torch.zeros(16)
    expected = torch.stack([state := state * a[:, i] + b[:, i] for i in range(21)], 1)
    torch.testing.assert_close((scanned, reduced, product), (expected, state, a.float() @ b.float().T))
    assert torch.equal(sums, (a > 0).sum(1) + b.argmax(1).float())


@pytest.mark.parametrize("precision", [None, "hf32"])
def test_a_product_that_is_too_small_for_a_gpu(precision):
    def product(x, y):
        return tl.dot(x.reshape(2, 3), y.reshape(3, 2), input_precision=precision).reshape(4).sum()

    x = torch.arange(6.0)
    assert applied(product, x, x, torch.float32)[0] == (x.view(2, 3) @ x.view(3, 2)).sum()


@triton.jit
def gather_atomically(X, SUM, MAX):
    at = tl.arange(0, 6)
    x = tl.load(X + 6 * tl.program_id(1) + at)
    tl.atomic_add(SUM + at % 2, x, at < 5)
    tl.atomic_max(MAX + at % 2, x)


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16, torch.float32])
def test_atomics_on_shared_addresses(dtype):
    x, total, largest = (
        -torch.arange(1, 13).to(dtype),
        torch.zeros(2, dtype=dtype),
        torch.full([2], -99, dtype=dtype),
    )
    interpret(gather_atomically, (1, 2), [x, total, largest])
    assert (total.tolist(), largest.tolist()) == ([-36, -24], [-1, -2])


@triton.jit
def write_then_read(FIRST, SECOND, ONES):
    at = tl.arange(0, 4)
    tl.store(FIRST + at, tl.load(ONES))
    before_the_start = tl.make_block_ptr(SECOND, [4], [1], [-1], [4], [0])
    tl.store(SECOND + at, 2 * tl.load(before_the_start, boundary_check=[0], padding_option="zero"))


@pytest.mark.parametrize("copied", [False, True])
def test_tensors_that_overlap_or_are_expanded(copied):
    class OnADevice(torch.Tensor):
        is_cpu = not copied

        def untyped_storage(self):
            storage = super().untyped_storage()
            storage.cpu = storage.clone
            return storage

    whole = torch.zeros(6)
    tensors = [whole[:4], whole[2:], torch.ones(1).expand(4)]
    interpret(write_then_read, 1, [one.as_subclass(OnADevice) for one in tensors])
    assert whole.tolist() == [1, 1, 0, 2, 2, 0]


def test_the_users_module_gains_no_names():
    interpret(write_then_read, 1, [torch.zeros(4), torch.zeros(4), torch.ones(1)])
    assert "interpreter_builder" not in globals()
