"""Tuned matrix kernels for PyTorch. `tune` and `lookup` also work where there is no torch."""

from importlib.util import find_spec as _find_spec
from typing import TYPE_CHECKING

from ._native import Error, MissError
from ._native import version as _version
from ._scripting import lookup, tune
from ._session import configure, freeze, stats, wait

__version__ = _version()
__all__ = ["Error", "MissError", "configure", "freeze", "lookup", "stats", "tune", "wait"]

_NEED_TORCH = (
    "Kernel",
    "QuantizedLinear",
    "Weight",
    "dequantize_mx",
    "experts",
    "explain",
    "fp8_dtype",
    "fp8_grouped_dynamic",
    "fp8_grouped_stacked",
    "fp8_rowwise",
    "from_pretrained",
    "gated",
    "grouped_dynamic",
    "grouped_stacked",
    "index_shuffle",
    "linear",
    "linears",
    "matmul",
    "mx_gemm",
    "patch",
    "quantize_fp8_rowwise",
    "quantize_mx",
    "shapes",
    "sum",
    "unpatch",
    "warmup",
)

if TYPE_CHECKING or _find_spec("torch") is not None:
    from . import _flops as _flops
    from ._formats import dequantize_mx as dequantize_mx
    from ._formats import fp8_dtype as fp8_dtype
    from ._formats import quantize_fp8_rowwise as quantize_fp8_rowwise
    from ._formats import quantize_mx as quantize_mx
    from ._fp8 import fp8_rowwise as fp8_rowwise
    from ._fused import experts as experts
    from ._fused import gated as gated
    from ._fused import linear as linear
    from ._fused import linears as linears
    from ._gemm import matmul as matmul
    from ._grouped import fp8_grouped_dynamic as fp8_grouped_dynamic
    from ._grouped import fp8_grouped_stacked as fp8_grouped_stacked
    from ._grouped import grouped_dynamic as grouped_dynamic
    from ._grouped import grouped_stacked as grouped_stacked
    from ._kernel import Kernel as Kernel
    from ._layers import patch as patch
    from ._layers import unpatch as unpatch
    from ._mx import mx_gemm as mx_gemm
    from ._pretrained import from_pretrained as from_pretrained
    from ._quantized import QuantizedLinear as QuantizedLinear
    from ._shuffle import index_shuffle as index_shuffle
    from ._sum import sum as sum
    from ._survey import explain as explain
    from ._survey import shapes as shapes
    from ._survey import warmup as warmup
    from ._weight import Weight as Weight

    __all__.extend(_NEED_TORCH)
else:

    def __getattr__(name: str) -> object:
        reason = (
            "needs PyTorch, which is not installed" if name in _NEED_TORCH else "does not exist"
        )
        raise AttributeError(f"gemmtune.{name} {reason}")
