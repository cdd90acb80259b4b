"""The mended interpreter against PyTorch."""

import pytest
import torch
import triton
import triton.language as tl
from triton.language import static_range
from triton.language.math import rsqrt

from tests.support.interpreting import interpret
from tiletune.core.triton_release import Release, installed

IS_3_2 = installed() is Release.ASCEND_3_2
if IS_3_2:
    from triton.language.extra.ascend import libdevice

    extension = tl
else:
    from triton.language.extra.cann import extension, libdevice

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
    "sort": (lambda x, y: tl.flip(tl.sort(x), 0), lambda x, y: x.sort(descending=True).values),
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
    if IS_3_2 and (name, dtype) == ("tanh", torch.bfloat16):
        dtype = torch.float16  # It has no bf16 tanh.
    x, out = random(dtype, 0).abs() + 0.1, torch.empty(SIZE, dtype=dtype)
    if not IS_3_2 and dtype == torch.bfloat16 and name not in ("tanh", "pow", "isnan"):
        # As its compiler does.
        with pytest.raises(triton.InterpreterError, match="but got bf16"):
            interpret(library, 1, [x, out, name, SIZE])
        return
    interpret(library, 1, [x, out, name, SIZE])
    torch.testing.assert_close(out, (x**x if name == "pow" else getattr(x, name)()).to(dtype))


@triton.jit
def swap_halves(X, OUT, scale, flag, rows):
    columns = tl.arange(0, 8)
    for row in extension.parallel(0, rows, bind_sub_block=True):
        inside = columns > 0 and not columns > 6
        x = tl.load(X + row.to(tl.int64) * 8 + columns, inside, 0.0)
        extension.compile_hint(x, "mayDiscretememaccess")
        extension.multibuffer(x, 2)
        y = tl.zeros([8], x.dtype)
        for half in static_range(2):
            y = extension.insert_slice(
                y, extension.extract_slice(x, [4 * half], [4], [1]), [4 - 4 * half], [4], [1]
            )
        if flag:
            y = max(y, extension.get_element(x, [1]))
        tl.store(OUT + row * 8 + columns, y * scale)


def test_ascends_extensions_and_pythons_operators_mean_what_they_do_compiled():
    x, out = random(torch.bfloat16, 0)[:24].view(3, 8), torch.empty(3, 8)
    interpret(swap_halves, 1, [x, out, 0.3, True, 3])
    swapped = (x * torch.tensor([0, 1, 1, 1, 1, 1, 1, 0])).roll(4, 1)
    # A float argument is an fp32 value, and no constant that takes the tile's type.
    assert torch.equal(out, torch.maximum(swapped, x[:, 1:2]).float() * 0.3)


@triton.jit
def last_slice(X, OUT):
    tl.store(OUT + tl.arange(0, 4), extension.extract_slice(tl.load(X + tl.arange(0, 8)), [6], [4], [1]))


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.int32])
def test_a_slice_that_passes_the_end_holds_junk_there(dtype):
    out = torch.zeros(4)
    interpret(last_slice, 1, [torch.arange(8).to(dtype), out])
    assert out[:2].tolist() == [6, 7] and out[2] >= 127 and out[3] <= -127


@triton.jit
def saturate(x, y):
    return extension.cast(x, tl.int8, overflow_mode="saturate")


def test_a_saturating_cast():
    x = torch.tensor([-300.0, -5, 127, 128, 1e9])
    assert applied(saturate, x, x, torch.int8).tolist() == [-128, -5, 127, 127, 127]


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float32])
@pytest.mark.parametrize("options", [{}, {"propagate_nan": True}], ids=["plain", "propagating"])
def test_the_maximum_of_a_row_with_nan(dtype, options):
    def peaks(x, y):
        return tl.max(x.reshape(2, 2), 1, keep_dims=True, **options).broadcast_to(2, 2).reshape(4)

    x = torch.tensor([1, torch.nan, 3, 2], dtype=dtype)
    first = torch.nan if options or IS_3_2 else 1.0
    assert str(applied(peaks, x, x, dtype).tolist()) == str([first, first, 3.0, 3.0])


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16])
def test_16_bit_sums_are_rounded_once(dtype):
    def sums(x, y):
        columns = x.reshape(SIZE // 2, 2)
        return (tl.cumsum(columns, 0).to(tl.float32) - tl.sum(columns, 0)[None, :]).reshape(SIZE)

    x = torch.full([SIZE], 3, dtype=dtype)
    assert applied(sums, x, x, torch.float32)[[0, -1]].tolist() == [3 - 3 * SIZE // 2, 0]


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
    tl.atomic_max(MAX + at % 2, x.to(MAX.dtype.element_ty))


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16, torch.float32])
def test_atomics_on_shared_addresses(dtype):
    x, total, largest = (
        -torch.arange(1, 13).to(dtype),
        torch.zeros(2, dtype=dtype),
        # 3.6 has no atomic maximum of 16-bit floats.
        torch.full([2], -99, dtype=dtype if IS_3_2 else torch.float32),
    )
    interpret(gather_atomically, (1, 2), [x, total, largest])
    assert (total.tolist(), largest.tolist()) == ([-36, -24], [-1, -2])


@triton.jit
def write_then_read(FIRST, SECOND, ONES):
    at = tl.arange(0, 4)
    tl.store(FIRST + at, tl.load(ONES))
    before_the_start = tl.make_block_ptr(SECOND, [4], [1], [-1], [4], [0])
    tl.store(SECOND + at, 2 * tl.load(before_the_start, boundary_check=[0], padding_option="zero"))


class OnADevice(torch.Tensor):
    is_cpu = False

    def untyped_storage(self):
        storage = super().untyped_storage()
        storage.cpu = storage.clone
        return storage


@pytest.mark.parametrize("kind", [torch.Tensor, OnADevice])
def test_tensors_that_overlap_or_are_expanded(kind):
    whole = torch.zeros(6)
    tensors = [whole[:4], whole[2:], torch.ones(1).expand(4)]
    interpret(write_then_read, 1, [one.as_subclass(kind) for one in tensors])
    assert whole.tolist() == [1, 1, 0, 2, 2, 0]


def test_the_users_module_gains_no_names():
    interpret(write_then_read, 1, [torch.zeros(4), torch.zeros(4), torch.ones(1)])
    assert "interpreter_builder" not in globals()


only_3_6 = pytest.mark.skipif(IS_3_2, reason="triton-ascend 3.2 has no such feature")


@only_3_6
def test_tuples_and_descriptors_of_tensors_on_a_device():
    from triton.tools.tensor_descriptor import TensorDescriptor

    @triton.jit
    def scale(pair, descriptor):
        tl.store(pair[0] + tl.arange(0, 4), descriptor.load([0]) * pair[1])
        descriptor.store([0], tl.zeros([4], tl.float32))

    x, out = (torch.full([4], 2.0).as_subclass(OnADevice) for _ in range(2))
    interpret(scale, 1, [(out, 1.5), TensorDescriptor.from_tensor(x, [4])])
    assert (x.tolist(), out.tolist()) == ([0] * 4, [3] * 4)


@only_3_6
def test_scopes_vector_cores_and_the_portable_libdevice():
    from triton.language.extra import libdevice as portable

    @triton.jit
    def halves(X, OUT):
        with extension.scope(core_mode="vector"):
            at = 2 * extension.sub_vec_id() + tl.arange(0, 2)
            x = tl.load(X + at)
            tl.store(OUT + at, portable.atan2(x, x + 1))

    x, out = torch.arange(1.0, 5), torch.zeros(4)
    interpret(halves, 1, [x, out])
    torch.testing.assert_close(out, x.atan2(x + 1))
