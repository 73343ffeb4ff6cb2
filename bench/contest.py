"""Two calls to time against each other, and the weights that they share."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import gemmtune
import timing
import torch
from suites import Problem
from torch import Tensor

TYPES = {"bf16": torch.bfloat16, "f16": torch.float16, "f32": torch.float32}
FP8 = torch.float8_e4m3fn
WEIGHT_COLUMNS = {"weights", "group_size", "quantize"}


@dataclass
class Contest:
    ours: Callable[[], Any]
    theirs: Callable[[], Any]
    input_bytes: int
    # The part of a result on which the two must agree.
    counted: Callable[[Any], Tensor] = lambda result: result
    most_disagreement: float = timing.MOST_DISAGREEMENT


def packed_weight(row: Problem, *shape: int) -> tuple[gemmtune.Weight, Tensor]:
    """A Weight in the row's format, and its values in the tokens' type."""
    plain = torch.randn(shape, dtype=TYPES[row.get("dtype") or "bf16"])
    w = gemmtune.Weight.quantize(
        plain, row["weights"], group_size=int(row.get("group_size") or 128)
    )
    return w, w.dequantize().to(plain.dtype)


def is_quantized(row: Problem) -> bool:
    return (row.get("weights") or "bf16") not in TYPES
