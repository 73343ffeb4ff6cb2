"""Whole layers in f64, and their operands."""

import torch
from support import exact_linear, normal
from torch.nn import functional
from weights import random_weight

# The parts round to bf16 up to six times between them.
LIMIT = 2**-6
ACTIVATIONS = {
    "relu": lambda y: y.clamp(min=0),
    "silu": lambda y: y * y.sigmoid(),
    "gelu": lambda y: y * (1 + (y / 2**0.5).erf()) / 2,
    "gelu_tanh": lambda y: functional.gelu(y, approximate="tanh"),
}


def weight(format, *shape, device="cpu"):
    """A weight, and its exact values."""
    if format != "bf16":
        return random_weight(format, *shape, device=device)
    plain = normal(*shape, device=device) / 4
    return plain, plain.double()


def exact_norm(x, norm, eps):
    return x.double() * (x.double().square().mean(-1, keepdim=True) + eps).rsqrt() * norm


def exact_gate(gate, up, activation):
    if activation != "swiglu_clamped":
        return ACTIVATIONS[activation](gate) * up
    gate = gate.clamp(max=7)
    return gate * (1.702 * gate).sigmoid() * (up.clamp(-7, 7) + 1)


def exact_experts(x, gate, up, down, ids, shares, biases=(None,) * 3, activation="silu"):
    def product(row, w, bias, e):
        return exact_linear(row, w[e], None if bias is None else bias[e])

    rows = []
    for token, picks, weights in zip(x, ids.tolist(), shares, strict=True):
        rows.append(torch.zeros_like(token, dtype=torch.float64))
        for e, share in zip(picks, weights, strict=True):
            if 0 <= e < len(gate):
                both = product(token, gate, biases[0], e), product(token, up, biases[1], e)
                inner = exact_gate(*both, activation)
                rows[-1] = rows[-1] + share * product(inner, down, biases[2], e)
    return torch.stack(rows)


def mixture(format, device="cpu"):
    """The arguments of `experts`, its biases, and a function that gives its exact result."""
    shapes = [(4, 64, 128), (4, 64, 128), (4, 128, 64)]
    stacks, exact = zip(*(weight(format, *each, device=device) for each in shapes), strict=True)
    biases = [normal(*each[:2], device=device) for each in shapes]
    x, shares = normal(6, 128, device=device), torch.rand(6, 2, device=device)
    ids = torch.tensor([[0, 3], [3, 0], [1, -1], [4, 3], [1, 1], [-5, 99]], device=device)

    def wanted(activation="silu", biases=biases):
        return exact_experts(x, *exact, ids, shares, biases, activation)

    return (x, *stacks, ids, shares), biases, wanted
