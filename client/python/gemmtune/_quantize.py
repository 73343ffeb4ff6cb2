"""Rounding a model's plain weights to a format."""

import gc
import sys
from collections.abc import Hashable, Iterator

from torch import Tensor, nn

from ._activations import SWIGLU_ALPHA, SWIGLU_LIMIT
from ._formats import WIDE_DTYPES
from ._packing import make_layout
from ._quantized import QuantizedExperts, QuantizedLinear, QuantizedModule, split_gate_up
from ._route import can_route, has_other_forward, is_conv1d, route_of
from ._views import signature
from ._weight import Weight, check_format
from ._weight_gemm import TOKEN_DTYPES

# These are PyTorch's and transformers' classes, by name.
_ACTIVATIONS = {
    "ReLU": "relu",
    "SiLU": "silu",
    "SiLUActivation": "silu",
    "GELUActivation": "gelu",
    "GELUTanh": "gelu_tanh",
    "NewGELUActivation": "gelu_tanh",
}
# These multiply by their layers' weights without calling the layers.
_READ_THEIR_LAYERS = (nn.MultiheadAttention, nn.TransformerEncoderLayer)


def experts_activation(module: nn.Module) -> str | None:
    """The activation with which `experts` computes what a transformers module does, if any."""
    moe, own = sys.modules.get("transformers.integrations.moe"), vars(module)
    if moe is None or not own.get("has_gate") or own.get("has_post_expert_norm"):
        return None
    if "_apply_gate" in own:
        return None
    names = {"gate_up_proj", "down_proj"}
    names |= {f"{name}_bias" for name in names if own.get("has_bias")}
    if {name for name, _ in module.named_parameters()} != names:
        return None
    if type(module).__name__ == "GptOssExperts":
        is_usual = (own["alpha"], own["limit"]) == (SWIGLU_ALPHA, SWIGLU_LIMIT)
        return "swiglu_clamped" if is_usual else None
    if getattr(type(module), "_apply_gate", None) is not moe._default_apply_gate:
        return None
    return activation_of(getattr(module, "act_fn", None))


def activation_of(function: object) -> str | None:
    return _ACTIVATIONS.get(type(function).__name__)


def has_hooks(function: nn.Module | None) -> bool:
    return function is not None and bool(function._forward_hooks or function._forward_pre_hooks)


def has_transformers_forward(experts: nn.Module) -> bool:
    """transformers' own forward is the one that chooses among its implementations of experts."""
    standard, moe = type(experts).forward, sys.modules["transformers.integrations.moe"]
    is_theirs = getattr(standard, "__globals__", None) is vars(moe)
    return is_theirs and not has_other_forward(experts, standard)


def matrices_of(module: nn.Module) -> dict[str, Tensor]:
    """Views [..., N, K] of the weights of a linear layer or of experts, under their names in a
    quantized module. A module has none if a quantized one would compute something else."""
    if can_route(module):
        weight = module._parameters.get("weight")
        if type(weight) is not nn.Parameter or "bias" not in module._parameters:
            return {}
        return {"weight": weight.T if is_conv1d(module) else weight}
    if experts_activation(module) is None or not has_transformers_forward(module):
        return {}
    if has_hooks(module._modules.get("act_fn")):
        return {}
    both, down = (module.get_parameter(name) for name in ("gate_up_proj", "down_proj"))
    if type(both) is not nn.Parameter:
        return {}
    gate, up = split_gate_up(module, both.mT if module.is_transposed else both)
    return {"gate": gate, "up": up, "down": down.mT if module.is_transposed else down}


def replace_weights(module: nn.Module, weights: dict[str, Weight], quantize_tokens: bool) -> None:
    """Makes a module quantized, in place. `weights` stand for its `matrices_of`."""
    if route := route_of(module):
        route.remove(module)
    if activation := experts_activation(module):
        QuantizedExperts.take_over(module, weights, activation, quantize_tokens)
        return
    QuantizedLinear.take_over(module, weights["weight"], quantize_tokens)


def quantize_model(model: nn.Module, format: str, quantize_tokens: bool) -> None:
    """One layer at a time, so that each plain weight is freed before the next is rounded."""
    check_format(format)
    layers = dict(_layers_to_round(model, make_layout(format, (1, 2)).bits))
    for name, layer in layers.items():
        if any(getattr(hook, "offload", False) for hook in _accelerate_hooks(layer)):
            raise ValueError(f"{name} cannot be quantized, as its weight is offloaded")
    # Layers that share their weights go on sharing them.
    rounded: dict[Hashable, dict[str, Weight]] = {}
    for name, layer in layers.items():
        key = tuple((w.data_ptr(), *signature(w)) for w in matrices_of(layer).values())
        if key not in rounded:
            try:
                rounded[key] = {
                    part: Weight.quantize(w, format) for part, w in matrices_of(layer).items()
                }
            except ValueError as error:
                raise ValueError(f"{name} cannot be quantized: {error}") from None
        replace_weights(layer, rounded[key], quantize_tokens)


def exempt_from_conversions(model: nn.Module) -> None:
    """`save_pretrained` transposes, joins and reorders weights as the model's first checkpoints had
    them. It would do that to a Weight's codes and scales too, as their names start alike."""
    quantized: dict[nn.Module, tuple[str, ...]] = {
        each: each.replaced for each in model.modules() if isinstance(each, QuantizedModule)
    }
    transformers = sys.modules.get("transformers.modeling_utils")
    if not quantized or transformers is None:
        return
    # `model` may be a part of the one that is saved, and a module does not know its parents.
    instances = gc.get_referrers(*_with_subclasses(transformers.PreTrainedModel))
    for owner in (*model.modules(), *instances):
        if not issubclass(type(owner), transformers.PreTrainedModel):
            continue
        if "_modules" not in vars(owner):  # Its constructor has failed, or is still at work.
            continue
        keys = [
            f".{name}.{part}"
            for name, each in owner.named_modules()
            for part in quantized.get(each, ())
        ]
        if keys:
            vars(owner)["_weight_conversions"] = [
                each
                for each in vars(owner).get("_weight_conversions") or ()
                if not hasattr(each, "operations")
                or not any(part in key for part in each.target_patterns for key in keys)
            ]


def _with_subclasses(kind: type[object]) -> Iterator[type[object]]:
    yield kind
    for child in kind.__subclasses__():
        yield from _with_subclasses(child)


def _accelerate_hooks(layer: nn.Module) -> tuple[object, ...]:
    hook = getattr(layer, "_hf_hook", None)
    return getattr(hook, "hooks", (hook,))


def _layers_to_round(model: nn.Module, bits: int) -> Iterator[tuple[str, nn.Module]]:
    kept: set[nn.Module] = set()
    for parent in model.modules():
        kept.update(child for name, child in parent.named_children() if stays_plain(parent, name))
        if parent in kept:
            kept.update(parent.modules())
    others = [module for module in model.modules() if module in kept or not matrices_of(module)]
    tied = {id(each) for module in others for each in module.parameters(recurse=False)}
    # A model of 16 bits keeps a layer in f32 for its range or precision, as T5 does.
    is_narrow = any(each.dtype in TOKEN_DTYPES for each in model.parameters())
    dtypes = TOKEN_DTYPES if is_narrow else WIDE_DTYPES
    for name, module in model.named_modules():
        matrices = matrices_of(module).values()
        if matrices and not any(id(each) in tied for each in module.parameters() if each.ndim > 1):
            if all(
                w.dtype in dtypes and w.numel() and w.shape[-1] * bits % 8 == 0 for w in matrices
            ):
                yield name, module


def stays_plain(parent: nn.Module, name: str) -> bool:
    """Whether a child stays plain: a router, an adapter, or a layer that is not just called."""
    if type(parent).__module__.startswith("peft.") and "base_layer" in parent._modules:
        # DoRA and most other adapters read the weight that they adapt.
        is_lora = type(parent).__name__ == "Linear" and getattr(parent, "lora_variant", None) == {}
        return not (is_lora and name == "base_layer")
    if name == "gate":
        return any("expert" in sibling for sibling, _ in parent.named_children())
    if name == "dt_proj":  # Mamba multiplies by its weight.
        return True
    is_router = "router" in name or type(parent).__name__.endswith(("Router", "Gating"))
    return is_router or name.startswith("lora_") or isinstance(parent, _READ_THEIR_LAYERS)
