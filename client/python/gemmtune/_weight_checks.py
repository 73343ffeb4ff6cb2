"""The checks that a Weight's constructors make of their tensors."""

from typing import Any

import torch
from torch import Tensor

from . import _native as native
from ._packing import FP8, Layout, Parts, ceil_div, chunks
from ._views import Shape, check_devices, check_dtype, check_shape, views_of

_LARGEST_E8M0 = 127 + 32


def check_types(bits: int, **given: tuple[Any, ...]) -> Shape:
    """Takes each tensor with the types that it may have, and returns the weight's shape."""
    views = dict(zip(given, views_of([each[0] for each in given.values()]), strict=True))
    for name, (tensor, *dtypes) in given.items():
        if tensor is None and name not in ("zero", "group_index"):
            raise TypeError(f"{name} must be a tensor, not None")
        check_dtype(name, views[name], *dtypes)
    check_devices(**views)
    name, codes = next(iter(views.items()))
    if len(codes.shape) not in (2, 3) or not all(
        0 < extent <= native.LARGEST_EXTENT for extent in codes.shape
    ):
        columns = "K" if bits == 8 else "K/2"
        raise ValueError(
            f"{name} has the shape {list(codes.shape)}, but must be [N, {columns}] or "
            f"[E, N, {columns}], with each from 1 to {native.LARGEST_EXTENT}"
        )
    return (*codes.shape[:-1], codes.shape[-1] * 8 // bits)


def wrong_shape(name: str, tensor: Tensor, *shapes: Shape) -> ValueError:
    allowed = " or ".join(str(list(shape)) for shape in dict.fromkeys(shapes))
    return ValueError(f"{name} has the shape {list(tensor.shape)}, but must have {allowed}")


def given_scale_shape(layout: Layout) -> Shape:
    """As a constructor takes the scales."""
    rank = {"fp8_tensor": 0, "fp8_row": 1, "int8": 1}.get(layout.format, 2)
    return (*layout.shape[:-2], *layout.scale_shape[:rank])


def one_for_each_matrix(name: str, scale: Tensor, shape: Shape, *others: Shape) -> Tensor:
    if scale.shape in ((), (1,)):
        return scale.reshape(()).expand(shape[:-2])
    if scale.shape != shape[:-2]:
        raise wrong_shape(name, scale, (), shape[:-2], *others)
    return scale


def order_of(group_index: Tensor, shape: Shape, group: int) -> Tensor | None:
    """The columns sorted by group, or None if they already are."""
    k = shape[-1]
    if group_index.shape not in ((k,), (*shape[:-2], k)):
        raise wrong_shape("group_index", group_index, (k,), (*shape[:-2], k))
    groups, order = group_index.reshape(-1, k).sort(stable=True)
    if group_index.is_meta:
        return order
    columns = torch.arange(k, device=order.device)
    if (groups != columns // group).any():
        raise ValueError(
            f"group_index must give {group} columns to each group from 0 to "
            f"{ceil_div(k, group) - 1}, and the last group the rest"
        )
    return None if (order == columns).all() else order


def check_scales(layout: Layout, parts: Parts) -> None:
    if layout.format == "mxfp4":
        if (largest := int(parts.scale.max())) > _LARGEST_E8M0:
            raise ValueError(f"scale holds {largest}, but must be at most {_LARGEST_E8M0} (2^32)")
        return
    for name, scale in (("scale", parts.scale), ("global_scale", parts.global_scale)):
        if scale is not None and (
            _has_nan_code(scale) if scale.dtype == FP8 else not scale.isfinite().all()
        ):
            raise ValueError(f"{name} holds a NaN or an infinity")
    if parts.zero is not None and (largest := int(parts.zero.max())) > 15:
        raise ValueError(f"zero holds {largest}, but must be at most 15")


def _has_nan_code(e4m3: Tensor) -> bool:
    return int((e4m3.view(torch.uint8) & 0x7F).max()) == 0x7F


def checked_parts(
    layout: Layout,
    codes: Tensor,
    scale: Tensor,
    zero: Tensor | None = None,
    global_scale: Tensor | None = None,
    order: Tensor | None = None,
) -> Parts:
    for name, view in zip(("scale", "zero"), views_of([scale, zero]), strict=True):
        check_shape(name, view, given_scale_shape(layout))
    table = (layout.experts, *layout.scale_shape)
    parts = Parts(
        codes.detach().view(torch.uint8).expand(layout.experts, -1, -1),
        scale.detach().reshape(table),
        None if zero is None else zero.reshape(table),
        None if global_scale is None else global_scale.detach().reshape(-1, 1),
        None if order is None else order.expand(layout.experts, -1),
    )
    if not codes.is_meta:
        check_scales(layout, parts)
        if codes.dtype == FP8 and any(_has_nan_code(parts.codes[each]) for each in chunks(layout)):
            raise ValueError("values holds a NaN")
    return parts
