"""The gradients of `grouped_stacked`, which PyTorch computes. Rows past the total have none."""

from typing import Any

import torch
from torch import Tensor

from . import _grouped_fallback as fallback
from ._launch import by_pytorch
from ._packing import parse_layout


def _input_gradient(grad: Tensor, w: Tensor, layout: str | None, m_sizes: Tensor) -> Tensor:
    stack = fallback.stack_of(w, parse_layout(layout) if layout else None)
    return by_pytorch(grad, fallback.stacked_input_gradient, grad, stack, m_sizes)


def _weight_gradient(grad: Tensor, x: Tensor, m_sizes: Tensor) -> Tensor:
    return by_pytorch(grad, fallback.stacked_weight_gradient, grad, x, m_sizes)


# As operators, their loops over tiles stay out of a compiled graph.
_input_operator = torch.library.custom_op(
    "gemmtune::stacked_input_gradient", _input_gradient, mutates_args=()
)
_weight_operator = torch.library.custom_op(
    "gemmtune::stacked_weight_gradient", _weight_gradient, mutates_args=()
)


@_input_operator.register_fake
def _(grad: Tensor, w: Tensor, layout: str | None, m_sizes: Tensor) -> Tensor:
    return grad.new_empty(grad.shape[0], (parse_layout(layout) if layout else w).shape[-1])


@_weight_operator.register_fake
def _(grad: Tensor, x: Tensor, m_sizes: Tensor) -> Tensor:
    return grad.new_empty(m_sizes.shape[0], grad.shape[1], x.shape[1])


def save_operands(ctx: Any, x: Tensor, w: Tensor, layout: str | None, m_sizes: Tensor) -> None:
    """With a layout, `w` is a Weight's bytes."""
    ctx.save_for_backward(x if w.requires_grad else None, w, m_sizes)
    ctx.layout = layout


def gradients(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
    """Those of an operator whose first arguments are x and w."""
    x, w, m_sizes = ctx.saved_tensors
    # A second derivative needs autograd to see the arithmetic.
    of_input: Any = _input_gradient if torch.is_grad_enabled() else _input_operator
    of_weight: Any = _weight_gradient if torch.is_grad_enabled() else _weight_operator
    grad_x = of_input(grad, w, ctx.layout, m_sizes) if ctx.needs_input_grad[0] else None
    grad_w = None if x is None else of_weight(grad, x, m_sizes)
    return grad_x, grad_w, *[None] * (len(ctx.needs_input_grad) - 2)
