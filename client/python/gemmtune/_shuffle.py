"""Sorting tokens by their experts."""

import functools
import math
import operator

import torch
from torch import Tensor

from . import _native as native
from ._launch import DTYPES, RECIPES_KEPT, Recipe, fall_back, launch, needs_operator, pack_recipe
from ._views import (
    Signature,
    View,
    check_devices,
    check_dtype,
    check_rank,
    holds_its_elements,
    signature,
    view_of,
    views_of,
)

Shuffled = tuple[Tensor, Tensor, Tensor]

_MOST_EXPERTS, _MOST_PICKS = 1024, 16
_INFINITY_BITS = 0x7F800000


def index_shuffle(
    scores: Tensor,
    top_k: int = 1,
    expert_start: int = 0,
    expert_end: int | None = None,
    valid_tokens: Tensor | None = None,
) -> Shuffled:
    """Has each token of scores [T, E] pick its `top_k` experts, and sorts the picks by expert.

    NaN is the highest score, and a tie goes to the lower expert. Only picks from `expert_start` up
    to `expert_end` are kept, and only of the first `valid_tokens`, an int32 on the device.

    Returns:
        counts [E + 2]: each expert's picks, then T, then all the picks that are kept.
        experts [T * top_k]: `expert - expert_start` for each pick, ascending.
        tokens [T * top_k]: its token, ascending within an expert.
        All are int32. Entries of the last two past `counts[E + 1]` are undefined.
    """
    run = _operator if needs_operator(scores, valid_tokens) else _run
    return run(scores, valid_tokens, top_k, expert_start, expert_end)


def _check(scores: View, valid: View | None, top_k: int, start: int, end: int | None) -> int:
    """Returns the end of the range of experts."""
    check_devices(scores=scores, valid_tokens=valid)
    check_dtype("scores", scores, torch.bfloat16, torch.float32)
    check_rank("scores", scores, "T, E")
    check_dtype("valid_tokens", valid, torch.int32)
    if valid is not None and math.prod(valid.shape) != 1:
        raise ValueError(f"valid_tokens has the shape {list(valid.shape)}, but must be one number")
    tokens, experts = scores.shape
    if not 1 <= experts <= _MOST_EXPERTS:
        raise ValueError(f"scores has {experts} experts, but must have from 1 to {_MOST_EXPERTS}")
    most = min(experts, _MOST_PICKS)
    if not 1 <= top_k <= most:
        raise ValueError(
            f"top_k is {top_k}, but with {experts} experts it must be from 1 to {most}"
        )
    if tokens * top_k > native.LARGEST_EXTENT:
        raise ValueError(
            f"{tokens} tokens with top_k {top_k} make more than {native.LARGEST_EXTENT} picks"
        )
    end = experts if end is None else end
    if not 0 <= start <= end <= experts:
        raise ValueError(
            f"expert_start and expert_end are {start} and {end}, "
            f"but must be in order, from 0 to {experts}"
        )
    return end


@functools.lru_cache(RECIPES_KEPT, typed=True)
def _recipe(
    given: Signature, valid_given: Signature | None, top_k: int, start: int, end: int | None
) -> Recipe:
    scores, valid = View(*given), view_of(valid_given)
    end = _check(scores, valid, top_k, start, end)
    tokens, experts = scores.shape
    if start == end:
        start = end = experts  # To the launcher, an end of zero stands for all experts.
    strides = [scores.as_matrices()] if tokens > 0 else []
    if valid is not None and not holds_its_elements(valid.kind):
        strides = [None]
    types, extents = (DTYPES[scores.dtype], 0), (tokens, experts, 0, 0)
    rest = [operator.index(each) for each in (top_k, start, end)]
    shape = (tokens * top_k,)
    return pack_recipe(
        native.INDEX_SHUFFLE, scores.device, types, shape, extents, strides, rest=rest
    )


def _new_results(scores: Tensor, picks: int) -> Shuffled:
    return (
        scores.new_empty(scores.shape[1] + 2, dtype=torch.int32),
        scores.new_empty(picks, dtype=torch.int32),
        scores.new_empty(picks, dtype=torch.int32),
    )


def _run(
    scores: Tensor, valid_tokens: Tensor | None, top_k: int, start: int, end: int | None
) -> tuple[Tensor, Tensor, Tensor]:
    valid = None if valid_tokens is None else signature(valid_tokens)
    recipe = _recipe(signature(scores), valid, top_k, start, end)
    counts, experts, tokens = results = _new_results(scores, recipe.shape[0])
    if launch(
        recipe,
        scores,
        None,
        counts,
        None,
        valid_tokens=0 if valid_tokens is None else valid_tokens.data_ptr(),
        expert_indices=experts.data_ptr(),
        token_indices=tokens.data_ptr(),
    ):
        return results
    return fall_back(scores, _in_pytorch, scores, valid_tokens, top_k, start, end)


def _ranks(scores: Tensor) -> Tensor:
    """Integers in the scores' order, so that no sort has its own view of NaNs and zeros."""
    bits = scores.float().view(torch.int32)
    magnitudes = bits & 0x7FFFFFFF
    signed = torch.where(bits < 0, -magnitudes, magnitudes)
    return torch.where(magnitudes > _INFINITY_BITS, _INFINITY_BITS + 1, signed)


def _in_pytorch(
    scores: Tensor, valid_tokens: Tensor | None, top_k: int, start: int, end: int | None
) -> Shuffled:
    """It reads nothing on the host, so it can be captured."""
    tokens, experts = scores.shape
    picks = _ranks(scores).sort(dim=1, descending=True, stable=True).indices[:, :top_k]
    kept = (picks >= start) & (picks < (experts if end is None else end))
    if valid_tokens is not None:
        kept &= torch.arange(tokens, device=scores.device)[:, None] < valid_tokens.reshape(())
    # Dropped picks sort last.
    picks, places = torch.where(kept, picks, experts).flatten().sort(stable=True)
    counts = picks.new_zeros(experts + 2).scatter_add_(0, picks, torch.ones_like(picks))
    counts[experts].fill_(tokens)
    counts[experts + 1].copy_(kept.sum())
    return counts.int(), (picks - start).int(), (places // top_k).int()


_operator = torch.library.custom_op("gemmtune::index_shuffle", _run, mutates_args=())


@_operator.register_fake
def _(
    scores: Tensor, valid_tokens: Tensor | None, top_k: int, start: int, end: int | None
) -> Shuffled:
    scores_view, valid_view = views_of([scores, valid_tokens])
    _check(scores_view, valid_view, top_k, start, end)
    return _new_results(scores, scores.shape[0] * top_k)
