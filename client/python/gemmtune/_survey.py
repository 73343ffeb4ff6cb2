"""explain, shapes and warmup: what a patched model's layers ask for."""

import sys
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from . import _route as route
from ._forward_pass import (
    Product,
    build_on_meta,
    is_language_model,
    products_of_pass,
)
from ._gemm import linear_recipe
from ._launch import warm
from ._layers import check_model
from ._table import Row, Table, with_progress
from ._views import signature

TYPE_NAMES = {torch.bfloat16: "bf16", torch.float16: "f16", torch.float32: "f32"}


def explain(model: nn.Module) -> Table:
    """A row for each layer: "layer", "type", "runs" ("gemmtune" or "pytorch"), and "reason" where
    PyTorch runs it, or ran its last eager call. Print the result to see a table."""
    check_model(model)
    rows = Table()
    for name, module in model.named_modules():
        if route.is_linear(module):
            reason = _reason(module)
            own = route.route_of(module)
            reason = reason or (own.last_reason if own else "it is not patched")
        elif _holds_other_matrices(module):
            reason = "it multiplies by its weights itself"
        else:
            continue
        runs = "pytorch" if reason else "gemmtune"
        rows.append(
            {"layer": name, "type": type(module).__name__, "runs": runs, "reason": reason or ""}
        )
    return rows


def shapes(model: nn.Module, tokens: Iterable[int] | int = (1, 16)) -> Table:
    """The problems that the patched model asks for, in one forward pass at each token count.

    A row has the columns of a shape file, "count" among them. The model may be on the meta device,
    and is not run.
    """
    check_model(model)
    counts: Counter[tuple[tuple[str, Any], ...]] = Counter()
    for call, count in _calls(model, _token_counts(tokens)).items():
        counts[tuple(call.fields().items())] += count
    return Table({**dict(fields), "count": count} for fields, count in counts.items())


def warmup(
    model: nn.Module, tokens: Iterable[int] | int = (1, 16), *, progress: bool | None = None
) -> None:
    """Tunes and loads the model's layers for these token counts, whatever `on_miss` is.

    Call it after `patch`, before capturing graphs, and under the autocast that the model will run
    in. A token count is the product of all the dimensions of a layer's input but the last.

    Args:
        progress: Whether to draw a bar on standard error. By default, if that is a terminal.
    """
    check_model(model)
    counts = _token_counts(tokens)
    layers = [layer for layer in model.modules() if _is_tuned(layer)]
    calls = [*_calls(model, counts), *(_Call(layer, count) for count in counts for layer in layers)]
    distinct = {call.key(): call for call in calls if _device_of(call.layer).type != "meta"}
    shown = sys.stderr.isatty() if progress is None else progress
    for call in with_progress("gemmtune: warming up", list(distinct.values()), shown):
        call.warm()


def _token_counts(tokens: Iterable[int] | int) -> list[int]:
    counts = [tokens] if isinstance(tokens, int) else list(tokens)
    if not all(isinstance(count, int) and count > 0 for count in counts):
        raise ValueError(f"tokens is {counts}, but must hold whole numbers from 1 up")
    return counts


def _holds_other_matrices(module: nn.Module) -> bool:
    """Routers, stacked experts and nn.MultiheadAttention, but no table, convolution or norm."""
    kind = type(module).__name__
    return any(word in kind for word in ("Router", "Experts", "MultiheadAttention")) and any(
        weight.dim() > 1 for weight in module.parameters(recurse=False)
    )


def _device_of(layer: Any) -> torch.device:
    """accelerate keeps an offloaded weight on the meta device between calls."""
    device: torch.device = layer.weight.device
    offloaded_from = getattr(getattr(layer, "_hf_hook", None), "execution_device", None)
    return (
        torch.device(offloaded_from)
        if device.type == "meta" and offloaded_from is not None
        else device
    )


def _device_type(layer: nn.Module) -> str:
    """A model on the meta device is taken to be bound for a GPU."""
    parameter = layer._parameters.get("weight")
    return "cuda" if parameter is None or (kind := _device_of(layer).type) == "meta" else kind


def _reason(layer: nn.Module) -> str | None:
    if not route.can_route(layer):
        return route.OWN_FORWARD
    if isinstance(layer, nn.modules.linear.NonDynamicallyQuantizableLinear):
        return "its parent multiplies by its weight"  # It is nn.MultiheadAttention's.
    if (device_type := _device_type(layer)) not in ("cpu", "cuda"):
        return route.ODD_DEVICE
    return route.reason_of_layer(layer, route.is_conv1d(layer), device_type)


def _is_tuned(module: nn.Module) -> bool:
    return route.is_linear(module) and _reason(module) is None


class _Call(NamedTuple):
    """A layer that gemmtune runs, at a row count."""

    layer: Any
    rows: int

    def dtype(self) -> torch.dtype:
        device_type = _device_type(self.layer)
        autocast = torch.is_autocast_enabled(device_type)
        return torch.get_autocast_dtype(device_type) if autocast else self.layer.weight.dtype

    def weight(self) -> Tensor:
        """The weight as [N, K]."""
        weight: Tensor = self.layer.weight.detach()
        return weight.t() if route.is_conv1d(self.layer) else weight

    def fields(self) -> Row:
        weight = self.weight()
        n, k = weight.shape
        return {
            "op": "gemm",
            "shape": f"{self.rows}x{n}x{k}",
            "dtype": TYPE_NAMES[self.dtype()],
            "layout": "nt" if k == 1 or weight.stride(1) == 1 else "nn",
            "bias": self.layer.bias is not None,
        }

    def key(self) -> tuple[Any, ...]:
        """Equal for calls that one plan serves."""
        weight = self.weight()
        return (
            *self.fields().values(),
            weight.stride(),
            weight.data_ptr() % 16,
            _device_of(self.layer),
        )

    def warm(self) -> None:
        weight, place = self.weight(), (self.dtype(), _device_of(self.layer), Tensor)
        if weight.dtype != self.dtype():
            weight = weight.to("meta", self.dtype())
        n, k = weight.shape
        bias = None if self.layer.bias is None else ((n,), (1,), *place)
        x, w = ((self.rows, k), (k, 1), *place), (*signature(weight)[:2], *place)
        warm(linear_recipe(x, w, bias, 0, None), weight)


def _calls(model: nn.Module, tokens: list[int]) -> Counter[_Call]:
    passes = dict(_passes(model, ""))
    uses = [
        (layer, _uses_of(name, passes))
        for name, layer in model.named_modules(remove_duplicate=False)
        if _is_tuned(layer)
    ]
    calls: Counter[_Call] = Counter()
    for count in tokens:
        for layer, products in uses:
            for product, times in products.items():
                calls[_Call(layer, product.rows(count))] += times
    return calls


def _passes(module: nn.Module, prefix: str) -> Iterator[tuple[str, Counter[Product]]]:
    """The calls of each linear layer within a transformers language model, by the layer's name.

    They are seen in a twin on the meta device, so that no hook or cache of the model is touched.
    """
    if not is_language_model(module):
        for name, child in module.named_children():
            yield from _passes(child, f"{prefix}{name}.")
        return
    try:
        twin = build_on_meta(type(module), module.config, torch.bfloat16)
        names = [
            name
            for name, each in twin.named_modules(remove_duplicate=False)
            if route.can_route(each)
        ]
        products = products_of_pass(twin)
    except Exception:
        return  # Its code depends on its data. Each layer then counts once.
    uses: dict[str, Counter[Product]] = defaultdict(Counter)
    for product, count in products.items():
        uses[product.name][product] = count
    yield from ((prefix + name, uses[name]) for name in names)


def _uses_of(name: str, passes: dict[str, Counter[Product]]) -> Counter[Product]:
    """An adapter's layers are called as the layer that it has replaced was."""
    while name and name not in passes:
        name = name.rpartition(".")[0]
    return passes.get(name, _ONCE)


_ONCE = Counter([Product("", 0, 0, torch.float32)])
