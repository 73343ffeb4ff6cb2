"""The format that a checkpoint's `quantization_config` gives each of its model's weights."""

from collections.abc import Iterator
from typing import Any

from transformers.conversion_mapping import get_model_conversion_mapping
from transformers.core_model_loading import WeightConverter, WeightRenaming, rename_source_key

from ._calls import weight_columns
from ._forward_pass import WeightGemm
from ._quantize import stays_plain
from ._route import is_linear
from ._schemes import Quantization, Scheme
from ._table import Row
from ._weight_gemm import TOKEN_DTYPES


class Formats:
    def __init__(self, model: Any, quantization: Quantization) -> None:
        self._model, self._quantization = model, quantization
        forward = get_model_conversion_mapping(model, add_legacy=False)
        backward = [each.reverse_transform() for each in reversed(forward)]
        self._renamings = [each for each in backward if isinstance(each, WeightRenaming)]
        self._converters = [each for each in backward if isinstance(each, WeightConverter)]

    def as_stored(self, product: WeightGemm) -> Iterator[tuple[WeightGemm, Row]]:
        """The product with the columns of its weight. Quantized experts keep gate and up apart."""
        if (scheme := self._scheme_of(product)) is None:
            yield product, {}
            return
        parts = [product]
        if product.experts and product.name.endswith(".gate_up_proj"):
            names = (product.name.replace(".gate_up_", half) for half in (".gate_", ".up_"))
            parts = [product._replace(name=name, n=product.n // 2) for name in names]
        for part in parts:
            layout = scheme.layout((part.n, part.k), part.dtype)
            yield part._replace(transposed=False), weight_columns(layout, scheme.quantize_tokens)

    def _scheme_of(self, product: WeightGemm) -> Scheme | None:
        """A list may name a layer as the checkpoint does, or as the model does."""
        if product.dtype not in TOKEN_DTYPES or product.batch > 1:
            return None
        if product.experts:
            module, _, own = product.name.rpartition(".")
            key, names = product.name, [f"{module}.0.{own.replace('gate_up', 'gate')}", module]
        else:
            name = product.name.removesuffix(".weight")
            parent, _, own = name.rpartition(".")
            holder = self._model.get_submodule(parent)
            if not is_linear(getattr(holder, own)) or stays_plain(holder, own):
                return None
            key, names = f"{name}.weight", [name]
        stored, _ = rename_source_key(key, self._renamings, self._converters, reverse=True)
        names.insert(0, stored.replace("*", "0").removesuffix(".weight"))
        return self._quantization.scheme_of(*names)
