"""PyTorch's tools, and those around it, on a patched model and on the package's functions."""

import copy
import gc
import io
import pickle
import weakref

import gemmtune
import pytest
import torch
from support import assert_rounded, exact_linear, normal, routes
from torch import nn
from torch.ao import quantization
from torch.utils.flop_counter import FlopCounterMode

M, N, K = 6, 128, 256

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning")


def model_of(dtype=torch.bfloat16):
    return gemmtune.patch(nn.Sequential(nn.Linear(K, N, dtype=dtype)))


def assert_tuned_with_own_weights(layer, dtype=torch.bfloat16):
    x, before = normal(M, K, dtype=dtype), gemmtune.stats()["jit"]
    with torch.no_grad():
        assert_rounded(layer(x), exact_linear(x, layer.weight, layer.bias))
    assert gemmtune.stats()["jit"] == before + 1


@pytest.mark.parametrize("kind", ["patch", "linear", "matmul", "sum"])
def test_batched_gradients_are_right(configure, kind):
    configure(on_miss="fallback")
    layer = gemmtune.patch(nn.Linear(64, 32, bias=False))
    x, w = torch.randn(2, 3, 64), layer.weight
    ours, theirs = {
        "patch": (lambda x, _: layer(x), lambda x, _: x @ w.T),
        "linear": (lambda x, w: gemmtune.linear(x, w, w[:, 0]), lambda x, w: x @ w.T + w[:, 0]),
        "matmul": (lambda x, w: gemmtune.matmul(x, w.T), lambda x, w: x @ w.T),
        "sum": (lambda x, _: gemmtune.sum(x, [2]), lambda x, _: x.sum(2)),
    }[kind]
    jacobian = torch.autograd.functional.jacobian
    torch.testing.assert_close(jacobian(ours, (x, w), vectorize=True), jacobian(theirs, (x, w)))


def test_quantize_dynamic_finds_the_layers():
    model = quantization.quantize_dynamic(model_of(torch.float32), {nn.Linear}, torch.qint8)
    assert type(model[0]) is torch.ao.nn.quantized.dynamic.Linear


def test_fuse_modules_finds_the_layers():
    model = gemmtune.patch(nn.Sequential(nn.Linear(K, N), nn.BatchNorm1d(N)).eval())
    model[1].running_mean.normal_()
    fused = quantization.fuse_modules(model, ["0", "1"])
    assert type(fused[1]) is nn.Identity
    assert_tuned_with_own_weights(fused[0], torch.float32)


def test_fx_sees_a_patched_layer_as_a_leaf():
    traced = torch.fx.symbolic_trace(model_of())
    assert [node.op for node in traced.graph.nodes] == ["placeholder", "call_module", "output"]


@torch.no_grad()
@pytest.mark.parametrize("strict", [False, True])
def test_export_keeps_the_weights_as_parameters(strict):
    model, x = model_of(), normal(M, K)
    exported = torch.export.export(model, (x,), strict=strict)
    assert sorted(exported.state_dict) == ["0.bias", "0.weight"]
    assert_rounded(exported.module()(x), exact_linear(x, model[0].weight, model[0].bias))


@pytest.mark.parametrize("strict", [False, True])
def test_a_program_that_was_exported_without_gradients_has_them(strict):
    model, x = model_of(), normal(M, K)
    with torch.no_grad():
        exported = torch.export.export(model, (x,), strict=strict)
    (got,) = torch.autograd.grad(exported.module()(x.requires_grad_()).sum(), x)
    assert_rounded(got, model[0].weight.detach().double().sum(0).expand(M, K), summation=2**-6)


def flops_of(work):
    with FlopCounterMode(display=False) as counter:
        work()
    return counter.get_total_flops()


@pytest.mark.parametrize("gradient", [False, True])
def test_the_flop_counter_sees_a_patched_layer(gradient):
    with torch.set_grad_enabled(gradient):
        assert flops_of(lambda: model_of()(normal(2, 3, K))) == 2 * M * N * K


def test_the_flop_counter_sees_every_product(configure, tmp_path):
    configure(server=f"unix:{tmp_path}/nothing", on_miss="fallback")
    x, w, stack, sizes = normal(M, K), normal(N, K), normal(2, N, K), torch.tensor([2, 4])
    (x8, x_scale), (w8, w_scale) = map(gemmtune.quantize_fp8_rowwise, (x, w))
    (x4, x_scales), (w4, w_scales) = map(gemmtune.quantize_mx, (x, w))
    packed = gemmtune.Weight.quantize(stack, "int4")
    for work in [
        lambda: gemmtune.linear(x, w),
        lambda: gemmtune.matmul(x.view(2, 3, K), stack.mT),
        lambda: gemmtune.fp8_rowwise(x8, w8, x_scale, w_scale),
        lambda: gemmtune.mx_gemm(x4, w4, x_scales, w_scales),
        lambda: gemmtune.grouped_dynamic(x.view(2, 3, K), stack, sizes),
        lambda: gemmtune.grouped_stacked(x, stack, sizes),
        lambda: gemmtune.grouped_stacked(x, stack, sizes, out=x.new_empty(M, N)),
        lambda: gemmtune.grouped_stacked(x, packed, sizes),
        lambda: gemmtune.grouped_stacked(x, packed, sizes, out=x.new_empty(M, N)),
    ]:
        assert flops_of(work) == 2 * M * N * K


def saved_and_loaded(layer):
    file = io.BytesIO()
    torch.save(layer, file)
    return torch.load(io.BytesIO(file.getvalue()), weights_only=False)


def shallow_copy(layer):
    twin = copy.copy(layer)
    twin._parameters = dict(layer._parameters)
    return twin


@pytest.mark.parametrize(
    "duplicate",
    [copy.deepcopy, shallow_copy, saved_and_loaded, lambda m: pickle.loads(pickle.dumps(m))],
)
def test_a_copy_is_patched_and_has_its_own_weights(duplicate):
    layer = model_of()[0]
    twin = duplicate(layer)
    twin.weight = nn.Parameter(normal(N, K))
    assert type(twin) is nn.Linear
    assert_tuned_with_own_weights(twin)
    assert_tuned_with_own_weights(layer)


@torch.no_grad()
def test_a_replica_of_data_parallel_has_its_own_weights():
    layer, x = model_of()[0], normal(M, K)
    replica = layer._replicate_for_data_parallel()
    replica.weight, replica.bias = normal(N, K), normal(N)
    assert torch.equal(replica(x), nn.functional.linear(x, replica.weight, replica.bias))


@torch.no_grad()
def test_functional_call_uses_the_given_weights():
    x, given = normal(M, K), {"0.weight": normal(N, K), "0.bias": normal(N)}
    got = torch.func.functional_call(model_of(), given, (x,))
    assert torch.equal(got, nn.functional.linear(x, *given.values()))


def test_a_model_that_0_1_0_pickled_loads():
    text = pickle.dumps(nn.Linear(K, N, dtype=torch.bfloat16), protocol=2)
    old = text.replace(b"torch.nn.modules.linear\nLinear", b"gemmtune._layers\nTunedLinear")
    assert old != text
    assert_tuned_with_own_weights(gemmtune.patch(pickle.loads(old)))


def test_dropping_a_model_frees_its_weights_at_once():
    model = model_of()
    weight = weakref.ref(model[0].weight)
    gc.disable()
    try:
        del model
        assert weight() is None
    finally:
        gc.enable()


def test_safetensors_saves_and_loads(tmp_path):
    from safetensors.torch import load_model, save_model

    saved, loaded = model_of(), model_of()
    save_model(saved, tmp_path / "model.safetensors")
    load_model(loaded, tmp_path / "model.safetensors")
    assert torch.equal(loaded[0].weight, saved[0].weight)
    assert_tuned_with_own_weights(loaded[0])


def test_peft_trains_as_without_patch_and_merges():
    import peft

    plain = nn.Sequential(nn.Linear(K, N))
    x, gradients = normal(M, K, dtype=torch.float32, device="cpu").requires_grad_(), []
    for model in (copy.deepcopy(plain), gemmtune.patch(plain)):
        torch.manual_seed(1)
        lora = peft.get_peft_model(model, peft.LoraConfig(target_modules=["0"]))
        lora(x).square().sum().backward()
        gradients.append(model[0].lora_B["default"].weight.grad)
    assert torch.equal(*gradients)
    assert gemmtune.stats() == routes(pytorch=1)
    assert_tuned_with_own_weights(lora.merge_and_unload()[0], torch.float32)


def test_a_tensor_as_the_bound_of_a_scale_adds_no_dimension():
    x, scale = gemmtune.quantize_fp8_rowwise(torch.ones(32), torch.tensor([100.0]))
    assert (x.shape, scale.shape) == ((32,), ())
