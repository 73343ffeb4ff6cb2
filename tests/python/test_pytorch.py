"""Gradients, torch.compile and tracing, patch and warmup."""

import copy

import gemmtune
import pytest
import torch
from support import assert_rounded, capture, exact_linear, normal, routes
from torch import nn
from torch.fx.experimental.proxy_tensor import make_fx

M, N, K = 6, 128, 256


@pytest.fixture(autouse=True)
def fresh_dynamo():
    yield
    torch.compiler.reset()


def assert_same_gradients(ours, exact, tensors):
    doubles = [tensor.detach().double().requires_grad_(tensor.requires_grad) for tensor in tensors]
    result = ours(*tensors)
    grad = torch.randn_like(result)
    result.backward(grad)
    exact(*doubles).backward(grad.double())
    for tensor, double in zip(tensors, doubles, strict=True):
        if tensor.requires_grad:
            assert_rounded(tensor.grad, double.grad)


def perceptron(device):
    return nn.Sequential(nn.Linear(K, N), nn.ReLU(), nn.Linear(N, K, bias=False)).to(
        device, torch.bfloat16
    )


def exact_perceptron(model, x):
    hidden = exact_linear(x, model[0].weight, model[0].bias).bfloat16().relu()
    return exact_linear(hidden, model[2].weight)


def assert_right(model, x, got):
    assert_rounded(got, exact_perceptron(model, x).detach(), summation=2**-6)


@pytest.mark.parametrize("compiled", [False, True])
def test_linear_has_right_gradients(device, compiled):
    tensors = [
        normal(*shape, device=device).requires_grad_() for shape in [(2, 3, K), (N, K), (N,)]
    ]
    linear = gemmtune.linear
    if compiled:
        linear = torch.compile(linear, fullgraph=True, backend="aot_eager")
    assert_same_gradients(linear, exact_linear, tensors)
    assert gemmtune.stats() == routes(jit=2, pytorch=not compiled)


@pytest.mark.parametrize("compiled", [False, True])
def test_the_sum_of_an_f32_result_has_right_gradients(device, compiled):
    x, w = (normal(rows, K, device=device).requires_grad_() for rows in (M, N))

    def loss(x, w):
        return gemmtune.matmul(x, w.mT, out_dtype=torch.float32).sum()

    (torch.compile(loss, fullgraph=True, backend="aot_eager") if compiled else loss)(
        x, w
    ).backward()
    assert_rounded(x.grad, w.detach().double().sum(0).expand(M, K))
    assert_rounded(w.grad, x.detach().double().sum(0).expand(N, K))
    assert gemmtune.stats() == routes(jit=2, pytorch=not compiled)


@pytest.mark.parametrize("wanted", range(3))
def test_only_the_wanted_gradient_is_computed(configure, wanted):
    configure(library=True)
    tensors = [normal(M, K), normal(N, K), normal(N)]
    tensors[wanted].requires_grad_()
    assert_same_gradients(gemmtune.linear, exact_linear, tensors)
    assert gemmtune.stats() == routes(jit=1 + (wanted == 0), pytorch=wanted == 1)


@pytest.mark.parametrize(
    "shapes", [[(4, 8), (8, 5)], [(2, 4, 8), (8, 5)], [(2, 4, 8), (2, 8, 5)], [(4, 8), (3, 8, 5)]]
)
def test_matmul_has_right_gradients(device, configure, shapes):
    configure(on_miss="fallback")
    tensors = [normal(*shape, device=device, dtype=torch.float32) for shape in shapes]
    assert_same_gradients(gemmtune.matmul, torch.matmul, [t.requires_grad_() for t in tensors])


def test_inductor_compiles_every_function_without_a_graph_break(device):
    w = normal(N, K, device=device)
    w8 = normal(4, N, K, device=device, dtype=torch.float8_e4m3fn)
    w_scale = torch.rand(4, N, device=device)
    sizes = torch.tensor([1, 0, 2, 1], device=device)

    def function(x, x8, x_scale, out):
        gemmtune.fp8_grouped_stacked(x8, w8, x_scale, w_scale, sizes, out=out)
        return (
            gemmtune.linear(x, w),
            gemmtune.matmul(x, w.mT),
            gemmtune.fp8_rowwise(x8, w8[0], x_scale, w_scale[0]),
            gemmtune.fp8_grouped_stacked(x8, w8, x_scale, w_scale, sizes)[:4],
            out,
        )

    compiled = torch.compile(function, fullgraph=True, dynamic=True)
    for rows in (M, M + 1):
        x = normal(rows, K, device=device)
        inputs = x, x.to(w8.dtype), torch.rand(rows, device=device)
        got, want = (each(*inputs, x.new_ones(rows, N)) for each in (compiled, function))
        assert all(map(torch.equal, got, want))
    assert gemmtune.stats() == routes(jit=20)


def test_mx_products_shuffles_and_sums_compile_without_a_graph_break(device):
    w, w_scale = gemmtune.quantize_mx(normal(N, 64, device=device))

    def function(x):
        scores = gemmtune.mx_gemm(x, w, None, w_scale, out_dtype=torch.bfloat16)
        return *gemmtune.index_shuffle(scores, top_k=2), gemmtune.sum(scores, [0])

    compiled = torch.compile(function, fullgraph=True, dynamic=True)
    for rows in (M, M + 1):
        x = normal(rows, 64, device=device)
        assert all(map(torch.equal, compiled(x), function(x)))
    assert gemmtune.stats() == routes(jit=12)


def test_tracers_record_the_call():
    x, other, w = normal(M, K), normal(M, K), normal(N, K)
    traced = make_fx(lambda x, w: gemmtune.linear(x, w))(x, w)
    assert_rounded(traced(other, w), exact_linear(other, w))


def test_patch_routes_linear_layers_and_keeps_the_state(device):
    model, x = perceptron(device), normal(M, K, device=device)
    before = list(model.state_dict(keep_vars=True).items())
    assert gemmtune.patch(model) is model
    assert list(model.state_dict(keep_vars=True).items()) == before
    with torch.inference_mode():
        assert_right(model, x, model(x))
        assert_right(model, x, copy.deepcopy(model)(x))
    assert gemmtune.stats() == routes(jit=4)


def test_a_patched_model_trains(configure):
    configure(on_miss="fallback")
    plain, x = perceptron("cpu").float(), normal(M, K, dtype=torch.float32)
    patched = gemmtune.patch(copy.deepcopy(plain))
    for model in (plain, patched):
        model(x).square().sum().backward()
    for ours, theirs in zip(patched.parameters(), plain.parameters(), strict=True):
        torch.testing.assert_close(ours.grad, theirs.grad)
    assert gemmtune.stats() == routes(pytorch=2)


@torch.no_grad()
def test_patch_leaves_to_pytorch_what_is_not_a_plain_product():
    class Doubled(nn.Linear):
        def forward(self, x):
            return 2 * super().forward(x)

    x = normal(M, K, dtype=torch.float32)
    assert gemmtune.patch(Doubled(K, N)).forward.__func__ is Doubled.forward
    assert gemmtune.patch(nn.Linear(K, N).double())(x.double()).dtype == torch.float64
    assert gemmtune.patch(nn.Linear(K, N, device="meta"))(x.to("meta")).shape == (M, N)
    assert gemmtune.stats() == routes(pytorch=2)
    assert gemmtune.patch(nn.LazyLinear(N))(x).shape == (M, N)


@torch.no_grad()
def test_after_warmup_nothing_misses_even_when_compiled(device, configure):
    configure(on_miss="fallback")
    model, x = gemmtune.patch(perceptron(device)), normal(M, K, device=device)
    gemmtune.warmup(model, tokens=[M])
    gemmtune.freeze()
    assert_right(model, x, model(x))
    assert_right(model, x, torch.compile(model, fullgraph=True, backend="aot_eager")(x))
    assert gemmtune.stats() == routes(jit=4)


@pytest.mark.parametrize("tokens", [[0], [1.5], "16"])
def test_warmup_names_wrong_token_counts(tokens):
    with pytest.raises(ValueError, match="tokens is"):
        gemmtune.warmup(perceptron("cpu"), tokens)


@pytest.mark.gpu
@torch.no_grad()
def test_a_warm_model_is_captured(cuda):
    model, x = gemmtune.patch(perceptron(cuda)), normal(M, K, device=cuda)
    gemmtune.warmup(model, tokens=[M])
    graph, got = capture(lambda: model(x))
    x.copy_(normal(M, K))
    graph.replay()
    assert_right(model, x, got)
    assert gemmtune.stats() == routes(jit=2)


def test_transforms_and_forward_derivatives_see_through_a_patched_layer():
    layer, x, tangent = gemmtune.patch(nn.Linear(32, 16)), torch.randn(4, 32), torch.randn(4, 32)
    w = layer.weight.detach()
    for function in (layer, lambda x: gemmtune.linear(x, w), lambda x: gemmtune.matmul(x, w.T)):
        torch.testing.assert_close(torch.func.jvp(function, (x,), (tangent,))[1], tangent @ w.T)
        with torch.autograd.forward_ad.dual_level():
            result = function(torch.autograd.forward_ad.make_dual(x, tangent))
            got = torch.autograd.forward_ad.unpack_dual(result).tangent
        torch.testing.assert_close(got, tangent @ w.T)
    torch.testing.assert_close(torch.vmap(layer)(x), x @ w.T + layer.bias)


def test_a_negation_that_pytorch_has_put_off_is_applied():
    x, w = torch.randn(4, 1, dtype=torch.complex64).conj().imag, torch.randn(16, 1)
    assert x.is_neg()
    torch.testing.assert_close(gemmtune.linear(x, w), x @ w.T)
