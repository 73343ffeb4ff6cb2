"""Knowing that no work in flight writes a weight, as `constant_weights` promises."""

from collections.abc import Sequence

import torch
from torch import Tensor

from . import _native as native

# A flag of this package's own: CONSTANT_WEIGHTS, for as long as the weight is known to be settled.
CONSTANT_IF_SETTLED = 1 << 30

_MARK = "_gemmtune_settled"


def _state(weight: Tensor) -> tuple[int, int]:
    """It changes when the weight is moved, or written in a way that PyTorch sees."""
    return weight.data_ptr(), 0 if weight.is_inference() else weight._version


def settle(weights: Sequence[Tensor]) -> None:
    """Waits for whatever writes these weights, and marks them."""
    on_gpus = [weight for weight in weights if weight.is_cuda]
    for device in {weight.device for weight in on_gpus}:
        torch.cuda.synchronize(device)
    for weight in on_gpus:
        setattr(weight, _MARK, _state(weight))


def resolve_flags(flags: int, weight: Tensor) -> int:
    """The launcher's flags for a call with this weight."""
    if not flags & CONSTANT_IF_SETTLED:
        return flags
    mark = getattr(weight, _MARK, None)
    settled = mark is not None and mark == _state(weight)
    return flags & ~CONSTANT_IF_SETTLED | (native.CONSTANT_WEIGHTS if settled else 0)
