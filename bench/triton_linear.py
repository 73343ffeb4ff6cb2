"""An ordinary autotuned Triton kernel for `x @ w.T`, for autotuners.py to compare with."""

# mypy: disable-error-code="import-untyped, untyped-decorator, no-untyped-def"

import itertools

import torch
import triton
import triton.language as tl
from torch import Tensor

# Rows, columns and warps.
TILES = [
    (16, 32, 4),
    (16, 64, 4),
    (16, 128, 4),
    (64, 32, 4),
    (64, 64, 4),
    (64, 128, 4),
    (128, 64, 4),
    (128, 128, 8),
    (128, 256, 8),
]
CONFIGS = [
    triton.Config({"ROWS": rows, "COLUMNS": columns, "DEPTH": depth}, warps, stages)
    for (rows, columns, warps), depth, stages in itertools.product(TILES, (64, 128), (3, 4))
]


@triton.autotune(CONFIGS, key=["m", "n", "k"])
@triton.heuristics({"WHOLE_STEPS": lambda given: given["k"] % given["DEPTH"] == 0})
@triton.jit
def multiply(
    x,
    w,
    out,
    m,
    n,
    k,
    ROWS: tl.constexpr,
    COLUMNS: tl.constexpr,
    DEPTH: tl.constexpr,
    WHOLE_STEPS: tl.constexpr,
):
    # Blocks go down bands of eight tiles, so that those that run together share operands in L2.
    in_band = 8 * tl.cdiv(n, COLUMNS)
    top, place = tl.program_id(0) // in_band * 8, tl.program_id(0) % in_band
    height = tl.minimum(tl.cdiv(m, ROWS) - top, 8)
    rows = (top + place % height) * ROWS + tl.arange(0, ROWS)
    columns = place // height * COLUMNS + tl.arange(0, COLUMNS)

    depths = tl.arange(0, DEPTH)
    x_tile = x + (rows % m)[:, None] * k + depths[None, :]
    w_tile = w + (columns % n)[None, :] * k + depths[:, None]
    sums = tl.zeros((ROWS, COLUMNS), tl.float32)
    for done in range(0, k, DEPTH):
        if WHOLE_STEPS:
            left, right = tl.load(x_tile), tl.load(w_tile)
        else:
            left = tl.load(x_tile, depths[None, :] < k - done, 0.0)
            right = tl.load(w_tile, depths[:, None] < k - done, 0.0)
        sums = tl.dot(left, right, sums)
        x_tile += DEPTH
        w_tile += DEPTH
    inside = (rows < m)[:, None] & (columns < n)[None, :]
    tl.store(out + rows[:, None] * n + columns[None, :], sums.to(out.dtype.element_ty), inside)


def linear(x: Tensor, w: Tensor) -> Tensor:
    """Both are contiguous matrices."""
    (m, k), n = x.shape, w.shape[0]
    out = torch.empty(m, n, dtype=x.dtype, device=x.device)

    def grid(config: dict[str, int]) -> tuple[int]:
        return (triton.cdiv(m, config["ROWS"]) * triton.cdiv(n, config["COLUMNS"]),)

    multiply[grid](x, w, out, m, n, k)
    return out
