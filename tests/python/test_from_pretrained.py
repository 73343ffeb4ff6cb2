"""from_pretrained, on checkpoints that need no other package. tests/python/full has the others."""

import json
import pickle

import gemmtune
import pytest
import torch
from gemmtune import Weight
from gemmtune._schemes import Scheme, read_quantization
from safetensors.torch import load_file, save_file
from tiny_models import assert_same_logits, build, encoded, formats_of, logits, write_overflowing_t5
from torch.utils._python_dispatch import TorchDispatchMode
from transformers import AutoConfig, AutoModel, AutoModelForCausalLM
from transformers.conversion_mapping import register_checkpoint_conversion_mapping
from transformers.core_model_loading import Transpose, WeightConverter, WeightRenaming
from transformers.integrations.mxfp4 import convert_moe_packed_tensors
from weights import assert_near

BLOCK_FP8 = {"quant_method": "fp8", "activation_scheme": "dynamic", "weight_block_size": [128, 128]}


@pytest.fixture(autouse=True)
def fallback(configure):
    configure(on_miss="fallback")


def rewrite(folder, change=lambda tensors: None, **fields):
    tensors = load_file(folder / "model.safetensors")
    change(tensors)
    save_file(tensors, folder / "model.safetensors", {"format": "pt"})
    config = json.loads((folder / "config.json").read_text())
    (folder / "config.json").write_text(json.dumps(config | fields))


def write_block_fp8(kind, folder):
    """Returns the plain twin."""

    def round_layers(tensors, dequantize):
        for key in [key for key in tensors if key.endswith(".weight") and ".layers." in key]:
            if tensors[key].ndim == 2 and ".gate." not in key:
                uneven = tensors[key] * torch.linspace(0.3, 2, tensors[key].shape[1])
                w = Weight.quantize(uneven, "fp8_block")
                if dequantize:
                    tensors[key] = w.dequantize()
                else:
                    tensors[key], tensors[f"{key}_scale_inv"] = w.tensors().values()

    model = build(kind)
    for each in (folder, folder / "twin"):
        model.save_pretrained(each)
    rewrite(folder, lambda tensors: round_layers(tensors, False), quantization_config=BLOCK_FP8)
    rewrite(folder / "twin", lambda tensors: round_layers(tensors, True))
    return AutoModelForCausalLM.from_pretrained(folder / "twin", dtype=torch.float32)


class WideMatrices(TorchDispatchMode):
    """Notes the shape of every real matrix of 16 or 32 bits that is made."""

    def __init__(self):
        super().__init__()
        self.shapes = set()

    def __torch_dispatch__(self, func, types, args=(), kwargs=None):
        out = func(*args, **kwargs or {})
        if isinstance(out, torch.Tensor) and out.is_floating_point() and out.itemsize > 1:
            if out.ndim > 1 and not out.is_meta:
                self.shapes.add(tuple(out.shape))
        return out


@pytest.mark.parametrize(("kind", "layers"), [("llama", 7), ("qwen3_moe", 5), ("mixtral", 5)])
def test_block_fp8_loads_with_no_weight_in_16_bits(kind, layers, device, tmp_path):
    twin = write_block_fp8(kind, tmp_path)
    with WideMatrices() as made:
        model, report = gemmtune.from_pretrained(
            tmp_path, device_map=device, output_loading_info=True
        )
    assert max(made.shapes, key=lambda shape: torch.Size(shape).numel()) == (96, 128)
    assert not any(report.values())
    assert list(formats_of(model).values()) == ["fp8_block"] * layers
    assert {each.device.type for each in (*model.parameters(), *model.buffers())} == {device}
    assert model.model.layers[0].self_attn.q_proj.quantize_tokens
    assert_same_logits(gemmtune.from_pretrained(tmp_path, quantize_tokens=False), twin)


@pytest.mark.parametrize("kind", ["llama", "qwen3_moe"])
def test_an_automatic_device_map_fills_the_device_that_has_room(kind, device, tmp_path):
    twin = write_block_fp8(kind, tmp_path)
    room = {0 if device == "cuda" else "cpu": "1GiB"}
    model = gemmtune.from_pretrained(
        tmp_path, device_map="auto", max_memory=room, quantize_tokens=False
    )
    assert {each.device.type for each in (*model.parameters(), *model.buffers())} == {device}
    assert_same_logits(model.cpu(), twin)


def test_a_config_and_f32_may_be_asked_for(tmp_path):
    twin = write_block_fp8("qwen3_moe", tmp_path)
    config = AutoConfig.from_pretrained(tmp_path)
    assert_same_logits(gemmtune.from_pretrained(tmp_path, config=config, dtype=torch.float32), twin)
    assert config.quantization_config == BLOCK_FP8


def test_another_head_and_an_offloaded_model_load(tmp_path):
    twin = write_block_fp8("llama", tmp_path)
    places = {"model.layers": "disk", "model.embed_tokens": "cpu", "model.norm": "cpu"}
    places |= {"model.rotary_emb": "cpu", "lm_head": "cpu"}
    options = {"device_map": places, "offload_folder": tmp_path / "offloaded"}
    assert_same_logits(gemmtune.from_pretrained(tmp_path, **options), twin)
    base = gemmtune.from_pretrained(tmp_path, model_class=AutoModel)
    wanted = twin.model.layers[0].mlp.up_proj.weight
    assert torch.equal(base.layers[0].mlp.up_proj.weight.dequantize(), wanted)


def test_gpt_oss_loads_what_transformers_dequantizes(tmp_path):
    twin = build("gpt_oss")
    twin.save_pretrained(tmp_path)

    def round_experts(tensors):
        for key in [key for key in tensors if key.endswith(("gate_up_proj", "down_proj"))]:
            packed, scales = gemmtune.quantize_mx(tensors.pop(key).mT * 3)
            blocks = packed.unflatten(-1, (-1, 16))
            tensors |= {f"{key}_blocks": blocks, f"{key}_scales": scales}
            twin.get_parameter(key).copy_(convert_moe_packed_tensors(blocks, scales))

    rewrite(tmp_path, round_experts, quantization_config={"quant_method": "mxfp4"})
    model = gemmtune.from_pretrained(tmp_path)
    assert formats_of(model) == {"model.layers.0.mlp.experts": "mxfp4"}
    assert_same_logits(model, twin)


@pytest.mark.parametrize("kind", ["gpt2", "mixtral", "gpt_oss"])
def test_a_quantized_model_is_saved_and_loaded_again(kind, tmp_path):
    model = gemmtune.patch(build(kind), quantize="int4_zero")
    model.save_pretrained(tmp_path, max_shard_size="50KB")
    loaded = gemmtune.from_pretrained(tmp_path)
    assert formats_of(loaded) == formats_of(model)
    for twin in (loaded, pickle.loads(pickle.dumps(loaded))):
        assert torch.equal(logits(twin), logits(model))
    assert loaded.generate(torch.tensor([[3]]), min_new_tokens=2, max_new_tokens=2).shape == (1, 3)


@pytest.mark.parametrize("model_class", [None, AutoModel])
def test_a_model_whose_experts_are_saved_under_other_names_loads_again(model_class, tmp_path):
    build("granitemoe", tie_word_embeddings=True).save_pretrained(tmp_path / "plain")
    model = gemmtune.patch(gemmtune.from_pretrained(tmp_path / "plain"), quantize="int8")
    model.save_pretrained(tmp_path)
    options = {"model_class": model_class, "output_loading_info": True}
    loaded, report = gemmtune.from_pretrained(tmp_path, **options)
    assert not any(report.values())
    assert torch.equal(encoded(loaded.base_model), encoded(model.base_model))


@pytest.mark.parametrize(
    ("kind", "part"),
    [
        ("gpt2", ""),
        ("llama", ""),
        ("mixtral", "model.layers.0.mlp"),
        ("gpt_oss", "model.layers.0.mlp"),
    ],
)
def test_transformers_alone_refuses_a_saved_quantized_model(kind, part, tmp_path):
    model = build(kind)
    gemmtune.patch(model.get_submodule(part), quantize="int4")
    model.save_pretrained(tmp_path)
    with pytest.raises(RuntimeError, match="ignore_mismatched_sizes"):
        AutoModelForCausalLM.from_pretrained(tmp_path)
    loaded, report = gemmtune.from_pretrained(tmp_path, output_loading_info=True)
    assert formats_of(loaded) == formats_of(model) != {}
    assert not any(report.values())


@pytest.mark.parametrize("place", ["cpu", "disk"])
def test_a_quantized_layer_is_not_offloaded_from_a_gpu(place, tmp_path):
    write_block_fp8("llama", tmp_path)
    with pytest.raises(ValueError, match=rf"puts model\.layers\.0\.mlp\.\w+ on the {place}"):
        gemmtune.from_pretrained(tmp_path, device_map={"": 0, "model.layers.0.mlp": place})


@pytest.fixture
def transposing_llama():
    """Its checkpoints have each layer's square output matrix transposed, under another name. One
    renaming also matches the model's own name, which it would spoil."""
    transposed = WeightConverter("wo.kernel", "o_proj.weight", [Transpose(0, 1)])
    renamed = WeightRenaming("mlp.up_pro.", "mlp.up_proj.")
    register_checkpoint_conversion_mapping("llama", [transposed, renamed], overwrite=True)
    yield build("llama")
    register_checkpoint_conversion_mapping("llama", [], overwrite=True)


def test_saving_does_not_convert_a_quantized_weight(transposing_llama, tmp_path):
    transposing_llama.save_pretrained(tmp_path / "plain")
    for model in (transposing_llama, gemmtune.from_pretrained(tmp_path / "plain")):
        gemmtune.patch(model, quantize="int4").save_pretrained(tmp_path / "rounded")
        assert torch.equal(logits(gemmtune.from_pretrained(tmp_path / "rounded")), logits(model))


def test_saving_does_not_convert_a_quantized_part_of_a_model(transposing_llama, tmp_path):
    gemmtune.patch(transposing_llama.model.layers[0].self_attn, quantize="int4")
    transposing_llama.save_pretrained(tmp_path)
    loaded = gemmtune.from_pretrained(tmp_path)
    assert formats_of(loaded) == formats_of(transposing_llama) != {}
    assert torch.equal(logits(loaded), logits(gemmtune.patch(transposing_llama)))


def test_a_quantized_weight_that_saving_has_converted_is_refused(transposing_llama, tmp_path):
    attention = transposing_llama.model.layers[0].self_attn
    weight = gemmtune.Weight.quantize(attention.o_proj.weight, "int4")
    attention.o_proj = gemmtune.QuantizedLinear(weight)
    transposing_llama.save_pretrained(tmp_path)
    with pytest.raises(ValueError, match="save_original_format=False"):
        gemmtune.from_pretrained(tmp_path)


def test_a_plain_checkpoint_loads_patched(tmp_path):
    build("llama").save_pretrained(tmp_path)
    model = gemmtune.from_pretrained(tmp_path, dtype=torch.float16, attn_implementation="eager")
    assert (model.dtype, model.config._attn_implementation) == (torch.float16, "eager")
    assert {row["runs"] for row in gemmtune.explain(model)} == {"gemmtune"}


Q = "model.layers.0.self_attn.q_proj"


@pytest.mark.parametrize(
    ("change", "config", "message"),
    [
        (lambda t: None, None, "is quantized, but the checkpoint has no quantization_config"),
        (lambda t: t.pop(f"{Q}.weight_scale_inv"), BLOCK_FP8, f"{Q}.weight is quantized in a way"),
        (
            lambda t: t.update({f"{Q}.pre_quant_scale": torch.ones(128)}),
            BLOCK_FP8,
            "pre_quant_scale",
        ),
        (
            lambda t: t[f"{Q}.weight_scale_inv"].fill_(torch.nan),
            BLOCK_FP8,
            f"{Q}: scale holds a NaN",
        ),
        (
            lambda t: t.update({f"{Q}.weight": t[f"{Q}.weight"][:64]}),
            BLOCK_FP8,
            r"\[64, 128\], not",
        ),
        (
            lambda t: t.update({"model.embed_tokens.weight_scale": torch.ones(1)}),
            BLOCK_FP8,
            "Embed",
        ),
        (lambda t: None, {"quant_method": "gptq", "bits": 4}, "it has no scales"),
    ],
)
def test_a_checkpoint_that_would_load_wrongly_is_refused(change, config, message, tmp_path):
    write_block_fp8("llama", tmp_path)
    rewrite(tmp_path, change, quantization_config=config)
    with pytest.raises(ValueError, match=message):
        gemmtune.from_pretrained(tmp_path)


def compressed(**weights):
    groups = {"group_0": {"targets": ["Linear"], "weights": weights}}
    return {"quant_method": "compressed-tensors", "config_groups": groups}


INT8 = compressed(num_bits=8)


def store_int8(tensors, key, packed=False):
    values, scale = Weight.quantize(tensors.pop(key), "int8").tensors().values()
    tensors[f"{key}_scale"] = scale[:, None]
    if packed:
        tensors[f"{key}_packed"] = (values.view(torch.uint8) ^ 0x80).view(torch.int32)
    else:
        tensors[key] = values


def write_int8_head_among_int4(folder, target):
    """Returns the plain model. GPT-NeoX's checkpoints have its lm_head as embed_out."""
    model, config = build("gpt_neox"), compressed(num_bits=4, strategy="channel")
    config["config_groups"]["group_1"] = {"targets": [target], "weights": {"num_bits": 8}}
    model.save_pretrained(folder)
    rewrite(folder, lambda t: store_int8(t, "embed_out.weight", True), quantization_config=config)
    return model


@pytest.mark.parametrize("target", ["embed_out", "lm_head", "re:.*head"])
def test_a_rule_may_name_a_layer_as_the_checkpoint_or_the_model_does(target, tmp_path):
    twin = write_int8_head_among_int4(tmp_path, target)
    model = gemmtune.from_pretrained(tmp_path)
    assert formats_of(model) == {"lm_head": "int8"}
    assert_same_logits(model, twin)


def test_values_of_8_bits_are_not_read_as_4(tmp_path):
    write_int8_head_among_int4(tmp_path, "another_layer")
    with pytest.raises(ValueError, match="embed_out: its rows have 32 words, but .* take 16"):
        gemmtune.from_pretrained(tmp_path)


def test_a_quantized_layer_that_its_model_keeps_in_f32_does_not_overflow(tmp_path):
    twin, wo = write_overflowing_t5(tmp_path), "encoder.block.0.layer.1.DenseReluDense.wo"
    rewrite(tmp_path, lambda t: store_int8(t, f"{wo}.weight"), quantization_config=INT8)
    model = gemmtune.from_pretrained(tmp_path, dtype=torch.float16)
    assert formats_of(model) == {wo: "int8"}
    assert_near(encoded(model), encoded(twin).double(), 0.03)


@pytest.mark.parametrize("kind", ["llama4_text", "gpt_oss"])
def test_experts_that_the_model_cannot_stack_are_refused(kind, tmp_path):
    def give_each_expert_a_layer(tensors):
        for stack in [key for key in tensors if key.endswith("experts.down_proj")]:
            for expert, matrix in enumerate(tensors.pop(stack)):
                key = stack.replace("down_proj", f"{expert}.down_proj.weight")
                tensors[key] = matrix.T
                store_int8(tensors, key)

    build(kind).save_pretrained(tmp_path)
    rewrite(tmp_path, give_each_expert_a_layer, quantization_config=INT8)
    with pytest.raises(ValueError, match=r"experts\.0\.down_proj is quantized, .* in \w+Experts"):
        gemmtune.from_pretrained(tmp_path)


def test_a_quantized_layer_that_the_model_does_not_use_is_passed_over(tmp_path):
    def add_a_layer(tensors):
        for key in [key for key in tensors if ".layers.0." in key]:
            tensors[key.replace(".layers.0.", ".layers.1.")] = tensors[key].clone()

    twin = write_block_fp8("qwen3_moe", tmp_path)
    rewrite(tmp_path, add_a_layer)
    assert_same_logits(gemmtune.from_pretrained(tmp_path, quantize_tokens=False), twin)


@pytest.mark.parametrize(
    ("config", "message"),
    [
        ({"quant_method": "bitsandbytes"}, "quant_method is 'bitsandbytes'"),
        (BLOCK_FP8 | {"weight_block_size": [1, 32]}, r"weight_block_size is \[1, 32\]"),
        ({"quant_method": "gptq", "bits": 3}, "bits is 3"),
        ({"quant_method": "gptq", "bits": 4, "checkpoint_format": "marlin"}, "is 'marlin'"),
        ({"quant_method": "awq", "bits": 4, "version": "GEMV"}, "version is 'GEMV'"),
        ({"quantization": {"quant_algo": "W4A8_AWQ"}}, "quant_algo is 'W4A8_AWQ'"),
        (compressed(num_bits=8, strategy="group", group_size=128), "strategy is 'group'"),
        (compressed() | {"config_groups": {"W4A16": ["Linear"]}}, "config_groups"),
        (compressed(num_bits=8, symmetric=False), "symmetric is False"),
        (compressed(num_bits=4, group_size=16), "group_size is 16"),
        (compressed(num_bits=8) | {"transform_config": {"a": 1}}, "transform_config"),
        (compressed(num_bits=8) | {"sparsity_config": {"format": "sparse-24"}}, "'sparse-24'"),
    ],
)
def test_an_unsupported_scheme_is_refused_by_name(config, message):
    with pytest.raises(ValueError, match=message):
        read_quantization(config)


def test_a_layers_scheme_follows_the_lists_of_its_config():
    fp8 = read_quantization(BLOCK_FP8 | {"modules_to_not_convert": ["mlp.gate", "layers.1.*.o"]})
    plain = ["lm_head", "m.layers.0.mlp.gate", "m.layers.1.attn.o"]
    assert not any(map(fp8.scheme_of, plain))
    assert all(map(fp8.scheme_of, ["m.layers.0.mlp.gate_proj", "m.layers.11.attn.o"]))

    mixed = compressed(num_bits=4, group_size=64) | {"ignore": ["lm_head", "re:.*gate$"]}
    mixed["config_groups"]["group_1"] = {"targets": ["re:.*down"], "weights": {"num_bits": 8}}
    schemes = map(read_quantization(mixed).scheme_of, ["a.gate", "a.gate_proj", "a.down_proj"])
    assert list(schemes) == [None, Scheme("int4", group_size=64), Scheme("int8")]

    dynamic = {"-:.*attn": {}, "+:.*down": {"group_size": 32}}
    gptq = read_quantization({"quant_method": "gptq", "bits": 4, "dynamic": dynamic})
    assert gptq.scheme_of("a.attn.q") is None
    assert [gptq.scheme_of(name).group_size for name in ("a.down", "a.up")] == [32, 128]
