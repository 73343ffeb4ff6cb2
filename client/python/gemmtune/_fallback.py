"""GEMMs in plain PyTorch. None reads a number on the host, so each is capturable."""

import math

import torch
from torch import Tensor

from ._packing import CHUNK_ELEMENTS, Layout, dequantized_chunks


def _suits_scaled_mm(*tensors: Tensor) -> bool:
    """Where PyTorch's own FP8 kernel, which is far quicker than fp32, is known to take the call."""
    w = tensors[1]
    return (
        w.is_cuda
        and torch.version.hip is None
        and torch.cuda.get_device_capability(w.device) == (9, 0)
        and all(extent % 16 == 0 for extent in w.shape)
        and all(t.numel() > 0 and t.is_contiguous() and t.data_ptr() % 16 == 0 for t in tensors)
    )


def rowwise(
    x: Tensor, w: Tensor, x_scale: Tensor, w_scale: Tensor, bias: Tensor | None, precise: bool
) -> Tensor:
    (n, k), rows = w.shape, math.prod(x.shape[:-1])
    if bias is None and _suits_scaled_mm(x, w, x_scale, w_scale):
        out = torch._scaled_mm(
            x.view(-1).view(rows, k),
            w.view(-1).view(n, k).mT,
            x_scale.view(-1).view(rows, 1),
            w_scale.view(-1).view(1, n),
            out_dtype=torch.bfloat16,
            use_fast_accum=not precise,
        )
        return out.view(*x.shape[:-1], n)
    out = (x.float() @ w.float().mT).mul_(x_scale.unsqueeze(-1)).mul_(w_scale)
    return (out if bias is None else out.add_(bias)).bfloat16().contiguous()


def _token_chunks(count: int, w: Tensor) -> list[slice]:
    """Ranges of tokens whose f32 copies and products are no larger than a chunk of weights."""
    step = max(CHUNK_ELEMENTS // max(w.shape), 1)
    return [slice(start, start + step) for start in range(0, count, step)]


def weight_linear(x: Tensor, layout: Layout, blob: Tensor, bias: Tensor | None) -> Tensor:
    """It works in f32, as a weight's values need not fit the tokens' type."""
    n, k = layout.shape
    tokens, out = x.reshape(-1, k), x.new_empty(*x.shape[:-1], n)
    for _, rows, (w,) in dequantized_chunks(layout, blob):
        for some in _token_chunks(len(tokens), w):
            product = tokens[some].float() @ w.mT
            out.view(-1, n)[some, rows] = product if bias is None else product + bias[rows]
    return out


def weight_linear_backward(grad: Tensor, layout: Layout, blob: Tensor) -> Tensor:
    n, k = layout.shape
    grads = grad.reshape(-1, n)
    total = grads.new_zeros(len(grads), k, dtype=torch.float32)
    for _, rows, (w,) in dequantized_chunks(layout, blob):
        for some in _token_chunks(len(grads), w):
            total[some].addmm_(grads[some, rows].float(), w)
    return total.to(grad.dtype).view(*grad.shape[:-1], k)
