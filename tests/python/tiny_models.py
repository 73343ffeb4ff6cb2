"""Small random transformers models, and the comparison of a quantized one with its plain twin."""

import torch
from transformers import AutoConfig, AutoModelForCausalLM, T5EncoderModel
from weights import assert_near

SIZES = {"hidden_size": 128, "num_attention_heads": 2, "num_hidden_layers": 1, "vocab_size": 96}
SIZES |= {"pad_token_id": 0, "bos_token_id": 1, "eos_token_id": 2, "initializer_range": 0.08}
ATTENTION = {"num_key_value_heads": 1, "head_dim": 64, "intermediate_size": 256}
# Every token picks every expert, so that no rounding changes a choice.
MODELS = {
    "llama": ATTENTION | {"attention_bias": True},
    "gpt2": {},
    "gpt_neox": {"intermediate_size": 256},
    "phi3": ATTENTION,
    "qwen3_moe": ATTENTION | {"moe_intermediate_size": 128, "num_experts": 3},
    "mixtral": ATTENTION | {"num_local_experts": 3},
    "gpt_oss": ATTENTION | {"num_local_experts": 3},
    "granitemoe": {"intermediate_size": 256, "num_local_experts": 3},
    "llama4_text": ATTENTION | {"num_local_experts": 3},
}


def build(kind, dtype=torch.bfloat16, **fields):
    config = AutoConfig.for_model(kind, **(SIZES | MODELS[kind] | fields), num_experts_per_tok=3)
    model = AutoModelForCausalLM.from_config(config, dtype=dtype).eval().requires_grad_(False)
    for name, parameter in model.named_parameters():
        if name.endswith("bias"):
            parameter.normal_(std=0.5)
    return model


@torch.no_grad()
def logits(model):
    return model(torch.arange(3, 11, device=model.device)[None]).logits.cpu()


def write_overflowing_t5(folder):
    """Returns it in f32. As in Flan-T5, its MLP's results pass the largest f16."""
    sizes = {"d_model": 64, "d_kv": 32, "d_ff": 128, "num_layers": 1, "num_heads": 2}
    model = T5EncoderModel(AutoConfig.for_model("t5", vocab_size=96, **sizes))
    mlp = model.eval().requires_grad_(False).encoder.block[0].layer[1].DenseReluDense
    mlp.wi.weight *= 100
    mlp.wo.weight *= 2000
    model.save_pretrained(folder)
    return model


@torch.no_grad()
def encoded(model):
    return model(torch.arange(3, 11)[None]).last_hidden_state


def assert_same_logits(model, twin):
    """The twin runs in f32. Rounding to bf16 costs under 0.02, and a 4-bit format over 0.1."""
    assert_near(logits(model), logits(twin.float()).double(), 0.03)


def formats_of(model):
    layers = [(name, each) for name, each in model.named_modules() if hasattr(each, "layouts")]
    return {name: {w.format for w in each.weights().values()}.pop() for name, each in layers}
