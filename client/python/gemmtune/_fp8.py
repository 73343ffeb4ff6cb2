"""Products of E4M3 operands with a scale for each row. They have no gradients."""

import functools
import math
from typing import Any

import torch
from torch import Tensor

from . import _fp8_fallback as fallback
from . import _native as native
from ._formats import fp8_dtype
from ._launch import RECIPES_KEPT, Recipe, fall_back, launch, make_recipe, needs_operator
from ._views import (
    Shape,
    Signature,
    Strides,
    View,
    check_devices,
    check_dtype,
    check_rank,
    check_same_k,
    check_shape,
    signature,
    view_of,
    views_of,
)


def fp8_rowwise(
    x: Tensor,
    w: Tensor,
    x_scale: Tensor,
    w_scale: Tensor,
    bias: Tensor | None = None,
    precise: bool = False,
    *,
    constant_weights: bool = False,
) -> Tensor:
    """`(x @ w.T) * x_scale[..., None] * w_scale + bias` in bf16, for x [..., K] and w [N, K].

    The scales are f32. The bias is bf16; one in f32 is rounded to that first. `precise` adds
    partial sums into fp32 at least every 128 elements of K. `linear` describes `constant_weights`.
    """
    if isinstance(bias, Tensor) and bias.dtype == torch.float32:
        bias = bias.bfloat16()
    run = rowwise_operator if needs_operator(x, w, x_scale, w_scale, bias) else run_rowwise
    return run(x, w, x_scale, w_scale, bias, _flags(precise, constant_weights))


def fp8_grouped_dynamic(
    x: Tensor,
    w: Tensor,
    x_scale: Tensor,
    w_scale: Tensor,
    valid_rows: Tensor,
    zero_output: bool = True,
    out: Tensor | None = None,
    *,
    precise: bool = False,
    constant_weights: bool = False,
) -> Tensor:
    """`fp8_rowwise` on the first `valid_rows[g]` rows of each x[g], for x [G, M, K], w [G, N, K].

    `valid_rows` is int64 or int32, on the device, and clamped to 0..M. The other rows of the result
    [G, M, N] are zeroed, or left untouched without `zero_output`.
    """
    flags = _flags(precise, constant_weights) | (0 if zero_output else native.NO_ZERO_OUTPUT)
    return _grouped(native.FP8_GROUPED_DYNAMIC, x, w, x_scale, w_scale, valid_rows, out, flags)


def fp8_grouped_stacked(
    x: Tensor,
    w: Tensor,
    x_scale: Tensor,
    w_scale: Tensor,
    m_sizes: Tensor,
    out: Tensor | None = None,
    *,
    precise: bool = False,
    constant_weights: bool = False,
) -> Tensor:
    """`fp8_rowwise` with w[g] on the next `m_sizes[g]` rows, for x [M, K] and w [G, N, K].

    `m_sizes` is int64 or int32, on the device, and clamped to the rows that are left. Rows of the
    result [M, N] past the total are left untouched.
    """
    flags = _flags(precise, constant_weights)
    return _grouped(native.FP8_GROUPED_STACKED, x, w, x_scale, w_scale, m_sizes, out, flags)


def _flags(precise: bool, constant_weights: bool) -> int:
    return (native.PRECISE if precise else 0) | (native.CONSTANT_WEIGHTS if constant_weights else 0)


def _check_product(x: View, w: View, x_scale: View, w_scale: View) -> Shape:
    check_dtype("x", x, fp8_dtype(x.device))
    check_dtype("w", w, x.dtype)
    check_dtype("x_scale", x_scale, torch.float32)
    check_dtype("w_scale", w_scale, torch.float32)
    check_same_k(x, w)
    check_shape("x_scale", x_scale, x.shape[:-1])
    check_shape("w_scale", w_scale, w.shape[:-1])
    return (*x.shape[:-1], w.shape[-2])


def _check_rowwise(x: View, w: View, x_scale: View, w_scale: View, bias: View | None) -> Shape:
    check_devices(x=x, w=w, x_scale=x_scale, w_scale=w_scale, bias=bias)
    check_rank("x", x, "..., M, K")
    check_rank("w", w, "N, K")
    check_dtype("bias", bias, torch.bfloat16)
    check_shape("bias", bias, w.shape[:1])
    return _check_product(x, w, x_scale, w_scale)


def _check_grouped(
    op: int, x: View, w: View, x_scale: View, w_scale: View, counts: View, out: View | None
) -> Shape:
    padded = op == native.FP8_GROUPED_DYNAMIC
    counts_name = "valid_rows" if padded else "m_sizes"
    check_devices(x=x, w=w, x_scale=x_scale, w_scale=w_scale, **{counts_name: counts}, out=out)
    check_rank("x", x, "G, M, K" if padded else "M, K")
    check_rank("w", w, "G, N, K")
    if padded:
        check_shape("x", x, (w.shape[0], *x.shape[1:]))
    check_dtype(counts_name, counts, torch.int64)
    check_shape(counts_name, counts, w.shape[:1])
    shape = _check_product(x, w, x_scale, w_scale)
    check_dtype("out", out, torch.bfloat16)
    check_shape("out", out, shape)
    return shape


@functools.lru_cache(RECIPES_KEPT)
def _rowwise_recipe(flags: int, bias: Signature | None, *signatures: Signature) -> Recipe:
    x, w, x_scale, w_scale = (View(*each) for each in signatures)
    shape = _check_rowwise(x, w, x_scale, w_scale, view_of(bias))
    strides = [x.as_matrices(), w.as_matrices()]
    extents = (math.prod(shape[:-1]), shape[-1], x.shape[-1], 1)
    flags |= 0 if bias is None else native.BIAS
    recipe = make_recipe(native.FP8_ROWWISE, x, shape, extents, strides, flags)
    return recipe.if_dense(x_scale, w_scale, view_of(bias))


@functools.lru_cache(RECIPES_KEPT)
def _grouped_recipe(op: int, flags: int, out: Signature | None, *signatures: Signature) -> Recipe:
    x, w, x_scale, w_scale, counts = (View(*each) for each in signatures)
    shape = _check_grouped(op, x, w, x_scale, w_scale, counts, view_of(out))
    row_batch_dims = len(x.shape) - 2
    strides = [
        x.as_matrices(row_batch_dims),
        w.as_matrices(1),
        Strides() if out is None else View(*out).as_matrices(row_batch_dims),
        x_scale.as_matrices(row_batch_dims),
        w_scale.as_matrices(1),
    ]
    groups, n, k = w.shape
    return make_recipe(op, x, shape, (shape[-2], n, k, groups), strides, flags).if_dense(counts)


def run_rowwise(
    x: Tensor,
    w: Tensor,
    x_scale: Tensor,
    w_scale: Tensor,
    bias: Tensor | None,
    flags: int,
    own_kernel: str | None = None,
) -> Tensor:
    bias_signature = None if bias is None else signature(bias)
    recipe = _rowwise_recipe(flags, bias_signature, *map(signature, (x, w, x_scale, w_scale)))
    out = x.new_empty(*recipe.shape, dtype=torch.bfloat16)
    if launch(
        recipe, x, w, out, bias, x_scale.data_ptr(), w_scale.data_ptr(), own_kernel=own_kernel
    ):
        return out
    del out
    precise = bool(flags & native.PRECISE)
    return fall_back(x, fallback.rowwise, x, w, x_scale, w_scale, bias, precise)


def _grouped(
    op: int,
    x: Tensor,
    w: Tensor,
    x_scale: Tensor,
    w_scale: Tensor,
    counts: Tensor,
    out: Tensor | None,
    flags: int,
) -> Tensor:
    if isinstance(counts, Tensor) and counts.dtype == torch.int32:
        counts = counts.long()  # As `index_shuffle` gives them.
    inputs = (x, w, x_scale, w_scale, counts)
    if not needs_operator(*inputs, out):
        result = _run_grouped(*inputs, out, op, flags)
        if out is not None and not out.is_inference():
            torch.autograd.graph.increment_version(out)
        return result
    if out is None:
        return _grouped_operator(*inputs, op, flags)  # type: ignore[no-any-return]
    _grouped_into_operator(*inputs, out, op, flags)
    return out


def _run_grouped(
    x: Tensor,
    w: Tensor,
    x_scale: Tensor,
    w_scale: Tensor,
    counts: Tensor,
    out: Tensor | None,
    op: int,
    flags: int,
) -> Tensor:
    inputs = (x, w, x_scale, w_scale, counts)
    recipe = _grouped_recipe(
        op, flags, None if out is None else signature(out), *map(signature, inputs)
    )
    if out is None:
        out = x.new_empty(*recipe.shape, dtype=torch.bfloat16)
    if launch(recipe, x, w, out, None, x_scale.data_ptr(), w_scale.data_ptr(), counts.data_ptr()):
        return out
    if op == native.FP8_GROUPED_STACKED:
        fall_back(x, fallback.grouped_stacked, *inputs, out)
    else:
        fall_back(x, fallback.grouped_dynamic, *inputs, out, not flags & native.NO_ZERO_OUTPUT)
    return out


rowwise_operator = torch.library.custom_op("gemmtune::fp8_rowwise", run_rowwise, mutates_args=())


@torch.library.custom_op("gemmtune::fp8_grouped", mutates_args=())
def _grouped_operator(
    x: Tensor, w: Tensor, x_scale: Tensor, w_scale: Tensor, counts: Tensor, op: int, flags: int
) -> Tensor:
    return _run_grouped(x, w, x_scale, w_scale, counts, None, op, flags)


@torch.library.custom_op("gemmtune::fp8_grouped_into", mutates_args=["out"])
def _grouped_into_operator(
    x: Tensor,
    w: Tensor,
    x_scale: Tensor,
    w_scale: Tensor,
    counts: Tensor,
    out: Tensor,
    op: int,
    flags: int,
) -> None:
    _run_grouped(x, w, x_scale, w_scale, counts, out, op, flags)


@rowwise_operator.register_fake
def _(*arguments: Any) -> Tensor:
    shape = _check_rowwise(*views_of(arguments[:5]))
    return torch.empty(shape, dtype=torch.bfloat16, device=arguments[0].device)


@_grouped_operator.register_fake
def _(*arguments: Any) -> Tensor:
    *tensors, op, _ = arguments
    shape = _check_grouped(op, *views_of([*tensors, None]))
    return torch.empty(shape, dtype=torch.bfloat16, device=tensors[0].device)


@_grouped_into_operator.register_fake
def _(*arguments: Any) -> None:
    *tensors, op, _ = arguments
    _check_grouped(op, *views_of(tensors))
