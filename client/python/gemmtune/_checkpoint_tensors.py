"""From one layer's tensors in a checkpoint to the arguments of a Weight's constructor."""

import math

import torch
from torch import Tensor

from ._formats import E8M0_DTYPES, e8m0_values
from ._packing import join_nibbles, split_nibbles
from ._schemes import Scheme

Tensors = dict[str, Tensor]

# A layer that has one of these is quantized.
MARKS = ("qweight", "weight_packed", "weight_scale", "weight_scale_inv")
# Tokens' scales are found at run time, and the KV cache and the results are not quantized.
_UNUSED = (
    *("input_scale", "input_zero_point", "input_global_scale", "activation_scale"),
    *("k_scale", "v_scale", "output_scale", "output_zero_point", "weight_shape"),
)
# The nibble of an AWQ word that holds each of its eight columns.
_AWQ_NIBBLES = [0, 4, 1, 5, 2, 6, 3, 7]


def weight_tensors(storage: str, scheme: Scheme, stored: Tensors, k: int) -> Tensors:
    """`stored` has the layer's tensors but for its bias. One that is not understood is an error."""
    stored = {name: tensor for name, tensor in stored.items() if name not in _UNUSED}
    try:
        if storage == "awq":
            tensors = _awq(stored)
        elif storage.startswith("gptq"):
            tensors = _gptq(stored, zeros_less_one=storage == "gptq")
        elif scheme.format.startswith("int4"):
            tensors = _compressed_int4(stored, k)
        elif scheme.format.endswith("fp4"):
            tensors = _fp4(stored, scheme.format)
        else:
            tensors = _eight_bits(stored, scheme.format, k)
    except KeyError as error:
        raise ValueError(f"it has no {error.args[0]}, which {scheme.format} needs") from None
    if stored:
        raise ValueError(f"it has {', '.join(stored)}, which gemmtune does not support")
    return tensors


def _take(stored: Tensors, *names: str) -> Tensor:
    """Removes and returns the first of these that is there."""
    return stored.pop(next((name for name in names if name in stored), names[0]))


def _bytes_of(words: Tensor) -> Tensor:
    """The bytes of each row of int32 words, the lowest first."""
    if words.dtype != torch.int32:
        raise TypeError(f"its packed values are {words.dtype}, but must be torch.int32")
    return words.reshape(-1).contiguous().view(torch.uint8).view(len(words), -1)


def _packed_rows(stored: Tensors, k: int, bits: int) -> Tensor:
    """The bytes of compressed-tensors' `weight_packed`, less those that pad a row's last word."""
    words = stored.pop("weight_packed")
    rows, needed = _bytes_of(words), math.ceil(k * bits / 32)
    if words.shape[-1] != needed:
        raise ValueError(
            f"its rows have {words.shape[-1]} words, but {k} values of {bits} bits take {needed}"
        )
    return rows[:, : k * bits // 8]


def _gptq(stored: Tensors, zeros_less_one: bool) -> Tensors:
    scale, zeros = stored.pop("scales").T, stored.pop("qzeros")
    if zeros_less_one:
        # GPTQModel subtracts from whole words, so a zero point of 0 borrows from its neighbour.
        zeros = zeros + 0x11111111
    zero = split_nibbles(_bytes_of(zeros)).T[: len(scale)]
    tensors = {"packed": _bytes_of(stored.pop("qweight").T), "scale": scale, "zero": zero}
    return tensors | ({"group_index": stored.pop("g_idx")} if "g_idx" in stored else {})


def _awq(stored: Tensors) -> Tensors:
    def by_output(words: Tensor) -> Tensor:
        return (
            split_nibbles(_bytes_of(words)).view(len(words), -1, 8)[..., _AWQ_NIBBLES].flatten(1).T
        )

    return {
        "packed": join_nibbles(by_output(stored.pop("qweight"))),
        "scale": stored.pop("scales").T,
        "zero": by_output(stored.pop("qzeros")),
    }


def _compressed_int4(stored: Tensors, k: int) -> Tensors:
    packed = _packed_rows(stored, k, 4)
    tensors = {"packed": packed, "scale": stored.pop("weight_scale")}
    if "weight_zero_point" in stored:
        zeros = split_nibbles(_bytes_of(stored.pop("weight_zero_point").T))
        tensors["zero"] = zeros.T[: len(packed)]
    # An index that calibration never filled in is all -1.
    if "weight_g_idx" in stored and (index := stored.pop("weight_g_idx")).max() >= 0:
        tensors["group_index"] = index
    return tensors


def _fp4(stored: Tensors, format: str) -> Tensors:
    tensors = {
        "packed": _take(stored, "weight_packed", "weight"),
        "scale": stored.pop("weight_scale"),
    }
    if "weight_scale_2" in stored:  # ModelOpt's multiplies, and that of compressed-tensors divides.
        tensors["global_scale"] = stored.pop("weight_scale_2").float().squeeze()
    elif format == "nvfp4":
        tensors["global_scale"] = 1 / stored.pop("weight_global_scale").float().squeeze()
    return tensors


def _eight_bits(stored: Tensors, format: str, k: int) -> Tensors:
    if "weight_packed" in stored:  # Each byte is the value plus 128.
        values = (_packed_rows(stored, k, 8) ^ 0x80).view(torch.int8)
    else:
        values = stored.pop("weight")
    if "weight_zero_point" in stored and not stored["weight_zero_point"].float().any():
        del stored["weight_zero_point"]
    scale = _take(stored, "weight_scale", "weight_scale_inv")  # Both multiply.
    scale = e8m0_values(scale) if scale.dtype in E8M0_DTYPES else scale.float()
    if format != "fp8_block":
        scale = scale.squeeze()
        if scale.ndim == 0 and format != "fp8_tensor":
            scale = scale.expand(len(values))
    return {"values": values, "scale": scale}
