"""For each operation: random operands, gemmtune's call on them, and the call to beat."""

from collections.abc import Callable
from functools import partial
from typing import Any

import gemmtune
import layer_cases
import rivals
import timing
import torch
from contest import FP8, TYPES, WEIGHT_COLUMNS, Contest, compiled, is_quantized, packed_weight
from suites import Problem
from torch import Tensor
from torch.nn import functional

FUSIONS = {"norm", "activation", "residual"}


def quantized(*shape: int) -> tuple[Tensor, Tensor]:
    """An E4M3 tensor, and a scale for each of its rows."""
    values = torch.randn(shape, dtype=torch.bfloat16).to(FP8)
    return values, torch.empty(shape[:-1]).uniform_(0.5, 1.5)


def routed(rows: int, groups: int) -> Tensor:
    """Row counts as a router gives them: uneven, and zero for one expert."""
    shares = torch.empty(groups).uniform_(0.2, 1.2)
    shares[groups // 2] = 0 if groups > 1 else 1
    return shares.multinomial(rows, replacement=True).bincount(minlength=groups)


def quantized_linear(m: int, n: int, k: int, row: Problem) -> Contest:
    """Beside the rivals runs a 16-bit product with weights that were dequantized beforehand."""
    if "batch" in row or (row.get("layout") or "nt") != "nt":
        raise ValueError(f"a Weight has no batch or other layout, as {row['shape']} asks for")
    w, values = packed_weight(row, n, k)
    x, quantize = tokens_for(row, m, k, values.dtype), row.get("quantize") == "1"
    bias = torch.randn(n, dtype=x.dtype) * k**0.5 if row.get("bias") == "1" else None
    ours = partial(gemmtune.linear, x, w, bias, quantize=quantize)
    theirs = partial(functional.linear, x, values, bias)
    layer = partial(compiled(layer_cases.torch_linear), x, values, bias, None)
    others = rivals.in_eight_bits(row, layer, [w])
    if bias is None:
        others |= rivals.of_linear(row, x, w)
    return Contest(ours, theirs, x.nbytes + w.nbytes, rivals=others)


def tokens_for(row: Problem, m: int, k: int, dtype: torch.dtype) -> Tensor:
    """Tokens that may be quantized are random values that the weights' type holds exactly, so the
    sides must agree as closely as ever."""
    x = torch.randn(m, k, dtype=dtype)
    if row.get("quantize") != "1":
        return x
    eight_bits, largest = (torch.int8, 127) if row["weights"] == "int8" else (FP8, 448)
    x = (x * (largest / 4)).clamp(-largest, largest)
    x[:, ::128] = largest
    return x.to(eight_bits).to(dtype) / 128


def gemm(m: int, n: int, k: int, row: Problem) -> Contest:
    if row.keys() & FUSIONS:
        return layer_cases.linear(m, n, k, row)
    if is_quantized(row):
        return quantized_linear(m, n, k, row)
    dtype, layout = TYPES[row.get("dtype") or "bf16"], row.get("layout") or "nt"
    batch = [int(row["batch"])] if "batch" in row else []

    def operand(rows: int, columns: int, transposed: bool) -> Tensor:
        if transposed:
            return torch.randn(*batch, columns, rows, dtype=dtype).mT
        return torch.randn(*batch, rows, columns, dtype=dtype)

    a, b = operand(m, k, layout[0] == "t"), operand(k, n, layout[1] == "t")
    size = a.nbytes + b.nbytes
    if layout != "nt" or batch:
        if "bias" in row or "constant_weights" in row:
            raise ValueError(f"matmul has no bias or constant weights, as {row['shape']} asks for")
        return Contest(partial(gemmtune.matmul, a, b), partial(torch.matmul, a, b), size)
    # A bias much smaller than the sums could go missing unseen.
    bias = torch.randn(n, dtype=dtype) * k**0.5 if row.get("bias") == "1" else None
    constant = row.get("constant_weights") == "1"
    ours = partial(gemmtune.linear, a, b.T, bias, constant_weights=constant)
    return Contest(ours, partial(functional.linear, a, b.T, bias), size)


def rowwise(m: int, n: int, k: int, row: Problem) -> Contest:
    (x, x_scale), (w, w_scale) = quantized(m, k), quantized(n, k)
    precise = row.get("precise") == "1"
    theirs = partial(torch._scaled_mm, x, w.T, x_scale.view(m, 1), w_scale.view(1, n))
    return Contest(
        partial(gemmtune.fp8_rowwise, x, w, x_scale, w_scale, precise=precise),
        partial(theirs, out_dtype=torch.bfloat16, use_fast_accum=not precise),
        x.nbytes + w.nbytes,
    )


grouped_mm = partial(torch._scaled_grouped_mm, out_dtype=torch.bfloat16, use_fast_accum=True)


def stacked(m: int, n: int, k: int, row: Problem) -> Contest:
    groups = int(row["groups"])
    (x, x_scale), (w, w_scale), counts = quantized(m, k), quantized(groups, n, k), routed(m, groups)
    return Contest(
        partial(gemmtune.fp8_grouped_stacked, x, w, x_scale, w_scale, counts),
        partial(grouped_mm, x, w.mT, x_scale, w_scale, counts.cumsum(0, dtype=torch.int32)),
        x.nbytes + w.nbytes,
    )


def stacked_halves(m: int, n: int, k: int, row: Problem) -> Contest:
    groups, dtype = int(row["groups"]), TYPES[row.get("dtype") or "bf16"]
    if is_quantized(row):
        w, values = packed_weight(row, groups, n, k)
    else:
        w = values = torch.randn(groups, n, k, dtype=dtype)
    x, counts = tokens_for(row, m, k, dtype), routed(m, groups)
    return Contest(
        partial(gemmtune.grouped_stacked, x, w, counts, quantize=row.get("quantize") == "1"),
        partial(torch._grouped_mm, x, values.mT, counts.cumsum(0, dtype=torch.int32)),
        x.nbytes + w.nbytes,
    )


def dynamic(m: int, n: int, k: int, row: Problem) -> Contest:
    """Groups are half full. PyTorch takes no counts for them, and so computes every row.

    With `no_zero_output`, the call to beat is gemmtune's own with zeroing.
    """
    groups = int(row["groups"])
    (x, x_scale), (w, w_scale) = quantized(groups, m, k), quantized(groups, n, k)
    counts = routed(groups * m // 2, groups).clamp(max=m)
    ours = partial(gemmtune.fp8_grouped_dynamic, x, w, x_scale, w_scale, counts)
    theirs = partial(grouped_mm, x, w.mT, x_scale, w_scale)
    if row.get("no_zero_output") == "1":
        ours, theirs = partial(ours, zero_output=False), ours
    valid = torch.arange(m) < counts.unsqueeze(1)
    return Contest(ours, theirs, x.nbytes + w.nbytes, lambda result: result[valid])


def microscaled(m: int, n: int, k: int, row: Problem) -> Contest:
    """The call to beat is a bf16 product of operands that were expanded beforehand."""
    dtype = row.get("dtype") or "mxfp4"

    def operand(rows: int) -> tuple[Tensor, Tensor, Tensor]:
        packed, scale = gemmtune.quantize_mx(torch.randn(rows, k), dtype)
        return packed, scale, gemmtune.dequantize_mx(packed, scale, dtype).bfloat16()

    (a, a_scale, a_values), (b, b_scale, b_values) = operand(m), operand(n)
    given, scale = (a_values, None) if row.get("weight_only") == "1" else (a, a_scale)
    return Contest(
        partial(gemmtune.mx_gemm, given, b, scale, b_scale, dtype, torch.bfloat16),
        partial(functional.linear, a_values, b_values),
        given.nbytes + b.nbytes,
    )


def shuffle(tokens: int, experts: int, row: Problem) -> Contest:
    """A token's scores all differ, as `topk` breaks ties in no fixed way."""
    top_k, dtype = int(row.get("top_k") or 1), TYPES[row.get("dtype") or "bf16"]
    ranks = torch.rand(tokens, experts).argsort(1)
    one_in_bf16 = 0x3F80
    scores = (ranks + one_in_bf16).short().view(torch.bfloat16).to(dtype)
    ones = torch.ones(tokens * top_k, dtype=torch.int32)

    def theirs() -> tuple[Tensor, Tensor, Tensor]:
        picked, places = scores.topk(top_k).indices.flatten().sort(stable=True)
        counts = ones.new_zeros(experts).scatter_add_(0, picked, ones)
        return counts, picked, places // top_k

    def counted(result: tuple[Tensor, Tensor, Tensor]) -> Tensor:
        return torch.cat([result[0][:experts], *result[1:]])

    return Contest(partial(gemmtune.index_shuffle, scores, top_k), theirs, scores.nbytes, counted)


def reduction(*shape: int, row: Problem) -> Contest:
    x = torch.randn(shape, dtype=TYPES[row.get("dtype") or "f32"])
    dims = [int(dim) for dim in (row.get("dims") or "").replace(",", " ").split()] or None
    return Contest(partial(gemmtune.sum, x, dims), partial(x.sum, dims), x.nbytes)


OPERATIONS: dict[str, tuple[Callable[..., Contest], set[str]]] = {
    "gemm": (
        gemm,
        {"dtype", "layout", "batch", "bias", "constant_weights", *WEIGHT_COLUMNS, *FUSIONS},
    ),
    "linears": (layer_cases.linears, {"dtype", "widths", "bias", "norm", *WEIGHT_COLUMNS}),
    "gated": (layer_cases.gated, {"dtype", "activation", "norm", *WEIGHT_COLUMNS}),
    "experts": (layer_cases.experts, {"dtype", "groups", "top_k", *WEIGHT_COLUMNS}),
    "fp8_rowwise": (rowwise, {"precise"}),
    "grouped_stacked": (stacked_halves, {"groups", "dtype", *WEIGHT_COLUMNS}),
    "fp8_grouped_stacked": (stacked, {"groups"}),
    "fp8_grouped_dynamic": (dynamic, {"groups", "no_zero_output"}),
    "mx_gemm": (microscaled, {"dtype", "weight_only"}),
    "index_shuffle": (shuffle, {"dtype", "top_k"}),
    "sum": (reduction, {"dtype", "dims"}),
}
OPERATIONS["linear"] = OPERATIONS["gemm"]


def tune(row: Problem, exhaustive: bool = False) -> dict[str, Any]:
    """gemmtune.tune, of the problem that the row's contest calls."""
    fields = {"out_dtype": "bf16", **row} if row.get("op") == "mx_gemm" else row
    if is_quantized(row):  # A Weight is always constant.
        fields = {**fields, "constant_weights": "1"}
    device = None if timing.on_gpu() else "cpu"
    return gemmtune.tune(**fields, device=device, exhaustive=exhaustive)


def kernel_of(trial: dict[str, Any]) -> str:
    parameters = (f"{name}={value}" for name, value in sorted(trial["config"].items()))
    return " ".join([trial["family"], *parameters])


def copies_of(row: Problem) -> list[Contest]:
    """A contest for each call of a timing.Side."""
    make, columns = OPERATIONS[row.get("op") or "gemm"]
    if unknown := row.keys() - columns - {"op", "shape"}:
        raise ValueError(f"the benchmark has no {', '.join(sorted(unknown))} for {row['shape']}")
    extents = [int(extent) for extent in row["shape"].split("x")]
    torch.manual_seed(0)  # An expert's rows must not depend on the problems that came before.
    return timing.copies(lambda: make(*extents, row=row), lambda contest: contest.input_bytes)
