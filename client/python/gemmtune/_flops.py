"""Tells PyTorch's FLOP counter what the package's operators compute."""

import math
from collections.abc import Sequence
from typing import Any

import torch
from torch.utils.flop_counter import register_flop_formula

# These define the operators.
from . import _experts_route, _fp8, _gemm, _grouped, _layer_call, _mx  # noqa: F401
from . import _native as native
from ._formats import MX_BLOCK
from ._layer_recipe import IDS, WEIGHTS, X
from ._packing import parse_layouts

_OPERATORS = torch.ops.gemmtune
Extents = Sequence[int]


@register_flop_formula(
    [_OPERATORS.linear, _OPERATORS.matmul, _OPERATORS.fp8_rowwise, _OPERATORS.grouped]
    + [_OPERATORS.weight_linear, _OPERATORS.weight_linear_backward, _OPERATORS.weight_stacked]
)
def _product(x: Extents, *_: Any, out_shape: Extents, **__: Any) -> int:
    """Every row of a grouped GEMM counts, as only the device knows which are valid."""
    return 2 * math.prod(out_shape) * x[-1]


@register_flop_formula(_OPERATORS.grouped_into)
def _grouped_into(x: Extents, w: Extents, *_: Any, **__: Any) -> int:
    return 2 * math.prod(x) * w[1]


@register_flop_formula(_OPERATORS.weight_stacked_into)
def _weight_stacked_into(x: Extents, *inputs: Any, **_: Any) -> int:
    out: Extents = inputs[-1]
    return 2 * math.prod(x) * out[1]


@register_flop_formula(_OPERATORS.mx_gemm)
def _mx_gemm(*inputs: Any, out_shape: Extents, **_: Any) -> int:
    b_scale: Extents = inputs[3]
    return 2 * math.prod(out_shape) * b_scale[-1] * MX_BLOCK


@register_flop_formula(_OPERATORS.layer)
def _layer(*inputs: Any, **_: Any) -> int:
    """Every pick of an expert counts, as only the device knows which are in range."""
    op, _, _, _, layouts, *shapes = inputs
    pairs = zip(parse_layouts(layouts), shapes[WEIGHTS], strict=False)
    weights = sum(math.prod((layout.shape if layout else shape)[-2:]) for layout, shape in pairs)
    return int(2 * weights * math.prod(shapes[IDS] if op == native.EXPERTS else shapes[X][:-1]))


@register_flop_formula(_OPERATORS.gated_halves)
def _gated_halves(*inputs: Any, **_: Any) -> int:
    *_settings, x, both, _norm = inputs
    return int(2 * math.prod(x) * both[0])


@register_flop_formula(_OPERATORS.routed_experts)
def _routed_experts(
    x: Extents, both: Extents, down: Extents, ids: Extents, *_: Any, **__: Any
) -> int:
    return 2 * math.prod(ids) * (math.prod(both[1:]) + math.prod(down[1:]))
