"""experts: a whole mixture of experts, from a sort and three stacked GEMMs."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor

from . import _native as native
from ._activations import GATE_ACTIVATIONS, apply_gate, check_activation
from ._fused import check_same_shape
from ._grouped import run_stacked
from ._views import check_devices, check_dtype, check_rank, check_shape, views_of
from ._weight import Weight
from ._weight_gemm import TOKEN_DTYPES

Stack = Tensor | Weight


def experts(
    x: Tensor,
    gate: Stack,
    up: Stack,
    down: Stack,
    ids: Tensor,
    shares: Tensor,
    *,
    biases: Sequence[Tensor | None] | None = None,
    activation: str = "silu",
    quantize: bool = False,
) -> Tensor:
    """For each token, the sum over its experts e of `share * down[e](gated(x, gate[e], up[e]))`.

    Nothing waits for the host, and equal inputs give equal bits.

    Args:
        x: bf16 or f16 [..., H].
        gate, up: [E, I, H], each a tensor of the type of `x`, or a `Weight`.
        down: [E, H, I], likewise.
        ids: int32 or int64 [T, top_k], for the T tokens. An id outside 0..E-1 adds nothing.
        shares: [T, top_k], in f32 or the type of `x`.
        biases: Those of gate [E, I], up [E, I] and down [E, H]. Any may be None.
        activation, quantize: As for `gated`.
    """
    flags = native.QUANTIZE if quantize else 0
    return run_experts(x, gate, up, down, ids, shares, biases, activation, flags)


def run_experts(
    x: Tensor,
    gate: Stack,
    up: Stack,
    down: Stack,
    ids: Tensor,
    shares: Tensor,
    biases: Sequence[Tensor | None] | None,
    activation: str,
    flags: int,
) -> Tensor:
    biases = (None, None, None) if biases is None else biases
    check_activation(activation, GATE_ACTIVATIONS)
    _check(x, gate, up, down, ids, shares, biases)
    count, top_k = gate.shape[0], ids.shape[-1]
    tokens, picks = x.reshape(-1, x.shape[-1]), ids.flatten()

    # Picks that are not for these experts sort last, into rows that no GEMM writes.
    kept = (picks >= 0) & (picks < count)
    owners, order = torch.where(kept, picks, count).sort(stable=True)
    starts = torch.searchsorted(owners, torch.arange(count + 1, device=x.device))
    m_sizes = starts[1:] - starts[:-1]

    def product(rows: Tensor, w: Stack, bias: Tensor | None) -> Tensor:
        y = run_stacked(rows, w, m_sizes, None, flags)
        if bias is not None:
            y = (y + bias.float()[owners.clamp(max=count - 1)]).to(y.dtype)
        # A NaN in a row that was never written would reach the gradients.
        return torch.where(owners[:, None] < count, y, 0)

    rows = tokens[order // top_k]
    inner = apply_gate(product(rows, gate, biases[0]), product(rows, up, biases[1]), activation)
    outputs = product(inner, down, biases[2])

    # Each token gathers its rows, as adding them with atomics would round in no fixed order.
    places = torch.empty_like(order).scatter(0, order, torch.arange(len(order), device=x.device))
    terms = outputs[places] * torch.where(kept, shares.flatten(), 0).float()[:, None]
    return terms.view(len(tokens), top_k, x.shape[-1]).sum(1).to(x.dtype).view(x.shape)


def _check(
    x: Tensor,
    gate: Stack,
    up: Stack,
    down: Stack,
    ids: Tensor,
    shares: Tensor,
    biases: Sequence[Tensor | None],
) -> None:
    stacks = [w.blob if isinstance(w, Weight) else w for w in (gate, up, down)]
    names = ("x", "ids", "shares", "gate", "up", "down", "biases[0]", "biases[1]", "biases[2]")
    if len(biases) != 3:
        raise ValueError(f"biases has {len(biases)} entries, but must have gate's, up's and down's")
    views = dict(zip(names, views_of([x, ids, shares, *stacks, *biases]), strict=True))
    check_devices(**views)
    check_dtype("x", views["x"], *TOKEN_DTYPES)
    check_rank("x", views["x"], "..., H")
    for name, w in (("gate", gate), ("up", up), ("down", down)):
        check_dtype(name, None if isinstance(w, Weight) else views[name], x.dtype)
        views[name] = views[name]._replace(shape=w.shape)
    check_rank("gate", views["gate"], "E, I, H")
    count, width, hidden = gate.shape[0], gate.shape[1], x.shape[-1]
    check_shape("gate", views["gate"], (count, width, hidden))
    check_same_shape(gate, up)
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
