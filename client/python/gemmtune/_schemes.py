"""A checkpoint's `quantization_config`: which layer has which format."""

import re
from collections.abc import Callable, Iterable, Mapping
from typing import Any, NamedTuple

import torch

from ._packing import INT4_GROUPS, STEP, WHOLE_ROW, Layout, make_layout
from ._views import Shape

Config = Mapping[str, Any]


class Scheme(NamedTuple):
    format: str
    quantize_tokens: bool = False
    # These three are for int4.
    group_size: int = STEP
    act_order: bool = False
    scale_dtype: torch.dtype | None = None  # None is the model's type.

    def layout(self, shape: Shape, dtype: torch.dtype) -> Layout:
        """The layout of a weight of this shape, in a model of this type."""
        own = torch.float16 if dtype == torch.float16 else torch.bfloat16
        scale_dtype = self.scale_dtype or own
        return make_layout(self.format, shape, self.group_size, scale_dtype, self.act_order)


# A regular expression for the start of a layer's name, and the scheme of the layers that match.
Rule = tuple[str, Scheme]


class Quantization(NamedTuple):
    """Layers have their names in the checkpoint, such as "model.layers.0.mlp.experts.3.up_proj"."""

    storage: str  # How the tensors are laid out: the `quant_method`, or "gptq_v2".
    rules: list[Rule]  # The first that matches counts.
    ignored: list[str]  # Layers that match one of these stay plain.

    def scheme_of(self, *names: str) -> Scheme | None:
        """The scheme of a layer that goes by all of these names."""
        if any(re.match(pattern, name) for pattern in self.ignored for name in names):
            return None
        return self.scheme_if_quantized(*names)

    def scheme_if_quantized(self, *names: str) -> Scheme | None:
        for pattern, scheme in self.rules:
            if any(re.match(pattern, name) for name in names):
                return scheme
        return None


def read_quantization(config: Config) -> Quantization:
    """Takes a `quantization_config`, or ModelOpt's hf_quant_config.json. It refuses, by its name, a
    scheme that no Weight holds."""
    if "quantization" in config:
        config = {"quant_method": "modelopt", **config["quantization"]}
    method = _choice(config, "quant_method", None, *_READERS)
    return _READERS[method](config)


def _choice(config: Config, field: str, default: Any, *supported: Any) -> Any:
    value = default if config.get(field) is None else config[field]
    value = value.lower() if isinstance(value, str) else value
    if value not in supported:
        raise ValueError(
            f"the checkpoint's {field} is {config.get(field)!r}, "
            f"but gemmtune supports only {', '.join(map(repr, supported))}"
        )
    return value


def _by_parts(names: Iterable[str] | None) -> list[str]:
    """A name stands for any layer that has it as whole parts of its own name. * is a wildcard."""
    wild = (re.escape(name.strip(".")).replace(r"\*", ".*") for name in names or ())
    return [rf"(.*\.)?{name}(\.|$)" for name in wild]


def _plain_layers(config: Config) -> list[str]:
    return _by_parts(["lm_head", *(config.get("modules_to_not_convert") or ())])


def _fp8(config: Config) -> Quantization:
    _choice(config, "fmt", "e4m3", "e4m3")
    _choice(config, "activation_scheme", "dynamic", "dynamic", "static")
    blocks = _choice(config, "weight_block_size", None, [STEP, STEP], (STEP, STEP), None)
    scheme = Scheme("fp8_block" if blocks else "fp8_tensor", quantize_tokens=True)
    ignored = _plain_layers(config) + _by_parts(config.get("ignored_layers"))
    return Quantization("fp8", [("", scheme)], ignored)


def _mxfp4(config: Config) -> Quantization:
    return Quantization("mxfp4", [(r".*\.experts\b", Scheme("mxfp4"))], _plain_layers(config))


def _int4_scheme(config: Config, symmetric: bool) -> Scheme:
    _choice(config, "bits", None, 4)
    group = _choice(config, "group_size", STEP, *INT4_GROUPS, WHOLE_ROW)
    act_order = bool(config.get("desc_act")) and not config.get("static_groups")
    return Scheme("int4" if symmetric else "int4_zero", False, group, act_order, torch.float16)


def _gptq(config: Config) -> Quantization:
    field = "checkpoint_format" if "checkpoint_format" in config else "format"
    storage = _choice(config, field, "gptq", "gptq", "gptq_v2")
    _choice(config, "pack_dtype", "int32", "int32")
    _choice(config, "is_marlin_format", False, False)
    _choice(config, "rotation", None, None)
    ignored, rules = [] if config.get("lm_head") else _by_parts(["lm_head"]), []
    for pattern, overrides in {**(config.get("dynamic") or {}), "": {}}.items():
        if pattern.startswith("-:"):
            ignored.append(pattern[2:])
        else:
            own = {**config, **overrides}
            rules.append((pattern.removeprefix("+:"), _int4_scheme(own, own.get("sym", True))))
    return Quantization(storage, rules, ignored)


def _awq(config: Config) -> Quantization:
    _choice(config, "version" if "version" in config else "format", "gemm", "gemm")
    _choice(config, "zero_point", True, True, False)
    return Quantization("awq", [("", _int4_scheme(config, False))], _plain_layers(config))


def _modelopt(config: Config) -> Quantization:
    algorithm = _choice(config, "quant_algo", None, "nvfp4", "w4a16_nvfp4", "fp8")
    scheme = Scheme("fp8_tensor", quantize_tokens=True) if algorithm == "fp8" else Scheme("nvfp4")
    ignored = _by_parts(config.get("ignore") or config.get("exclude_modules"))
    return Quantization("modelopt", [("", scheme)], ignored)


def _compressed_scheme(group: Config) -> Scheme:
    weights, tokens = group["weights"], group.get("input_activations") or {}
    kind, bits = _choice(weights, "type", "int", "int", "float"), weights.get("num_bits", 8)
    if _choice(weights, "num_bits", 8, 4, 8) == 8:
        _choice(weights, "symmetric", True, True)
        rounded = (tokens.get("type"), tokens.get("num_bits")) == (kind, bits)
        if kind == "int":
            _choice(weights, "strategy", "tensor", "tensor", "channel")
            return Scheme("int8", rounded)
        formats = {"tensor": "fp8_tensor", "channel": "fp8_row", "block": "fp8_block"}
        _choice(weights, "block_structure", None, [STEP, STEP], None)
        return Scheme(formats[_choice(weights, "strategy", "tensor", *formats)], rounded)
    if kind == "float":
        _choice(weights, "symmetric", True, True)
        return Scheme("nvfp4" if _choice(weights, "group_size", None, 16, 32) == 16 else "mxfp4")
    _choice(weights, "strategy", "group", "group", "channel")
    size = _choice(weights, "group_size", WHOLE_ROW, *INT4_GROUPS, WHOLE_ROW)
    act_order = weights.get("actorder") in (True, "group", "dynamic")
    return Scheme("int4" if weights.get("symmetric", True) else "int4_zero", False, size, act_order)


def _compressed_pattern(target: str) -> str:
    if target == "Linear":
        return ""
    return target[3:] if target.startswith("re:") else f"{re.escape(target)}$"


def _compressed_tensors(config: Config) -> Quantization:
    sparsity = {"sparsity format": (config.get("sparsity_config") or {}).get("format")}
    _choice(sparsity, "sparsity format", "dense", "dense")
    if config.get("transform_config"):
        raise ValueError("the checkpoint has a transform_config, which gemmtune does not support")
    groups = (config.get("config_groups") or {}).values()
    if not all(isinstance(group, Mapping) and "targets" in group for group in groups):
        raise ValueError("each of the checkpoint's config_groups must spell out its scheme")
    groups = [group for group in groups if group.get("weights")]
    targets = {each: _compressed_scheme(group) for group in groups for each in group["targets"]}
    # A name goes before a regular expression, and that before the class.
    order = sorted(targets, key=lambda each: (each == "Linear", each.startswith("re:"), each))
    rules = [(_compressed_pattern(target), targets[target]) for target in order]
    ignored = [_compressed_pattern(target) for target in config.get("ignore") or ()]
    return Quantization("compressed-tensors", rules, ignored)


_READERS: dict[str, Callable[[Config], Quantization]] = {
    "fp8": _fp8,
    "compressed-tensors": _compressed_tensors,
    "modelopt": _modelopt,
    "gptq": _gptq,
    "awq": _awq,
    "mxfp4": _mxfp4,
}
