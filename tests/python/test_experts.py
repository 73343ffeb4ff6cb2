"""A mixture of experts in one call."""

import gemmtune
import pytest
import torch
from layers import LIMIT, exact_experts, mixture
from support import capture, normal, routes
from tiny_models import build
from weights import assert_near, random_weight


@pytest.mark.parametrize(("format", "activation"), [("bf16", "silu"), ("mxfp4", "swiglu_clamped")])
def test_experts_sum_each_tokens_shares(format, activation, device, route):
    arguments, biases, wanted = mixture(format, device)
    arguments[-1][5] = torch.nan  # This token's experts are elsewhere.
    y = gemmtune.experts(*arguments, biases=biases, activation=activation)
    assert_near(y, wanted(activation), LIMIT)
    assert not y[5].any()
    assert torch.equal(y, gemmtune.experts(*arguments, biases=biases, activation=activation))
    assert gemmtune.stats() == (routes(jit=2) if route == "jit" else routes(fallback=6))


def test_ids_shares_and_biases_come_in_any_form(device, route):
    (x, *stacks, ids, shares), biases, wanted = mixture("bf16", device)
    biases = [biases[0].T.contiguous().T, None, biases[2]]
    shares.copy_(shares.bfloat16())
    ids[:] = 2  # One expert has every pick.
    for routing in [
        (ids.int(), shares.bfloat16()),
        (ids.T.contiguous().T, shares.T.contiguous().T),
    ]:
        y = gemmtune.experts(x.view(2, 3, -1), *stacks, *routing, biases=biases)
        assert_near(y.view(x.shape), wanted(biases=biases), LIMIT)
    assert gemmtune.stats()["jit"] == (2 if route == "jit" else 0)


def test_the_halves_of_one_tensor_are_read_in_place(device):
    (x, gate, up, down, *routing), biases, wanted = mixture("bf16", device)
    y = gemmtune.experts(x, *torch.cat([gate, up], 1).chunk(2, 1), down, *routing, biases=biases)
    assert_near(y, wanted(), LIMIT)
    assert gemmtune.stats() == routes(jit=1)


def test_what_no_problem_holds_runs_as_parts(configure):
    configure(on_miss="fallback")
    (x, *stacks, ids, shares), _, wanted = mixture("mxfp4")
    assert gemmtune.experts(x[:0], *stacks, ids[:0].int(), shares[:0]).shape == (0, 128)
    assert_near(
        gemmtune.experts(x.float(), *stacks, ids, shares), wanted(biases=[None] * 3), 2**-18
    )
    none = normal(0, 128, 128)  # This is a rank's share when experts are fewer than ranks.
    assert not gemmtune.experts(x, none, none, none, ids, shares, biases=[none[:, 0]] * 3).any()

    x, many = normal(6, 256), (torch.randint(3, (6, 65)), torch.rand(6, 65))
    for group, routing in ((256, (ids, shares)), (128, many)):
        w, exact = random_weight("int4", 3, 256, 256, group=group)
        y = gemmtune.experts(x, w, w, w, *routing)
        assert_near(y, exact_experts(x, exact, exact, exact, *routing), LIMIT)


@pytest.mark.parametrize("how", ["eager", "compiled", "func"])
@pytest.mark.parametrize("format", ["bf16", "mxfp4"])
def test_the_gradients_are_pytorchs(format, how, device, configure):
    configure(on_miss="fallback")
    (x, *stacks, ids, shares), biases, _ = mixture(format, device)
    given = [x, shares, *biases, *(stacks if format == "bf16" else [])]
    values = [w if format == "bf16" else w.dequantize() for w in stacks]

    def ours(x, shares, *rest):
        return gemmtune.experts(x, *(rest[3:] or stacks), ids, shares, biases=rest[:3])

    def exact(x, shares, *rest):
        return exact_experts(x, *(rest[3:] or values), ids, shares, rest[:3])

    grad = torch.randn_like(x)
    if how == "func":
        got = torch.func.vjp(ours, *given)[1](grad)
    else:
        ours = torch.compile(ours, fullgraph=True, backend="aot_eager", disable=how == "eager")
        got = torch.autograd.grad(ours(*[each.requires_grad_() for each in given]), given, grad)
    doubles = [each.detach().double().requires_grad_() for each in given]
    wanted = torch.autograd.grad(exact(*doubles), doubles, grad.double())
    for each, right in zip(got, wanted, strict=True):
        assert_near(each.flatten(), right.flatten(), LIMIT)


@pytest.mark.gpu
@pytest.mark.parametrize("format", ["bf16", "mxfp4"])
def test_a_graph_replays_experts_with_other_picks(format, cuda, route):
    arguments, biases, wanted = mixture(format, cuda)
    gemmtune.experts(*arguments, biases=biases)
    graph, y = capture(lambda: gemmtune.experts(*arguments, biases=biases))
    arguments[-2].random_(4)
    graph.replay()
    assert_near(y, wanted(), LIMIT)


@pytest.mark.parametrize(("kind", "format"), [("gpt_oss", "mxfp4"), ("qwen3_moe", "fp8_block")])
def test_a_models_experts_are_one_problem_that_warmup_tunes(kind, format, device, configure):
    model = gemmtune.patch(build(kind).to(device), quantize=format, quantize_tokens=True)
    experts = model.model.layers[0].mlp.experts
    width = experts.layouts["gate"].shape[1]
    (row,) = [row for row in gemmtune.shapes(model, 5, compiled=False) if row["op"] != "gemm"]
    assert (row["op"], row["shape"], row["top_k"]) == ("experts", f"5x{width}x128", 3)
    assert gemmtune.shapes(experts, 5) == [row]
    assert gemmtune.explain(experts)[0]["runs"] == "gemmtune"

    configure(on_miss="error")
    gemmtune.warmup(experts, 5)
    fields = {name: each for name, each in row.items() if name != "count"}
    assert gemmtune.lookup(**fields, device="cpu" if device == "cpu" else None)
    x, shares = normal(5, 128, device=device), torch.rand(5, 3, device=device).bfloat16()
    ids = torch.randint(3, (5, 3), device=device)
    y = experts(x, ids, shares)
    assert gemmtune.stats() == routes(jit=1)
    configure(on_miss="fallback")
    in_f32 = experts.float()(x.float(), ids, shares)
    # Tokens may be rounded to E4M3 twice.
    assert_near(y, in_f32.double(), 0.08 if format == "fp8_block" else LIMIT)
