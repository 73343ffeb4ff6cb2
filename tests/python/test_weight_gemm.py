"""linear and grouped_stacked with a Weight."""

import gemmtune
import pytest
import torch
from gemmtune import Weight, _fallback, _packing
from support import assert_rounded, capture, exact_linear, normal
from weights import FORMATS, FP8, assert_near, random_tensors, random_weight

# A kernel may round each dequantized weight to the tokens' type, as well as the result.
LIMITS = {torch.bfloat16: 2**-7, torch.float16: 2**-10}
TOKEN_ROUNDING = 0.04


@pytest.fixture
def fallback(configure, tmp_path):
    configure(server=f"unix:{tmp_path}/nothing", on_miss="fallback")


@pytest.mark.parametrize("format", FORMATS)
def test_every_format_multiplies(format, device, route):
    dtype = torch.float16 if FORMATS.index(format) % 2 else torch.bfloat16
    w, exact = random_weight(format, 136, 352, device=device)
    x, bias = normal(5, 352, device=device, dtype=dtype), normal(136, device=device, dtype=dtype)
    y = gemmtune.linear(x, w, bias * 16)
    assert y.dtype == dtype
    assert_near(y, exact_linear(x, exact, bias * 16), LIMITS[dtype])


@pytest.mark.parametrize(
    "options", [{"group": 32, "act_order": True, "scale_dtype": torch.float16}, {"group": 330}]
)
def test_int4_multiplies_with_any_group_and_order(options, device, route):
    w, exact = random_weight("int4_zero", 17, 330, device=device, **options)
    x = normal(2, 3, 330, device=device)
    assert_near(gemmtune.linear(x, w), exact_linear(x, exact), LIMITS[x.dtype])


@pytest.mark.parametrize("format", ["fp8_block", "int8"])
def test_tokens_may_be_quantized_even_if_a_row_is_zero(format, device, route):
    w, exact = random_weight(format, 256, 256, device=device)
    x = normal(200, 256, device=device)
    x[3] = 0
    y = gemmtune.linear(x, w, quantize=True)
    assert_near(y, exact_linear(x, exact), TOKEN_ROUNDING)
    assert not y[3].any()


@pytest.mark.parametrize(("scale", "token"), [(2.0**12, 2.0**-14), (2.0**-34, 2.0**15)])
def test_weights_need_not_fit_the_tokens_type(scale, token, device, route):
    values = torch.full((16, 128), 256.0, device=device).to(FP8)
    w = Weight.fp8(values, torch.full((16,), scale, device=device))
    x = torch.full((1, 128), token, dtype=torch.float16, device=device)
    assert gemmtune.linear(x, w).unique().tolist() == [128 * 256 * scale * token]


def test_any_view_of_tokens_is_taken(route):
    w, exact = random_weight("int8", 16, 128)
    for x in (normal(128, 4).T, normal(128).expand(4, 128), normal(4, 256)[:, :128]):
        assert_near(gemmtune.linear(x, w), exact_linear(x, exact), LIMITS[x.dtype])
    assert gemmtune.linear(normal(0, 128), w).shape == (0, 16)


@pytest.mark.parametrize("format", ["fp8_block", "int4_zero", "nvfp4"])
def test_a_stack_multiplies_each_experts_rows(format, device, route):
    w, exact = random_weight(format, 3, 40, 256, device=device)
    x, out = normal(12, 256, device=device), torch.ones(12, 40, device=device).bfloat16()
    m_sizes = torch.tensor([4, 0, 6], dtype=torch.int32, device=device)
    assert gemmtune.grouped_stacked(x, w, m_sizes, out) is out
    wanted = torch.cat([exact_linear(x[:4], exact[0]), exact_linear(x[4:10], exact[2])])
    assert_near(out[:10], wanted, LIMITS[x.dtype])
    assert (out[10:] == 1).all()


def test_each_expert_has_its_own_order_of_columns(device, route):
    each = [random_tensors("int4", 24, 256, act_order=True) for _ in range(2)]
    tensors = {name: torch.stack([one[name] for one, _ in each]).to(device) for name in each[0][0]}
    x, m_sizes = normal(5, 256), torch.tensor([2, 3], device=device)
    y = gemmtune.grouped_stacked(x.to(device), Weight.int4(**tensors), m_sizes)
    wanted = torch.cat([exact_linear(x[:2], each[0][1]), exact_linear(x[2:], each[1][1])])
    assert_near(y.cpu(), wanted, LIMITS[x.dtype])


@pytest.mark.parametrize("format", FORMATS)
def test_the_fallback_and_the_gradients_work_in_chunks(format, fallback, monkeypatch):
    monkeypatch.setattr(_packing, "CHUNK_ELEMENTS", 1)
    monkeypatch.setattr(_fallback, "CHUNK_ELEMENTS", 1024)
    w, exact = random_weight(format, 300, 200)
    x, bias, grad = (
        normal(3, 4, 200).requires_grad_(),
        normal(300).requires_grad_(),
        normal(12, 300),
    )
    y = gemmtune.linear(x, w, bias)
    y.backward(grad.view(y.shape))
    assert_rounded(y, exact_linear(x, exact, bias))
    assert_rounded(x.grad.view(12, 200), grad.double() @ exact)
    assert_rounded(bias.grad, grad.double().sum(0))
    assert gemmtune.stats()["fallback"] == 1  # A gradient has no winner to miss.


def test_torch_func_and_second_gradients_see_through_it(fallback):
    w, exact = random_weight("int4", 8, 32)
    x = normal(32).requires_grad_()
    for jacobian in (torch.func.jacrev, torch.func.jacfwd):
        assert_rounded(jacobian(lambda x: gemmtune.linear(x, w))(x), exact)
    grad = normal(8).requires_grad_()
    (grad_x,) = torch.autograd.grad(gemmtune.linear(x, w), x, grad, create_graph=True)
    assert_rounded(torch.autograd.grad(grad_x.sum(), grad)[0], exact.sum(1))


def test_it_compiles_with_no_graph_break_for_any_weight(fallback):
    stack, _ = random_weight("mxfp4", 2, 128, 64)

    def layer(x, w, m_sizes):
        y = gemmtune.linear(x, w, quantize=True)
        return y, gemmtune.grouped_stacked(x.detach(), stack, m_sizes)

    compiled = torch.compile(layer, fullgraph=True, backend="aot_eager")
    for format, rows, n in (("fp8_row", 4, 24), ("int4", 6, 40), ("int4", 8, 16)):
        x, m_sizes = normal(rows, 64).requires_grad_(), torch.tensor([1, rows - 1])
        w, _ = random_weight(format, n, 64)
        got, wanted = compiled(x, w, m_sizes), layer(x, w, m_sizes)
        torch.testing.assert_close(got, wanted, rtol=0, atol=0)
        assert torch.equal(*(torch.autograd.grad(y.sum(), x)[0] for y, _ in (got, wanted)))


@pytest.mark.gpu
@pytest.mark.parametrize("format", ["fp8_block", "int4_zero", "nvfp4"])
def test_a_graph_replays_it(format, cuda, route):
    w, exact = random_weight(format, 136, 352, device=cuda, act_order=True)
    x = normal(5, 352, device=cuda)
    gemmtune.linear(x, w)
    graph, y = capture(lambda: gemmtune.linear(x, w))
    x.copy_(normal(5, 352))
    graph.replay()
    assert_near(y, exact_linear(x, exact), LIMITS[x.dtype])


@pytest.mark.gpu
def test_the_fallback_needs_far_less_memory_than_the_dequantized_weight(cuda, fallback):
    w = Weight.quantize(torch.randn(28672, 8192, dtype=torch.bfloat16, device=cuda), "int4")
    x = normal(16, 8192, device=cuda)
    torch.cuda.reset_peak_memory_stats()
    before = torch.cuda.memory_allocated()
    gemmtune.linear(x, w)
    assert torch.cuda.max_memory_allocated() - before < w.nbytes


@pytest.mark.parametrize(
    ("x", "shape", "options", "error", "message"),
    [
        (torch.ones(2, 32), (8, 32), {}, TypeError, "x is torch.float32"),
        (normal(2, 64), (8, 32), {}, ValueError, r"w has \[8, 32\]"),
        (normal(2, 32), (2, 8, 32), {}, ValueError, r"must be \[N, K\]"),
        (normal(2, 32), (8, 32), {"bias": normal(7)}, ValueError, "bias has the shape"),
        (normal(2, 32), (8, 32), {"bias": torch.ones(8)}, TypeError, "bias is torch.float32"),
        (normal(2, 32), (8, 32), {"out_dtype": torch.float32}, TypeError, "out_dtype"),
    ],
)
def test_a_wrong_call_is_named(x, shape, options, error, message):
    with pytest.raises(error, match=message):
        gemmtune.linear(x, random_weight("int8", *shape)[0], **options)
