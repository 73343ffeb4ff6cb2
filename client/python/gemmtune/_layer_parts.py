"""Whole layers computed from their parts: plain GEMMs, with PyTorch's kernels between them.

They run the parts' winners, have gradients, and name a wrong argument.
"""

import math
from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn import functional

from . import _gemm as gemm
from . import _native as native
from ._activations import (
    ACTIVATIONS,
    GATE_ACTIVATIONS,
    activate,
    apply_gate,
    check_activation,
    rms_norm,
)
from ._grouped import run_stacked
from ._views import check_devices, check_dtype, check_rank, check_shape, views_of
from ._weight import Weight
from ._weight_gemm import TOKEN_DTYPES, weight_linear

Weights = Sequence[Tensor | Weight]
Biases = Sequence[Tensor | None]


def product(
    x: Tensor,
    w: Tensor | Weight,
    bias: Tensor | None,
    flags: int,
    out_dtype: torch.dtype | None = None,
) -> Tensor:
    if not isinstance(w, Weight):
        return gemm.linear(x, w, bias, flags & ~native.QUANTIZE, out_dtype)
    if isinstance(x, Tensor) and x.dtype not in TOKEN_DTYPES:
        raise TypeError(f"x is {x.dtype}, but with a Weight it must be bfloat16 or float16")
    if out_dtype is not None and out_dtype != x.dtype:
        raise TypeError(f"out_dtype is {out_dtype}, but with a Weight it must be that of x")
    return weight_linear(x, w, bias, flags)


def linear(
    x: Tensor,
    w: Tensor | Weight,
    bias: Tensor | None,
    flags: int,
    norm: Tensor | None,
    eps: float,
    activation: str | None,
    residual: Tensor | None,
    out_dtype: torch.dtype | None = None,
) -> Tensor:
    if activation is not None:
        check_activation(activation, ACTIVATIONS)
    y = product(rms_norm(x, norm, eps), w, bias, flags, out_dtype)
    y = y if activation is None else activate(y, activation)
    if residual is None:
        return y
    result, given = views_of([y, residual])
    check_devices(x=result, residual=given)
    check_dtype("residual", given, y.dtype)
    check_shape("residual", given, y.shape)
    return y + residual


def linears(
    x: Tensor, weights: Weights, biases: Biases, flags: int, norm: Tensor | None, eps: float
) -> list[Tensor]:
    x = rms_norm(x, norm, eps)
    return [product(x, w, bias, flags) for w, bias in zip(weights, biases, strict=True)]


def gated(
    x: Tensor, weights: Weights, flags: int, norm: Tensor | None, eps: float, activation: str
) -> Tensor:
    check_activation(activation, GATE_ACTIVATIONS)
    gates, ups = linears(x, weights, (None, None), flags, norm, eps)
    _check_same_shape(*weights)
    return apply_gate(gates, ups, activation)


def experts(
    x: Tensor,
    stacks: Weights,
    biases: Biases,
    flags: int,
    ids: Tensor,
    shares: Tensor,
    activation: str,
) -> Tensor:
    gate, up, down = stacks
    check_activation(activation, GATE_ACTIVATIONS)
    _check_experts(x, gate, up, down, ids, shares, biases)
    count, top_k = gate.shape[0], ids.shape[-1]
    tokens, picks = x.reshape(-1, x.shape[-1]), ids.flatten()

    # Picks that are not for these experts sort last, into rows that no GEMM writes.
    kept = (picks >= 0) & (picks < count)
    owners, order = torch.where(kept, picks, count).sort(stable=True)
    starts = torch.searchsorted(owners, torch.arange(count + 1, device=x.device))
    m_sizes = starts[1:] - starts[:-1]

    def project(rows: Tensor, w: Tensor | Weight, bias: Tensor | None) -> Tensor:
        y = run_stacked(rows, w, m_sizes, None, flags)
        if bias is not None:
            y = (y + functional.pad(bias.float(), (0, 0, 0, 1))[owners]).to(y.dtype)
        # A NaN in a row that was never written would reach the gradients.
        return torch.where(owners[:, None] < count, y, 0)

    rows = tokens[order // top_k]
    inner = apply_gate(project(rows, gate, biases[0]), project(rows, up, biases[1]), activation)
    outputs = project(inner, down, biases[2])

    # Each token gathers its rows, as adding them with atomics would round in no fixed order.
    places = torch.empty_like(order).scatter(0, order, torch.arange(len(order), device=x.device))
    terms = outputs[places] * torch.where(kept, shares.flatten(), 0).float()[:, None]
    return terms.view(len(tokens), top_k, x.shape[-1]).sum(1).to(x.dtype).view(x.shape)


def _check_same_shape(gate: Tensor | Weight, up: Tensor | Weight) -> None:
    if up.shape != gate.shape:
        raise ValueError(f"up has the shape {list(up.shape)}, but gate has {list(gate.shape)}")


def _check_experts(
    x: Tensor,
    gate: Tensor | Weight,
    up: Tensor | Weight,
    down: Tensor | Weight,
    ids: Tensor,
    shares: Tensor,
    biases: Biases,
) -> None:
    stacks = [w.blob if isinstance(w, Weight) else w for w in (gate, up, down)]
    names = ("x", "ids", "shares", "gate", "up", "down", "biases[0]", "biases[1]", "biases[2]")
    views = dict(zip(names, views_of([x, ids, shares, *stacks, *biases]), strict=True))
    for name in names[:6]:
        if views[name] is None:
            raise TypeError(f"{name} must be a tensor, not None")
    check_devices(**views)
    check_dtype("x", views["x"], *TOKEN_DTYPES, torch.float32)
    check_rank("x", views["x"], "..., H")
    for name, w in (("gate", gate), ("up", up), ("down", down)):
        check_dtype(name, None if isinstance(w, Weight) else views[name], x.dtype)
        views[name] = views[name]._replace(shape=w.shape)
    check_rank("gate", views["gate"], "E, I, H")
    count, width, hidden = gate.shape[0], gate.shape[1], x.shape[-1]
    check_shape("gate", views["gate"], (count, width, hidden))
    _check_same_shape(gate, up)
    check_shape("down", views["down"], (count, hidden, width))
    for name, extent in zip(names[6:], (width, width, hidden), strict=True):
        check_dtype(name, views[name], x.dtype)
        check_shape(name, views[name], (count, extent))
    check_dtype("ids", views["ids"], torch.int32, torch.int64)
    check_rank("ids", views["ids"], "..., top_k")
    if ids.shape[:-1] != x.shape[:-1]:
        check_shape("ids", views["ids"], (math.prod(x.shape[:-1]), ids.shape[-1]))
    check_dtype("shares", views["shares"], torch.float32, x.dtype)
    check_shape("shares", views["shares"], ids.shape)
