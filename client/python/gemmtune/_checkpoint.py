"""The quantized layers of a safetensors checkpoint, matched with a transformers model's modules."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import torch
from safetensors import safe_open
from torch import Tensor, nn
from transformers.conversion_mapping import get_model_conversion_mapping
from transformers.core_model_loading import WeightConverter, WeightRenaming, rename_source_key

from ._checkpoint_tensors import MARKS, Tensors, weight_tensors
from ._quantize import matrices_of
from ._quantized import QuantizedExperts, QuantizedLinear, split_gate_up
from ._schemes import Quantization, Scheme
from ._weight import Weight

# A QuantizedModule's state_dict has these, and gpt-oss's checkpoints have the second.
_SAVED = re.compile(r"(.+)\.(weight|gate|up|down)\.(?:values|packed)")
_GPT_OSS = re.compile(r"(.+)\.gate_up_proj_blocks")


def replaced_by(part: str) -> tuple[str, ...]:
    """The plain parameters of a module that has a Weight of this name."""
    return (QuantizedLinear if part == "weight" else QuantizedExperts).replaced


@dataclass
class StoredModule:
    """A module of the model whose weights the checkpoint has quantized."""

    name: str
    module: nn.Module
    shapes: dict[str, torch.Size]
    # For each of the module's weights, the names in the checkpoint of its layers, by expert.
    layers: dict[str, dict[int, str]] = field(default_factory=lambda: defaultdict(dict))


class Checkpoint:
    """Tensors are read when they are asked for, so that one module's are in memory at a time."""

    def __init__(
        self, files: Sequence[str], quantization: Quantization | None, model: Any, key_mapping: Any
    ) -> None:
        self._quantization, self._model = quantization, model
        opened: list[Any] = [safe_open(f, "pt") for f in files if f.endswith(".safetensors")]
        if quantization and not opened:
            raise ValueError("gemmtune reads quantized checkpoints only from safetensors files")
        self._files = {key: file for file in opened for key in file.keys()}
        self._children: dict[str, list[str]] = defaultdict(list)
        for key in self._files:
            layer, _, leaf = key.rpartition(".")
            self._children[layer].append(leaf)
        transforms = get_model_conversion_mapping(model, key_mapping)
        self._renamings = [each for each in transforms if isinstance(each, WeightRenaming)]
        self._converters = [each for each in transforms if isinstance(each, WeightConverter)]
        self._state = model.state_dict()
        self.model_keys = {key: self._model_key(key) for key in self._files}
        self._outside: dict[str, str] = {}  # Quantized layers that the model lacks, and their keys.
        self.modules: dict[str, StoredModule] = {}
        self.used_keys: set[str] = set()
        self._find_modules()
        self._check_nothing_is_missing()
        self._check_nothing_is_left()

    def _rename(self, key: str) -> tuple[str, str | None]:
        """The model's name for a key, and the pattern of the conversion that leads there."""
        prefix = self._model.base_model_prefix
        found = rename_source_key(key, self._renamings, self._converters, prefix, self._state)
        # As in transformers, a renaming may not lead away from a name that the model has.
        return (key, None) if key in self._state and found[0] not in self._state else found

    def _model_key(self, key: str) -> str:
        return self._rename(key)[0]

    def _is_converted(self, key: str) -> bool:
        """Whether it takes more than a renaming to lead from the key to the model's tensor."""
        converted, _ = rename_source_key(key, self._renamings, self._converters)
        return bool(self._only_renamed(key) != converted)

    def _only_renamed(self, key: str) -> str:
        return str(rename_source_key(key, self._renamings, [])[0])

    def _find_modules(self) -> None:
        markers: set[str] = set()
        for key in self._files:
            layer, _, leaf = key.rpartition(".")
            if leaf in ("values", "packed") and self._is_converted(key):
                raise ValueError(
                    f"save_pretrained has converted {layer}, which is quantized; "
                    "save it again with save_original_format=False"
                )
            if saved := _SAVED.fullmatch(key):
                plain = [self._model_key(f"{saved[1]}.{name}") for name in replaced_by(saved[2])]
                self._add(layer, plain[-1], saved[2])
                markers.update(plain)
            elif _GPT_OSS.fullmatch(key):
                for part in ("gate", "up", "down"):
                    self._add(layer, self._model_key(f"{layer}.down_proj"), part)
            elif leaf in MARKS:
                self._add_layer(layer)
        # Each marker is a byte for other loaders to fail on, and saving may have renamed it.
        self.used_keys.update(key for key, to in self.model_keys.items() if to in markers)

    def _add_layer(self, layer: str) -> None:
        target, pattern = self._rename(f"{layer}.weight")
        parameter, numbers = target.rpartition(".")[2], re.findall(r"\.(\d+)\.", layer)
        if pattern is None:
            self._add(layer, target, "weight")
        elif "*" in pattern and parameter in QuantizedExperts.replaced:
            sources = next(
                c.source_patterns for c in self._converters if pattern in c.source_patterns
            )
            part = "down" if parameter == "down_proj" else ("gate", "up")[sources.index(pattern)]
            self._add(layer, target, part, int(numbers[-1]))
        elif target in self._state:
            raise ValueError(f"{layer} is quantized, but the model splits, joins or reorders it")

    def _add(self, layer: str, target: str, part: str, expert: int = 0) -> None:
        if target not in self._state:
            self._outside[layer] = target
            return
        name = target.rpartition(".")[0]
        if name not in self.modules:
            module = self._model.get_submodule(name)
            shapes = {part: w.shape for part, w in matrices_of(module).items()}
            self.modules[name] = StoredModule(name, module, shapes)
        stored = self.modules[name]
        if part not in stored.shapes:
            kind = type(stored.module).__name__
            raise ValueError(f"{layer} is quantized, but gemmtune has no quantized {kind}")
        stored.layers[part][expert] = layer
        # transformers loads the biases that the model has.
        keys = (f"{layer}.{leaf}" for leaf in self._children[layer])
        self.used_keys.update(
            key
            for key in keys
            if not key.endswith("bias") or self.model_keys[key] not in self._state
        )

    def _check_nothing_is_missing(self) -> None:
        """A model may have no use for a layer, as with those that predict further tokens. But if it
        keeps that layer in a stack, transformers would fill the stack with random numbers."""
        absent = self._state.keys() - self.model_keys.values()
        stacks = (key for key in absent if self._state[key].ndim == 3)
        unfilled = {key.rpartition(".")[0] for key in stacks} - self.modules.keys()
        for layer, target in self._outside.items():
            for name in unfilled:
                if target.startswith(f"{name}."):
                    kind = type(self._model.get_submodule(name)).__name__
                    raise ValueError(f"{layer} is quantized, but gemmtune cannot put it in {kind}")

    def _check_nothing_is_left(self) -> None:
        """transformers would take codes for values, and pass over their scales."""
        modules = {name for name, _ in self._model.named_modules()}
        for key in self._files.keys() - self.used_keys:
            target = self.model_keys[key]
            dtype = self._files[key].get_slice(key).get_dtype()
            if target in self._state:
                is_codes = dtype.startswith(("F8", "F4", "I", "U"))
                unread = is_codes and self._state[target].is_floating_point()
            else:
                owner, _, leaf = target.rpartition(".")
                unread = owner in modules and leaf in ("scales", "pre_quant_scale")
            if unread:
                raise ValueError(f"{key} is quantized in a way that gemmtune does not support")
        if self._quantization and not self.modules:
            raise ValueError("the checkpoint has a quantization_config, but no quantized layer")

    def scheme(self, layer: str) -> Scheme | None:
        """It is None for a Weight's own tensors, which tell their format."""
        if {"values", "packed"} & {*self._children[layer]}:
            return None
        if self._quantization is None:
            raise ValueError(f"{layer} is quantized, but the checkpoint has no quantization_config")
        # A rule may name a layer as the checkpoint does, or as the model does.
        renamed = self._only_renamed(f"{layer}.weight").removesuffix(".weight")
        if (scheme := self._quantization.scheme_if_quantized(layer, renamed)) is None:
            raise ValueError(
                f"{layer} is quantized, but the quantization_config has no scheme for it"
            )
        return scheme

    def schemes(self, stored: StoredModule) -> Iterator[Scheme | None]:
        return (self.scheme(each) for layers in stored.layers.values() for each in layers.values())

    def stored_bytes(self, stored: StoredModule) -> int:
        names = {layer for layers in stored.layers.values() for layer in layers.values()}
        return sum(each.nbytes for layer in names for each in self._read(layer, "cpu").values())

    def weight(self, stored: StoredModule, part: str, device: torch.device) -> Weight:
        layers, shape = stored.layers[part], stored.shapes[part]
        try:
            weight = Weight.from_tensors(self._arguments(stored, part, device))
            if weight.shape != shape:
                raise ValueError(f"it has the shape {list(weight.shape)}, not {list(shape)}")
        except (TypeError, ValueError, RuntimeError) as error:
            if isinstance(error, torch.OutOfMemoryError):
                raise
            name = layers.get(0, f"{stored.name}.{part}")
            raise ValueError(f"cannot load {name}: {error}") from error
        return weight

    def _arguments(self, stored: StoredModule, part: str, device: torch.device) -> Tensors:
        layers, shape = stored.layers[part], stored.shapes[part]
        if 0 in layers and self.scheme(layers[0]) is None:
            return self._read(layers[0], device)
        if 0 in layers and "down_proj_blocks" in self._children[layers[0]]:
            return self._gpt_oss(stored.module, layers[0], part, device)
        if layers.keys() != {*range(shape[:-2].numel())}:
            raise ValueError("only some of the experts' matrices are quantized")
        each = [self._convert(layers[e], shape[-1], device) for e in range(len(layers))]
        if any(one.keys() != each[0].keys() for one in each):
            raise ValueError("the experts differ in their formats")
        tensors = each[0]
        if len(shape) == 3:
            tensors = {name: torch.stack([one[name] for one in each]) for name in tensors}
        scheme = self.scheme(layers[0])
        if (
            scheme
            and scheme.format == "int4"
            and "zero" in tensors
            and (tensors["zero"] == 8).all()
        ):
            del tensors["zero"]
        if scheme and scheme.format.startswith("int4") and tensors["scale"].dtype == torch.float32:
            tensors["scale"] = tensors["scale"].to(
                scheme.layout(shape, self._model.dtype).scale_dtype
            )
        return tensors

    def _convert(self, layer: str, k: int, device: torch.device) -> Tensors:
        scheme, tensors = self.scheme(layer), self._read(layer, device)
        assert scheme is not None and self._quantization is not None
        # AutoGPTQ gives every layer a bias, which is zero where the model has none.
        if "bias" in tensors and not tensors["bias"].any():
            del tensors["bias"]
        return weight_tensors(self._quantization.storage, scheme, tensors, k)

    def _gpt_oss(self, module: nn.Module, layer: str, part: str, device: torch.device) -> Tensors:
        def read(kind: str) -> Tensor:
            key = f"{layer}.{'down_proj' if part == 'down' else 'gate_up_proj'}_{kind}"
            if key not in self._files:
                raise ValueError(f"the checkpoint has no {key}")
            whole: Tensor = self._files[key].get_tensor(key).to(device).flatten(2)
            return whole if part == "down" else split_gate_up(module, whole)[part == "up"]

        return {"packed": read("blocks"), "scale": read("scales")}

    def _read(self, layer: str, device: torch.device | str) -> Tensors:
        keys = {leaf: f"{layer}.{leaf}" for leaf in self._children[layer]}
        used = {leaf: key for leaf, key in keys.items() if key in self.used_keys}
        return {leaf: self._files[key].get_tensor(key).to(device) for leaf, key in used.items()}
