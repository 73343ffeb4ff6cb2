"""A quantizer with which transformers loads all of a model but its quantized weights."""

import copy
import json
import re
from pathlib import Path
from typing import Any

import torch
import transformers
from torch import nn
from transformers.integrations.accelerate import get_device
from transformers.quantizers.auto import register_quantization_config, register_quantizer
from transformers.quantizers.base import HfQuantizer
from transformers.utils.hub import cached_file
from transformers.utils.quantization_config import QuantizationConfigMixin

from ._checkpoint import Checkpoint, replaced_by
from ._quantize import replace_weights
from ._schemes import Quantization, read_quantization

_METHOD = "gemmtune"
_HUB_OPTIONS = (
    *("cache_dir", "force_download", "local_files_only", "proxies"),
    *("revision", "subfolder", "token"),
)
# While the model loads, a buffer of this name and of its weights' size stands for them.
_PLACEHOLDER = "packed_weights"
_OFFLOADED = {"cpu", "disk"}


@register_quantization_config(_METHOD)
class _Request(QuantizationConfigMixin):
    def __init__(
        self, quantization: Quantization | None, quantize_tokens: bool | None, key_mapping: Any
    ) -> None:
        self.quant_method = _METHOD  # type: ignore[assignment]
        self.quantization, self.quantize_tokens = quantization, quantize_tokens
        self.key_mapping = key_mapping

    def to_dict(self) -> dict[str, Any]:
        return {"quant_method": _METHOD}


@register_quantizer(_METHOD)
class _Quantizer(HfQuantizer):
    quantization_config: _Request
    is_trainable = False

    def __init__(self, quantization_config: _Request, **options: Any) -> None:
        super().__init__(quantization_config, **options)
        self.taken: dict[str, dict[str, nn.Parameter]] = {}

    def is_serializable(self) -> bool:
        return False

    def validate_environment(self, device_map: Any = None, **options: Any) -> None:
        """accelerate would move all offloaded Weights to the GPU, whether or not they fit."""
        if not isinstance(device_map, dict) or {*map(str, device_map.values())} <= _OFFLOADED:
            return
        for name in self.taken:
            if (place := str(get_device(device_map, f"{name}.{_PLACEHOLDER}"))) in _OFFLOADED:
                raise ValueError(
                    f"the device_map puts {name} on the {place}, but a quantized layer cannot be "
                    "offloaded from a GPU; give the model more GPU memory, or load it on the CPU"
                )

    def _process_model_before_weight_loading(self, model: Any, **options: Any) -> None:
        """Takes the quantized weights out of the model, which is still on the meta device."""
        request, files = self.quantization_config, options["checkpoint_files"]
        self.checkpoint = Checkpoint(files, request.quantization, model, request.key_mapping)
        for name, stored in self.checkpoint.modules.items():
            module: Any = stored.module
            parts = replaced_by(next(iter(stored.shapes)))
            self.taken[name] = {part: module._parameters.pop(part) for part in parts}
            for part, parameter in self.taken[name].items():
                # A model's own initialization may still look for the weight.
                vars(module)[part] = parameter.detach()
                model.all_tied_weights_keys.pop(f"{name}.{part}", None)
            size = self.checkpoint.stored_bytes(stored)
            placeholder = torch.empty(size, dtype=torch.uint8, device="meta")
            module.register_buffer(_PLACEHOLDER, placeholder, persistent=False)
        self.ignored_keys = model._keys_to_ignore_on_load_unexpected
        patterns = self._patterns(f"{model.base_model_prefix}.")
        model._keys_to_ignore_on_load_unexpected = {*(self.ignored_keys or ()), *patterns}
        # transformers validates a given map before the layers are known, and an inferred one after.
        self.validate_environment(options["device_map"])

    def _patterns(self, prefix: str) -> set[str]:
        """These match the quantized weights' keys, under the names that transformers gives them."""
        targets = {self.checkpoint.model_keys[key] for key in self.checkpoint.used_keys}
        # It neither adds nor removes the base model's prefix for a key that the model lacks.
        ends = {re.sub(r"\d+", r"\\d+", re.escape(key.removeprefix(prefix))) for key in targets}
        return {f"^({re.escape(prefix)})?{end}$" for end in ends}

    def _process_model_after_weight_loading(self, model: Any, **options: Any) -> None:
        for name, stored in self.checkpoint.modules.items():
            module = stored.module
            device = module.get_buffer(_PLACEHOLDER).device
            delattr(module, _PLACEHOLDER)
            for part, parameter in self.taken[name].items():
                del vars(module)[part]
                module.register_parameter(part, _as_loaded(model, f"{name}.{part}", parameter))
            weights = {part: self.checkpoint.weight(stored, part, device) for part in stored.shapes}
            rounds = self.quantization_config.quantize_tokens
            if rounds is None:
                rounds = all(
                    each and each.quantize_tokens for each in self.checkpoint.schemes(stored)
                )
            replace_weights(module, weights, rounds)
        model._keys_to_ignore_on_load_unexpected = self.ignored_keys
        # It is now like any model that `patch` has quantized.
        del model.hf_quantizer, model.config.quantization_config, model.quantization_method
        model.is_quantized = False


def _as_loaded(model: Any, key: str, parameter: nn.Parameter) -> nn.Parameter:
    """A parameter in the type that transformers would load it in, which its tokens must have."""
    for pattern, dtype in model._get_dtype_plan(model.config.dtype).items():
        if re.search(pattern.replace("*", ".*"), key):
            return nn.Parameter(parameter.to(dtype))
    return parameter


def load(path: Any, model_class: Any, quantize_tokens: bool | None, options: dict[str, Any]) -> Any:
    hub = {name: options[name] for name in _HUB_OPTIONS if name in options}
    dtype = options.pop("dtype", None) or options.pop("torch_dtype", None) or "auto"
    trust = {name: options[name] for name in ["trust_remote_code"] if name in options}
    config = options.pop("config", None) or path
    if isinstance(config, transformers.PreTrainedConfig):
        config = copy.deepcopy(config)  # The caller's keeps its quantization_config.
    else:
        config, options = transformers.AutoConfig.from_pretrained(
            config, return_unused_kwargs=True, **options
        )
    quantization = _take_quantization(path, config, hub)
    if dtype == "auto" and quantization and config.dtype not in (torch.bfloat16, torch.float16):
        dtype = torch.bfloat16
    if model_class is None:
        named = [getattr(transformers, name, None) for name in config.architectures or ()]
        model_class = next(filter(None, named), transformers.AutoModelForCausalLM)
    request = _Request(quantization, quantize_tokens, options.get("key_mapping"))
    return model_class.from_pretrained(
        path, config=config, dtype=dtype, quantization_config=request, **(options | hub | trust)
    )


def _take_quantization(path: Any, config: Any, hub: dict[str, Any]) -> Quantization | None:
    """Removes it from the model's configuration, where transformers would act on it."""
    found = [
        vars(each).pop("quantization_config", None)
        for each in (config, config.get_text_config(decoder=True))
    ]
    if given := found[0] or found[1]:
        return read_quantization(given)
    file = cached_file(
        path, "hf_quant_config.json", _raise_exceptions_for_missing_entries=False, **hub
    )
    return read_quantization(json.loads(Path(file).read_bytes())) if file else None
