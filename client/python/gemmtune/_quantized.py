"""Modules that hold Weights: a linear layer, and the experts of a transformers model."""

import types
from collections.abc import Callable
from typing import Any, ClassVar, TypeVar

import torch
from torch import Tensor, nn
from torch.compiler import is_dynamo_compiling

from . import _native as native
from ._launch import ask_for_fusion
from ._layer_call import run_layer
from ._packing import Layout, settled
from ._route import WRAPPED_BY_ACCELERATE
from ._weight import Weight, meta_weight
from ._weight_gemm import weight_linear

Module = TypeVar("Module", bound="QuantizedModule")


class QuantizedModule(nn.Module):
    """Each weight's bytes are a buffer, so they move with the module, and torch.compile knows that
    they stay in place. A `state_dict` or a pickle has the weight's plain tensors in their stead."""

    # The parameters of the plain module that the weights replace.
    replaced: ClassVar[tuple[str, ...]]
    layouts: dict[str, Layout]
    quantize_tokens: bool
    token_dtype: torch.dtype  # The type that `warmup` expects tokens to have.

    @classmethod
    def _take_over(cls: type[Module], module: nn.Module, quantize_tokens: bool) -> Module:
        """Changes the module in place, so that its hooks and every reference to it stay valid."""
        dtype = module.get_parameter(cls.replaced[0]).dtype
        for name in cls.replaced:
            delattr(module, name)
        module.__class__ = cls
        assert isinstance(module, cls)
        module._start(dtype, quantize_tokens)
        if WRAPPED_BY_ACCELERATE in vars(module):
            vars(module)[WRAPPED_BY_ACCELERATE] = types.MethodType(cls.forward, module)
        else:
            vars(module).pop("forward", None)  # A hook that was removed leaves the old one here.
        return module

    def _start(self, dtype: torch.dtype, quantize_tokens: bool) -> None:
        self.layouts, self.quantize_tokens, self.token_dtype = {}, quantize_tokens, dtype

    def _apply(self, fn: Callable[[Tensor], Tensor], recurse: bool = True) -> Any:
        """`token_dtype` follows `to` and `half`, as the type of a plain weight would. `type` casts
        even bytes, but to a type that holds them all."""
        self.token_dtype = fn(torch.empty(0, dtype=self.token_dtype, device="cpu")).dtype
        before = self.weights()
        super()._apply(fn, recurse)  # type: ignore[no-untyped-call]
        for name, weight in self.weights().items():
            if weight.blob is not before[name].blob:
                self._hold(name, Weight(weight.layout, settled(weight.blob.to(torch.uint8))))
        return self

    @property
    def launch_flags(self) -> int:
        return native.AWAIT_LOOKUP | (native.QUANTIZE if self.quantize_tokens else 0)

    def weights(self) -> dict[str, Weight]:
        return {name: self._weight(name) for name in self.layouts}

    def _weight(self, name: str) -> Weight:
        return Weight(self.layouts[name], self._buffers[name + "_blob"])  # type: ignore[arg-type]

    def _hold(self, name: str, weight: Weight) -> None:
        self.layouts = {**self.layouts, name: weight.layout}
        self.register_buffer(name + "_blob", weight.blob, persistent=False)

    def _operand(self, tensor: Any) -> Any:
        """Tokens or a bias, in the type that the plain module would work in. None stays None."""
        if tensor is None:
            return None
        device_type = "cuda" if tensor.is_cuda else "cpu"
        if torch.is_autocast_enabled(device_type):
            return tensor.to(torch.get_autocast_dtype(device_type))
        # T5 widens the tokens of an f32 layer only if its weight is a tensor, and f16 overflows.
        return tensor.float() if self.token_dtype == torch.float32 else tensor

    def extra_repr(self) -> str:
        held = (f"{name}={w.format} {list(w.shape)}" for name, w in self.weights().items())
        return f"{', '.join(held)}, quantize_tokens={self.quantize_tokens}"

    def _save_to_state_dict(self, destination: Any, prefix: str, keep_vars: bool) -> None:
        for name, weight in self.weights().items():
            for part, tensor in weight.tensors().items():
                destination[f"{prefix}{name}.{part}"] = tensor
        # A loader that knows only plain weights fails on this one byte. If the key were missing,
        # transformers would fill the weight with random numbers.
        for name in self.replaced:
            destination[prefix + name] = torch.zeros(1, 1, dtype=torch.uint8, device="cpu")
        super()._save_to_state_dict(destination, prefix, keep_vars)

    def _load_from_state_dict(
        self,
        state_dict: dict[str, Any],
        prefix: str,
        local_metadata: dict[str, Any],
        strict: bool,
        missing_keys: list[str],
        unexpected_keys: list[str],
        error_msgs: list[str],
    ) -> None:
        rest = dict(state_dict)
        for name in self.replaced:
            rest.pop(prefix + name, None)
        for name, old in self.weights().items():
            start = f"{prefix}{name}."
            given = {
                key[len(start) :]: rest.pop(key) for key in state_dict if key.startswith(start)
            }
            needed = meta_weight(old.layout).tensors().keys() - {"group_index"}
            if missing := sorted(needed - given.keys()):
                missing_keys += [start + part for part in missing]
                continue
            keeps_device = not local_metadata.get("assign_to_params_buffers")
            try:
                new = Weight.from_tensors(given)
                if (new.format, new.shape) != (old.format, old.shape):
                    raise ValueError(f"it holds {new}, but the model has {old}")
                self._hold(name, new.to(old.device) if keeps_device else new)
            except (TypeError, ValueError) as error:
                error_msgs.append(f"{prefix}{name}: {error}")
        super()._load_from_state_dict(
            rest, prefix, local_metadata, strict, missing_keys, unexpected_keys, error_msgs
        )

    def __getstate__(self) -> dict[str, Any]:
        state: dict[str, Any] = super().__getstate__()  # type: ignore[no-untyped-call]
        blobs = {name + "_blob" for name in state.pop("layouts")}
        buffers = {name: each for name, each in self._buffers.items() if name not in blobs}
        return state | {"_buffers": buffers, "weights": self.weights()}

    def __setstate__(self, state: dict[str, Any]) -> None:
        weights = state.pop("weights")
        super().__setstate__(state | {"layouts": {}})  # type: ignore[no-untyped-call]
        for name, weight in weights.items():
            self._hold(name, weight)


class QuantizedLinear(QuantizedModule):
    """A linear layer whose weight is a `Weight`. Only its bias is a parameter.

    `quantize_tokens` is `linear`'s `quantize`. f32 tokens are taken, but have no tuned kernel.
    `warmup` expects tokens of the bias's type, or else bf16, until the layer is cast.
    """

    replaced = ("weight",)
    bias: nn.Parameter | None

    def __init__(
        self, weight: Weight, bias: Tensor | None = None, quantize_tokens: bool = False
    ) -> None:
        super().__init__()
        self._start(torch.bfloat16 if bias is None else bias.dtype, quantize_tokens)
        self._hold_matrix(weight)
        wrapped = bias if bias is None or isinstance(bias, nn.Parameter) else nn.Parameter(bias)
        self.register_parameter("bias", wrapped)

    @classmethod
    def take_over(cls, layer: nn.Module, weight: Weight, quantize_tokens: bool) -> None:
        """Turns an nn.Linear or a Conv1D into one of these."""
        cls._take_over(layer, quantize_tokens)._hold_matrix(weight)

    def _hold_matrix(self, weight: Weight) -> None:
        if not isinstance(weight, Weight) or len(weight.shape) != 2:
            raise TypeError("weight must be a Weight of the shape [N, K]")
        self._hold("weight", weight)
        self.out_features, self.in_features = weight.shape

    @property
    def weight(self) -> Weight:
        """It has a `dtype`, as models cast their tokens to that of a layer's weight."""
        weight = self._weight("weight")
        weight.dtype = self.token_dtype  # type: ignore[attr-defined]
        return weight

    def forward(self, input: Tensor) -> Tensor:
        if is_dynamo_compiling():
            ask_for_fusion()
        x, bias = self._operand(input), self._operand(self._parameters["bias"])
        return weight_linear(x, self._weight("weight"), bias, self.launch_flags)


class QuantizedExperts(QuantizedModule):
    """What transformers' experts become: the stacks "gate", "up" and "down", and the biases that
    the module had."""

    replaced = ("gate_up_proj", "down_proj")
    activation: str

    @classmethod
    def take_over(
        cls, module: nn.Module, stacks: dict[str, Weight], activation: str, quantize_tokens: bool
    ) -> None:
        experts = cls._take_over(module, quantize_tokens)
        experts.activation = activation
        for name in ("gate", "up", "down"):
            experts._hold(name, stacks[name])

    def forward(self, hidden_states: Tensor, top_k_index: Tensor, top_k_weights: Tensor) -> Tensor:
        x = self._operand(hidden_states)
        biases: tuple[Tensor | None, ...] = (None, None, None)
        if self.has_bias:
            both = self._operand(self.gate_up_proj_bias)
            biases = (*split_gate_up(self, both), self._operand(self.down_proj_bias))
        stacks = self._weight("gate"), self._weight("up"), self._weight("down")
        shares = top_k_weights if top_k_weights.dtype == x.dtype else top_k_weights.float()
        call = (native.EXPERTS, self.launch_flags, self.activation)
        (y,) = run_layer(*call, x, stacks, biases, ids=top_k_index, shares=shares)
        return y.to(hidden_states.dtype)


def split_gate_up(experts: nn.Module, both: Tensor) -> tuple[Tensor, Tensor]:
    """The gate's and up's halves of a tensor [E, 2I, ...]. gpt-oss interleaves them."""
    if not experts.is_concatenated:
        return both[:, 0::2], both[:, 1::2]
    width = both.shape[1] // 2
    return both[:, :width], both[:, width:]
