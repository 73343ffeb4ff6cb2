"""Under torch.compile, a patched model's GEMMs and what surrounds them run as whole layers."""

import copy
import math

import gemmtune
import pytest
import tiny_models
import torch
from gemmtune import _native as native
from gemmtune._inductor_pass import FuseLayers
from support import cli, normal, routes
from test_models import asked_for, counted
from torch import nn
from torch._dynamo.backends.common import aot_autograd
from torch._inductor import config as inductor_config
from torch._inductor.decomposition import select_decomp_table
from torch.nn import functional
from torch.utils._pytree import tree_leaves
from weights import assert_near

K = 64
OPS = {native.GEMM: "linear", native.LINEARS: "linears", native.GATED: "gated"}


@pytest.fixture(autouse=True)
def inference(configure):
    configure(on_miss="fallback")
    with torch.no_grad():
        yield
    torch.compiler.reset()


def compile_with_pass(model, calls=None, **options):
    """Runs the pass on Inductor's decompositions, with no C++ to compile. `calls` gets a line for
    each of the package's calls that is left."""

    def compiler(module, _):
        FuseLayers()(module.graph)
        module.graph.lint()
        module.recompile()
        for node in module.graph.nodes if calls is not None else ():
            if node.target is torch.ops.gemmtune.layer.default:
                op, _, activation, *_, norm, residual, _, _ = node.args
                words = [norm and "norm", OPS[op], activation, residual and "residual"]
                calls.append(" ".join(filter(None, words)))
            elif node.target is torch.ops.gemmtune.gated_halves.default:
                calls.append(f"gated {node.args[2]}")
            elif getattr(node.target, "namespace", "") == "gemmtune":
                calls.append("plain")
        return module.forward

    backend = aot_autograd(fw_compiler=compiler, decompositions=select_decomp_table())
    return torch.compile(model, fullgraph=True, backend=backend, **options)


class Block(nn.Module):
    """It computes `formula(self, x)`. The layers a to d have no bias."""

    def __init__(self, formula):
        super().__init__()
        self.formula = formula
        self.a, self.b, self.c, self.d = (nn.Linear(K, K, bias=False) for _ in range(4))
        self.biased = nn.Linear(K, K)
        self.w = nn.Parameter(torch.randn(K))

    def forward(self, x):
        return self.formula(self, x)


def normalized(x, dim=-1):
    wide = x.float()
    return wide * torch.rsqrt(wide.pow(2).mean(dim, keepdim=True) + 0.25)


def llama_norm(m, x):
    return m.w * normalized(x).to(x.dtype)


def tanh_gelu(y, cubic=0.044715):
    return 0.5 * y * (1 + torch.tanh(math.sqrt(2 / math.pi) * (y + cubic * y.pow(3))))


def of_normalized(formula):
    return lambda m, x: formula(m, llama_norm(m, x))


def of_product(formula):
    return lambda m, x: formula(m, x, m.a(x))


def of_halves(take):
    def formula(m, x):
        gate, up = take(m.a(x))
        return up * functional.silu(gate)

    return formula


def multiplied_squares(m, x):
    return m.a(x * (((x * x).mean(-1, keepdim=True) + 0.25) ** -0.5) * m.w)


FUSED = {
    "qkv": (of_normalized(lambda m, x: (m.a(x), m.biased(x), m.c(x))), ["norm linears"]),
    "mlp": (
        lambda m, x: x + m.c(functional.silu(m.a(n := llama_norm(m, x))) * m.b(n)),
        ["norm gated silu", "linear residual"],
    ),
    "up first": (lambda m, x: m.a(x) * functional.gelu(m.b(x)), ["gated gelu"]),
    "joined gate and up": (of_halves(lambda y: y.chunk(2, -1)), ["gated silu"]),
    "joined up and gate": (of_halves(lambda y: y.split([K // 2] * 2, -1)[::-1]), ["gated silu"]),
    "sliced gate and up": (of_halves(lambda y: (y[:, : K // 2], y[:, K // 2 :])), ["gated silu"]),
    "pytorch's norm": (lambda m, x: m.a(functional.rms_norm(x, [K], m.w, 0.25)), ["norm linear"]),
    "norm with a late cast": (lambda m, x: m.a((m.w * normalized(x)).to(x.dtype)), ["norm linear"]),
    "norm spelled otherwise": (multiplied_squares, ["norm linear"]),
    "spelled gelu": (lambda m, x: tanh_gelu(m.biased(x)) + x, ["linear gelu_tanh residual"]),
    "spelled silu": (of_product(lambda m, x, y: y * y.sigmoid()), ["linear silu"]),
    "dropout": (lambda m, x: functional.dropout(m.a(x).relu(), training=False), ["linear relu"]),
    "chain": (
        lambda m, x: m.b(llama_norm(m, y := x + m.a(x))) + y,
        ["linear residual", "norm linear residual"],
    ),
    "sum of products": (lambda m, x: m.a(x) + m.b(x), ["plain", "linear residual"]),
    "times one": (lambda m, x: x + m.a(x) * 1.0, ["linear residual"]),
    "four products": (
        of_normalized(lambda m, x: (m.a(x), m.b(x), m.c(x), m.d(x))),
        ["linears", "plain"],
    ),
    "gate with a bias": (lambda m, x: m.biased(x).relu() * m.b(x), ["linear relu", "plain"]),
    "gate of other tokens": (lambda m, x: m.a(x).relu() * m.b(x + 1), ["linear relu", "plain"]),
    "up that is kept": (
        of_product(lambda m, x, y: (m.b(x).relu() * y, y)),
        ["plain", "linear relu"],
    ),
}
LEFT_ALONE = {
    "gemma's norm": lambda m, x: m.a((normalized(x) * (1 + m.w.float())).to(x.dtype)),
    "norm along the tokens": lambda m, x: m.a(m.w * normalized(x, 0).to(x.dtype)),
    "norm of another tensor": lambda m, x: m.a(
        m.w * (x * torch.rsqrt(x.flip(0).pow(2).mean(-1, keepdim=True) + 1))
    ),
    "norm that is kept": of_normalized(lambda m, x: (m.a(x), x)),
    "norm that inductor can fuse": lambda m, x: m.a(llama_norm(m, x + 1)),
    "layer norm": lambda m, x: m.a(functional.layer_norm(x, [K], m.w)),
    "product that is kept": of_product(lambda m, x, y: (y.relu(), y)),
    "term that is kept": of_product(lambda m, x, y: (x + y, y)),
    "interleaved gate and up": of_halves(lambda y: (y[:, ::2], y[:, 1::2])),
    "overlapping gate and up": of_halves(lambda y: (y[:, : K // 2], y[:, 1 : K // 2 + 1])),
    "halves and the whole": of_product(lambda m, x, y: (y[:, :32].relu() * y[:, 32:], y)),
    "half and the whole": of_product(lambda m, x, y: (y[:, :32].relu() * x[:, 32:], y)),
    "quick gelu": of_product(lambda m, x, y: y * (1.702 * y).sigmoid()),
    "nearly gelu": lambda m, x: tanh_gelu(m.a(x), cubic=0.0447),
    "relu up to a limit": of_product(lambda m, x, y: y.relu() - (y - 1000).relu()),
    "scaled residual": lambda m, x: torch.add(x, m.a(x), alpha=2),
    "broadcast residual": lambda m, x: m.a(x) + x[0],
    "f32 residual": lambda m, x: m.a(x) + x.float(),
    "f32 activation": lambda m, x: m.a(x).float().relu(),
}
CASES = FUSED | {name: (formula, ["plain"]) for name, formula in LEFT_ALONE.items()}


def assert_like_twin(forward, twin, x):
    for got, want in zip(tree_leaves(forward(x)), tree_leaves(twin(x.float())), strict=True):
        assert_near(got, want.double(), 0.02)


@pytest.mark.parametrize("case", CASES)
def test_only_the_same_arithmetic_is_fused(case):
    (formula, want), calls = CASES[case], []
    block = Block(formula).bfloat16()
    twin = copy.deepcopy(block).float()
    assert_like_twin(compile_with_pass(gemmtune.patch(block), calls), twin, normal(5, K))
    assert calls == want


def test_a_result_with_other_strides_keeps_them():
    def formula(m, x):
        y = m.a(x).contiguous(memory_format=torch.channels_last)
        return functional.silu(y).as_strided((7,), (1,)) * 2

    block, x, calls = gemmtune.patch(Block(formula).bfloat16()), normal(2, 3, 4, K), []
    assert_near(compile_with_pass(block, calls)(x), block(x).double(), 0.01)
    assert calls == ["plain"]


def test_a_hook_still_sees_its_tensor():
    block, seen, calls = gemmtune.patch(Block(FUSED["mlp"][0]).bfloat16()), [], []
    block.a.register_forward_hook(lambda _, inputs, y: seen.append((inputs[0], y)))
    block(x := normal(5, K))
    compile_with_pass(block, calls)(x)
    for got, want in zip(seen[1], seen[0], strict=True):
        assert_near(got, want.double(), 0.01)
    assert calls == ["linears", "linear residual"]


def test_weights_of_different_formats_stay_apart():
    block, calls = Block(lambda m, x: (m.a(x), m.b(x), m.c(x), m.d(x))).bfloat16(), []
    for name, format in (("a", "int8"), ("b", "mxfp4"), ("c", "int8")):
        weight = gemmtune.Weight.quantize(getattr(block, name).weight, format)
        setattr(block, name, gemmtune.QuantizedLinear(weight))
    x = normal(5, K)
    torch.testing.assert_close(compile_with_pass(gemmtune.patch(block), calls)(x), block(x))
    assert calls == ["linears", "plain", "plain"]


def test_a_direct_call_runs_as_it_is_written():
    weight, calls = gemmtune.Weight.quantize(normal(K, K), "int8"), []
    compile_with_pass(lambda x: x + gemmtune.linear(x, weight), calls)(normal(5, K))
    assert calls == ["plain"]


def test_fusing_adds_no_guard_on_the_token_count():
    block, calls = Block(FUSED["mlp"][0]).bfloat16(), []
    twin = copy.deepcopy(block).float()
    forward, x = compile_with_pass(gemmtune.patch(block), calls), normal(5, K)
    torch._dynamo.mark_dynamic(x, 0)
    forward(x)
    assert_like_twin(forward, twin, normal(9, K))
    assert calls == FUSED["mlp"][1]


@pytest.mark.parametrize(
    ("kind", "format"),
    [
        ("llama", None),
        ("llama", "int4"),
        ("gpt2", "int8"),
        ("qwen3_moe", None),
        ("phi3", None),
        ("phi3", "int8"),
        ("gpt_neox", None),
    ],
)
def test_shapes_are_what_a_compiled_model_asks_for(tmp_path, kind, format):
    model = gemmtune.patch(tiny_models.build(kind, num_hidden_layers=2), quantize=format)
    ids, forward = torch.randint(3, 96, (6, 1)), compile_with_pass(model)
    assert_near(forward(ids).logits, model(ids).logits.double(), 0.02)
    compiled = counted(gemmtune.shapes(model, 6, compiled=True))
    assert compiled == asked_for(forward, ids, tmp_path / "trace.json")
    assert any("residual" in problem for problem in compiled)
    eager = counted(gemmtune.shapes(model, 6, compiled=False))
    assert counted(gemmtune.shapes(model, 6)) == compiled | eager


@pytest.mark.parametrize(("kind", "parts"), [("llama", 8), ("phi3", 5)])
def test_inductor_runs_whole_layers_that_are_warm_and_else_their_parts(
    device, configure, server, tmp_path, kind, parts
):
    """Each model has five whole layers. No other test tunes them near 40 rows."""
    model = tiny_models.build(kind, intermediate_size=32 * parts).to(device)
    ids = torch.randint(3, 96, (2, 20), device=device)
    want = copy.deepcopy(model).float()(ids).logits.double()
    forward = torch.compile(gemmtune.patch(model), fullgraph=True)
    for compiled, calls in ((False, parts), (True, 5)):
        configure()
        gemmtune.warmup(model, 40, compiled=compiled)
        cli("export", snapshot := tmp_path / f"{compiled}.snapshot", "--server", server.address)
        configure(server=None, snapshot=snapshot, on_miss="error", library=False)
        assert_near(forward(ids).logits, want, 0.03)
        assert gemmtune.stats() == routes(jit=calls)


def test_a_programs_own_pass_stays():
    def own(graph):
        return None

    hooks = {"post_grad_custom_pre_pass": own, "post_grad_custom_post_pass": None}
    with inductor_config.patch(hooks):
        compile_with_pass(gemmtune.patch(Block(FUSED["mlp"][0]).bfloat16()))(normal(5, K))
        assert inductor_config.post_grad_custom_pre_pass is own
        assert isinstance(inductor_config.post_grad_custom_post_pass, FuseLayers)
