"""linear, linears and gated: a layer's products with what surrounds them.

Each is computed from its parts, and so runs their winners.
"""

from collections.abc import Sequence

import torch
from torch import Tensor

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
from ._weight import Weight
from ._weight_gemm import TOKEN_DTYPES, weight_linear


def linear(
    x: Tensor,
    w: Tensor | Weight,
    bias: Tensor | None = None,
    constant_weights: bool = False,
    *,
    out_dtype: torch.dtype | None = None,
    quantize: bool = False,
    norm: Tensor | None = None,
    eps: float = 1e-6,
    activation: str | None = None,
    residual: Tensor | None = None,
) -> Tensor:
    """`activation(rms_norm(x) @ w.T + bias) + residual` for x [..., K], w [N, K] and bias [N].

    The tensors are all bf16, f16 or f32. With a `Weight` they are bf16 or f16.

    Args:
        constant_weights: A promise that no work still in flight writes a plain `w`, so that a
            kernel may load it before the previous kernels have finished (PDL).
        out_dtype: With torch.float32 and a plain `w`, the accumulators are not rounded, and the
            bias may be f32 too.
        quantize: Allows rounding `x` to the type of an 8-bit `Weight`.
        norm: RMSNorm's weight [K]. Without it there is no norm.
        activation: "relu", "silu", "gelu" or "gelu_tanh".
        residual: A tensor of the result's shape and type.
    """
    if norm is not None:
        x = rms_norm(x, norm, eps)
    if not isinstance(w, Weight):
        y = gemm.linear(x, w, bias, constant_weights, out_dtype=out_dtype)
    elif isinstance(x, Tensor) and x.dtype not in TOKEN_DTYPES:
        raise TypeError(f"x is {x.dtype}, but with a Weight it must be bfloat16 or float16")
    elif out_dtype is not None and out_dtype != x.dtype:
        raise TypeError(f"out_dtype is {out_dtype}, but with a Weight it must be that of x")
    else:
        y = weight_linear(x, w, bias, native.QUANTIZE if quantize else 0)
    if activation is not None:
        check_activation(activation, ACTIVATIONS)
        y = activate(y, activation)
    return y if residual is None else _add_residual(y, residual)


def _add_residual(y: Tensor, residual: Tensor) -> Tensor:
    if residual.dtype != y.dtype:
        raise TypeError(f"residual is {residual.dtype}, but must be {y.dtype}")
    if residual.shape != y.shape:
        raise ValueError(
            f"residual has the shape {list(residual.shape)}, but must have {list(y.shape)}"
        )
    return y + residual


def linears(
    x: Tensor,
    weights: Sequence[Tensor | Weight],
    *,
    biases: Sequence[Tensor | None] | None = None,
    norm: Tensor | None = None,
    eps: float = 1e-6,
    quantize: bool = False,
) -> tuple[Tensor, ...]:
    """`linear` of the same tokens with each weight and its bias, such as Q, K and V."""
    if isinstance(weights, Tensor | Weight):
        raise TypeError("weights must be a list of weights, not one weight")
    biases = [None] * len(weights) if biases is None else biases
    if len(biases) != len(weights):
        raise ValueError(f"there are {len(biases)} biases for {len(weights)} weights")
    x = rms_norm(x, norm, eps)
    pairs = zip(weights, biases, strict=True)
    return tuple([linear(x, w, bias, quantize=quantize) for w, bias in pairs])


def gated(
    x: Tensor,
    gate: Tensor | Weight,
    up: Tensor | Weight,
    *,
    activation: str,
    norm: Tensor | None = None,
    eps: float = 1e-6,
    quantize: bool = False,
) -> Tensor:
    """`activation(x @ gate.T) * (x @ up.T)`. `linear` describes the arguments.

    The activation may also be gpt-oss's "swiglu_clamped": g * sigmoid(1.702 g) * (u + 1), with g at
    most 7, and u within 7 of zero.
    """
    check_activation(activation, GATE_ACTIVATIONS)
    gates, ups = linears(x, (gate, up), norm=norm, eps=eps, quantize=quantize)
    check_same_shape(gate, up)
    return apply_gate(gates, ups, activation)


def check_same_shape(gate: Tensor | Weight, up: Tensor | Weight) -> None:
    if up.shape != gate.shape:
        raise ValueError(f"up has the shape {list(up.shape)}, but gate has {list(gate.shape)}")
