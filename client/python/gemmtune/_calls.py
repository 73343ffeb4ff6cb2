"""A tuned layer's call at some row count: the problem that it asks for, and how to warm it up."""

from collections.abc import Hashable
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from . import _native as native
from ._experts_route import stacks_of
from ._forward_pass import PLAIN, WholeLayer
from ._gemm import linear_recipe
from ._launch import warm
from ._layer_recipe import MOST_WEIGHTS, LayerRecipe, layer_recipe
from ._packing import INT4_FORMATS, WHOLE_ROW, Layout
from ._quantize import activation_of
from ._quantized import QuantizedLinear
from ._route import is_conv1d
from ._table import Row
from ._views import Shape, Signature, signature
from ._weight_gemm import TOKEN_DTYPES, warm_weight

TYPE_NAMES = {torch.bfloat16: "bf16", torch.float16: "f16", torch.float32: "f32"}


def device_of(layer: nn.Module) -> torch.device:
    """Where the layer runs. Between calls, a weight that accelerate offloads is on meta."""
    tensors = (*layer.buffers(recurse=False), *layer.parameters(recurse=False))
    device = tensors[0].device if tensors else torch.device("meta")
    hooked = getattr(getattr(layer, "_hf_hook", None), "execution_device", None)
    return torch.device(hooked) if device.type == "meta" and hooked is not None else device


def device_type_of(layer: nn.Module) -> str:
    """A model on the meta device is taken to be bound for a GPU."""
    return "cuda" if (kind := device_of(layer).type) == "meta" else kind


def under_autocast(layer: nn.Module, dtype: torch.dtype) -> torch.dtype:
    """The type in which the layer now computes, if that of its tokens is `dtype`."""
    kind = device_type_of(layer)
    return torch.get_autocast_dtype(kind) if torch.is_autocast_enabled(kind) else dtype


def weight_columns(layout: Layout, quantize_tokens: bool) -> Row:
    """The columns of a shape file that describe a quantized weight."""
    columns: Row = {"constant_weights": True, "weights": layout.format}
    if layout.format in INT4_FORMATS:
        columns["group_size"] = layout.shape[-1] if layout.group == WHOLE_ROW else layout.group
        columns |= {"scale_dtype": TYPE_NAMES[layout.scale_dtype], "act_order": layout.act_order}
    elif layout.bits == 8:
        columns["quantize"] = quantize_tokens
    return columns


def _fresh(shape: Shape, dtype: torch.dtype, device: torch.device) -> Signature:
    return shape, torch.empty(shape, device="meta").stride(), dtype, device, Tensor


class PlainCall(NamedTuple):
    layer: Any
    rows: int
    dtype: torch.dtype

    def _weight(self) -> Tensor:
        """The weight as [N, K]. A copy that autocast would make is on the meta device."""
        weight: Tensor = self.layer.weight.detach()
        weight = weight if weight.dtype == self.dtype else weight.to("meta", self.dtype)
        return weight.t() if is_conv1d(self.layer) else weight

    def columns(self) -> Row:
        weight = self._weight()
        n, k = weight.shape
        return {
            "op": "gemm",
            "shape": f"{self.rows}x{n}x{k}",
            "dtype": TYPE_NAMES[self.dtype],
            "layout": "nt" if k == 1 or weight.stride(1) == 1 else "nn",
            "bias": self.layer.bias is not None,
        }

    def key(self) -> tuple[Any, ...]:
        """It is equal for calls that one plan serves."""
        weight = self._weight()
        alignment = (weight.stride(), weight.data_ptr() % 16)
        return *self.columns().values(), *alignment, device_of(self.layer)

    def warm(self) -> None:
        weight, place = self._weight(), (self.dtype, device_of(self.layer), Tensor)
        n, k = weight.shape
        bias = None if self.layer.bias is None else ((n,), (1,), *place)
        x, w = ((self.rows, k), (k, 1), *place), (*signature(weight)[:2], *place)
        warm(linear_recipe(x, w, bias, 0, None), weight)


class QuantizedCall(NamedTuple):
    layer: Any
    rows: int
    dtype: torch.dtype
    weight_name: str

    def _has_bias(self) -> bool:
        """Experts add their biases after the GEMM."""
        return self.weight_name == "weight" and self.layer.bias is not None

    def columns(self) -> Row:
        layout = self.layer.layouts[self.weight_name]
        *stack, n, k = layout.shape
        return {
            "op": "grouped_stacked" if stack else "gemm",
            "shape": f"{self.rows}x{n}x{k}",
            "dtype": TYPE_NAMES[self.dtype],
            **({"groups": stack[0]} if stack else {"bias": self._has_bias()}),
            **weight_columns(layout, self.layer.quantize_tokens),
        }

    def key(self) -> tuple[Any, ...]:
        return *self.columns().values(), device_of(self.layer)

    def warm(self) -> None:
        weight = self.layer.weights()[self.weight_name]
        warm_weight(weight, self.rows, self.dtype, self._has_bias(), self.layer.launch_flags)


def fusion_kind(layer: Any, dtype: torch.dtype) -> Hashable:
    """What Inductor's pass groups a tuned layer by, or None if it does not fuse the layer."""
    if dtype not in TOKEN_DTYPES or under_autocast(layer, dtype) != dtype:
        return None
    if isinstance(layer, QuantizedLinear):
        return layer.launch_flags, layer.layouts["weight"].kind
    is_fused = isinstance(layer, nn.Linear) and layer.weight.stride(1) == 1
    return PLAIN if is_fused and layer.weight.dtype == dtype else None


class WholeLayerCall(NamedTuple):
    """Linear layers that a compiled model runs as one problem."""

    whole: WholeLayer
    layers: tuple[Any, ...]
    rows: int
    dtype: torch.dtype

    @property
    def layer(self) -> Any:
        return self.layers[0]

    def _stored(self) -> list[Tensor]:
        if isinstance(self.layer, QuantizedLinear):
            return [each.weight_blob for each in self.layers]
        is_joined = self.whole.op == native.GATED and len(self.layers) == 1
        return list(self.layer.weight.chunk(2)) if is_joined else [w.weight for w in self.layers]

    def columns(self) -> Row:
        shape = f"{self.rows}x{sum(self.whole.widths)}x{self.whole.parts[0].k}"
        columns: Row = {"op": "", "shape": shape, "dtype": TYPE_NAMES[self.dtype]}
        columns |= self.whole.columns()
        if isinstance(self.layer, QuantizedLinear):
            columns |= weight_columns(self.layer.layouts["weight"], self.layer.quantize_tokens)
        return columns

    def key(self) -> tuple[Any, ...]:
        alignments = [(each.stride(), each.data_ptr() % 16) for each in self._stored()]
        return *self.columns().items(), *alignments, device_of(self.layer)

    def warm(self) -> None:
        op, parts, activation, norm, residual = self.whole
        device, stored, (_, n, k, *_) = device_of(self.layer), self._stored(), parts[0]
        flags, layouts = 0, [""] * len(stored)
        if isinstance(self.layer, QuantizedLinear):
            flags = self.layer.launch_flags
            layouts = [each.layouts["weight"].text for each in self.layers]

        def fresh(wanted: bool, *shape: int) -> Signature | None:
            return _fresh(shape, self.dtype, device) if wanted else None

        weights = [(*signature(each)[:3], device, Tensor) for each in stored]
        biases = [fresh(part.bias, part.n) for part in parts]
        absent = [None] * MOST_WEIGHTS
        recipe = layer_recipe(
            *(op, flags, activation, 0.0, ";".join(layouts), fresh(True, self.rows, k)),
            *[*weights, *absent][:MOST_WEIGHTS],
            *[*biases, *absent][:MOST_WEIGHTS],
            *(fresh(norm, k), fresh(residual, self.rows, n), None, None),
        )
        if recipe:
            warm(recipe.launch, stored[0])


class ExpertsCall(NamedTuple):
    """Quantized experts as one problem."""

    layer: Any
    tokens: int
    top_k: int
    dtype: torch.dtype

    def recipe(self, device: torch.device) -> LayerRecipe | None:
        """It is None if they run as their parts."""

        def fresh(shape: Shape, dtype: torch.dtype = self.dtype) -> Signature:
            return _fresh(shape, dtype, device)

        layer, picks = self.layer, (self.tokens, self.top_k)
        layouts = [layer.layouts[name] for name in ("gate", "up", "down")]
        return layer_recipe(
            *(native.EXPERTS, layer.launch_flags, layer.activation, 0.0),
            ";".join(layout.text for layout in layouts),
            fresh((self.tokens, layouts[0].shape[-1])),
            *(fresh((layout.nbytes,), torch.uint8) for layout in layouts),
            *(fresh(layout.shape[:-1]) if layer.has_bias else None for layout in layouts),
            *(None, None, fresh(picks, torch.int64), fresh(picks)),
        )

    def columns(self) -> Row:
        layout = self.layer.layouts["gate"]
        count, width, hidden = layout.shape
        return {
            "op": "experts",
            "shape": f"{self.tokens}x{width}x{hidden}",
            "dtype": TYPE_NAMES[self.dtype],
            "bias": self.layer.has_bias,
            "groups": count,
            "top_k": self.top_k,
            "activation": self.layer.activation,
            **weight_columns(layout, self.layer.quantize_tokens),
        }

    def key(self) -> tuple[Any, ...]:
        return *self.columns().values(), device_of(self.layer)

    def warm(self) -> None:
        if recipe := self.recipe(device_of(self.layer)):
            warm(recipe.launch, self.layer.gate_blob)


class PlainExpertsCall(NamedTuple):
    layer: Any
    tokens: int
    top_k: int

    def recipe(self, device: torch.device) -> LayerRecipe | None:
        """It is None if they are left to transformers."""
        both, picks = self.layer.gate_up_proj, (self.tokens, self.top_k)
        stacks = stacks_of(both, self.layer.down_proj)
        return layer_recipe(
            *(native.EXPERTS, 0, activation_of(self.layer.act_fn), 0.0, ";;"),
            _fresh((self.tokens, both.shape[-1]), both.dtype, device),
            *((*signature(each)[:3], device, Tensor) for each in stacks),
            *[None] * 5,
            *(_fresh(picks, dtype, device) for dtype in (torch.int64, both.dtype)),
        )

    def columns(self) -> Row:
        count, hidden, width = self.layer.down_proj.shape
        return {
            "op": "experts",
            "shape": f"{self.tokens}x{width}x{hidden}",
            "dtype": TYPE_NAMES[self.layer.down_proj.dtype],
            "groups": count,
            "top_k": self.top_k,
            "activation": activation_of(self.layer.act_fn),
        }

    def key(self) -> tuple[Any, ...]:
        return *self.columns().values(), device_of(self.layer)

    def warm(self) -> None:
        if recipe := self.recipe(device_of(self.layer)):
            warm(recipe.launch, self.layer.gate_up_proj)


def plain_experts_calls(layer: Any, tokens: int, rows: int) -> list[PlainExpertsCall]:
    call = PlainExpertsCall(layer, tokens, rows // tokens)
    return [call] if rows % tokens == 0 and call.recipe(torch.device("cpu")) else []


def quantized_calls(
    layer: Any, tokens: int, rows: int, dtype: torch.dtype
) -> list[QuantizedCall | ExpertsCall]:
    """Experts have a row for each of a token's picks."""
    if "gate" in layer.layouts and rows % tokens == 0:
        whole = ExpertsCall(layer, tokens, rows // tokens, dtype)
        if whole.recipe(torch.device("cpu")):
            return [whole]
    return [QuantizedCall(layer, rows, dtype, name) for name in layer.layouts]


Call = PlainCall | QuantizedCall | WholeLayerCall | ExpertsCall | PlainExpertsCall
