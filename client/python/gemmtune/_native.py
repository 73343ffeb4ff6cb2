"""libgemmtune through ctypes. This file mirrors gemmtune/gemmtune.h."""

import ctypes
import struct
from pathlib import Path

OK, NO_PLAN, WORKSPACE_TOO_SMALL, MISS, INVALID_ARGUMENT, UNSUPPORTED, UNAVAILABLE, TIMED_OUT = (
    range(8)
)

ON_MISS = {"background": 0, "tune": 1, "fallback": 2, "error": 3}
NO_LIBRARY, NO_LIBRARY_FALLBACK = 1, 2

CPU, CUDA, HIP = 1, 2, 3
GEMM, FP8_ROWWISE, FP8_GROUPED_DYNAMIC, FP8_GROUPED_STACKED = 1, 2, 3, 4
MX_GEMM, INDEX_SHUFFLE, SUM, GROUPED_DYNAMIC, GROUPED_STACKED = range(5, 10)
LINEARS, GATED, EXPERTS = 10, 11, 12
BF16, F16, F32, E4M3, MXFP4, MXFP6_E2M3, MXFP6_E3M2 = range(1, 8)
NT, NN, TN, TT = 1, 2, 3, 4
BIAS, PRECISE, NO_ZERO_OUTPUT, CONSTANT_WEIGHTS = 1, 2, 4, 8
LATEST_PLAN_ONLY, COMPARED_ONLY, WEIGHT_ONLY, AWAIT_LOOKUP = 16, 32, 64, 128
QUANTIZE, ACT_ORDER, NORM, RESIDUAL, INT32_IDS, HALF_SHARES = (1 << bit for bit in range(8, 14))
JIT_ONLY = 1 << 14
HOST_BOUND = 1 << 15

BROADCAST = -1
MOST_RANK = 5
MOST_EXPERTS, MOST_TOP_K = 4096, 64
LARGEST_EXTENT = 1 << 30
WORKSPACE_ALIGNMENT = 256

# Structs on the path of a launch are packed as bytes, which is several times quicker than ctypes.
PROBLEM = struct.Struct("=I6iI4q10q4i5qQ4id13q")
FIELDS_BEFORE_WEIGHTS = 10  # Those of a problem from `top_k` to `dims`.
FIELDS_AFTER_STRIDES = 28  # These start with `top_k`.
OPERANDS = struct.Struct("=10Qq3Q")
LAYER_OPERANDS = struct.Struct("=10Q")  # For a layer, these follow: from `b2` to `shares`.


class Options(ctypes.Structure):
    _fields_ = (
        ("size", ctypes.c_uint64),
        ("db", ctypes.c_char_p),
        ("server", ctypes.c_char_p),
        ("snapshot", ctypes.c_char_p),
        ("on_miss", ctypes.c_int32),
        ("flags", ctypes.c_uint32),
        ("tuning_memory_bytes", ctypes.c_int64),
        ("refresh_seconds", ctypes.c_double),
        ("log", ctypes.c_void_p),
        ("log_context", ctypes.c_void_p),
        ("token_file", ctypes.c_char_p),
        ("tls_ca", ctypes.c_char_p),
        ("tls_cert", ctypes.c_char_p),
        ("tls_key", ctypes.c_char_p),
        ("kernel", ctypes.c_char_p),
    )


class Stats(ctypes.Structure):
    _fields_ = (
        ("size", ctypes.c_uint64),
        ("jit", ctypes.c_int64),
        ("library", ctypes.c_int64),
        ("fallback", ctypes.c_int64),
    )


class Error(RuntimeError):
    """gemmtune could not do what was asked."""


class MissError(Error):
    """A call has no winner, and `on_miss` is "error"."""


def _load() -> ctypes.CDLL:
    """A wheel has lib/ inside the package; a build or an install has it beside python/."""
    package = Path(__file__).absolute().parent
    for prefix in (package, package.parent.parent):
        if (path := prefix / "lib" / "libgemmtune.so.0").exists():
            return ctypes.CDLL(str(path))
    raise ImportError(
        f"libgemmtune.so.0 is neither in {package / 'lib'} nor in {path.parent}; "
        "install the wheel, or put the python directory of a build or a bundle on PYTHONPATH"
    )


# No function has argtypes, which would double the cost of a call. Pass ctypes objects and bytes.
library = _load()
library.gemmtune_last_error.restype = ctypes.c_char_p
library.gemmtune_version.restype = ctypes.c_char_p


def version() -> str:
    return str(library.gemmtune_version().decode())


def check(status: int) -> None:
    if status != OK:
        kind = {INVALID_ARGUMENT: ValueError, MISS: MissError}.get(status, Error)
        raise kind(library.gemmtune_last_error().decode(errors="replace"))


def c_text(name: str, text: bytes) -> bytes:
    if b"\0" in text:
        raise ValueError(f"{name} holds a null character")
    return text
