"""One GEMM for each expert, with row counts that stay on the device."""

import functools
from typing import Any

import torch
from torch import Tensor

from . import _grouped_fallback as fallback
from . import _native as native
from . import _stacked_gradient as stacked_gradient
from ._fp8 import check_fp8_operands, flags_of
from ._launch import (
    RECIPES_KEPT,
    Recipe,
    fall_back,
    is_transformed,
    launch,
    make_recipe,
    needs_operator,
)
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
from ._weight import Weight
from ._weight_gemm import TOKEN_DTYPES, weight_stacked

_MASKED = (native.GROUPED_DYNAMIC, native.FP8_GROUPED_DYNAMIC)
_FP8 = (native.FP8_GROUPED_DYNAMIC, native.FP8_GROUPED_STACKED)


def grouped_dynamic(
    x: Tensor,
    w: Tensor,
    valid_rows: Tensor,
    zero_output: bool = True,
    out: Tensor | None = None,
    *,
    constant_weights: bool = False,
) -> Tensor:
    """`x[g] @ w[g].T` on the first `valid_rows[g]` rows, for x [G, M, K] and w [G, N, K].

    The matrices are bf16 or f16. `valid_rows` is int64 or int32, on the device, and clamped to
    0..M. The other rows of the result [G, M, N] are zeroed, or left untouched without
    `zero_output`. `linear` describes `constant_weights`.
    """
    flags = flags_of(False, constant_weights) | _zeroing(zero_output)
    return _grouped(native.GROUPED_DYNAMIC, x, w, None, None, valid_rows, out, flags)


def grouped_stacked(
    x: Tensor,
    w: Tensor | Weight,
    m_sizes: Tensor,
    out: Tensor | None = None,
    *,
    constant_weights: bool = False,
    quantize: bool = False,
) -> Tensor:
    """`x @ w[g].T` on the next `m_sizes[g]` rows, for x [M, K] and w [G, N, K].

    The matrices are bf16 or f16. `m_sizes` is int64 or int32, on the device, and clamped to the
    rows that are left. Rows of the result [M, N] past the total are left untouched. `w` may also be
    a stacked `Weight`. `linear` describes the keywords. Without `out`, it has gradients.
    """
    check_dtype("x", View(*signature(x)), *TOKEN_DTYPES)
    flags = flags_of(False, constant_weights) | (native.QUANTIZE if quantize else 0)
    return run_stacked(x, w, m_sizes, out, flags)


def run_stacked(
    x: Tensor, w: Tensor | Weight, m_sizes: Tensor, out: Tensor | None, flags: int
) -> Tensor:
    """It also takes f32 tokens, which have no kernel and so always fall back."""
    if isinstance(w, Weight):
        return weight_stacked(x, w, m_sizes, out, flags)
    flags &= ~native.QUANTIZE
    return _grouped(native.GROUPED_STACKED, x, w, None, None, m_sizes, out, flags)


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
    flags = flags_of(precise, constant_weights) | _zeroing(zero_output)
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
    flags = flags_of(precise, constant_weights)
    return _grouped(native.FP8_GROUPED_STACKED, x, w, x_scale, w_scale, m_sizes, out, flags)


def _zeroing(zero_output: bool) -> int:
    return 0 if zero_output else native.NO_ZERO_OUTPUT


def _result_dtype(op: int, x: Tensor | View) -> torch.dtype:
    return torch.bfloat16 if op in _FP8 else x.dtype


def _check(op: int, *views: Any) -> Shape:
    x, w, x_scale, w_scale, counts, out = views
    counts_name = "valid_rows" if op in _MASKED else "m_sizes"
    check_devices(x=x, w=w, x_scale=x_scale, w_scale=w_scale, **{counts_name: counts}, out=out)
    check_rank("x", x, "G, M, K" if op in _MASKED else "M, K")
    check_rank("w", w, "G, N, K")
    if op in _MASKED:
        check_shape("x", x, (w.shape[0], *x.shape[1:]))
    check_dtype(counts_name, counts, torch.int64)
    check_shape(counts_name, counts, w.shape[:1])
    if op in _FP8:
        if x_scale is None or w_scale is None:
            raise TypeError("x_scale and w_scale must be tensors, not None")
        check_fp8_operands(x, w, x_scale, w_scale)
    else:
        check_dtype("x", x, *TOKEN_DTYPES, *([] if op in _MASKED else [torch.float32]))
        check_dtype("w", w, x.dtype)
        check_same_k(x, w)
    shape = (*x.shape[:-1], w.shape[1])
    check_dtype("out", out, _result_dtype(op, x))
    check_shape("out", out, shape)
    return shape


@functools.lru_cache(RECIPES_KEPT)
def _recipe(op: int, flags: int, *signatures: Signature | None) -> Recipe:
    views: list[Any] = [view_of(each) for each in signatures]
    shape = _check(op, *views)
    x, w, x_scale, w_scale, counts, out = views
    row_batch_dims = len(x.shape) - 2
    strides = [
        x.as_matrices(row_batch_dims),
        w.as_matrices(1),
        Strides() if out is None else out.as_matrices(row_batch_dims),
    ]
    if op in _FP8:
        strides += [x_scale.as_matrices(row_batch_dims), w_scale.as_matrices(1)]
    elif x.dtype not in TOKEN_DTYPES:
        return Recipe(b"", shape, -1)
    groups, n, k = w.shape
    return make_recipe(op, x, shape, (shape[-2], n, k, groups), strides, flags).if_dense(counts)


def _grouped(
    op: int,
    x: Tensor,
    w: Tensor,
    x_scale: Tensor | None,
    w_scale: Tensor | None,
    counts: Tensor,
    out: Tensor | None,
    flags: int,
) -> Tensor:
    if isinstance(counts, Tensor) and counts.dtype == torch.int32:
        counts = counts.long()  # `index_shuffle` gives int32.
    inputs = (x, w, x_scale, w_scale, counts)
    if op == native.GROUPED_STACKED and out is None and is_transformed():
        _check(op, *views_of([*inputs, None]))
        return fallback.stacked(x, fallback.stack_of(w), counts)
    if not needs_operator(*inputs, out):
        result = _run(*inputs, out, op, flags)
        if out is not None and not out.is_inference():
            torch.autograd.graph.increment_version(out)
        return result
    if out is None:
        return _operator(*inputs, op, flags)  # type: ignore[no-any-return]
    _into_operator(*inputs, out, op, flags)
    return out


def _run(
    x: Tensor,
    w: Tensor,
    x_scale: Tensor | None,
    w_scale: Tensor | None,
    counts: Tensor,
    out: Tensor | None,
    op: int,
    flags: int,
) -> Tensor:
    recipe = _recipe(
        op,
        flags,
        signature(x),
        signature(w),
        None if x_scale is None else signature(x_scale),
        None if w_scale is None else signature(w_scale),
        signature(counts),
        None if out is None else signature(out),
    )
    if out is None:
        out = x.new_empty(*recipe.shape, dtype=_result_dtype(op, x))
    scales = None if x_scale is None or w_scale is None else (x_scale, w_scale)
    a_scale, b_scale = (scales[0].data_ptr(), scales[1].data_ptr()) if scales else (0, 0)
    if launch(recipe, x, w, out, None, a_scale, b_scale, counts.data_ptr()):
        return out
    if op in _MASKED:
        zero_output = not flags & native.NO_ZERO_OUTPUT
        fall_back(x, fallback.grouped_dynamic, x, w, scales, counts, out, zero_output)
    else:
        fall_back(x, fallback.grouped_stacked, x, w, scales, counts, out)
    return out


@torch.library.custom_op("gemmtune::grouped", mutates_args=())
def _operator(
    x: Tensor,
    w: Tensor,
    x_scale: Tensor | None,
    w_scale: Tensor | None,
    counts: Tensor,
    op: int,
    flags: int,
) -> Tensor:
    return _run(x, w, x_scale, w_scale, counts, None, op, flags)


@torch.library.custom_op("gemmtune::grouped_into", mutates_args=["out"])
def _into_operator(
    x: Tensor,
    w: Tensor,
    x_scale: Tensor | None,
    w_scale: Tensor | None,
    counts: Tensor,
    out: Tensor,
    op: int,
    flags: int,
) -> None:
    _run(x, w, x_scale, w_scale, counts, out, op, flags)


@_operator.register_fake
def _(*arguments: Any) -> Tensor:
    *tensors, op, _ = arguments
    shape = _check(op, *views_of([*tensors, None]))
    return torch.empty(shape, dtype=_result_dtype(op, tensors[0]), device=tensors[0].device)


@_into_operator.register_fake
def _(*arguments: Any) -> None:
    *tensors, op, _ = arguments
    _check(op, *views_of(tensors))


def _save_operands(ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
    x, w, _, _, counts, ctx.op, _ = inputs
    stacked_gradient.save_operands(ctx, x, w, None, counts)


def _backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
    if ctx.op != native.GROUPED_STACKED:
        raise native.Error("of the grouped operations, only grouped_stacked has gradients")
    return stacked_gradient.gradients(ctx, grad)


_operator.register_autograd(_backward, setup_context=_save_operands)
