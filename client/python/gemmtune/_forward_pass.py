"""What one forward pass of a transformers model multiplies, seen on the meta device.

The pass is over a batch of single tokens, so a product's rows are either a multiple of the batch
or do not depend on it, and one pass serves every token count.
"""

import contextlib
import copy
import functools
import math
import sys
import warnings
from collections import Counter
from collections.abc import Callable, Hashable, Iterator
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.fx import Node
from torch.utils._python_dispatch import TorchDispatchMode

from . import _native as native
from ._fusion import Gemm, find_fusions
from ._graph_recorder import GraphRecorder
from ._route import can_route, is_conv1d
from ._table import Row

# No dimension of a model is likely to be a multiple of this prime.
_TOKENS = 251

PLAIN = ()
_OPERATION_NAMES = {native.GEMM: "gemm", native.LINEARS: "linears", native.GATED: "gated"}

_ATEN = torch.ops.aten
_PRODUCTS = {
    _ATEN.mm: 0,
    _ATEN.bmm: 0,
    _ATEN.addmm: 1,
    _ATEN.baddbmm: 1,
}  # The first factor's place.
_COPIES = (_ATEN._to_copy, _ATEN.clone)


class WeightGemm(NamedTuple):
    """A multiplication by a weight."""

    name: str  # A linear layer's, or else a parameter's.
    n: int
    k: int
    dtype: torch.dtype
    bias: bool = False
    transposed: bool = False  # The weight is [K, N].
    rows_per_token: int = 1
    fixed_rows: int = 0  # It has this many rows, whatever the token count.
    batch: int = 1
    experts: int = 0  # Each token has a row for each expert that it picks, out of this many.

    def with_rows(self, rows: int) -> "WeightGemm":
        if rows % _TOKENS:
            return self._replace(rows_per_token=0, fixed_rows=rows)
        return self._replace(rows_per_token=rows // _TOKENS)


class WholeLayer(NamedTuple):
    """Products that a compiled model runs as one call, with what surrounds them."""

    op: int
    parts: tuple[WeightGemm, ...]
    activation: str | None
    norm: bool
    residual: bool

    @property
    def widths(self) -> list[int]:
        """The columns of each result."""
        if self.op == native.GATED:  # One part may have both the gate and up.
            return [sum(part.n for part in self.parts) // 2]
        return [part.n for part in self.parts]

    def columns(self) -> Row:
        """The columns of a shape file that neither the shape nor the weights' format gives."""
        columns: Row = {
            "op": _OPERATION_NAMES[self.op],
            "bias": any(part.bias for part in self.parts),
            "norm": self.norm,
            "residual": self.residual,
        }
        columns |= {"activation": self.activation} if self.activation else {}
        widths = " ".join(map(str, self.widths))
        return columns | ({"widths": widths} if self.op == native.LINEARS else {})


def is_language_model(module: nn.Module) -> bool:
    utilities = sys.modules.get("transformers.modeling_utils")
    return (
        utilities is not None
        and isinstance(module, utilities.PreTrainedModel)
        and module.main_input_name == "input_ids"
    )


@contextlib.contextmanager
def _on_meta() -> Iterator[None]:
    with torch.device("meta"), torch.inference_mode(False), warnings.catch_warnings():
        warnings.simplefilter("ignore")
        with torch.autocast("cpu", enabled=False), torch.autocast("cuda", enabled=False):
            with torch.no_grad():
                yield


def build_on_meta(kind: Any, config: Any, dtype: torch.dtype) -> Any:
    """A model with no weights, and with none of the kernels that a configuration may name."""
    with _on_meta():
        model = kind._from_config(
            copy.deepcopy(config),
            dtype=dtype,
            attn_implementation="eager",
            experts_implementation="eager",
        )
    return model.to("meta").eval()


def product_of_layer(name: str, layer: Any) -> WeightGemm:
    weight, transposed = layer.weight, is_conv1d(layer)
    n, k = reversed(weight.shape) if transposed else weight.shape
    return WeightGemm(name, n, k, weight.dtype, layer.bias is not None, transposed)


class Pass(NamedTuple):
    products: Counter[WeightGemm]
    linear_calls: dict[Node, WeightGemm]  # These are nodes of the pass's graph, in their order.

    def compiled(self, kind_of: Callable[[WeightGemm], Hashable]) -> Counter[WholeLayer]:
        """The calls that Inductor's pass makes of the linear layers. `kind_of` is None for one that
        it does not fuse, and PLAIN for a plain weight."""
        calls = self.linear_calls
        kinds = {node: kind_of(product) for node, product in calls.items()}
        gemms = [
            Gemm(node, node.all_input_nodes[0], product.bias, kinds[node], kinds[node] != PLAIN)
            for node, product in calls.items()
            if kinds[node] is not None
        ]
        return Counter(
            WholeLayer(
                each.op,
                tuple(calls[gemm.node] for gemm in each.gemms),
                each.activation,
                each.norm is not None,
                each.residual is not None,
            )
            for each in find_fusions(gemms)
            if not each.is_plain()
        )


def record_pass(model: Any) -> Pass:
    """Runs a model from `build_on_meta`, which can then not be run again."""
    recorder = _Recorder(model)
    with _on_meta():
        ids = torch.zeros(_TOKENS, 1, dtype=torch.int64)
        inputs = {"decoder_input_ids": ids} if model.config.is_encoder_decoder else {}
        with recorder:
            outputs = model(input_ids=ids, use_cache=False, **inputs)
    recorder.graph.finish(outputs)
    return Pass(recorder.products, recorder.linear_calls)


def _storage_of(tensor: Tensor) -> int:
    return int(tensor.untyped_storage()._cdata)


class _Recorder(TorchDispatchMode):
    """Linear layers and routed experts report their own calls. Any other product of a parameter,
    such as a router's, is seen as PyTorch dispatches it."""

    def __init__(self, model: Any) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self.products: Counter[WeightGemm] = Counter()
        self.graph = GraphRecorder()
        self.linear_calls: dict[Node, WeightGemm] = {}
        self.top_k = getattr(model.config.get_text_config(), "num_experts_per_tok", None)
        # A parameter's views share its storage. Its copies are kept, so that theirs stay unique.
        self.weights = {
            _storage_of(weight): (name, weight.dtype, weight)
            for name, weight in model.named_parameters()
            if weight.dim() > 1
        }
        for name, module in model.named_modules():
            if can_route(module):
                module.forward = functools.partial(self._linear, product_of_layer(name, module))
            elif any(weight.dim() == 3 for weight in module.parameters(recurse=False)):
                module.forward = functools.partial(self._stack, name, module, module.forward)

    def _linear(self, product: WeightGemm, x: Tensor) -> Tensor:
        product = product.with_rows(math.prod(x.shape[:-1]))
        y = x.new_empty(*x.shape[:-1], product.n)
        self.products[product] += 1
        self.linear_calls[self.graph.node_of(y)] = product
        return y

    def _stack(self, name: str, module: nn.Module, forward: Any, *args: Any, **kwargs: Any) -> Any:
        """transformers calls routed experts with the tokens, their picks and their shares."""
        match [*args, *kwargs.values()]:
            case [Tensor() as x, Tensor(dtype=torch.int64 | torch.int32) as picks, Tensor()] if (
                picks.shape[:-1].numel() == x.shape[:-1].numel()
            ):
                pass
            case _:
                return forward(*args, **kwargs)
        for own_name, weight in module.named_parameters(recurse=False):
            if weight.dim() == 3:
                experts, n, k = (weight.mT if getattr(module, "is_transposed", 0) else weight).shape
                product = WeightGemm(f"{name}.{own_name}", n, k, weight.dtype, experts=experts)
                self.products[product.with_rows(picks.numel())] += 1
        return torch.empty_like(x)

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        operator = func.overloadpacket
        if operator is _ATEN._local_scalar_dense and args[0].is_meta:
            return torch.zeros((), dtype=args[0].dtype, device="cpu").item()
        result = func(*args, **kwargs or {})
        self.graph.add(func, args, kwargs or {}, result)
        if operator in _COPIES and (known := self.weights.get(_storage_of(args[0]))):
            self.weights[_storage_of(result)] = (*known[:2], result)
        elif (first := _PRODUCTS.get(operator)) is not None:
            self._product(args[first], args[first + 1], bias=first > 0 and args[0].dim() == 1)
        return result

    def _product(self, x: Tensor, w: Tensor, bias: bool) -> None:
        if _storage_of(x) in self.weights:
            x, w = w.mT, x.mT
        if _storage_of(x) in self.weights or _storage_of(w) not in self.weights:
            return
        name, dtype, _ = self.weights[_storage_of(w)]
        k, n = w.shape[-2:]
        batch = len(w) if w.dim() == 3 and w.stride(0) != 0 else 1
        if batch % _TOKENS == 0:  # PyTorch has copied the weight for each token.
            batch //= _TOKENS
        product = WeightGemm(name, n, k, dtype, bias, transposed=w.stride(-2) != 1, batch=batch)
        product = product.with_rows(x.shape[:-1].numel() // batch)
        if batch > 1 and self.top_k and name.split(".")[-2] == "experts":
            # Llama 4 gives every token to every expert, and zeroes those that were not picked.
            product = WeightGemm(name, n, k, dtype, rows_per_token=self.top_k, experts=batch)
        self.products[product] += 1
