import math
import random

import gemmtune
import pytest
import torch
from support import assert_rounded, capture, normal

# The bits of the exponent and of the mantissa, and the exponent's bias.
FORMATS = {"mxfp4": (2, 1, 1), "mxfp6_e2m3": (2, 3, 1), "mxfp6_e3m2": (3, 2, 3)}
ONE, NAN = 127, 255

each_format = pytest.mark.parametrize("dtype", FORMATS)


def values(dtype):
    """What each code stands for, from the format's definition."""
    exponent_bits, mantissa_bits, bias = FORMATS[dtype]
    steps = 2**mantissa_bits
    magnitudes = [
        (mantissa / steps + (exponent > 0)) * 2.0 ** (max(exponent, 1) - bias)
        for exponent in range(2**exponent_bits)
        for mantissa in range(steps)
    ]
    return torch.tensor(magnitudes + [-each for each in magnitudes], dtype=torch.float64)


def pack(codes, dtype):
    bits = 1 + sum(FORMATS[dtype][:2])
    rows = [
        sum(code << bits * i for i, code in enumerate(row)).to_bytes(len(row) * bits // 8, "little")
        for row in codes.tolist()
    ]
    return torch.tensor([list(row) for row in rows], dtype=torch.uint8)


def exact(codes, scales, dtype):
    factors = torch.where(scales == NAN, math.nan, 2.0 ** (scales.double() - ONE))
    return values(dtype)[codes] * factors.repeat_interleave(32, dim=1)


def product(device, dtype, a, b, a_scale, b_scale):
    """Of codes, or of bf16 for an `a` with no scales."""
    a = a if a_scale is None else pack(a, dtype)
    a_scale = None if a_scale is None else a_scale.to(device, torch.uint8)
    b, b_scale = pack(b, dtype).to(device), b_scale.to(device, torch.uint8)
    return gemmtune.mx_gemm(a.to(device), b, a_scale, b_scale, dtype, torch.bfloat16).cpu()


def assert_same(got, want):
    torch.testing.assert_close(got.double(), want.double(), rtol=0, atol=0, equal_nan=True)


def code_of_one(dtype):
    return values(dtype).tolist().index(1)


@each_format
def test_every_code_at_every_place_in_either_operand(device, route, dtype):
    codes = (torch.arange(64)[:, None] + torch.arange(64)) % len(values(dtype))
    identity = torch.eye(64, dtype=torch.long) * code_of_one(dtype)
    ones, want = torch.full((64, 2), ONE), values(dtype)[codes]
    assert_same(product(device, dtype, codes, identity, ones, ones), want)
    assert_same(product(device, dtype, identity, codes, ones, ones), want.T)
    assert_same(product(device, dtype, torch.eye(64).bfloat16(), codes, None, ones), want.T)


@each_format
def test_every_scale_is_a_power_of_two_but_the_nan(device, route, dtype):
    ones = torch.zeros(256, 32, dtype=torch.long)
    ones[:, 5] = code_of_one(dtype)
    scales = torch.arange(256)[:, None]
    got = product(device, dtype, ones, ones, scales, scales)
    exponents = scales + scales.T - 2 * ONE
    is_nan = (scales == NAN) | (scales.T == NAN)
    assert torch.equal(got.isnan(), is_nan)
    # That takes in the least scale against the largest.
    normal_result = ~is_nan & (exponents >= -126) & (exponents <= 127)
    assert_same(got[normal_result], 2.0 ** exponents[normal_result].double())


def test_a_nan_scale_spoils_even_zeros_and_only_their_line(device, route):
    zeros, scales = torch.zeros(64, 64, dtype=torch.long), torch.full((64, 2), ONE)
    spoiled = scales.clone()
    spoiled[3, 1] = NAN
    want = torch.zeros(64, 64)
    want[:, 3] = math.nan
    assert_same(product(device, "mxfp4", zeros, zeros, scales, spoiled), want)
    assert_same(product(device, "mxfp4", zeros, zeros, spoiled, scales), want.T)


@pytest.mark.parametrize("seed", range(6))
def test_random_shapes_and_views(device, route, seed):
    choices, dtype = random.Random(seed), list(FORMATS)[seed % 3]
    m, n, blocks = choices.randint(1, 70), choices.randint(1, 200), choices.randint(1, 20)

    def operand(rows):
        codes = torch.randint(len(values(dtype)), (rows, 32 * blocks))
        scales = torch.randint(120, 130, (rows, blocks), dtype=torch.uint8)
        return view(pack(codes, dtype)), view(scales), exact(codes, scales, dtype)

    def view(tensor):
        margin = choices.choice([0, 1, 16])
        padded = torch.nn.functional.pad(tensor, (margin, margin), value=NAN).to(device)
        return padded[:, margin : margin + tensor.shape[1]]

    (a, a_scale, a_values), (b, b_scale, b_values) = operand(m), operand(n)
    if seed % 2:
        a, a_scale = view(a_values.bfloat16()), None
    got = gemmtune.mx_gemm(a, b, a_scale, b_scale, dtype, torch.bfloat16)
    assert_rounded(got.cpu(), a_values @ b_values.T)


def test_quantized_weights_stand_in_for_real_ones(device, route):
    x, w = normal(2, 3, 256, device=device), normal(96, 256, device=device)
    packed, scales = gemmtune.quantize_mx(w)
    got = gemmtune.mx_gemm(x, packed, None, scales)
    assert got.dtype == torch.float16
    assert_rounded(got, x.double() @ gemmtune.dequantize_mx(packed, scales).double().T)
    want = x.float() @ w.float().T
    assert (got - want).norm() < 0.15 * want.norm()


@pytest.mark.parametrize(("m", "n", "k"), [(0, 8, 32), (4, 0, 32), (4, 8, 0)])
def test_empty_extents(device, m, n, k):
    a, a_scale = gemmtune.quantize_mx(normal(m, k, device=device))
    b, b_scale = gemmtune.quantize_mx(normal(n, k, device=device))
    assert_same(gemmtune.mx_gemm(a, b, a_scale, b_scale).cpu(), torch.zeros(m, n))


@pytest.mark.gpu
def test_a_graph_follows_its_input(cuda, route):
    x, (w, scales) = normal(8, 256, device=cuda), gemmtune.quantize_mx(normal(96, 256, device=cuda))
    gemmtune.mx_gemm(x, w, None, scales)
    graph, got = capture(lambda: gemmtune.mx_gemm(x, w, None, scales))
    x.normal_()
    graph.replay()
    assert_rounded(got, x.double() @ gemmtune.dequantize_mx(w, scales).double().T)


def zeros(*shape):
    return torch.zeros(shape, dtype=torch.uint8)


@pytest.mark.parametrize(
    ("changes", "kind", "words"),
    [
        ({"a": zeros(4, 24)}, ValueError, "K of a is 48, but must be a multiple of 32"),
        ({"a": normal(4, 40), "a_scale": None}, ValueError, "K of a is 40, but must be a multiple"),
        ({"a": zeros(4, 16), "a_scale": zeros(4, 1)}, ValueError, "K of a is 32 and K of b is 64"),
        ({"a_scale": None}, TypeError, "with no a_scale, is torch.uint8"),
        ({"a": normal(4, 64)}, TypeError, "a is torch.bfloat16"),
        ({"b_scale": zeros(8, 3)}, ValueError, r"b_scale has the shape \[8, 3\]"),
        ({"b_scale": torch.ones(8, 2)}, TypeError, "b_scale is torch.float32"),
        ({"dtype": "fp4"}, ValueError, "must be one of"),
        ({"out_dtype": torch.float32}, TypeError, "out_dtype is torch.float32"),
    ],
)
def test_wrong_arguments_are_named(changes, kind, words):
    usual = {"a": zeros(4, 32), "b": zeros(8, 32), "a_scale": zeros(4, 2), "b_scale": zeros(8, 2)}
    with pytest.raises(kind, match=words):
        gemmtune.mx_gemm(**usual | changes)


@each_format
def test_quantizing_keeps_every_code_under_any_scale(device, dtype):
    count = len(values(dtype))
    codes = torch.arange(count)[:, None].repeat(1, 32)
    codes[:, 0] = count // 2 - 1  # The largest, which sets the scale.
    for scale in (0, 1, ONE, 254 - 2 ** (FORMATS[dtype][0] - 1)):
        scales = torch.full((count, 1), scale, dtype=torch.uint8)
        x = exact(codes, scales, dtype).float().to(device)
        packed, got_scales = gemmtune.quantize_mx(x, dtype)
        assert torch.equal(packed.cpu(), pack(codes, dtype))
        assert torch.equal(got_scales.cpu(), scales)
        assert_same(gemmtune.dequantize_mx(packed, got_scales, dtype), x)


@each_format
def test_quantizing_rounds_to_the_nearest_and_clamps(dtype):
    table = values(dtype).float().chunk(2)[0]
    ties, below = (table[:-1] + table[1:]) / 2, torch.arange(len(table) - 1)
    beyond = torch.tensor(2.0 ** math.ceil(math.log2(table[-1]))).nextafter(table[0])
    for given, want in [
        (ties.nextafter(table[:-1]), table[:-1]),
        (ties.nextafter(table[1:]), table[1:]),
        (ties, table[below + below % 2]),
        (beyond[None], table[-1:]),
    ]:
        x = table[-1].repeat(len(given), 32)
        x[:, 1], x[:, 2] = given, -given
        got = gemmtune.dequantize_mx(*gemmtune.quantize_mx(x, dtype), dtype)
        assert_same(got[:, 1:3], torch.stack([want, -want], dim=1))


def test_quantizing_blocks_of_zeros_nans_and_infinities():
    x = torch.zeros(4, 32)
    x[1:, 7] = torch.tensor([math.nan, -math.inf, 1])
    packed, scales = gemmtune.quantize_mx(x)
    assert scales.flatten().tolist() == [0, NAN, NAN, ONE - 2]
    x[1:3] = math.nan
    assert_same(gemmtune.dequantize_mx(packed, scales), x)
    with pytest.raises(ValueError, match="K of x is 33"):
        gemmtune.quantize_mx(torch.zeros(2, 33))
