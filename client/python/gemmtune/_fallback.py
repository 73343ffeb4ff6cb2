"""GEMMs in plain PyTorch. None reads a number on the host, so each is capturable."""

import math

import torch
from torch import Tensor

from ._packing import CHUNK_ELEMENTS, Layout, dequantized_chunks

Scales = tuple[Tensor, Tensor]  # They belong to the rows of x, and of w.


def _scaled_gemm(x: Tensor, w: Tensor, x_scale: Tensor, w_scale: Tensor) -> Tensor:
    return (x.float() @ w.float().mT).mul_(x_scale.unsqueeze(-1)).mul_(w_scale)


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
    out = _scaled_gemm(x, w, x_scale, w_scale)
    return (out if bias is None else out.add_(bias)).bfloat16().contiguous()


def grouped_dynamic(
    x: Tensor, w: Tensor, scales: Scales | None, valid_rows: Tensor, out: Tensor, zero_output: bool
) -> None:
    if zero_output:
        out.zero_()
    valid = torch.arange(x.shape[1], device=x.device)[:, None] < valid_rows[:, None, None]
    for group in range(len(w)):
        if scales:
            result = _scaled_gemm(x[group], w[group], scales[0][group], scales[1][group])
        else:
            result = x[group].float() @ w[group].float().mT
        out[group] = torch.where(valid[group], result.to(out.dtype), out[group])


def _owners(rows: int, m_sizes: Tensor) -> Tensor:
    """The group of each stacked row, as a column. Past the total it is the count of groups."""
    ends = m_sizes.clamp(0, rows).cumsum(0)
    return (torch.arange(rows, device=ends.device)[:, None] >= ends).sum(1, keepdim=True)


def grouped_stacked(
    x: Tensor, w: Tensor, scales: Scales | None, m_sizes: Tensor, out: Tensor
) -> None:
    owners = _owners(len(x), m_sizes)
    x = x.float()
    for group in range(len(w)):
        if scales:
            result = _scaled_gemm(x, w[group], scales[0], scales[1][group])
        else:
            result = x @ w[group].float().mT
        out.copy_(torch.where(owners == group, result.to(out.dtype), out))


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


def weight_stacked(x: Tensor, layout: Layout, blob: Tensor, m_sizes: Tensor, out: Tensor) -> None:
    owners = _owners(len(x), m_sizes)
    for groups, rows, stack in dequantized_chunks(layout, blob):
        for group, w in enumerate(stack, groups.start):
            for some in _token_chunks(len(x), w):
                product = (x[some].float() @ w.mT).to(out.dtype)
                out[some, rows] = torch.where(owners[some] == group, product, out[some, rows])
