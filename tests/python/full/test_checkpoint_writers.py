"""from_pretrained, on checkpoints that the formats' own tools write.

Each test compares the weights with those that the same tool takes the checkpoint to stand for.
"""

import copy
import json
import types

import gemmtune
import pytest
import torch
from auto_round.export.export_to_awq.utils import WQLinear_GEMM
from auto_round_extension.torch import qlinear_torch, qlinear_torch_zp
from compressed_tensors import quantization as compressed
from compressed_tensors.compressors import ModelCompressor
from compressed_tensors.quantization.utils import calculate_qparams, generate_gparam
from safetensors.torch import load_file, save_file
from tiny_models import assert_same_logits, build, formats_of
from torch import nn
from transformers import FineGrainedFP8Config
from transformers.integrations.finegrained_fp8 import Fp8Dequantize, Fp8Quantize


@pytest.fixture(autouse=True)
def fallback(configure):
    configure(on_miss="fallback")
    with torch.no_grad():
        yield


def uneven_model(dtype=torch.bfloat16):
    """Its weights' sizes vary along both dimensions, so that a misplaced scale shows."""
    model = build("llama", dtype)
    for layer in layers_of(model).values():
        n, k = layer.weight.shape
        layer.weight.mul_(torch.linspace(0.3, 1.5, k)).mul_(torch.rand(n, 1) + 0.5)
    return model


def layers_of(model):
    return {name: each for name, each in model.named_modules() if name.endswith("_proj")}


def assert_loads_as(folder, twin, format, rounds_tokens=False):
    model = gemmtune.from_pretrained(folder)
    assert formats_of(model) == dict.fromkeys(layers_of(twin), format)
    for name, layer in layers_of(model).items():
        # The tools dequantize to 16 bits, and may round twice on the way.
        wanted = twin.get_submodule(name).weight.float()
        torch.testing.assert_close(layer.weight.dequantize(), wanted, rtol=2**-7, atol=1e-6)
        assert layer.quantize_tokens == rounds_tokens
    assert_same_logits(gemmtune.from_pretrained(folder, quantize_tokens=False), twin)


def calibrate(layer):
    """Gives a layer the scales of its weight's extremes, and returns the rounded weight."""
    arguments, w = layer.quantization_scheme.weights, layer.weight
    rows, columns = layer.weight_scale.shape if layer.weight_scale.ndim == 2 else (1, 1)
    blocks = w.view(rows, -1, columns, w.shape[1] // columns)
    if hasattr(layer, "weight_global_scale"):
        layer.weight_global_scale.copy_(generate_gparam(w.min(), w.max()))
    global_scale = getattr(layer, "weight_global_scale", None)
    scale, zero = calculate_qparams(
        blocks.amin((1, 3)), blocks.amax((1, 3)), arguments, global_scale
    )
    layer.weight_scale.copy_(scale.view_as(layer.weight_scale))
    if hasattr(layer, "weight_zero_point"):
        layer.weight_zero_point.copy_(zero.view_as(layer.weight_zero_point))


@pytest.mark.parametrize(
    ("preset", "format", "rounds_tokens"),
    [
        ("FP8", "fp8_tensor", True),
        ("FP8_DYNAMIC", "fp8_row", True),
        ("FP8_BLOCK", "fp8_block", True),
        ("W8A8", "int8", True),
        ("W8A16", "int8", False),
        ("W4A16", "int4", False),
        ("W4A16_ASYM", "int4_zero", False),
        ("NVFP4", "nvfp4", False),
        ("NVFP4A16", "nvfp4", False),
        ("MXFP4A16", "mxfp4", False),
    ],
)
def test_compressed_tensors(preset, format, rounds_tokens, tmp_path):
    model = uneven_model()
    twin = copy.deepcopy(model)
    scheme = compressed.preset_name_to_scheme(preset, ["Linear"])
    if preset == "W8A16":
        scheme.weights = compressed.QuantizationArgs(num_bits=8, strategy="channel")
    config = compressed.QuantizationConfig(config_groups={"group_0": scheme}, ignore=["re:.*head"])
    compressed.apply_quantization_config(model, config)
    for layer in layers_of(model).values():
        calibrate(layer)
    compressor = ModelCompressor.from_pretrained_model(model)
    compressor.compress_model(model)
    model.save_pretrained(tmp_path)
    compressor.update_config(tmp_path)
    compressor.decompress_model(model)
    for name, layer in layers_of(twin).items():
        layer.weight.copy_(model.get_submodule(name).weight)
    assert_loads_as(tmp_path, twin, format, rounds_tokens)


def put_on_grid(layer, group, symmetric):
    """Gives the layer weights that int4 holds exactly, and returns their scales and zero points."""
    n, k = layer.weight.shape
    scales = (torch.randint(4, 32, (n, k // group)) / 1024).half()
    zeros = torch.full(scales.shape, 8) if symmetric else torch.randint(6, 11, scales.shape)
    codes = torch.randint(16, (n, k // group, group))
    layer.weight.copy_(((codes - zeros[..., None]) * scales[..., None]).flatten(1))
    return scales, zeros


def save_with(model, folder, **quantization):
    model.save_pretrained(folder)
    config = json.loads((folder / "config.json").read_text())
    (folder / "config.json").write_text(json.dumps(config | {"quantization_config": quantization}))


@pytest.mark.parametrize(
    ("version", "group", "symmetric", "act_order"),
    [("gptq", 128, True, False), ("gptq", 32, False, True), ("gptq_v2", -1, False, False)],
)
def test_gptq_from_auto_round(version, group, symmetric, act_order, tmp_path):
    # With an index, the tool's own forward takes no layer with more outputs than inputs.
    twin = build("llama", torch.float16, intermediate_size=128)
    model = copy.deepcopy(twin)
    kind = (qlinear_torch_zp if version == "gptq" else qlinear_torch).QuantLinear
    for name, layer in layers_of(twin).items():
        n, k = layer.weight.shape
        size = k if group == -1 else group
        packed = kind(4, group, k, n, layer.bias is not None)
        packed.device = "cpu"
        packed.pack(layer, *put_on_grid(layer, size, symmetric), device="cpu")
        # The tool packs columns in order, so the index reorders the scales that the twin has.
        index = (torch.randperm(k) if act_order else torch.arange(k)) // size
        packed.g_idx = nn.Buffer(index.int())
        layer.weight.copy_(packed(torch.eye(k)).T - packed(torch.zeros(1, k)).T)
        model.set_submodule(name, packed)
    fields = {"group_size": group, "sym": symmetric, "desc_act": act_order}
    save_with(model, tmp_path, quant_method="gptq", bits=4, checkpoint_format=version, **fields)
    assert_loads_as(tmp_path, twin, "int4" if symmetric else "int4_zero")


def test_awq_from_auto_round(tmp_path):
    twin = build("llama", torch.float16)
    model = copy.deepcopy(twin)
    for name, layer in layers_of(twin).items():
        scales, zeros = (each.T.contiguous() for each in put_on_grid(layer, 64, False))
        packed = WQLinear_GEMM.from_linear(layer, 4, 64, scales=scales, zeros=zeros, device="cpu")
        model.set_submodule(name, packed)
    save_with(model, tmp_path, quant_method="awq", bits=4, group_size=64, version="gemm")
    assert_loads_as(tmp_path, twin, "int4_zero")


def test_awq_experts_from_auto_round(tmp_path):
    save_with(build("mixtral", torch.float16), tmp_path, quant_method="awq", bits=4, group_size=64)
    stored, plain = (load_file(tmp_path / "model.safetensors") for _ in range(2))
    for key in [key for key in plain if ".experts." in key]:
        layer = nn.Linear(*reversed(stored.pop(key).shape), bias=False, dtype=torch.float16)
        scales, zeros = (each.T.contiguous() for each in put_on_grid(layer, 64, False))
        packed = WQLinear_GEMM.from_linear(layer, 4, 64, scales=scales, zeros=zeros, device="cpu")
        stored |= packed.state_dict(prefix=key.removesuffix("weight"))
        plain[key] = layer.weight.detach()
    save_file(stored, tmp_path / "model.safetensors", {"format": "pt"})
    model = gemmtune.from_pretrained(tmp_path)
    assert formats_of(model) == {"model.layers.0.mlp.experts": "int4_zero"}
    twin = type(model).from_pretrained(None, config=model.config, state_dict=plain)
    assert_same_logits(model, twin)


@pytest.mark.parametrize("format", ["nvfp4", "fp8_tensor"])
def test_modelopt(format, tmp_path, monkeypatch):
    # ModelOpt scripts a function as it is imported, which newer releases of PyTorch cannot do.
    monkeypatch.setattr(torch.jit, "script", lambda function: function, raising=False)
    from modelopt.torch import export, quantization
    from modelopt.torch.quantization.qtensor import NVFP4QTensor

    model = uneven_model()
    model.config.architectures = [type(model).__name__]
    twin = copy.deepcopy(model)
    recipe = quantization.NVFP4_DEFAULT_CFG if format == "nvfp4" else quantization.FP8_DEFAULT_CFG
    quantization.quantize(model, recipe, lambda model: model(torch.arange(32)[None]))
    export.export_hf_checkpoint(model, export_dir=tmp_path)
    stored = load_file(tmp_path / "model.safetensors")
    for name, layer in layers_of(twin).items():
        values, scale = stored[f"{name}.weight"], stored[f"{name}.weight_scale"]
        if format == "nvfp4":
            scales = {"scale": scale, "double_scale": stored[f"{name}.weight_scale_2"]}
            packed = NVFP4QTensor(layer.weight.shape, torch.float32, values)
            layer.weight.copy_(packed.dequantize(**scales, block_sizes={-1: 16}))
        else:
            layer.weight.copy_(
                export.quant_utils.from_quantized_weight(values, scale, "fp8", torch.float32)
            )
    assert_loads_as(tmp_path, twin, format, format == "fp8_tensor")

    # Older releases describe the scheme only in hf_quant_config.json.
    config = json.loads((tmp_path / "config.json").read_text())
    del config["quantization_config"]
    (tmp_path / "config.json").write_text(json.dumps(config))
    assert_loads_as(tmp_path, twin, format, format == "fp8_tensor")


def test_block_fp8_from_transformers(tmp_path):
    config = FineGrainedFP8Config()
    tool = types.SimpleNamespace(quantization_config=config)
    twin = build("llama", num_key_value_heads=2)
    save_with(twin, tmp_path, **config.to_dict())
    stored = load_file(tmp_path / "model.safetensors")
    for name, layer in layers_of(twin).items():
        uneven = layer.weight * torch.linspace(0.3, 1.5, layer.weight.numel()).view_as(layer.weight)
        stored |= (written := Fp8Quantize(tool).convert({f"{name}.weight": uneven}))
        layer.weight.copy_(Fp8Dequantize(tool)._dequantize_one(*written.values()))
    save_file(stored, tmp_path / "model.safetensors", {"format": "pt"})
    assert_loads_as(tmp_path, twin, "fp8_block", rounds_tokens=True)
