"""Sums over any dimensions."""

import functools
import itertools
import math
import operator
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from . import _native as native
from ._launch import (
    DTYPES,
    RECIPES_KEPT,
    Recipe,
    fall_back,
    is_transformed,
    launch,
    needs_operator,
    pack_recipe,
)
from ._views import Shape, Signature, Strides, View, check_dtype, signature


def sum(x: Tensor, dims: int | Sequence[int] | None = None) -> Tensor:
    """`torch.sum(x, dims)` for bf16, f16 or f32, added up in fp32 and in a fixed order.

    Negative dimensions count from the end, and none stands for all.
    """
    dims = () if dims is None else tuple(dims) if isinstance(dims, Sequence) else (dims,)
    if is_transformed():
        return torch.sum(x, dims)
    if needs_operator(x):
        return _operator(x, dims)  # type: ignore[no-any-return]
    return _run(x, dims)


def _summed(rank: int, dims: Sequence[int]) -> list[bool]:
    """Whether each dimension is. As in PyTorch, a single number may be summed over 0 or -1."""
    limit = max(rank, 1)
    summed = [not dims] * limit
    for dim in map(operator.index, dims):
        if not -limit <= dim < limit:
            raise ValueError(
                f"dims has {dim}, which is out of range: x has dimensions {-limit} to {limit - 1}"
            )
        if summed[dim]:
            raise ValueError(f"dims is {list(dims)}, in which dimension {dim % limit} is repeated")
        summed[dim] = True
    return summed[:rank]


def _check(x: View, dims: Sequence[int]) -> Shape:
    check_dtype("x", x, torch.float32, torch.bfloat16, torch.float16)
    summed = _summed(len(x.shape), dims)
    return tuple(extent for extent, gone in zip(x.shape, summed, strict=True) if not gone)


@functools.lru_cache(RECIPES_KEPT, typed=True)
def _recipe(given: Signature, *dims: int) -> Recipe:
    x = View(*given)
    shape = _check(x, dims)
    # The launcher merges neighbours too, but takes only so many dimensions to begin with.
    pairs = [
        pair for pair in zip(x.shape, _summed(len(x.shape), dims), strict=True) if pair[0] != 1
    ]
    runs = [
        (math.prod(extent for extent, _ in run), summed)
        for summed, run in itertools.groupby(pairs, operator.itemgetter(1))
    ]
    if not any(summed for _, summed in runs):
        runs.append((1, True))
    extents = [extent for extent, _ in runs] + [0] * (native.MOST_RANK - len(runs))
    mask = functools.reduce(operator.or_, (summed << d for d, (_, summed) in enumerate(runs)))
    flat = x._replace(shape=(*x.shape, 1), strides=(*x.strides, 1))
    suits = len(runs) <= native.MOST_RANK and (0 in x.shape or flat.is_dense())
    strides = [Strides() if suits else None]
    rest = (0, 0, 0, len(runs), *extents, mask)
    types = (DTYPES[x.dtype], 0)
    return pack_recipe(native.SUM, x.device, types, shape, (0, 0, 0, 0), strides, rest=rest)


def _run(x: Tensor, dims: Sequence[int]) -> Tensor:
    recipe = _recipe(signature(x), *dims)
    out = x.new_empty(recipe.shape)
    if launch(recipe, x, None, out, None):
        return out
    del out
    return fall_back(x, lambda: torch.sum(x, tuple(dims))).contiguous()


_operator = torch.library.custom_op("gemmtune::sum", _run, mutates_args=())


@_operator.register_fake
def _(x: Tensor, dims: Sequence[int]) -> Tensor:
    return x.new_empty(_check(View(*signature(x)), dims))


def _remember_shape(ctx: Any, inputs: tuple[Tensor, Sequence[int]], output: Tensor) -> None:
    ctx.shape, ctx.dims = inputs[0].shape, inputs[1]


def _backward(ctx: Any, grad: Tensor) -> tuple[Tensor, None]:
    summed = _summed(len(ctx.shape), ctx.dims)
    kept = [1 if gone else extent for extent, gone in zip(ctx.shape, summed, strict=True)]
    return grad.reshape(kept).expand(ctx.shape), None


_operator.register_autograd(_backward, setup_context=_remember_shape)
