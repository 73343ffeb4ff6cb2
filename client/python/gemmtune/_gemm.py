"""linear and matmul."""

import functools
import math
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from . import _native as native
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
from ._weights import resolve_flags

GEMM_DTYPES = (torch.bfloat16, torch.float16, torch.float32)

# By whether K is the contiguous dimension of A, and of B.
_LAYOUTS = {
    (True, True): native.NT,
    (True, False): native.NN,
    (False, False): native.TN,
    (False, True): native.TT,
}


def linear(
    x: Tensor, w: Tensor, bias: Tensor | None = None, constant_weights: bool = False
) -> Tensor:
    """`x @ w.T + bias` for x [..., K], w [N, K] and bias [N], all bf16, f16 or f32.

    `constant_weights` is a promise that no work still in flight writes `w`, so that a kernel may
    load it before the kernels ahead of it have finished.
    """
    if is_transformed():
        return functional.linear(x, w, bias)
    flags = native.CONSTANT_WEIGHTS if constant_weights else 0
    if needs_operator(x, w, bias):
        return linear_operator(x, w, bias, flags)  # type: ignore[no-any-return]
    return run_linear(x, w, bias, flags)


def matmul(a: Tensor, b: Tensor) -> Tensor:
    """`a @ b` for a [..., M, K] and b [..., K, N]. The layout is read from the strides."""
    if is_transformed():
        return a @ b
    if needs_operator(a, b):
        return _matmul_operator(a, b)  # type: ignore[no-any-return]
    return _run_matmul(a, b)


def run_linear(x: Tensor, w: Tensor, bias: Tensor | None, flags: int) -> Tensor:
    if flags:
        flags = resolve_flags(flags, w)
    recipe = linear_recipe(
        signature(x), signature(w), None if bias is None else signature(bias), flags
    )
    out = x.new_empty(*recipe.shape)
    if launch(recipe, x, w, out, bias):
        return out
    del out
    return fall_back(x, functional.linear, x, w, bias).contiguous()


def _run_matmul(a: Tensor, b: Tensor) -> Tensor:
    recipe = matmul_recipe(signature(a), signature(b))
    out = a.new_empty(*recipe.shape)
    if launch(recipe, a, b, out, None):
        return out
    del out
    return fall_back(a, torch.matmul, a, b).contiguous()


def check_linear(x: View, w: View, bias: View | None) -> Shape:
    check_devices(x=x, w=w, bias=bias)
    check_dtype("x", x, *GEMM_DTYPES)
    check_dtype("w", w, x.dtype)
    check_dtype("bias", bias, x.dtype)
    check_rank("x", x, "..., K")
    check_rank("w", w, "N, K")
    check_same_k(x, w)
    check_shape("bias", bias, w.shape[:1])
    return (*x.shape[:-1], w.shape[0])


def check_matmul(a: View, b: View) -> Shape:
    check_devices(a=a, b=b)
    check_dtype("a", a, *GEMM_DTYPES)
    check_dtype("b", b, a.dtype)
    check_rank("a", a, "..., M, K")
    check_rank("b", b, "..., K, N")
    mismatch = "a has the shape {} and b has {}, but their {}"
    if a.shape[-1] != b.shape[-2]:
        raise ValueError(mismatch.format(list(a.shape), list(b.shape), "K must be equal"))
    try:
        batch = torch.broadcast_shapes(a.shape[:-2], b.shape[:-2])  # type: ignore[no-untyped-call]
    except RuntimeError:
        raise ValueError(
            mismatch.format(list(a.shape), list(b.shape), "batches must broadcast")
        ) from None
    return (*batch, a.shape[-2], b.shape[-1])


def _storage(view: View, batch_dims: int) -> tuple[bool, Strides | None]:
    """Whether K, the view's last dimension, is the contiguous one, and the stored strides."""
    strides = view.as_matrices(batch_dims)
    if strides is None and len(view.shape) == batch_dims + 2:
        return False, view.transposed().as_matrices(batch_dims)
    return True, strides


def _product_recipe(x: View, w: View, batch_dims: int, shape: Shape, flags: int) -> Recipe:
    """For x [batch..., rows..., K] and w [batch..., N, K]."""
    (x_k_major, x_strides), (w_k_major, w_strides) = (
        _storage(x, batch_dims),
        _storage(w, batch_dims),
    )
    rows, batch = math.prod(x.shape[batch_dims:-1]), math.prod(x.shape[:batch_dims])
    extents = (rows, shape[-1], x.shape[-1], batch)
    layout = _LAYOUTS[x_k_major, w_k_major]
    return make_recipe(native.GEMM, x, shape, extents, [x_strides, w_strides], flags, layout)


@functools.lru_cache(RECIPES_KEPT)
def linear_recipe(x: Signature, w: Signature, bias: Signature | None, flags: int) -> Recipe:
    shape = check_linear(View(*x), View(*w), view_of(bias))
    flags |= 0 if bias is None else native.BIAS
    return _product_recipe(View(*x), View(*w), 0, shape, flags).if_dense(view_of(bias))


@functools.lru_cache(RECIPES_KEPT)
def matmul_recipe(a_signature: Signature, b_signature: Signature) -> Recipe:
    a, b = View(*a_signature), View(*b_signature)
    shape = check_matmul(a, b)
    batch = b.shape[:-2]
    if batch and a.shape[:-2] != batch:
        return make_recipe(native.GEMM, a, shape, (1, 1, 1, 1), [None], 0)
    return _product_recipe(a, b.transposed(), len(batch), shape, 0)


linear_operator = torch.library.custom_op("gemmtune::linear", run_linear, mutates_args=())
_matmul_operator = torch.library.custom_op("gemmtune::matmul", _run_matmul, mutates_args=())


@linear_operator.register_fake
def _(x: Tensor, w: Tensor, bias: Tensor | None, flags: int) -> Tensor:
    return x.new_empty(check_linear(*views_of([x, w, bias])))


@_matmul_operator.register_fake
def _(a: Tensor, b: Tensor) -> Tensor:
    return a.new_empty(check_matmul(*views_of([a, b])))


def save_operands(ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
    """Each operand is needed only for the other's gradient."""
    left, right = inputs[:2]
    ctx.shapes = left.shape, right.shape
    ctx.save_for_backward(
        left if right.requires_grad else None, right if left.requires_grad else None
    )


def linear_backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
    x, w = ctx.saved_tensors
    x_shape, (n, k) = ctx.shapes
    rows = math.prod(x_shape[:-1])
    grad = grad.reshape(rows, n)

    return (
        None if w is None else matmul(grad, w).reshape(x_shape),
        None if x is None else matmul(grad.mT, x.reshape(rows, k)),
        grad.sum(0) if ctx.needs_input_grad[2] else None,
        None,
    )


def matmul_backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
    a, b = ctx.saved_tensors
    a_shape, b_shape = ctx.shapes
    grad_a = None if b is None else matmul(grad, b.mT).sum_to_size(a_shape)
    if a is not None and len(b_shape) == 2:
        a, grad = a.flatten(0, -2), grad.flatten(0, -2)
    return grad_a, None if a is None else matmul(a.mT, grad).sum_to_size(b_shape)


linear_operator.register_autograd(linear_backward, setup_context=save_operands)
_matmul_operator.register_autograd(matmul_backward, setup_context=save_operands)
