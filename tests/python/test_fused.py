"""linear's norm, activation and residual, and linears, gated and experts."""

import gemmtune
import pytest
import torch
from support import capture, exact_linear, normal
from torch.nn import functional
from weights import assert_near, random_weight

# The parts round to bf16 up to six times between them.
LIMIT = 2**-6
ACTIVATIONS = {
    "relu": lambda y: y.clamp(min=0),
    "silu": lambda y: y * y.sigmoid(),
    "gelu": lambda y: y * (1 + (y / 2**0.5).erf()) / 2,
    "gelu_tanh": lambda y: functional.gelu(y, approximate="tanh"),
}


def weight(format, *shape, device="cpu"):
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


@pytest.mark.parametrize("activation", ACTIVATIONS)
@pytest.mark.parametrize("format", ["bf16", "int4"])
def test_linear_norms_activates_and_adds(format, activation):
    (w, exact), x = weight(format, 64, 128), normal(2, 2, 128) * 2
    norm, bias, residual = normal(128), normal(64), normal(2, 2, 64)
    y = gemmtune.linear(x, w, bias, norm=norm, eps=3.0, activation=activation, residual=residual)
    wanted = ACTIVATIONS[activation](exact_linear(exact_norm(x, norm, 3.0), exact, bias))
    assert_near(y, wanted + residual, LIMIT)


def test_linears_gives_each_weights_product():
    weights, exact = zip(weight("bf16", 64, 128), weight("int4", 64, 128), strict=True)
    x, norm, biases = normal(4, 128), normal(128), [normal(64), None]
    results = gemmtune.linears(x, weights, biases=biases, norm=norm)
    for y, w, bias in zip(results, exact, biases, strict=True):
        assert_near(y, exact_linear(exact_norm(x, norm, 1e-6), w, bias), LIMIT)


@pytest.mark.parametrize("activation", ["silu", "swiglu_clamped"])
def test_gated_takes_the_halves_of_one_tensor(activation):
    x, gate_up = normal(4, 128), normal(128, 128) / 2
    y = gemmtune.gated(x, gate_up[0::2], gate_up[1::2], activation=activation)
    both = exact_linear(x, gate_up)
    assert_near(y, exact_gate(both[:, 0::2], both[:, 1::2], activation), LIMIT)


def mixture(format, device="cpu"):
    """The arguments of `experts`, its biases, and a function that gives its exact result."""
    shapes = [(4, 64, 128), (4, 64, 128), (4, 128, 64)]
    stacks, exact = zip(*(weight(format, *each, device=device) for each in shapes), strict=True)
    biases = [normal(*each[:2], device=device) for each in shapes]
    x, shares = normal(6, 128, device=device), torch.rand(6, 2, device=device)
    ids = torch.tensor([[0, 3], [3, 0], [1, -1], [4, 3], [1, 1], [-5, 99]], device=device)

    def wanted(activation):
        out = torch.zeros_like(x, dtype=torch.float64)
        for token, picks in enumerate(ids.tolist()):
            for share, e in zip(shares[token], picks, strict=True):
                if 0 <= e < 4:
                    gate, up = (exact_linear(x[token], exact[i][e], biases[i][e]) for i in (0, 1))
                    inner = exact_gate(gate, up, activation)
                    out[token] += share * exact_linear(inner, exact[2][e], biases[2][e])
        return out

    return (x, *stacks, ids, shares), biases, wanted


@pytest.mark.parametrize(("format", "activation"), [("bf16", "silu"), ("mxfp4", "swiglu_clamped")])
def test_experts_sum_each_tokens_shares(format, activation, device, route):
    arguments, biases, wanted = mixture(format, device)
    arguments[-1][5] = torch.nan  # This token's experts are elsewhere.
    y = gemmtune.experts(*arguments, biases=biases, activation=activation)
    assert_near(y, wanted(activation), LIMIT)
    assert not y[5].any()
    assert torch.equal(y, gemmtune.experts(*arguments, biases=biases, activation=activation))


def test_experts_take_no_tokens():
    (x, *stacks, ids, shares), _, _ = mixture("mxfp4")
    assert gemmtune.experts(x[:0], *stacks, ids[:0].int(), shares[:0]).shape == (0, 128)


@pytest.mark.gpu
def test_a_graph_replays_experts_with_other_picks(cuda, route):
    arguments, biases, wanted = mixture("mxfp4", cuda)
    gemmtune.experts(*arguments, biases=biases)
    graph, y = capture(lambda: gemmtune.experts(*arguments, biases=biases))
    arguments[-2].random_(4)
    graph.replay()
    assert_near(y, wanted("silu"), LIMIT)


@pytest.mark.parametrize("dynamic", [False, True])
def test_they_compile_with_no_graph_break(dynamic):
    (x, *rest), biases, _ = mixture("mxfp4")
    (w, _), norm = weight("int4", 128, 128), normal(128)

    def block(x):
        q, k = gemmtune.linears(x, [w, w], norm=norm)
        x = gemmtune.linear(q + k, w, activation="relu", residual=x)
        x = gemmtune.gated(x, w, w, activation="silu", norm=norm)
        return gemmtune.experts(x, *rest, biases=biases)

    compiled = torch.compile(block, fullgraph=True, dynamic=dynamic, backend="aot_eager")
    assert_near(compiled(x), block(x).double(), LIMIT)


def test_a_wrong_argument_is_named():
    (x, gate, up, down, ids, shares), biases, _ = mixture("bf16")
    w = normal(64, 128)
    for call, error, message in [
        (lambda: gemmtune.linear(x[:4], w, activation="swiglu_clamped"), ValueError, "activation"),
        (lambda: gemmtune.linear(x[:4], w, residual=normal(64)), ValueError, "residual has"),
        (lambda: gemmtune.linear(x, w, norm=normal(64)), ValueError, "norm has the shape"),
        (lambda: gemmtune.linears(x, [w], biases=[]), ValueError, "0 biases for 1 weights"),
        (lambda: gemmtune.experts(x, gate, up, up, ids, shares), ValueError, "down has the shape"),
        (lambda: gemmtune.experts(x, gate, up, down, ids[1:], shares), ValueError, "ids has"),
        (lambda: gemmtune.experts(x, gate, up, down, shares, shares), TypeError, "ids is"),
        (
            lambda: gemmtune.experts(x, gate, up, down, ids, shares, biases=biases[::-1]),
            ValueError,
            r"biases\[0\] has the shape",
        ),
    ]:
        with pytest.raises(error, match=message):
            call()
