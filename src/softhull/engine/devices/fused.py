"""Triton kernels that compute a tile of kernel values in registers, and store it or sum it.

The accumulations and shapes have the names of native/formulas.hpp. Rows are dense, and are given by
their numbers. Float32 products are IEEE's, since TF32 would break the core's error bounds.
"""

from typing import NamedTuple, TypeAlias

import torch
import triton
import triton.language as tl
from torch import Tensor

# A program's tile, and the features that it takes at a time. Float64 takes twice the registers.
TILES = {torch.float32: (64, 64, 16), torch.float64: (32, 32, 16)}
WARPS = 8
_PROGRAMS = 1024  # which keep a large GPU busy; with fewer tiles of rows, the columns are cut too


Value: TypeAlias = tl.tensor  # a pointer, a number or a tile


class Side(NamedTuple):
    values: Tensor  # a row for each point
    bias: Tensor
    rows: Tensor


@triton.jit
def _term(x: Value, z: Value, ACCUMULATION: tl.constexpr) -> Value:
    """With the biases' share, so that nothing cancels."""
    if ACCUMULATION == "squared":
        term = (x - z) * (x - z) * -0.5
    elif ACCUMULATION == "manhattan":
        term = tl.abs(x - z) * -0.5
    elif ACCUMULATION == "minimum":
        term = tl.minimum(x, z)
    else:
        tl.static_assert(ACCUMULATION == "chi_squared")
        term = (x - z) * ((x - z) / tl.where(x + z > 0, x + z, 1.0)) * -0.5
    return term


@triton.jit
def _tanh(total: Value) -> Value:
    """By Kahan's formula for exp(y) - 1, which stays accurate near zero."""
    y = -2 * tl.minimum(tl.abs(total), 20.0).to(tl.float64)
    u = tl.exp(y)
    less = tl.where(u == 1, y, (u - 1) * y / tl.log(tl.where(u == 1, 0.5, u)))
    return (tl.where(total < 0, less, -less) / (less + 2)).to(total.dtype)


@triton.jit
def _tile(
    X: Value,
    x_bias: Value,
    i: Value,
    Z: Value,
    z_bias: Value,
    j: Value,
    width: Value,
    degree: Value,
    ACCUMULATION: tl.constexpr,
    SHAPE: tl.constexpr,
    STEP: tl.constexpr,
) -> Value:
    """K(X[i], Z[j])"""
    bias = tl.load(x_bias + i)[:, None] + tl.load(z_bias + j)[None, :]
    x_rows = X + i * width
    z_rows = Z + j * width
    if ACCUMULATION == "inner_product":
        total = bias
        for first in range(0, width, STEP):
            k = first + tl.arange(0, STEP)
            x = tl.load(x_rows[:, None] + k[None, :], k[None, :] < width, 0.0)
            z = tl.load(z_rows[None, :] + k[:, None], k[:, None] < width, 0.0)
            total = tl.dot(x, z, total, input_precision="ieee", out_dtype=bias.dtype)
    else:
        total = tl.zeros_like(bias)
        for k in range(width):
            total += _term(tl.load(x_rows + k)[:, None], tl.load(z_rows + k)[None, :], ACCUMULATION)
    if SHAPE == "exp2":
        value = tl.exp2(tl.minimum(total, 0.0))
    elif SHAPE == "tanh":
        value = _tanh(total)
    elif SHAPE == "ratio":
        value = tl.where(total < 0, (bias - total) / tl.where(total < 0, total, 1.0), 1.0)
    else:  # by repeated squaring
        tl.static_assert(SHAPE == "power")
        value = tl.zeros_like(total) + 1
        left = degree
        while left > 0:
            value = tl.where(left % 2 == 1, value * total, value)
            left = left // 2
            total = tl.where(left > 0, total * total, total)
    return value


@triton.jit(do_not_specialize=["height", "count", "degree"])
def block_kernel(
    X: Value,
    x_bias: Value,
    rows: Value,
    height: Value,
    Z: Value,
    z_bias: Value,
    columns: Value,
    count: Value,
    width: Value,
    degree: Value,
    out: Value,
    stride: Value,
    ACCUMULATION: tl.constexpr,
    SHAPE: tl.constexpr,
    ROWS: tl.constexpr,
    COLUMNS: tl.constexpr,
    STEP: tl.constexpr,
) -> None:
    down = tl.program_id(0).to(tl.int64) * ROWS + tl.arange(0, ROWS)
    across = tl.program_id(1) * COLUMNS + tl.arange(0, COLUMNS)
    i = tl.load(rows + down, down < height, 0)
    j = tl.load(columns + across, across < count, 0)
    value = _tile(X, x_bias, i, Z, z_bias, j, width, degree, ACCUMULATION, SHAPE, STEP)
    inside = (down[:, None] < height) & (across[None, :] < count)
    tl.store(out + down[:, None] * stride + across[None, :], value, inside)


@triton.jit(do_not_specialize=["height", "count", "degree", "each"])
def product_kernel(
    X: Value,
    x_bias: Value,
    rows: Value,
    height: Value,
    Z: Value,
    z_bias: Value,
    columns: Value,
    count: Value,
    width: Value,
    degree: Value,
    coef: Value,
    out: Value,
    each: Value,
    ACCUMULATION: tl.constexpr,
    SHAPE: tl.constexpr,
    ROWS: tl.constexpr,
    COLUMNS: tl.constexpr,
    STEP: tl.constexpr,
) -> None:
    """Row p of `out` gets the sums, in float64, over part p of the columns, which has `each`."""
    down = tl.program_id(0).to(tl.int64) * ROWS + tl.arange(0, ROWS)
    i = tl.load(rows + down, down < height, 0)
    part = tl.program_id(1)
    sums = tl.zeros((ROWS,), tl.float64)
    for first in range(part * each, tl.minimum((part + 1) * each, count), COLUMNS):
        across = first + tl.arange(0, COLUMNS)
        j = tl.load(columns + across, across < count, 0)
        value = _tile(X, x_bias, i, Z, z_bias, j, width, degree, ACCUMULATION, SHAPE, STEP)
        weight = tl.load(coef + across, across < count, 0.0)[None, :]
        sums += tl.sum(tl.where(weight != 0, value.to(tl.float64) * weight, 0.0), 1)
    tl.store(out + part.to(tl.int64) * height + down, sums, down < height)


def _arguments(formula: tuple[str, str, int], x: Side, z: Side) -> tuple[object, ...]:
    return *x, len(x.rows), *z, len(z.rows), x.values.shape[1], formula[2]


def block(out: Tensor, formula: tuple[str, str, int], x: Side, z: Side) -> None:
    """Set out[i, j] = K(x_i, z_j). `out` may be wider."""
    tile = TILES[x.values.dtype]
    grid = triton.cdiv(len(x.rows), tile[0]), triton.cdiv(len(z.rows), tile[1])
    given = *_arguments(formula, x, z), out, out.stride(0), *formula[:2], *tile
    block_kernel[grid](*given, num_warps=WARPS)


def product(coef: Tensor, formula: tuple[str, str, int], x: Side, z: Side) -> Tensor:
    """K(x, z) @ coef. Its parts are added in a fixed order, so that a fit repeats."""
    tile = TILES[x.values.dtype]
    down = triton.cdiv(len(x.rows), tile[0])
    across = triton.cdiv(len(z.rows), tile[1])
    each = triton.cdiv(across, triton.cdiv(_PROGRAMS, down)) * tile[1]
    out = coef.new_empty(triton.cdiv(len(z.rows), each), len(x.rows))
    given = *_arguments(formula, x, z), coef, out, each, *formula[:2], *tile
    product_kernel[down, len(out)](*given, num_warps=WARPS)
    return out.sum(0)
