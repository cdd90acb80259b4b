"""One norm, launched in each of the ways that real packages have."""

import functools

import torch
import triton

from .kernels import autotuned, many_tiles, one_tile, with_heuristics

ROWS = 32


def tile_for(width):
    return triton.next_power_of_2(width), 32


def ladder(x):
    rows, width = x.shape
    if width <= 128:  # noqa: SIM108
        BT = 32
    else:
        BT = 8
    BT = min(BT, 64)
    BLOCK = triton.next_power_of_2(width)
    y = torch.empty_like(x)
    one_tile[(triton.cdiv(rows, BT),)](x, y, rows, width, BT, BLOCK)
    return y, BT


def unpacked(x):
    block, height = tile_for(x.shape[1])
    y, programs = torch.empty_like(x), min(triton.cdiv(len(x), height), 4)
    sizes = {"BT": height, "BLOCK": block}
    many_tiles[(programs,)](x, y, *x.shape, **sizes)
    return y


def literal(x):
    y = torch.empty_like(x)
    many_tiles[(4,)](x, y, len(x), x.shape[1], 32, 64)
    return y


def constant(x):
    y = torch.empty_like(x)
    one_tile[(triton.cdiv(len(x), ROWS),)](x, y, *x.shape, BT=ROWS, BLOCK=64)
    return y


def keyword(x, BT=32):
    y = torch.empty_like(x)
    one_tile[(triton.cdiv(len(x), BT),)](x, y, *x.shape, BT=BT, BLOCK=64)
    return y


def few_rows(x):
    y, BLOCK = torch.empty_like(x), 64
    one_tile[(triton.cdiv(len(x), 32),)](x, y, len(x) + (len(x) > 64), x.shape[1], 32, BLOCK)
    return y


def _launch(grid, x, y, height):
    one_tile[grid](x, y, *x.shape, BT=height, BLOCK=64)


def through_a_helper(x):
    y, tile = torch.empty_like(x), 32
    _launch((triton.cdiv(len(x), tile),), x, y, tile)
    return y


def own_configs(x):
    y = torch.empty_like(x)
    autotuned[lambda given: (triton.cdiv(len(x), given["BT"]),)](x, y, *x.shape)
    return y


def heuristic(x):
    y = torch.empty_like(x)
    with_heuristics[lambda given: (triton.cdiv(len(x), given["BT"]),)](x, y, *x.shape)
    return y


def guarded(launcher):
    @functools.wraps(launcher)
    def call(x):
        return launcher(x.contiguous())

    return call


@guarded
def wrapped(x):
    y, BT = torch.empty_like(x), 32
    one_tile[(triton.cdiv(len(x), BT),)](x, y, *x.shape, BT=BT, BLOCK=64)
    return y


class Norm(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.__block = 64

    def forward(self, x):
        y, BT = torch.empty_like(x), 32
        one_tile[(triton.cdiv(len(x), BT),)](x, y, *x.shape, BT=BT, BLOCK=self.__block)
        return y


class Function(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        y, BT = torch.empty_like(x), 32
        one_tile[(triton.cdiv(len(x), BT),)](x, y, *x.shape, BT=BT, BLOCK=64)
        ctx.save_for_backward(y)
        ctx.BT = BT
        return y

    @staticmethod
    def backward(ctx, dy):
        (y,) = ctx.saved_tensors
        dx, BT = torch.empty_like(y), ctx.BT
        one_tile[(triton.cdiv(len(y), BT),)](dy * y, dx, *y.shape, BT=BT, BLOCK=64)
        return dx


@torch.library.custom_op("theirs::norm", mutates_args=())
def custom(x: torch.Tensor) -> torch.Tensor:
    y, BT = torch.empty_like(x), 32
    one_tile[(triton.cdiv(len(x), BT),)](x, y, *x.shape, BT=BT, BLOCK=64)
    return y
