"""A patched layer's forward: the choice, call by call, between a tuned kernel and PyTorch.

The forward is an attribute of the instance, so the layer keeps its class. PyTorch's quantizers and
fusers, among others, look a layer up by its exact type.
"""

import sys
import types
import weakref
from typing import Any

import torch
from torch import Tensor, nn
from torch.compiler import is_dynamo_compiling
from torch.nn import functional

from . import _native as native
from . import _session as session
from ._checked_call import CheckedCall, can_repeat
from ._gemm import GEMM_DTYPES, linear_operator, linear_without_gradient, run_linear
from ._launch import (
    align,
    ask_for_fusion,
    is_exporting,
    is_transformed,
    needs_operator,
    runs_while_tracing,
)

# On a weight of fewer elements, the call costs more than a tuned kernel can save.
SMALLEST_WEIGHT = 2048

GRADIENT = "a gradient is needed"
TINY = f"its weight has fewer than {SMALLEST_WEIGHT} elements"
TF32 = "TF32 or bf16 arithmetic is switched on for f32"
ODD_WEIGHT = "its weight or bias is computed, sparse or a tensor subclass, or has an unusual shape"
ODD_DTYPE = "its weight is not bf16, f16 or f32"
ODD_DEVICE = "its weight is not on cpu or cuda"
ODD_INPUT = "the input is sparse, nested or a tensor subclass, or does not fit the weight"
TRANSFORMED = "torch.func or forward-mode autograd is at work"
LIBRARY = "the vendor's library won, and PyTorch starts it sooner"
OWN_FORWARD = "it has a forward of its own"

_is_grad_enabled = torch.is_grad_enabled
_is_autocast_enabled = torch.is_autocast_enabled
_Linear = nn.Linear


def _needs_gradient(x: Any, weight: Tensor | None, bias: Tensor | None) -> bool:
    return (
        (weight is not None and weight.requires_grad)
        or getattr(x, "requires_grad", False)
        or (bias is not None and bias.requires_grad)
    )


class Route:
    """Holds its layer weakly, so that a model's memory is freed as soon as the model is dropped."""

    def __init__(self, layer: nn.Module, flags: int, transposed: bool) -> None:
        self.layer = weakref.ref(layer)
        self.flags = flags
        self.transposed = transposed  # The weight is [K, N].
        self.last_reason: str | None = None  # Why the last eager call was left to PyTorch.
        self.checked: CheckedCall | None = None
        self._last_elements = 0  # The last input that was checked had this many.

    def forward(self, input: Any = None, *, x: Any = None) -> Any:
        """nn.Linear names its argument `input`, and Conv1D `x`."""
        layer, x = self.layer(), x if input is None else input
        if layer is None:
            raise ReferenceError("keep the patched layer for as long as you call its forward")
        parameters = layer._parameters
        weight, bias = parameters.get("weight"), parameters.get("bias")
        # An eager model waits for the host, so the calls that PyTorch gets most often come first.
        if is_dynamo_compiling():
            reason = self._reason_in_graph(layer, x, weight, bias)
        else:
            checked = self.checked  # Another thread may replace it during the launch.
            if (
                checked
                and checked.library_calls > 0
                and type(x) is Tensor
                and x.numel() == self._last_elements
            ):
                checked.library_calls -= 1
                reason = LIBRARY
            elif _is_grad_enabled() and _needs_gradient(x, weight, bias):
                reason = GRADIENT
            elif checked and (out := checked.repeat(layer, x, weight, bias)) is not None:
                self.last_reason = LIBRARY if checked.library_calls > 0 else None
                return out
            else:
                reason = self._eager_reason(layer, x, weight, bias)
            self.last_reason = reason
            session.left_to_pytorch += reason is not None
        if reason is None:
            return self._run(x, weight, bias)
        if type(layer) is _Linear and weight is not None and "bias" in parameters:
            return functional.linear(x, weight, bias)  # This saves two of Module's slow lookups.
        return type(layer).forward(layer, x)

    def _reason_in_graph(self, layer: nn.Module, x: Any, weight: Any, bias: Any) -> str | None:
        if _is_grad_enabled() and _needs_gradient(x, weight, bias):
            return GRADIENT
        reason = self._reason(layer, x, weight, bias)
        if reason is None:
            ask_for_fusion()
        return reason

    def _eager_reason(self, layer: nn.Module, x: Any, weight: Any, bias: Any) -> str | None:
        reason = self._reason(layer, x, weight, bias)
        if reason is None:
            # A model whose token count changes with each step would only pay for a CheckedCall.
            repeats = x.numel() == self._last_elements and can_repeat(x, weight, bias)
            self.checked = (
                CheckedCall(layer, x, weight, bias, self._eager_flags(x), self.transposed)
                if repeats
                else None
            )
            self._last_elements = x.numel()
        return reason

    def _eager_flags(self, x: Tensor) -> int:
        return self.flags | native.HOST_BOUND if x.is_cuda else self.flags

    def _reason(self, layer: nn.Module, x: Any, weight: Any, bias: Tensor | None) -> str | None:
        if type(x) is not Tensor:
            return ODD_INPUT
        if is_transformed():
            return TRANSFORMED
        device_type = "cuda" if x.is_cuda else "cpu"
        if reason := reason_of_layer(layer, self.transposed, device_type):
            return reason
        if not (weight.is_cuda or weight.is_cpu):
            return ODD_DEVICE
        if _is_autocast_enabled(device_type):
            fits = x.dtype in GEMM_DTYPES
        else:
            fits = x.dtype == weight.dtype and (bias is None or bias.dtype == x.dtype)
        fits = fits and x.layout is torch.strided and not x.is_nested and x.device == weight.device
        k = weight.shape[0 if self.transposed else 1]
        return None if fits and x.dim() > 0 and x.shape[-1] == k else ODD_INPUT

    def _run(self, x: Tensor, weight: Any, bias: Tensor | None) -> Tensor:
        device_type = "cuda" if x.is_cuda else "cpu"
        if device_type == "cpu" and not needs_operator():
            align(weight, bias)
        if _is_autocast_enabled(device_type):
            dtype = torch.get_autocast_dtype(device_type)
            x, weight = x.to(dtype), _cast_parameter(weight, dtype)
            bias = None if bias is None else _cast_parameter(bias, dtype)
        if self.transposed:
            weight = weight.t()
        if not x.is_contiguous():
            x = _evenly_spaced(x)
        if not needs_operator(x, weight, bias):
            return run_linear(x, weight, bias, self._eager_flags(x))
        run = linear_operator if is_exporting() else linear_without_gradient
        return run(x, weight, bias, self.flags)

    def install(self, layer: nn.Module, slot: str) -> None:
        """A shallow copy or a replica would otherwise compute with the original's weights."""
        methods = {"__reduce_ex__": self._reduce_layer, _REPLICATE: self._replicate_layer}
        vars(layer).update({slot: self.forward, **methods})

    def remove(self, layer: nn.Module) -> None:
        attributes = vars(layer)
        for name in self._names_in(attributes):
            if name == WRAPPED_BY_ACCELERATE:
                attributes[name] = types.MethodType(type(layer).forward, layer)
            else:
                del attributes[name]

    def _names_in(self, attributes: dict[str, Any]) -> list[str]:
        return [name for name, value in attributes.items() if _route_of_method(value) is self]

    def _reduce_layer(self, protocol: int) -> tuple[Any, ...]:
        layer: Any = self.layer()
        state = layer.__getstate__()
        for name in self._names_in(state):
            del state[name]
        slot = _forward_slot(layer)
        return _new_layer, (type(layer), slot, self.flags, self.transposed, type(self)), state

    def _replicate_layer(self) -> nn.Module:
        layer: Any = self.layer()
        replica: nn.Module = getattr(type(layer), _REPLICATE)(layer)
        self.remove(replica)
        return replica

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.layer(), self.flags, self.transposed)


_REPLICATE = "_replicate_for_data_parallel"
WRAPPED_BY_ACCELERATE = "_old_forward"  # Its hooks keep a layer's arithmetic here.


def _new_layer(
    kind: type[nn.Module], slot: str, flags: int, transposed: bool, route: type[Route]
) -> nn.Module:
    layer = kind.__new__(kind)
    route(layer, flags, transposed).install(layer, slot)
    return layer


def _route_of_method(method: object) -> Route | None:
    owner = getattr(method, "__self__", None) if isinstance(method, types.MethodType) else None
    return owner if isinstance(owner, Route) else None


def _forward_slot(layer: nn.Module) -> str:
    """The attribute that holds the layer's arithmetic. accelerate's hooks take over `forward`."""
    return WRAPPED_BY_ACCELERATE if WRAPPED_BY_ACCELERATE in vars(layer) else "forward"


def route_of(layer: nn.Module) -> Route | None:
    return _route_of_method(vars(layer).get(_forward_slot(layer)))


def add_route(layer: nn.Module, flags: int, kind: type[Route] = Route) -> None:
    if route := route_of(layer):
        route.flags, route.checked = flags, None
    else:
        kind(layer, flags, is_conv1d(layer)).install(layer, _forward_slot(layer))


def _conv1d() -> Any:
    """transformers' Conv1D, a linear layer whose weight is [K, N], or None if nothing uses it."""
    return getattr(sys.modules.get("transformers.pytorch_utils"), "Conv1D", None)


def is_conv1d(layer: nn.Module) -> bool:
    return (conv1d := _conv1d()) is not None and isinstance(layer, conv1d)


def is_linear(layer: nn.Module) -> bool:
    return isinstance(layer, nn.Linear) or is_conv1d(layer)


def can_route(layer: nn.Module) -> bool:
    """Whether it is a linear layer whose forward no subclass or attribute has replaced."""
    if not is_linear(layer):
        return False
    standard = (_conv1d() if is_conv1d(layer) else nn.Linear).forward
    return type(layer).forward is standard and not has_other_forward(layer, standard)


def has_other_forward(layer: nn.Module, standard: object) -> bool:
    """Whether the instance has a forward that is neither the `standard` function nor a route's."""
    own = vars(layer).get(_forward_slot(layer))
    return not (own is None or getattr(own, "__func__", None) is standard or route_of(layer))


def reason_of_layer(layer: nn.Module, transposed: bool, device_type: str) -> str | None:
    """Why PyTorch gets every call of this layer on such a device, under the present settings."""
    if not transposed and type(layer).forward is not nn.Linear.forward:
        return OWN_FORWARD
    parameters = layer._parameters
    weight = parameters.get("weight")
    if type(weight) is not nn.Parameter or "bias" not in parameters:
        return ODD_WEIGHT
    if weight.numel() < SMALLEST_WEIGHT:
        return TINY
    if weight.dim() != 2 or weight.layout is not torch.strided:
        return ODD_WEIGHT
    bias, n = parameters["bias"], weight.shape[1 if transposed else 0]
    if bias is not None and (type(bias) is not nn.Parameter or bias.shape != (n,)):
        return ODD_WEIGHT
    if weight.dtype not in GEMM_DTYPES:
        return ODD_DTYPE
    if weight.dtype is torch.float32 and not _is_autocast_enabled(device_type):
        return TF32 if _f32_is_rounded(device_type) else None
    return None


@runs_while_tracing
def _f32_is_rounded(device_type: str) -> bool:
    """Whether PyTorch may multiply f32 on tensor cores, which no exact kernel keeps up with."""
    backend: Any = torch.backends.cuda if device_type == "cuda" else torch.backends.mkldnn
    return backend.matmul.fp32_precision in ("tf32", "bf16")


class _SecondOperand(Tensor):
    """The result of any operator on this is the operator's second operand, as it arrived."""

    __torch_function__ = torch._C._disabled_torch_function_impl  # type: ignore[assignment]

    @classmethod
    def __torch_dispatch__(cls, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:  # type: ignore[override]
        return args[1]


_SECOND_OPERAND = torch.empty(0, dtype=torch.uint8, device="cpu").as_subclass(_SecondOperand)


def _cast_parameter(parameter: Tensor, dtype: torch.dtype) -> Tensor:
    """Autocast keeps its copy of a trainable f32 parameter until its region ends, but gives that
    copy only to operators. Casting at each call would cost more than the product."""
    if parameter.dtype is torch.float32 and parameter.requires_grad and not needs_operator():
        parameter = torch.mm(_SECOND_OPERAND, parameter)
    return parameter.to(dtype)


def _evenly_spaced(x: Tensor) -> Tensor:
    """x, copied unless its rows are contiguous and one stride walks them."""
    rows = x.reshape(-1, x.shape[-1])
    if rows.stride(1) != 1 or rows.stride(0) < x.shape[-1]:
        rows = rows.contiguous()
    return rows.view(x.shape)
