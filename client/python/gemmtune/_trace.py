"""What a profiler's trace must have for `gemmtune shapes` to read a call with a Weight."""

import contextlib
from typing import Any

import torch
from torch import Tensor
from torch.autograd import profiler

from . import _native as native
from ._packing import FORMATS, INT4_FORMATS, WHOLE_ROW, parse_layout


def traced(x: Tensor, layout_text: str, has_bias: bool, flags: int) -> Any:
    """A context for the call. A trace keeps an event's numbers, but not the text of a layout.
    AddQuantized in client/workloads/trace_own.cc reads them."""
    if not profiler._is_profiler_enabled:
        return contextlib.nullcontext()
    layout = parse_layout(layout_text)
    *stack, n, k = layout.shape
    group = k if layout.group == WHOLE_ROW else layout.group
    numbers = [n, stack[0] if stack else 0, FORMATS.index(layout.format) + 1]
    numbers += [group if layout.format in INT4_FORMATS else 0, layout.scale_dtype == torch.float16]
    numbers += [layout.act_order, bool(flags & native.QUANTIZE), has_bias]
    return torch._C._profiler._RecordFunctionFast("gemmtune::quantized", [x, *map(int, numbers)])
