"""The GEMMs of a packed weight: a linear layer, and a stack of experts.

The operators take a weight as its bytes and the text of its layout.
"""

import functools
import math
from typing import Any

import torch
from torch import Tensor

from . import _fallback as fallback
from . import _grouped_fallback as grouped_fallback
from . import _native as native
from . import _stacked_gradient as stacked_gradient
from ._launch import (
    DTYPES,
    RECIPES_KEPT,
    Recipe,
    by_pytorch,
    define_operator,
    fall_back,
    is_exporting,
    is_transformed,
    launch,
    needs_operator,
    pack_recipe,
)
from ._packing import FORMATS, INT4_FORMATS, Layout, parse_layout
from ._trace import traced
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

TOKEN_DTYPES = (torch.bfloat16, torch.float16)


def weight_linear(x: Tensor, w: Weight, bias: Tensor | None, flags: int) -> Tensor:
    """It also takes f32 tokens, which have no kernel and so always fall back."""
    if is_transformed():
        _check_linear(w.layout, *views_of([x, w.blob, bias]))
        return fallback.weight_linear(x, w.layout, w.blob, bias)
    operands = (x, w.blob, w.layout.text, bias, flags)
    if not needs_operator(x, bias):
        return _run_linear(*operands)
    with_grad = torch.is_grad_enabled() or is_exporting()
    return (_linear_operator if with_grad else _linear_without_gradient)(*operands)


def weight_stacked(x: Tensor, w: Weight, m_sizes: Tensor, out: Tensor | None, flags: int) -> Tensor:
    if isinstance(m_sizes, Tensor) and m_sizes.dtype == torch.int32:
        m_sizes = m_sizes.long()
    if out is None and is_transformed():
        _check_stacked(w.layout, *views_of([x, w.blob, m_sizes, None]))
        return grouped_fallback.stacked(x, grouped_fallback.stack_of(w.blob, w.layout), m_sizes)
    operands = (x, w.blob, w.layout.text, m_sizes, flags)
    if not needs_operator(x, out):
        result = _run_stacked(*operands, out)
        if out is not None and not out.is_inference():
            torch.autograd.graph.increment_version(out)
        return result
    if out is None:
        return _stacked_operator(*operands)  # type: ignore[no-any-return]
    _stacked_into_operator(*operands, out)
    return out


def dense_recipe(w: Weight, rows: int, dtype: torch.dtype, has_bias: bool, flags: int) -> Recipe:
    """The recipe of a matrix or a stack for fresh tokens."""
    *stack, n, k = w.layout.shape
    x, blob = ((rows, k), (k, 1), dtype, w.device, Tensor), signature(w.blob)
    if stack:
        m_sizes = (tuple(stack), (1,), torch.int64, w.device, Tensor)
        return _stacked_recipe(w.layout.text, flags, x, blob, m_sizes, None)
    bias = ((n,), (1,), dtype, w.device, Tensor) if has_bias else None
    return _linear_recipe(w.layout.text, flags, x, blob, bias)


def _check_weight(layout: Layout, x: View, blob: View, form: str) -> None:
    check_dtype("the packed weight", blob, torch.uint8)
    check_shape("the packed weight", blob, (layout.nbytes,))
    w = blob._replace(shape=layout.shape)
    check_rank("w", w, form)
    check_same_k(x, w)


def _check_linear(layout: Layout, x: View, blob: View, bias: View | None) -> Shape:
    check_devices(x=x, w=blob, bias=bias)
    check_dtype("x", x, *TOKEN_DTYPES, torch.float32)
    check_dtype("bias", bias, x.dtype)
    check_rank("x", x, "..., K")
    _check_weight(layout, x, blob, "N, K")
    check_shape("bias", bias, layout.shape[:1])
    return (*x.shape[:-1], layout.shape[0])


def _check_stacked(layout: Layout, x: View, blob: View, m_sizes: View, out: View | None) -> Shape:
    check_devices(x=x, w=blob, m_sizes=m_sizes, out=out)
    check_dtype("x", x, *TOKEN_DTYPES, torch.float32)
    check_rank("x", x, "M, K")
    _check_weight(layout, x, blob, "G, N, K")
    check_dtype("m_sizes", m_sizes, torch.int64)
    check_shape("m_sizes", m_sizes, layout.shape[:1])
    shape = (x.shape[0], layout.shape[1])
    check_dtype("out", out, x.dtype)
    check_shape("out", out, shape)
    return shape


def weight_fields(layout: Layout | None, flags: int) -> tuple[int, tuple[int, int, int]]:
    """A problem's flags, and its `weights`, `group_size` and `scale_dtype`. A plain tensor has no
    layout."""
    if layout is None or layout.bits == 4:
        flags &= ~native.QUANTIZE  # These have no 8-bit type.
    if layout is None:
        return flags, (0, 0, 0)
    flags |= native.CONSTANT_WEIGHTS | (native.ACT_ORDER if layout.act_order else 0)
    weights = FORMATS.index(layout.format) + 1
    if layout.format in INT4_FORMATS:
        return flags, (weights, layout.group, DTYPES[layout.scale_dtype])
    return flags, (weights, 0, 0)


def _recipe(op: int, layout: Layout, flags: int, x: View, out: View | None, shape: Shape) -> Recipe:
    rows, (n, k) = math.prod(shape[:-1]), layout.shape[-2:]
    strides = [x.as_matrices(), Strides(), Strides() if out is None else out.as_matrices()]
    if x.dtype not in TOKEN_DTYPES:
        strides = [None]
    elif rows == 0:
        strides = []
    flags, packing = weight_fields(layout, flags)
    rest = [*[0] * native.FIELDS_BEFORE_WEIGHTS, *packing]
    types, extents = (DTYPES[x.dtype], 0), (rows, n, k, layout.experts)
    return pack_recipe(op, x.device, types, shape, extents, strides, flags, rest=rest)


@functools.lru_cache(RECIPES_KEPT)
def _linear_recipe(
    text: str, flags: int, x: Signature, blob: Signature, bias: Signature | None
) -> Recipe:
    layout = parse_layout(text)
    shape = _check_linear(layout, View(*x), View(*blob), view_of(bias))
    flags |= 0 if bias is None else native.BIAS
    return _recipe(native.GEMM, layout, flags, View(*x), None, shape).if_dense(view_of(bias))


@functools.lru_cache(RECIPES_KEPT)
def _stacked_recipe(
    text: str, flags: int, x: Signature, blob: Signature, m_sizes: Signature, out: Signature | None
) -> Recipe:
    layout = parse_layout(text)
    shape = _check_stacked(layout, View(*x), View(*blob), View(*m_sizes), view_of(out))
    recipe = _recipe(native.GROUPED_STACKED, layout, flags, View(*x), view_of(out), shape)
    return recipe.if_dense(View(*m_sizes))


def _run_linear(x: Tensor, blob: Tensor, layout: str, bias: Tensor | None, flags: int) -> Tensor:
    recipe = _linear_recipe(
        layout, flags, signature(x), signature(blob), None if bias is None else signature(bias)
    )
    if not recipe.problem and not x.is_contiguous():
        # A copy of the tokens costs far less than the fallback.
        return _run_linear(x.contiguous(), blob, layout, bias, flags)
    out = x.new_empty(*recipe.shape)
    if launch(recipe, x, blob, out, bias):
        return out
    del out
    return fall_back(x, fallback.weight_linear, x, parse_layout(layout), blob, bias)


def _run_stacked(
    x: Tensor, blob: Tensor, layout: str, m_sizes: Tensor, flags: int, out: Tensor | None
) -> Tensor:
    given = None if out is None else signature(out)
    recipe = _stacked_recipe(
        layout, flags, signature(x), signature(blob), signature(m_sizes), given
    )
    if not recipe.problem and not (x.is_contiguous() and m_sizes.is_contiguous()):
        return _run_stacked(x.contiguous(), blob, layout, m_sizes.contiguous(), flags, out)
    if out is None:
        out = x.new_empty(*recipe.shape)
    if not launch(recipe, x, blob, out, None, counts=m_sizes.data_ptr()):
        fall_back(x, grouped_fallback.weight_stacked, x, parse_layout(layout), blob, m_sizes, out)
    return out


def _run_traced(x: Tensor, blob: Tensor, layout: str, bias: Tensor | None, flags: int) -> Tensor:
    with traced(x, layout, bias is not None, flags):
        return _run_linear(x, blob, layout, bias, flags)


_linear_operator = torch.library.custom_op("gemmtune::weight_linear", _run_traced, mutates_args=())


@torch.library.custom_op("gemmtune::weight_linear_backward", mutates_args=())
def _backward_operator(grad: Tensor, blob: Tensor, layout: str) -> Tensor:
    return by_pytorch(grad, fallback.weight_linear_backward, grad, parse_layout(layout), blob)


@torch.library.custom_op("gemmtune::weight_stacked", mutates_args=())
def _stacked_operator(x: Tensor, blob: Tensor, layout: str, m_sizes: Tensor, flags: int) -> Tensor:
    with traced(x, layout, False, flags):
        return _run_stacked(x, blob, layout, m_sizes, flags, None)


@torch.library.custom_op("gemmtune::weight_stacked_into", mutates_args=["out"])
def _stacked_into_operator(
    x: Tensor, blob: Tensor, layout: str, m_sizes: Tensor, flags: int, out: Tensor
) -> None:
    with traced(x, layout, False, flags):
        _run_stacked(x, blob, layout, m_sizes, flags, out)


@_linear_operator.register_fake
def _fake_linear(x: Tensor, blob: Tensor, layout: str, bias: Tensor | None, flags: int) -> Tensor:
    return x.new_empty(_check_linear(parse_layout(layout), *views_of([x, blob, bias])))


_linear_without_gradient = define_operator(
    "weight_linear.no_grad(Tensor x, Tensor blob, str layout, Tensor? bias, int flags) -> Tensor",
    _run_traced,
    _fake_linear,
)


@_backward_operator.register_fake
def _(grad: Tensor, blob: Tensor, layout: str) -> Tensor:
    return grad.new_empty(*grad.shape[:-1], parse_layout(layout).shape[-1])


@_stacked_operator.register_fake
def _(x: Tensor, blob: Tensor, layout: str, m_sizes: Tensor, flags: int) -> Tensor:
    return x.new_empty(_check_stacked(parse_layout(layout), *views_of([x, blob, m_sizes, None])))


@_stacked_into_operator.register_fake
def _(x: Tensor, blob: Tensor, layout: str, m_sizes: Tensor, flags: int, out: Tensor) -> None:
    _check_stacked(parse_layout(layout), *views_of([x, blob, m_sizes, out]))


def _save_weight(ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
    ctx.save_for_backward(inputs[1])
    ctx.layout = inputs[2]


def _linear_backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
    wants_x, _, _, wants_bias, _ = ctx.needs_input_grad
    grad_x = _backward_operator(grad, *ctx.saved_tensors, ctx.layout) if wants_x else None
    grad_bias = grad.reshape(-1, grad.shape[-1]).sum(0) if wants_bias else None
    return grad_x, None, None, grad_bias, None


def _double_backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
    return _linear_operator(grad, *ctx.saved_tensors, ctx.layout, None, 0), None, None


def _save_stack(ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
    stacked_gradient.save_operands(ctx, *inputs[:4])


_stacked_operator.register_autograd(stacked_gradient.gradients, setup_context=_save_stack)
_linear_operator.register_autograd(_linear_backward, setup_context=_save_weight)
_backward_operator.register_autograd(_double_backward, setup_context=_save_weight)
