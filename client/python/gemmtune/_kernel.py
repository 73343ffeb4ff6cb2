"""Launching a user's own kernel by its name."""

from typing import Any

import torch
from torch import Tensor

from . import _fp8 as fp8
from . import _gemm as gemm
from . import _native as native
from . import _session as session
from ._launch import Recipe, launch, needs_operator
from ._views import signature, views_of


class Kernel:
    """A kernel that `gemmtune tune --kernel` has tuned, in the store, server or snapshot that is
    configured. `name` is the manifest's, or "NAME@VERSION".

    Nothing else ever runs in its place: a call that it has no winner for raises MissError, and one
    with strides that it cannot take raises Error. Gradients come from the built-in kernels.
    """

    def __init__(self, name: str) -> None:
        if not isinstance(name, str):
            raise TypeError(f"name must be a string, not {type(name).__name__}")
        if not name:
            raise ValueError("name is empty; give the one in the kernel's manifest")
        self.name = name

    def __repr__(self) -> str:
        return f"gemmtune.Kernel({self.name!r})"

    def linear(self, x: Tensor, w: Tensor, bias: Tensor | None = None) -> Tensor:
        """As `gemmtune.linear`."""
        if needs_operator(x, w, bias):
            return _linear_operator(x, w, bias, self.name)  # type: ignore[no-any-return]
        return _run_linear(x, w, bias, self.name)

    def matmul(self, a: Tensor, b: Tensor) -> Tensor:
        """As `gemmtune.matmul`."""
        if needs_operator(a, b):
            return _matmul_operator(a, b, self.name)  # type: ignore[no-any-return]
        return _run_matmul(a, b, self.name)

    def fp8_rowwise(
        self,
        x: Tensor,
        w: Tensor,
        x_scale: Tensor,
        w_scale: Tensor,
        bias: Tensor | None = None,
        precise: bool = False,
    ) -> Tensor:
        """As `gemmtune.fp8_rowwise`, with a bias in bf16."""
        run = _rowwise_operator if needs_operator(x, w, x_scale, w_scale, bias) else _run_rowwise
        return run(x, w, x_scale, w_scale, bias, native.PRECISE if precise else 0, self.name)


def _run(
    name: str,
    recipe: Recipe,
    a: Tensor,
    b: Tensor,
    out: Tensor,
    bias: Tensor | None,
    a_scale: int = 0,
    b_scale: int = 0,
) -> Tensor:
    if not launch(
        recipe, a, b, out, bias, a_scale, b_scale, launcher=session.kernel_launcher(name)
    ):
        raise native.Error(
            f"{name} cannot take these tensors: they must be plain matrices, with K > 0"
        )
    return out


def _run_linear(x: Tensor, w: Tensor, bias: Tensor | None, name: str) -> Tensor:
    recipe = gemm.linear_recipe(
        signature(x), signature(w), None if bias is None else signature(bias), 0
    )
    return _run(name, recipe, x, w, x.new_empty(recipe.shape), bias)


def _run_matmul(a: Tensor, b: Tensor, name: str) -> Tensor:
    recipe = gemm.matmul_recipe(signature(a), signature(b))
    return _run(name, recipe, a, b, a.new_empty(recipe.shape), None)


def _run_rowwise(
    x: Tensor,
    w: Tensor,
    x_scale: Tensor,
    w_scale: Tensor,
    bias: Tensor | None,
    flags: int,
    name: str,
) -> Tensor:
    signatures = map(signature, (x, w, x_scale, w_scale))
    recipe = fp8.rowwise_recipe(flags, None if bias is None else signature(bias), *signatures)
    out = x.new_empty(recipe.shape, dtype=torch.bfloat16)
    return _run(name, recipe, x, w, out, bias, x_scale.data_ptr(), w_scale.data_ptr())


_rowwise_operator = torch.library.custom_op(
    "gemmtune::kernel_fp8_rowwise", _run_rowwise, mutates_args=()
)
_linear_operator = torch.library.custom_op("gemmtune::kernel_linear", _run_linear, mutates_args=())
_matmul_operator = torch.library.custom_op("gemmtune::kernel_matmul", _run_matmul, mutates_args=())


@_linear_operator.register_fake
def _(x: Tensor, w: Tensor, bias: Tensor | None, name: str) -> Tensor:
    return x.new_empty(gemm.check_linear(*views_of([x, w, bias])))


@_matmul_operator.register_fake
def _(a: Tensor, b: Tensor, name: str) -> Tensor:
    return a.new_empty(gemm.check_matmul(*views_of([a, b])))


@_rowwise_operator.register_fake
def _(
    x: Tensor,
    w: Tensor,
    x_scale: Tensor,
    w_scale: Tensor,
    bias: Tensor | None,
    flags: int,
    name: str,
) -> Tensor:
    shape = fp8.check_rowwise(*views_of([x, w, x_scale, w_scale, bias]))
    return x.new_empty(shape, dtype=torch.bfloat16)


def _matmul_backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
    return (*gemm.matmul_backward(ctx, grad), None)


_linear_operator.register_autograd(gemm.linear_backward, setup_context=gemm.save_operands)
_matmul_operator.register_autograd(_matmul_backward, setup_context=gemm.save_operands)
