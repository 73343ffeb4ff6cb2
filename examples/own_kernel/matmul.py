"""An autotuned Triton matmul, with a plain and a persistent variant. See docs/triton.md."""

# mypy: disable-error-code="import-untyped, untyped-decorator, no-untyped-def"

import triton
import triton.language as tl

CONFIGS = [
    triton.Config({"BLOCK_M": m, "BLOCK_N": n, "BLOCK_K": 64, "persistent": persistent}, warps, 4)
    for m, n, warps in [(16, 64, 4), (64, 64, 4), (128, 128, 8)]
    for persistent in (0, 1)
]


@triton.autotune(CONFIGS, key=["M", "N", "K"])
@triton.jit
def matmul(
    a,
    b,
    c,
    M,
    N,
    K,
    stride_am,
    stride_ak,
    stride_bk,
    stride_bn,
    stride_cm,
    stride_cn,
    BLOCK_M: tl.constexpr,
    BLOCK_N: tl.constexpr,
    BLOCK_K: tl.constexpr,
    persistent: tl.constexpr,
):
    # A plain launch has a program for each tile. A persistent one has at most one for each SM.
    tiles_m = tl.cdiv(M, BLOCK_M)
    first = tl.program_id(0)
    end = tiles_m * tl.cdiv(N, BLOCK_N) if persistent else first + 1
    for tile in range(first, end, tl.num_programs(0)):
        rows = tile % tiles_m * BLOCK_M + tl.arange(0, BLOCK_M)
        columns = tile // tiles_m * BLOCK_N + tl.arange(0, BLOCK_N)
        depths = tl.arange(0, BLOCK_K)
        a_tile = a + (rows % M)[:, None] * stride_am + depths[None, :] * stride_ak
        b_tile = b + depths[:, None] * stride_bk + (columns % N)[None, :] * stride_bn

        accumulator = tl.zeros((BLOCK_M, BLOCK_N), tl.float32)
        for done in range(0, K, BLOCK_K):
            left = tl.load(a_tile, depths[None, :] < K - done, 0.0)
            right = tl.load(b_tile, depths[:, None] < K - done, 0.0)
            accumulator = tl.dot(left, right, accumulator)
            a_tile += BLOCK_K * stride_ak
            b_tile += BLOCK_K * stride_bk

        c_tile = c + rows[:, None] * stride_cm + columns[None, :] * stride_cn
        inside = (rows < M)[:, None] & (columns < N)[None, :]
        tl.store(c_tile, accumulator.to(c.dtype.element_ty), inside)
