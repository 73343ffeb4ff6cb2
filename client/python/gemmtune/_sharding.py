"""How serving engines join a model's layers, and how they share them among devices.

A model's code does not say either. Like the engines, this goes by the layers' names.
"""

import re
from typing import Any, NamedTuple

from ._forward_pass import WeightGemm

_JOINTS = {
    "qkv": ("q_proj", "k_proj", "v_proj", "query", "key", "value", "q_lin", "k_lin", "v_lin"),
    "latent": ("q_a_proj", "kv_a_proj_with_mqa"),
    "gate_up": ("gate_proj", "up_proj", "w1", "w3", "wi_0", "wi_1"),
}

# The first that matches the end of a layer's name gives its role.
_ROLES = {
    "vocabulary": r"lm_head|embed_out|(predictions|lm_head)\.decoder",
    "whole": r"indexer\..*|q_a_proj|kv_a_proj_with_mqa|gate|router(\..*)?|shared_expert_gate",
    "query": r"q_proj|q_b_proj|kv_b_proj|query|q_lin",
    "key_value": r"k_proj|v_proj|self\.key|self\.value|k_lin|v_lin",
    "qkv": r"qkv_proj|query_key_value|c_attn|Wqkv",
    "output": r"o_proj|out_lin|\w*att(n|ention)\.(out_proj|c_proj|dense|output\.dense)",
    "gate_up": r"gate_up_proj",
    "up": r"gate_proj|up_proj|w1|w3|fc1|fc_in|c_fc|dense_h_to_4h|intermediate\.dense|lin1",
    "down": r"down_proj|w2|fc2|fc_out|mlp\.c_proj|dense_4h_to_h|output\.dense|lin2",
}


class Part(NamedTuple):
    """A stretch of N or K, which devices share in `pieces` that cannot be divided."""

    size: int
    share: str = "whole"
    pieces: int = 1


def joint_of(name: str) -> str:
    """Layers that engines run as one GEMM have the same text here. For others it is empty."""
    parent, _, own = name.removesuffix(".weight").rpartition(".")
    return next((f"{parent}:{joint}" for joint, names in _JOINTS.items() if own in names), "")


def parts_of(model: Any, product: WeightGemm) -> tuple[list[Part], list[Part]]:
    """The parts of N and of K. Megatron splits a block's first GEMM by N, and its last by K."""
    name, n, k = product.name.removesuffix(".weight"), product.n, product.k
    heads, kv_heads, head_dim = _heads_of(model, name)
    role = _role_of(model, name) if product.batch == 1 else None
    if role == "vocabulary":
        return [Part(n, "vocabulary", n)], [Part(k)]
    if role == "query" and heads and n % heads == 0:
        return [Part(n, "heads", heads)], [Part(k)]
    if role == "key_value" and kv_heads and n % kv_heads == 0:
        return [Part(n, "key_value_heads", kv_heads)], [Part(k)]
    if role == "qkv" and 0 < heads * head_dim < n and (n - heads * head_dim) % (2 * head_dim) == 0:
        width = (n - heads * head_dim) // 2
        key = Part(width, "key_value_heads", width // head_dim)
        return [Part(heads * head_dim, "heads", heads), key, key], [Part(k)]
    if role == "output" and heads and k % heads == 0:
        return [Part(n)], [Part(k, "heads", heads)]
    if role == "gate_up" and n % 2 == 0:
        return [Part(n // 2, "columns", n // 2)] * 2, [Part(k)]
    if role == "up":
        return [Part(n, "columns", n)], [Part(k)]
    if role == "down":
        return [Part(n)], [Part(k, "columns", k)]
    return [Part(n, "whole" if role == "whole" else "unknown")], [Part(k)]


def _role_of(model: Any, name: str) -> str | None:
    for role, pattern in _ROLES.items():
        if re.search(rf"(^|\.)({pattern})$", name):
            return role
    style = str((model._tp_plan or {}).get(re.sub(r"\.\d+\.", ".*.", name)))
    return "up" if style.startswith("colwise") else "down" if style.startswith("rowwise") else None


def _heads_of(model: Any, name: str) -> tuple[int, int, int]:
    """The heads, key-value heads and a head's width of the attention around a layer, or zeros."""
    parent, config = model.get_submodule(name.rpartition(".")[0]), model.config.get_text_config()
    heads = _size(parent, "num_heads") or _size(config, "num_attention_heads")
    head_dim = _size(parent, "head_dim") or (heads and _size(config, "hidden_size") // heads)
    key_width = _size(getattr(parent, "k_proj", None), "out_features")
    return heads, key_width // head_dim if key_width and head_dim else heads, head_dim


def _size(holder: object, name: str) -> int:
    """A configuration's own lookup raises for a field that differs among its layers."""
    stored_name = getattr(holder, "attribute_map", {}).get(name, name)
    value = getattr(holder, "__dict__", {}).get(stored_name)
    return value if isinstance(value, int) else 0
