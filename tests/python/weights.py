"""Random weights in each format, with the values that they stand for worked out independently."""

import gemmtune
import torch

FORMATS = ["fp8_tensor", "fp8_row", "fp8_block", "int8", "int4", "int4_zero", "mxfp4", "nvfp4"]
FP8 = torch.float8_e4m3fn
E2M1 = torch.tensor([0, 0.5, 1, 1.5, 2, 3, 4, 6, -0.0, -0.5, -1, -1.5, -2, -3, -4, -6])


def random_tensors(format, *shape, group=128, scale_dtype=torch.bfloat16, act_order=False):
    """A constructor's arguments, and their exact values."""
    *stack, n, k = shape

    def scales(*extents):
        return (torch.rand((*stack, *extents)) + 0.25) / 8

    def groups(size):
        return -(-k // size), torch.arange(k) // size

    if format in FORMATS[:4]:
        values = (torch.randn(shape) * 40).clamp(-128, 127)
        values = values.to(torch.int8 if format == "int8" else FP8)
        if format == "fp8_block":
            columns, index = groups(128)
            scale = scales(-(-n // 128), columns)
            spread = scale[..., index][..., torch.arange(n) // 128, :]
        else:
            scale = scales() if format == "fp8_tensor" else scales(n)
            spread = scale.view(*stack, -1, 1)
        return {"values": values, "scale": scale}, values.double() * spread

    codes = torch.randint(16, shape, dtype=torch.uint8)
    tensors = {"packed": codes[..., 0::2] + 16 * codes[..., 1::2]}
    columns, index = groups({"mxfp4": 32, "nvfp4": 16}.get(format, group))
    if format == "mxfp4":
        tensors["scale"] = torch.randint(122, 127, (*stack, n, columns), dtype=torch.uint8)
        spread = 2.0 ** (tensors["scale"].double() - 127)[..., index]
        return tensors, E2M1[codes.int()] * spread
    if format == "nvfp4":
        tensors |= {"scale": (scales(n, columns) * 64).to(FP8), "global_scale": scales()}
        spread = tensors["scale"].double()[..., index] * tensors["global_scale"][..., None, None]
        return tensors, E2M1[codes.int()] * spread
    tensors["scale"], zero = scales(n, columns).to(scale_dtype), 8
    if act_order:
        index = index[torch.randperm(k)]
        tensors["group_index"] = index.int().expand(*stack, k)
    if format == "int4_zero":
        tensors["zero"] = torch.randint(16, tensors["scale"].shape, dtype=torch.uint8)
        zero = tensors["zero"][..., index]
    return tensors, (codes.double() - zero) * tensors["scale"][..., index]


def construct(format, tensors):
    return getattr(gemmtune.Weight, format.partition("_")[0])(**tensors)


def random_weight(format, *shape, device="cpu", **options):
    """A Weight that was packed on the device, and its exact values there."""
    tensors, exact = random_tensors(format, *shape, **options)
    there = {name: tensor.to(device) for name, tensor in tensors.items()}
    return construct(format, there), exact.to(device)


def assert_near(got, exact, limit):
    """Each row's error is within `limit` of a typical row's length."""
    errors = (got.double() - exact).norm(dim=-1)
    assert got.shape == exact.shape
    assert errors.max() <= limit * exact.norm(dim=-1).square().mean().sqrt()
