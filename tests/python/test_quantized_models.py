"""QuantizedLinear, and patch with a format."""

import copy
import io
import pickle
import weakref

import gemmtune
import pytest
import torch
from accelerate.hooks import AlignDevicesHook, add_hook_to_module, remove_hook_from_module
from gemmtune import QuantizedLinear, Weight
from safetensors.torch import load_model, save_model
from support import exact_linear, normal
from tiny_models import assert_same_logits, build, encoded, formats_of, logits, write_overflowing_t5
from torch import nn
from torch.nn.utils import prune
from torch.utils.flop_counter import FlopCounterMode
from transformers.pytorch_utils import Conv1D
from weights import FORMATS, assert_near, random_weight


@pytest.fixture(autouse=True)
def fallback(configure):
    configure(on_miss="fallback")


def rounded_twin(model, format):
    """A plain copy with the values that `patch` is to give the model."""
    twin = copy.deepcopy(model).float()
    for (name, ours), theirs in zip(model.named_parameters(), twin.parameters(), strict=True):
        if ours.ndim > 1 and not any(w in name for w in ("embed", "wte", "wpe", "gate.", "router")):
            transposed = ".c_" in name or model.config.model_type == "gpt_oss" and ours.ndim == 3
            if not name.endswith("bias"):
                values = Weight.quantize(ours.mT if transposed else ours, format).dequantize()
                theirs.copy_(values.mT if transposed else values)
    return twin


@pytest.mark.parametrize(
    ("kind", "format", "layers"),
    [
        ("llama", "nvfp4", 8),
        ("gpt2", "int4_zero", 4),
        ("qwen3_moe", "int4", 6),
        ("gpt_oss", "mxfp4", 6),
    ],
)
def test_a_quantized_model_computes_what_its_rounded_twin_does(kind, format, layers, device):
    model = build(kind)
    twin = rounded_twin(model, format)
    gemmtune.patch(model, quantize=format).to(device)
    assert list(formats_of(model).values()) == [format] * layers
    assert_same_logits(model, twin)


@pytest.mark.parametrize("backend", ["aot_eager", pytest.param("inductor", marks=pytest.mark.gpu)])
def test_a_quantized_model_compiles_with_no_graph_break(backend, request):
    device = request.getfixturevalue("cuda") if backend == "inductor" else "cpu"
    model = gemmtune.patch(build("qwen3_moe").to(device), quantize="fp8_block")
    wanted = logits(model)
    model.compile(fullgraph=True, backend=backend)
    assert_near(logits(model), wanted.double(), 0.03)


def test_routers_tied_weights_and_layers_that_are_not_called_stay_plain():
    def layer(k=64):
        return nn.Linear(k, 64, dtype=torch.bfloat16)

    moe = nn.ModuleDict({"gate": layer(), "experts": nn.ModuleList([layer()])})
    model = nn.ModuleDict({"moe": moe, "gate": layer(), "router": nn.Sequential(layer())})
    model.update({"table": nn.Embedding(64, 64), "head": layer(), "odd": layer(63)})
    model.update({"attention": nn.MultiheadAttention(64, 2), "twin": layer(), "dt_proj": layer()})
    model.head.weight, model.twin.weight = model.table.weight, model.gate.weight
    plain = weakref.ref(model.gate.weight)
    gemmtune.unpatch(gemmtune.patch(gemmtune.patch(model), quantize="int4"))
    assert formats_of(model).keys() == {"moe.experts.0", "gate", "twin"}
    assert model.twin.weight.blob is model.gate.weight.blob
    assert plain() is None


def share_a_bias(first, second):
    second.bias = first.bias
    for layer in (first, second):  # This puts the bias first among the parameters.
        prune.remove(prune.identity(layer, "weight"), "weight")
    return second


def tie_transposed(first, _):
    second = Conv1D(64, 64).bfloat16()
    second.weight = first.weight
    return second


@pytest.mark.parametrize(
    ("change", "quantized"),
    [
        (share_a_bias, 2),
        (tie_transposed, 2),
        (lambda _, it: remove_hook_from_module(add_hook_to_module(it, AlignDevicesHook())), 2),
        (lambda _, it: prune.l1_unstructured(it, "bias", 0.5), 1),
    ],
)
def test_unusual_layers_still_compute_what_they_did(change, quantized):
    first, second = (nn.Linear(64, 64, dtype=torch.bfloat16) for _ in range(2))
    model, x = nn.Sequential(first, change(first, second)), normal(4, 64)
    wanted = model(x).double()
    assert_near(gemmtune.patch(model, quantize="int8")(x), wanted, 0.02)
    assert len(formats_of(model)) == quantized


@pytest.mark.parametrize(
    "change",
    [
        lambda it: setattr(it, "__class__", type("Own", (type(it),), {"forward": lambda *_: 0})),
        lambda it: setattr(it, "forward", lambda *_: 0),
        lambda it: setattr(it, "_apply_gate", lambda both: both.chunk(2, -1)[0]),
        lambda it: it.act_fn.register_forward_hook(lambda *given: -given[-1]),
    ],
)
def test_experts_with_arithmetic_of_their_own_stay_plain(change):
    experts = build("mixtral").model.layers[0].mlp.experts
    change(experts)
    assert formats_of(gemmtune.patch(experts, quantize="int8")) == {}


def test_the_f32_layers_of_a_model_in_f16_stay_plain(tmp_path):
    twin = write_overflowing_t5(tmp_path)
    model = type(twin).from_pretrained(tmp_path, dtype=torch.float16)
    gemmtune.patch(model, quantize="int8")
    assert {name.rpartition(".")[2] for name in formats_of(model)} == {*"qkvo", "wi"}
    assert_near(encoded(model), encoded(twin).double(), 0.03)


@pytest.mark.parametrize(
    ("kind", "options", "plain"),
    [
        ("Lora", {"target_modules": ["q_proj"]}, []),
        ("Lora", {"target_modules": ["q_proj"], "use_dora": True}, ["q_proj"]),
        ("Lora", {"target_modules": [], "target_parameters": ["experts.down_proj"]}, ["experts"]),
        ("OFT", {"target_modules": ["q_proj"]}, ["q_proj"]),
    ],
)
def test_a_layer_whose_adapter_reads_its_weight_stays_plain(kind, options, plain):
    import peft

    config = getattr(peft, f"{kind}Config")(**options)
    model = peft.get_peft_model(build("qwen3_moe"), config).eval()
    wanted = logits(model).double()
    gemmtune.patch(model, quantize="int8")
    rounded = {name.removesuffix(".base_layer").rpartition(".")[2] for name in formats_of(model)}
    assert rounded == {"q_proj", "k_proj", "v_proj", "o_proj", "experts", "lm_head"} - {*plain}
    assert_near(logits(model), wanted, 0.05)


def test_each_layer_is_tuned_for_the_type_of_its_own_tokens():
    dtypes = (torch.float32, torch.float16, torch.bfloat16)
    layers = (nn.Linear(64, 64, False, dtype=dtype) for dtype in dtypes)
    model = nn.ModuleList(gemmtune.patch(layer, quantize="int8") for layer in layers)
    assert [row["dtype"] for row in gemmtune.shapes(model, 1)] == ["f16", "bf16"]
    assert [row["runs"] for row in gemmtune.explain(model)] == ["pytorch", "gemmtune", "gemmtune"]


def test_a_layer_keeps_its_hooks_and_trains_its_bias():
    layer, seen = nn.Linear(64, 32, dtype=torch.bfloat16), []
    layer.register_forward_hook(lambda module, inputs, output: seen.append(output))
    add_hook_to_module(layer, AlignDevicesHook("cpu"))
    gemmtune.patch(layer, quantize="int8", quantize_tokens=True)
    x = normal(4, 64)
    with FlopCounterMode(display=False) as counter:
        layer(x).sum().backward()
    assert_near(seen[0], exact_linear(x, layer.weight.dequantize(), layer.bias), 2**-7)
    assert layer.quantize_tokens
    assert (layer.bias.grad == 4).all()
    assert counter.get_total_flops() == 2 * 4 * 32 * 64


def test_a_layer_follows_its_models_type_and_autocast():
    w, exact = random_weight("fp8_row", 32, 64)
    layer, x = QuantizedLinear(w, normal(32)).float(), torch.randn(4, 64)
    assert layer.weight.dtype == torch.float32
    assert_near(layer(x), exact_linear(x, exact, layer.bias), 2**-20)
    with torch.autocast("cpu", torch.float16):
        assert layer(x).dtype == torch.float16
    assert layer.half()(x.half()).dtype == torch.float16
    assert torch.equal(layer.type(torch.bfloat16).weight.dequantize(), w.dequantize())
    assert layer.to("meta").weight.device.type == "meta"


@pytest.mark.parametrize("format", FORMATS)
def test_a_layer_is_saved_unpacked_in_every_way(format, tmp_path):
    def make(**options):
        return nn.Sequential(
            QuantizedLinear(random_weight(format, 24, 256, **options)[0], normal(24))
        )

    model, file = make(act_order=True), io.BytesIO()
    parts = {f"0.weight.{name}" for name in model[0].weight.tensors()}
    assert model.state_dict().keys() == parts | {"0.weight", "0.bias"}
    assert model[0].weight.blob[:64].numpy().tobytes() not in pickle.dumps(model)
    torch.save(model.state_dict(), file)
    save_model(model, tmp_path / "model.safetensors")

    loaded, from_safetensors, assigned = make(), make(), make().to("meta")
    loaded.load_state_dict(torch.load(io.BytesIO(file.getvalue()), weights_only=True))
    load_model(from_safetensors, tmp_path / "model.safetensors")
    assigned.load_state_dict(model.state_dict(), assign=True)
    x, copies = normal(2, 256), (copy.deepcopy(model), pickle.loads(pickle.dumps(model)))
    for twin in (loaded, from_safetensors, assigned, *copies):
        assert torch.equal(twin(x), model(x))


def test_a_state_that_does_not_fit_is_named():
    def layer(format, n=8):
        return QuantizedLinear(random_weight(format, n, 128)[0])

    for other, message in [
        (layer("int4", 16), r"weight: it holds Weight\(int4, \[16, 128\]"),
        (layer("mxfp4"), r"weight: it holds Weight\(mxfp4"),
        (nn.Linear(128, 8, bias=False), 'Missing key.*"weight.packed"'),
    ]:
        with pytest.raises(RuntimeError, match=message):
            layer("int4").load_state_dict(other.state_dict())


def test_what_cannot_be_quantized_is_named():
    model = nn.Sequential(nn.Linear(8, 8))
    with pytest.raises(ValueError, match="the format is 'int2'"):
        gemmtune.patch(model, quantize="int2")
    with pytest.raises(ValueError, match="quantize_tokens needs a format"):
        gemmtune.patch(model, quantize_tokens=True)
    add_hook_to_module(model[0], AlignDevicesHook("cpu", offload=True))
    with pytest.raises(ValueError, match="0 cannot be quantized, as its weight is offloaded"):
        gemmtune.patch(model, quantize="int8")
