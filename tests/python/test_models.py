"""Whole transformers models: what they ask for once they are patched."""

import copy
from collections import Counter

import gemmtune
import pytest
import tiny_models
import torch
from support import cli, routes
from test_profiler import problems_in
from transformers import AutoConfig, AutoModel, AutoModelForCausalLM

SIZES = {"hidden_size": 64, "num_attention_heads": 2, "num_hidden_layers": 2, "vocab_size": 96}
TOKENS = {"pad_token_id": 0, "bos_token_id": 1, "eos_token_id": 2}
MODELS = {
    "llama": {"intermediate_size": 96, "num_key_value_heads": 1},
    "gpt2": {},
    "mixtral": {"intermediate_size": 96, "num_key_value_heads": 1, "num_local_experts": 4},
    # Its layers are one, which is called again and again.
    "albert": {"intermediate_size": 96, "embedding_size": 32},
    # It has layers for cross-attention, which nothing calls.
    "bart": {"decoder_layers": 2, "decoder_ffn_dim": 96, "decoder_attention_heads": 2},
}


def build(kind, device="cpu"):
    config = AutoConfig.for_model(kind, **SIZES, **TOKENS, **MODELS[kind])
    auto = AutoModel if kind == "albert" else AutoModelForCausalLM
    with torch.device(device):
        return auto.from_config(config, dtype=torch.bfloat16).eval()


def counted(rows):
    counts = Counter()
    for row in rows:
        texts = {name: str(1 if cell is True else cell) for name, cell in row.items() if cell}
        # The command leaves out what has its default.
        defaults = {"layout": "nt", "group_size": "128", "scale_dtype": texts["dtype"]}
        defaults["activation"] = "silu"
        count = int(texts.pop("count"))
        counts[
            " ".join(
                f"{name}={text}"
                for name, text in sorted(texts.items())
                if text != defaults.get(name)
            )
        ] += count
    return counts


def asked_for(model, ids, path):
    """The package's own calls in a forward pass, as the profiler records them."""
    with torch.profiler.profile(record_shapes=True) as profiler, torch.no_grad():
        model(ids)
    profiler.export_chrome_trace(str(path))
    path.write_text(path.read_text().replace('"aten::', '"other::'))
    return counted(problems_in(cli("shapes", path)))


@pytest.mark.parametrize("kind", MODELS)
def test_shapes_are_what_the_patched_model_asks_for(configure, tmp_path, kind):
    configure(on_miss="fallback")
    model, ids = gemmtune.patch(build(kind)), torch.randint(3, 96, (6, 1))
    asked = asked_for(model, ids, tmp_path / "trace.json")
    assert counted(gemmtune.shapes(model, 6, compiled=False)) == asked
    assert counted(gemmtune.shapes(build(kind, "meta"), 6, compiled=False)) == asked


@pytest.mark.parametrize(
    ("kind", "format"), [("gpt2", "int8"), ("qwen3_moe", "fp8_block"), ("gpt_oss", "int4_zero")]
)
def test_shapes_are_what_a_quantized_model_asks_for(configure, tmp_path, kind, format):
    configure(on_miss="fallback")
    model = gemmtune.patch(tiny_models.build(kind), quantize=format, quantize_tokens=True)
    asked = asked_for(model, torch.randint(3, 96, (2, 3)), tmp_path / "trace.json")
    assert counted(gemmtune.shapes(model, 6, compiled=False)) == asked
    rows = gemmtune.explain(model)
    assert {row["runs"] for row in rows if row["weights"] == format} == {"gemmtune"}


@torch.no_grad()
def test_after_warmup_a_quantized_model_has_no_miss(device, configure):
    configure(on_miss="error")
    model = gemmtune.patch(tiny_models.build("qwen3_moe").to(device), quantize="int8")
    gemmtune.warmup(model, 6, compiled=False)
    model(torch.randint(3, 96, (2, 3), device=device))
    assert gemmtune.stats() == routes(jit=6)


def test_shapes_cover_a_models_adapters(configure, tmp_path):
    import peft

    configure(on_miss="fallback")
    lora = peft.LoraConfig(r=32, target_modules=["q_proj"])
    model = gemmtune.patch(peft.get_peft_model(build("llama"), lora))
    asked = asked_for(model, torch.randint(3, 96, (2, 3)), tmp_path / "trace.json")
    assert counted(gemmtune.shapes(model, 6, compiled=False)) == asked
    assert asked["dtype=f32 op=gemm shape=6x32x64"] == 2


def test_shapes_call_none_of_the_models_hooks():
    model, calls = build("llama"), []
    for module in model.modules():
        module.register_forward_pre_hook(lambda *arguments: calls.append(arguments))
    assert gemmtune.shapes(model, 6)
    assert not calls


@torch.no_grad()
@pytest.mark.parametrize(("kind", "layers"), [("llama", 15), ("gpt2", 9)])
def test_after_warmup_a_model_has_no_miss_eagerly_or_compiled(device, configure, kind, layers):
    configure(on_miss="error")
    model, ids = build(kind, device), torch.randint(3, 96, (2, 3), device=device)
    exact = copy.deepcopy(model).float()(ids).logits
    their_error = (model(ids).logits - exact).norm()
    gemmtune.warmup(gemmtune.patch(model), 6, compiled=False)
    for forward in (model, torch.compile(model, fullgraph=True, backend="aot_eager")):
        assert (forward(ids).logits - exact).norm() < 2 * their_error
    torch.compiler.reset()
    assert gemmtune.stats() == routes(jit=2 * layers)
    assert [row["runs"] for row in gemmtune.explain(model)] == ["gemmtune"] * layers
