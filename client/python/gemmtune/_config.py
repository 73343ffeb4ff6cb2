"""A model's layers, from its config.json, for `gemmtune shapes`, `batch` and `report`.

client/workloads/model_transformers.cc calls `main`, and model.h there describes the answer.
"""

import json
import re
import tempfile
from collections import Counter, defaultdict
from collections.abc import Hashable
from pathlib import Path
from typing import Any

import torch
import transformers
from transformers.models.auto import modeling_auto

from . import _native as native
from ._calls import TYPE_NAMES
from ._config_formats import Formats
from ._experts_route import is_plain_experts
from ._forward_pass import (
    PLAIN,
    Pass,
    WeightGemm,
    build_on_meta,
    is_language_model,
    product_of_layer,
    record_pass,
)
from ._packing import INT4_GROUPS
from ._quantize import experts_activation
from ._route import is_linear
from ._schemes import Quantization, read_quantization
from ._sharding import Part, joint_of, parts_of
from ._survey import holds_other_matrices
from ._table import Row
from ._weight_gemm import TOKEN_DTYPES

_MOST_LAYERS = 4096

Stored = tuple[WeightGemm, Row]  # The row has the columns of a quantized weight.

# Each of these would have transformers fetch or run code that is not its own.
_FOREIGN_CODE = re.compile(r"auto_map|custom_pipelines|_?(attn|experts)_implementation.*")


def main(config_path: str, answer_path: str, quantization_path: str = "") -> None:
    """ModelOpt keeps what others put into `quantization_config` in a file of its own."""
    transformers.logging.set_verbosity_error()  # type: ignore[no-untyped-call]
    try:
        fields = json.loads(Path(config_path).read_text(errors="replace"))
        if quantization_path and not fields.get("quantization_config"):
            fields["quantization_config"] = json.loads(Path(quantization_path).read_bytes())
        answer = describe(fields)
    except Exception as error:
        cause = " ".join(str(error).split())
        known = type(error) is ValueError
        answer = {"error": cause if known else f"{type(error).__name__}: {cause}"}
    Path(answer_path).write_text(json.dumps(answer))


def describe(fields: dict[str, Any]) -> dict[str, Any]:
    notes: list[str] = []
    quantization = _quantization(fields)
    model = _build(fields, quantization is not None, notes)
    formats = None if quantization is None else Formats(model, quantization)
    recorded, left_out = _record(model, notes)
    blocks: defaultdict[tuple[object, int], list[Stored]] = defaultdict(list)
    for product, count in recorded.products.items():
        # The stacks of one call of experts go together.
        call = (product.name.rpartition(".")[0], product.rows_per_token, product.fixed_rows)
        stored = formats.as_stored(product) if formats else [(product, {})]
        blocks[call if product.experts else product, count] += stored
    layers = [
        _layer(model, product, columns, count)
        for (_, count), block in blocks.items()
        for product, columns in _as_whole_experts(model, block) or block
    ]
    layers += _compiled_layers(model, recorded, formats)
    return {"layers": layers, "notes": notes, "left_out": left_out}


def _quantization(fields: dict[str, Any]) -> Quantization | None:
    sections = (fields, fields.get("text_config") or {})
    given = next(filter(None, (each.get("quantization_config") for each in sections)), None)
    return read_quantization(given) if given else None


def _build(fields: dict[str, Any], is_quantized: bool, notes: list[str]) -> Any:
    """The model on the meta device, in the types that transformers would load it in."""
    if "auto_map" in fields:
        notes.append("the model's own code is not run; its layers are those of transformers' class")
    config = _configuration(_without_foreign_code(fields))
    dtype = config.dtype or config.get_text_config().dtype
    if dtype is None:
        notes.append("the configuration names no dtype, so it is read as bf16")
    elif dtype not in TYPE_NAMES:
        raise ValueError(f"the dtype is {dtype}, but must be bfloat16, float16 or float32")
    if dtype is None or (is_quantized and dtype not in TOKEN_DTYPES):
        dtype = torch.bfloat16
    kind = _model_class(config)
    if not isinstance(config, kind.config_class):
        config = config.get_text_config()
    model = build_on_meta(kind, config, dtype)
    for pattern, kept in model._get_dtype_plan(dtype).items():
        for name, weight in model.named_parameters():
            if re.search(pattern.replace("*", ".*"), name):
                weight.data = weight.data.to(kept)
    return model


def _without_foreign_code(fields: dict[str, Any]) -> dict[str, Any]:
    for name in ("num_hidden_layers", "n_layer", "n_layers", "num_layers"):
        if isinstance(count := fields.get(name), int) and count > _MOST_LAYERS:
            raise ValueError(f"{name} is {count}, but must be from 1 to {_MOST_LAYERS}")
    return {
        name: _without_foreign_code(value) if isinstance(value, dict) else value
        for name, value in fields.items()
        if not _FOREIGN_CODE.fullmatch(name) and name != "quantization_config"
    }


def _named_class(architectures: list[str] | None) -> Any:
    kind = getattr(transformers, architectures[0], None) if architectures else None
    is_model = isinstance(kind, type) and issubclass(kind, transformers.PreTrainedModel)
    return kind if is_model else None


def _configuration(fields: dict[str, Any]) -> Any:
    if (model_type := fields.get("model_type")) not in transformers.CONFIG_MAPPING:
        # Kimi K2, for one, has a type of its own and DeepSeek's class.
        if (kind := _named_class(fields.get("architectures"))) is None:
            raise ValueError(
                f"transformers {transformers.__version__} does not have the model_type "
                f"{json.dumps(model_type)}, and a model's own code is never run"
            )
        fields["model_type"] = kind.config_class.model_type
    with tempfile.TemporaryDirectory() as directory:
        Path(directory, "config.json").write_text(json.dumps(fields))
        return transformers.AutoConfig.from_pretrained(directory, trust_remote_code=False)


def _model_class(config: Any) -> Any:
    kind = _named_class(config.architectures)
    if kind is not None and isinstance(config, kind.config_class):
        return kind
    mappings = [
        modeling_auto.MODEL_FOR_SEQ_TO_SEQ_CAUSAL_LM_MAPPING if config.is_encoder_decoder else {},
        modeling_auto.MODEL_FOR_CAUSAL_LM_MAPPING,
        modeling_auto.MODEL_FOR_IMAGE_TEXT_TO_TEXT_MAPPING,
        modeling_auto.MODEL_MAPPING,
    ]
    for mapping in mappings:
        if type(config) in mapping:
            return mapping[type(config)]
    raise ValueError(f"transformers has no model of its own for a {type(config).__name__}")


def _record(model: Any, notes: list[str]) -> tuple[Pass, list[str]]:
    """A forward pass, and a name for each module that is left out."""
    if model.config.is_encoder_decoder:
        notes.append("the encoder and the decoder are both given each token count")
    if {"vision_config", "audio_config"} & set(model.config.sub_configs):
        notes.append("only the language model is read, and not its vision or audio encoder")
    cause = "its input is not tokens"
    if is_language_model(model):
        try:
            return record_pass(model), []
        except Exception as error:
            cause = f"{type(error).__name__}: {str(error).partition(chr(10))[0]}"
    notes.append(
        f"the model was not run on the meta device ({cause}), so each linear layer is listed once "
        "with a row for each token; a profiler's trace has the exact problems"
    )
    modules = list(model.named_modules())
    layers = Counter(product_of_layer(name, each) for name, each in modules if is_linear(each))
    others = (type(each).__name__ for _, each in modules if holds_other_matrices(each))
    return Pass(layers, {}), [f"the products of {kind}" for kind in others]


def _compiled_layers(model: Any, recorded: Pass, formats: Formats | None) -> list[dict[str, Any]]:
    """The whole layers that the patched model runs under torch.compile."""

    def as_stored(product: WeightGemm) -> Stored:
        return next(formats.as_stored(product)) if formats else (product, {})

    def kind_of(product: WeightGemm) -> Hashable:
        stored, columns = as_stored(product)
        is_fused = stored.dtype in TOKEN_DTYPES and not stored.transposed
        return (tuple(columns.items()) or PLAIN) if is_fused else None

    layers = []
    for whole, count in recorded.compiled(kind_of).items():
        first, columns = as_stored(whole.parts[0])
        sizes = {"n": [Part(sum(whole.widths))], "k": [Part(first.k)]}
        layer = _layer(model, first, columns | whole.columns(), count) | sizes
        layers.append(layer | {"fuses": [part.name for part in whole.parts]})
    return layers


def _as_whole_experts(model: Any, block: list[Stored]) -> list[Stored]:
    """The stacks of routed experts as one `experts` problem, or nothing if they are not one."""
    last, columns = block[-1]
    if not last.experts:
        return []
    name = last.name.rpartition(".")[0]
    module = model.get_submodule(name)
    activation = experts_activation(module)
    fits = last.experts <= native.MOST_EXPERTS and 1 <= last.rows_per_token <= native.MOST_TOP_K
    fits &= all((each.dtype, own) == (last.dtype, columns) for each, own in block)
    fits &= columns.get("group_size", INT4_GROUPS[0]) in INT4_GROUPS
    # Quantized weights are packed, however transformers would have stored them.
    if not (activation and fits and (columns or is_plain_experts(module))):
        return []
    down = next(each for each, _ in block if each.name.endswith(".down_proj"))
    # Devices share its width as they do that of the gate.
    whole = down._replace(name=f"{name}.gate_proj", n=down.k, k=down.n, bias=module.has_bias)
    own = {"op": "experts", "top_k": down.rows_per_token, "activation": activation}
    return [(whole._replace(rows_per_token=1), columns | own)]


def _layer(model: Any, product: WeightGemm, own_columns: Row, count: int) -> dict[str, Any]:
    columns: Row = {"dtype": TYPE_NAMES[product.dtype], "bias": product.bias, **own_columns}
    if product.experts:
        columns = {"op": "grouped_stacked", "groups": product.experts} | columns
    else:
        columns |= {"batch": product.batch > 1 and product.batch}
        columns |= {"layout": product.transposed and "nn"}
    n, k = parts_of(model, product)
    return {
        "name": product.name,
        "count": count,
        "rows_per_token": product.rows_per_token,
        "fixed_rows": product.fixed_rows,
        "n": n,
        "k": k,
        "fields": {
            name: str(1 if text is True else text) for name, text in columns.items() if text
        },
        "joint": "" if columns.get("op") == "experts" else joint_of(product.name),
        "shuffles": bool(product.experts) and product.name.endswith("down_proj"),
    }
