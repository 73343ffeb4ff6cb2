"""Grouped GEMMs in plain PyTorch. None reads a count on the host, so each is capturable.

Stacked rows are cut into tiles of one height that each belong to one group, and a batched GEMM
multiplies each tile by its own group's weights. Whatever the counts are, the tiles hold at most
twice the rows.
"""

import functools
from collections.abc import Callable, Iterator
from typing import NamedTuple

import torch
from torch import Tensor

from ._launch import is_transformed
from ._packing import STEP, Layout, ceil_div, dequantized, take

Scales = tuple[Tensor, Tensor]  # They belong to the rows of x, and of w.

# The elements of one batched GEMM's weights, tokens or products, which bounds its temporaries.
BATCH_ELEMENTS = 1 << 24
_TALLEST_TILE = 1024


class Stack(NamedTuple):
    """Weights [G, N, K]."""

    shape: tuple[int, ...]
    values: Callable[[Tensor | slice, slice], Tensor]  # It takes groups and rows.


def stack_of(w: Tensor, layout: Layout | None = None) -> Stack:
    """With a layout, `w` is a Weight's bytes."""
    if layout is None:
        return Stack(w.shape, functools.partial(take, _for_sums(w)))
    return Stack(layout.shape, functools.partial(dequantized, layout, w))


def _for_sums(operand: Tensor) -> Tensor:
    """torch.func adds up the gradients of an operand's pieces in the operand's type."""
    return operand.float() if is_transformed() else operand


def _ends(rows: int, m_sizes: Tensor) -> Tensor:
    return m_sizes.clamp(0, rows).cumsum(0).clamp(max=rows)


class _Tiles:
    """There are as many as the worst counts need. Those that are left over hold no row."""

    def __init__(self, rows: int, m_sizes: Tensor) -> None:
        groups, device = len(m_sizes), m_sizes.device
        self.height = height = min(ceil_div(rows, groups), _TALLEST_TILE)
        self.count = (rows + min(groups, rows) * (height - 1)) // height
        ends = _ends(rows, m_sizes)
        starts = torch.cat([ends.new_zeros(1), ends[:-1]])
        tile_counts = (ends - starts + height - 1) // height
        tile_ends = tile_counts.cumsum(0)
        # A group's rows lie this much further on in the tiles than in the stack.
        shifts = (tile_ends - tile_counts) * height - starts

        tiles, stacked = torch.arange(self.count, device=device), torch.arange(rows, device=device)
        self.groups = torch.searchsorted(tile_ends, tiles, right=True).clamp(max=groups - 1)
        sources = (tiles * height - shifts[self.groups])[:, None] + stacked[:height]
        self._is_row = sources < ends[self.groups, None]
        self._sources = sources.clamp(max=rows - 1)
        owners = torch.searchsorted(ends, stacked, right=True)
        self._is_routed = owners < groups
        self._places = torch.where(self._is_routed, stacked + shifts[owners % groups], 0)

    def gather(self, x: Tensor, tiles: slice) -> Tensor:
        """These tiles of x [M, width], with zeros where they hold no row."""
        rows = _widened(take(x, self._sources[tiles]))
        return torch.where(self._is_row[tiles, :, None], rows, 0)

    def restack(self, batches: list[Tensor], past_the_total: Tensor | int) -> Tensor:
        rows = torch.cat(batches).flatten(0, 1)[self._places]
        return torch.where(self._is_routed[:, None], rows, past_the_total)


def _batches(count: int, height: int, n: int, k: int) -> Iterator[tuple[slice, list[slice]]]:
    """Ranges of tiles, each with ranges of the weights' rows. None splits an FP8 block."""
    rows = max(BATCH_ELEMENTS // max(k, height) // STEP, 1) * STEP
    step = max(BATCH_ELEMENTS // max(n * k, height * k, height * n), 1)
    ranges = [slice(row, min(row + rows, n)) for row in range(0, n, rows)]
    for start in range(0, count, step):
        yield slice(start, start + step), ranges


def _widened(x: Tensor) -> Tensor:
    """bf16 holds every FP8 value."""
    return x.bfloat16() if x.dtype.itemsize == 1 else x


def _product(a: Tensor, b: Tensor) -> Tensor:
    """A batched GEMM with f32 results. On tensor cores it has no gradient."""
    a, b = _widened(a), _widened(b)
    on_tensor_cores = (
        a.is_cuda and torch.version.hip is None and a.dtype == b.dtype != torch.float32
    )
    needs_gradient = torch.is_grad_enabled() and (a.requires_grad or b.requires_grad)
    if on_tensor_cores and not (needs_gradient or is_transformed()):
        return torch.bmm(a, b, out_dtype=torch.float32)
    return torch.bmm(a.float(), b.float())


def grouped_dynamic(
    x: Tensor, w: Tensor, scales: Scales | None, valid_rows: Tensor, out: Tensor, zero_output: bool
) -> None:
    """Each group is one tile, as all of its rows may be valid."""
    if out.numel() == 0:
        return
    valid = torch.arange(x.shape[1], device=x.device)[:, None] < valid_rows[:, None, None]
    for groups, ranges in _batches(len(x), x.shape[1], w.shape[1], w.shape[2]):
        for rows in ranges:
            y, written = _product(x[groups], w[groups, rows].mT), out[groups, :, rows]
            if scales:
                y.mul_(scales[0][groups, :, None]).mul_(scales[1][groups, None, rows])
            written.copy_(
                torch.where(valid[groups], y.to(out.dtype), 0 if zero_output else written)
            )


def _suits_grouped_mm(x: Tensor, w: Tensor) -> bool:
    """Where PyTorch has one kernel for the call. Elsewhere it reads the counts on the host."""
    return (
        x.is_cuda
        and x.dtype == torch.bfloat16
        and torch.version.hip is None
        and torch.cuda.get_device_capability(x.device) == (9, 0)
        and len(w) < 1024
        and x.stride() == (x.shape[1], 1)
        and w.stride(2) == 1
        and w.stride(1) >= w.shape[2]
        and all(each > 0 and each % 8 == 0 for each in (*w.shape[1:], *w.stride()[:2]))
        and all(each.data_ptr() % 16 == 0 for each in (x, w))
    )


def grouped_stacked(
    x: Tensor, w: Tensor, scales: Scales | None, m_sizes: Tensor, out: Tensor
) -> None:
    if out.numel() == 0 or len(w) == 0:
        return
    if _suits_grouped_mm(x, w):
        ends = _ends(len(x), m_sizes)
        is_routed = torch.arange(len(x), device=x.device)[:, None] < ends[-1]
        out.copy_(torch.where(is_routed, torch._grouped_mm(x, w.mT, ends.int()), out))
    else:
        out.copy_(stacked(x, stack_of(w), m_sizes, scales, out))


def weight_stacked(x: Tensor, layout: Layout, blob: Tensor, m_sizes: Tensor, out: Tensor) -> None:
    out.copy_(stacked(x, stack_of(blob, layout), m_sizes, None, out))


def stacked(
    x: Tensor, w: Stack, m_sizes: Tensor, scales: Scales | None = None, old: Tensor | None = None
) -> Tensor:
    """Rows past the total are those of `old`, or zeros. Autograd can see through it."""
    (groups, n, k), dtype = w.shape, x.dtype if old is None else old.dtype
    if 0 in (len(x), groups, n):
        return x.new_zeros(len(x), n, dtype=dtype) if old is None else old
    x, tiles, batches = _for_sums(x), _Tiles(len(x), m_sizes), []
    for some, ranges in _batches(tiles.count, tiles.height, n, k):
        tokens, owners = tiles.gather(x, some), tiles.groups[some]
        y = torch.cat([_product(tokens, w.values(owners, rows).mT) for rows in ranges], -1)
        if scales:
            y.mul_(tiles.gather(scales[0][:, None], some)).mul_(scales[1][owners, None])
        batches.append(y.to(dtype))
    return tiles.restack(batches, 0 if old is None else old)


def stacked_input_gradient(grad: Tensor, w: Stack, m_sizes: Tensor) -> Tensor:
    groups, n, k = w.shape
    if 0 in (len(grad), groups, n):
        return grad.new_zeros(len(grad), k)
    tiles, batches = _Tiles(len(grad), m_sizes), []
    for some, ranges in _batches(tiles.count, tiles.height, n, k):
        grads, owners = tiles.gather(grad, some), tiles.groups[some]
        terms = (_product(grads[..., rows], w.values(owners, rows)) for rows in ranges)
        batches.append(functools.reduce(torch.add, terms).to(grad.dtype))
    return tiles.restack(batches, 0)


def stacked_weight_gradient(grad: Tensor, x: Tensor, m_sizes: Tensor) -> Tensor:
    total = grad.new_zeros(len(m_sizes), grad.shape[1], x.shape[1], dtype=torch.float32)
    if len(x) > 0 and total.numel() > 0:
        tiles = _Tiles(len(x), m_sizes)
        for some, _ in _batches(tiles.count, tiles.height, *total.shape[1:]):
            terms = _product(tiles.gather(grad, some).mT, tiles.gather(x, some))
            total.index_put_((tiles.groups[some],), terms, accumulate=True)
    return total.to(grad.dtype)
