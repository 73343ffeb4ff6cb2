"""explain, shapes and warmup: what a patched model's layers ask for."""

import sys
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Iterator
from typing import Any

import torch
from torch import nn

from . import _route as route
from ._calls import Call, WholeLayerCall, calls_of, device_of, device_type_of, dtype_of, fusion_kind
from ._experts_route import can_route_experts, is_plain_experts, reason_of_experts
from ._forward_pass import WeightGemm, WholeLayer, build_on_meta, is_language_model, record_pass
from ._launch import align, warm
from ._layers import check_model
from ._quantized import QuantizedExperts, QuantizedModule
from ._table import Table, with_progress
from ._weight_gemm import TOKEN_DTYPES

# How often a forward pass calls a layer, by the rows for each token and the rows besides.
Uses = Counter[tuple[int, int]]


def explain(model: nn.Module) -> Table:
    """A row for each layer: "layer", "type", "weights", "runs" ("gemmtune" or "pytorch"), and the
    "reason" if PyTorch runs it, or ran its last eager call. Print the result to see a table."""
    check_model(model)
    rows = Table()
    for name, module in model.named_modules():
        if isinstance(module, QuantizedModule):
            weights, reason = next(iter(module.layouts.values())).format, _reason(module)
        elif route.is_linear(module) or is_plain_experts(module):
            own, weights = route.route_of(module), "plain"
            reason = _reason(module) or (own.last_reason if own else "it is not patched")
        elif holds_other_matrices(module):
            weights, reason = "plain", "it multiplies by its weights itself"
        else:
            continue
        row = {"layer": name, "type": type(module).__name__, "weights": weights}
        rows.append(row | {"runs": "pytorch" if reason else "gemmtune", "reason": reason or ""})
    return rows


def shapes(
    model: nn.Module, tokens: Iterable[int] | int = (1, 16), *, compiled: bool | None = None
) -> Table:
    """The problems that the patched model asks for, in one forward pass at each token count.

    A row has the columns of a shape file, "count" among them. The model may be on the meta device,
    and is not run.

    Args:
        compiled: True lists a pass under torch.compile, which fuses layers, and False an eager one.
            By default a problem of either is listed, with the greater of its counts.
    """
    check_model(model)
    token_counts, survey = _token_counts(tokens), _Survey(model)
    listed: Counter[tuple[tuple[str, Any], ...]] = Counter()
    for mode in (False, True) if compiled is None else (compiled,):
        counts: Counter[tuple[tuple[str, Any], ...]] = Counter()
        for call, count in survey.calls(token_counts, mode):
            counts[tuple(call.columns().items())] += count
        listed |= counts
    return Table({**dict(columns), "count": count} for columns, count in listed.items())


def warmup(
    model: nn.Module,
    tokens: Iterable[int] | int = (1, 16),
    *,
    compiled: bool = True,
    progress: bool | None = None,
) -> None:
    """Tunes and loads the model's layers for these token counts, whatever `on_miss` is.

    Call it after `patch`, before capturing graphs, and under the autocast that the model will run
    in. A token count is the product of all the dimensions of a layer's input but the last.

    Args:
        compiled: Whether to tune the whole layers of torch.compile too. Their parts always are.
        progress: Whether to draw a bar on standard error. By default, if that is a terminal.
    """
    check_model(model)
    counts, survey = _token_counts(tokens), _Survey(model)
    # Text alone does not reach every layer: a vision encoder's, for one.
    survey.uses = {name: uses for name, uses in survey.uses.items() if uses}
    calls = [call for mode in sorted({False, compiled}) for call, _ in survey.calls(counts, mode)]
    for layer in survey.tuned.values():
        if not isinstance(layer, QuantizedModule):
            align(*layer.parameters(recurse=False))
    placed = [(call, device_of(call.layer)) for call in calls]
    recipes = (call.recipe(device) for call, device in placed if device.type != "meta")
    distinct = {(recipe.problem, w.data_ptr() % 16): (recipe, w) for recipe, w in recipes}
    shown = sys.stderr.isatty() if progress is None else progress
    for recipe, w in with_progress("gemmtune: warming up", list(distinct.values()), shown):
        warm(recipe, w)


def holds_other_matrices(module: nn.Module) -> bool:
    """Routers, stacked experts and nn.MultiheadAttention, but no table, convolution or norm."""
    kind = type(module).__name__
    return any(word in kind for word in ("Router", "Experts", "MultiheadAttention")) and any(
        weight.dim() > 1 for weight in module.parameters(recurse=False)
    )


def _token_counts(tokens: Iterable[int] | int) -> list[int]:
    counts = [tokens] if isinstance(tokens, int) else list(tokens)
    if not all(isinstance(count, int) and count > 0 for count in counts):
        raise ValueError(f"tokens is {counts}, but must hold whole numbers from 1 up")
    return counts


def _reason(layer: nn.Module) -> str | None:
    """Why PyTorch gets every call of a linear layer, of experts, or of a quantized module."""
    if (device_type := device_type_of(layer)) not in ("cpu", "cuda"):
        return route.ODD_DEVICE
    if isinstance(layer, QuantizedModule):
        return None if dtype_of(layer) in TOKEN_DTYPES else "its tokens are not bf16 or f16"
    if can_route_experts(layer):
        return reason_of_experts(layer, device_type)
    if not route.can_route(layer):
        return route.OWN_FORWARD
    if isinstance(layer, nn.modules.linear.NonDynamicallyQuantizableLinear):
        return "its parent multiplies by its weight"  # It is nn.MultiheadAttention's.
    return route.reason_of_layer(layer, route.is_conv1d(layer), device_type)


class _Survey:
    """A transformers language model's calls are seen in a twin on the meta device, so that no hook
    or cache of the model is touched. Any other layer counts once, and is not fused."""

    def __init__(self, model: nn.Module) -> None:
        self.tuned: dict[str, Any] = {
            name: layer
            for name, layer in model.named_modules(remove_duplicate=False)
            if route.is_linear(layer)
            or is_plain_experts(layer)
            or isinstance(layer, QuantizedModule)
            if _reason(layer) is None
        }
        self.uses: dict[str, Uses] = {}
        # Each is paired with the start of its parts' names.
        self._whole_layers: Counter[tuple[str, WholeLayer]] = Counter()
        self._visit(model, "")

    def calls(self, token_counts: list[int], compiled: bool) -> Iterator[tuple[Call, int]]:
        whole_layers = self._whole_layers if compiled else {}
        fused: defaultdict[str, Uses] = defaultdict(Counter)
        for (prefix, whole), times in whole_layers.items():
            for part in whole.parts:
                fused[prefix + part.name][part.rows_per_token, part.fixed_rows] += times
        for tokens in token_counts:
            for name, layer in self.tuned.items():
                for (per_token, fixed), times in (self._uses_of(name, layer) - fused[name]).items():
                    calls = calls_of(layer, tokens, per_token * tokens + fixed)
                    yield from ((call, times) for call in calls)
            for (prefix, whole), times in whole_layers.items():
                layers = tuple(self.tuned[prefix + part.name] for part in whole.parts)
                rows = whole.parts[0].rows_per_token * tokens + whole.parts[0].fixed_rows
                yield WholeLayerCall(whole, layers, rows), times

    def _uses_of(self, name: str, layer: Any) -> Uses:
        """An adapter's layers are called as the layer that it has replaced was."""
        while name and name not in self.uses:
            name = name.rpartition(".")[0]
        if name in self.uses:
            return self.uses[name]
        is_routed = isinstance(layer, QuantizedExperts) or is_plain_experts(layer)
        return Counter([(getattr(layer.config, "num_experts_per_tok", 1) if is_routed else 1, 0)])

    def _visit(self, module: nn.Module, prefix: str) -> None:
        if not is_language_model(module):
            for name, child in module.named_children():
                self._visit(child, f"{prefix}{name}.")
            return
        try:
            twin = build_on_meta(type(module), module.config, torch.bfloat16)
            layers = twin.named_modules(remove_duplicate=False)
            linear_names = [name for name, each in layers if route.can_route(each)]
            recorded = record_pass(twin)
        except Exception:
            return  # Its code depends on its data.
        self.uses |= {prefix + name: Counter() for name in linear_names}
        for product, count in recorded.products.items():
            if (owner := _layer_name(product)) is not None:
                uses = self.uses.setdefault(prefix + owner, Counter())
                uses[product.rows_per_token, product.fixed_rows] += count

        def kind_of(product: WeightGemm) -> Hashable:
            layer = self.tuned.get(prefix + product.name)
            return None if layer is None else fusion_kind(layer)

        for whole, count in recorded.compiled(kind_of).items():
            self._whole_layers[prefix, whole] += count


def _layer_name(product: WeightGemm) -> str | None:
    """The calls of a module of experts are those of its last GEMM."""
    if not product.experts:
        return product.name
    return product.name.removesuffix(".down_proj") if product.name.endswith(".down_proj") else None
