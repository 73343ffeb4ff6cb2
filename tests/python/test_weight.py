"""Weight: what it holds, what it refuses, and how it is saved."""

import copy
import ctypes
import io
import pickle
import random
import struct

import gemmtune
import pytest
import torch
from gemmtune import Weight, _packing
from gemmtune import _native as native
from gemmtune._weight_gemm import dense_recipe
from weights import E2M1, FORMATS, FP8, construct, random_tensors, random_weight

SHAPES = [(1, 2), (130, 330), (3, 20, 256)]
INT4_OPTIONS = [
    {"group": 32, "scale_dtype": torch.float16},
    {"group": 64, "act_order": True},
    {"group": 330},
]


@pytest.fixture
def small_chunks(monkeypatch):
    monkeypatch.setattr(_packing, "CHUNK_ELEMENTS", 1)


def assert_same_tensors(got, wanted):
    assert got.keys() == wanted.keys()
    for name, tensor in wanted.items():
        assert (got[name].dtype, got[name].shape) == (tensor.dtype, tensor.shape), name
        assert torch.equal(got[name].cpu().double(), tensor.double()), name


@pytest.mark.parametrize("shape", [(130, 330), (3, 20, 256), (2, 300, 64)])
@pytest.mark.parametrize("format", FORMATS)
def test_it_stands_for_what_it_was_given_and_gives_it_back(format, shape, device, small_chunks):
    tensors, exact = random_tensors(format, *shape)
    w = construct(format, {name: tensor.to(device) for name, tensor in tensors.items()})
    assert (w.format, w.shape, w.packing, w.device.type) == (format, shape, "fragments_v1", device)
    torch.testing.assert_close(w.dequantize().cpu(), exact.float(), rtol=2**-23, atol=0)
    assert_same_tensors(w.tensors(), tensors)
    assert torch.equal(w.blob.cpu(), construct(format, tensors).blob)


@pytest.mark.parametrize("stack", [(), (2,)])
@pytest.mark.parametrize("options", INT4_OPTIONS)
def test_int4_takes_any_group_and_order(options, stack):
    tensors, exact = random_tensors("int4_zero", *stack, 9, 330, **options)
    w = Weight.int4(**tensors)
    assert torch.equal(w.dequantize().double(), exact)
    assert_same_tensors(w.tensors(), tensors)


def packed_by_the_library(w, tensors):
    problem = dense_recipe(w, 1, torch.bfloat16, False, 0).problem
    dense = {name: tensor.contiguous() for name, tensor in tensors.items()}
    names = (
        "values" if "values" in dense else "packed",
        "scale",
        "zero",
        "global_scale",
        "group_index",
    )
    plain = struct.pack(
        "=6Q", 48, *(dense[name].data_ptr() if name in dense else 0 for name in names)
    )
    size = ctypes.c_int64()
    native.check(native.library.gemmtune_packed_size(problem, ctypes.byref(size)))
    blob = torch.full((size.value,), 0xAB, dtype=torch.uint8)
    address = ctypes.c_void_p(blob.data_ptr())
    native.check(native.library.gemmtune_pack_weight(problem, plain, address, size))
    return blob


@pytest.mark.parametrize("format", FORMATS)
def test_the_library_packs_the_same_bytes(format):
    draw = random.Random(format)
    for _ in range(25):
        shape = (*draw.choice([(), (1,), (3,)]), draw.randint(1, 300), 2 * draw.randint(1, 200))
        options = {
            "group": draw.choice([32, 64, 128, shape[-1]]),
            "scale_dtype": draw.choice([torch.bfloat16, torch.float16]),
            "act_order": draw.random() < 0.5,
        }
        tensors, _ = random_tensors(format, *shape, **options)
        w = construct(format, tensors)
        if not w.layout.act_order:
            tensors.pop("group_index", None)
        assert torch.equal(w.blob, packed_by_the_library(w, tensors)), w.layout
    assert (
        ctypes.CFUNCTYPE(ctypes.c_char_p)(("gemmtune_packing", native.library))()
        == w.packing.encode()
    )


def test_columns_that_are_in_order_store_no_order():
    tensors, _ = random_tensors("int4", 8, 256)
    assert Weight.int4(**tensors, group_index=torch.arange(256) // 128).nbytes == 8 * 128 + 128


def test_one_scale_serves_all_experts():
    values = torch.randn(3, 4, 8).to(FP8)
    assert torch.equal(Weight.fp8(values, torch.tensor(2.0)).dequantize(), values.float() * 2)


@pytest.mark.parametrize("format", FORMATS)
def test_it_holds_its_own_bytes_and_no_more(format):
    tensors, exact = random_tensors(format, 256, 512)
    strided = {name: torch.stack([each, each], -1)[..., 0] for name, each in tensors.items()}
    w = construct(format, strided)
    for tensor in strided.values():
        tensor.zero_()
    torch.testing.assert_close(w.dequantize(), exact.float(), rtol=2**-23, atol=0)
    assert 0 <= w.nbytes - sum(tensor.nbytes for tensor in tensors.values()) < 256


def saved_and_loaded(w):
    file = io.BytesIO()
    torch.save({"w": w}, file)
    return torch.load(io.BytesIO(file.getvalue()), weights_only=True)["w"]


@pytest.mark.parametrize("format", FORMATS)
def test_it_is_copied_pickled_and_saved_unpacked(format):
    w, _ = random_weight(format, 2, 20, 256, act_order=True)
    pickled = pickle.dumps(w)
    assert w.tensors().popitem()[0].encode() in pickled
    assert w.blob[:64].numpy().tobytes() not in pickled
    for twin in (copy.copy(w), copy.deepcopy(w), pickle.loads(pickled), saved_and_loaded(w)):
        assert twin.layout == w.layout
        assert torch.equal(twin.blob, w.blob)
    assert copy.deepcopy(w).blob.data_ptr() != w.blob.data_ptr()


def test_a_damaged_pickle_is_refused():
    w = Weight.int8(torch.ones(1, 1, dtype=torch.int8), scale := torch.tensor([1.2345]))
    with pytest.raises(ValueError, match="this Weight is damaged"):
        pickle.loads(pickle.dumps(w).replace(scale.numpy().tobytes(), bytes(4)))


@pytest.mark.parametrize("format", FORMATS)
def test_a_meta_weight_has_the_size_of_a_real_one(format):
    real = Weight.quantize(torch.randn(2, 130, 330), format)
    meta = Weight.quantize(torch.empty(2, 130, 330, device="meta"), format)
    for w in (meta, real.to("meta"), Weight.from_tensors(meta.tensors())):
        assert (w.layout, w.nbytes, w.device.type) == (real.layout, real.nbytes, "meta")
        assert w.dequantize().shape == real.shape


def grid_of(w):
    """Every value that each element could have had, with the scales that were chosen."""
    tensors = w.tensors()
    if "packed" in tensors:
        for code in range(16):
            tensors["packed"].fill_(code * 0x11)
            yield Weight.from_tensors(tensors).dequantize()
        return
    values = torch.arange(256, dtype=torch.uint8).view(tensors["values"].dtype).float()
    tensors["values"].fill_(1)
    scales = Weight.from_tensors(tensors).dequantize()
    yield from (value * scales for value in values.nan_to_num())


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("format", FORMATS)
def test_quantize_rounds_to_the_nearest(format, shape, small_chunks):
    plain = torch.randn(shape) * torch.rand(*shape[:-1], 1)
    plain[..., 1:2, :] = 0
    w = Weight.quantize(plain, format)
    error = (w.dequantize() - plain).abs()
    assert (w.format, w.shape) == (format, shape)
    assert not w.dequantize()[..., 1:2, :].any()
    # MXFP4's scale is a power of two, with which a block's largest element can lose a quarter.
    limit = {"fp8": 0.04, "int8": 0.01, "mxfp4": 0.25}.get(format.split("_")[0], 0.15)
    assert error.norm() <= limit * plain.norm()
    for other in grid_of(w):
        assert (error <= (other - plain).abs() + 1e-6 * plain.abs()).all()


@pytest.mark.parametrize("format", FORMATS)
@pytest.mark.parametrize(
    ("dtype", "size"), [(torch.float16, 6e4), (torch.float16, 2e-6), (torch.bfloat16, 1e-30)]
)
def test_quantize_keeps_the_largest_and_smallest_weights(format, dtype, size):
    plain = ((torch.rand(8, 128) * 2 - 1) * size).to(dtype)
    error = Weight.quantize(plain, format).dequantize().double() - plain
    assert error.norm() < 0.2 * plain.double().norm()
    assert not Weight.quantize(plain * 0, format).dequantize().any()


def test_every_fp4_code_has_its_value():
    packed = torch.arange(16, dtype=torch.uint8).repeat(2, 1)
    w = Weight.mxfp4(packed, torch.tensor([[0], [159]], dtype=torch.uint8))
    assert torch.equal(w.dequantize()[:, ::2], E2M1 * torch.tensor([[2.0**-127], [2.0**32]]))


def filled(value):
    return lambda tensor: torch.full(tensor.shape, value).to(tensor.dtype)


@pytest.mark.parametrize(
    ("format", "name", "spoil", "error", "message"),
    [
        ("fp8_row", "values", torch.Tensor.bfloat16, TypeError, "values is torch.bfloat16"),
        ("fp8_row", "values", filled(torch.nan), ValueError, "values holds a NaN"),
        ("fp8_row", "scale", torch.Tensor.half, TypeError, "scale is torch.float16"),
        ("fp8_row", "scale", lambda t: t[1:], ValueError, r"\[7\], .* \[\] or \[8\] or \[1, 2\]"),
        ("fp8_block", "scale", lambda t: t.T, ValueError, r"scale has the shape \[2, 1\]"),
        ("fp8_block", "scale", filled(torch.inf), ValueError, "scale holds a NaN or an infinity"),
        ("int8", "values", lambda t: t[0], ValueError, r"values has the shape \[256\]"),
        ("int8", "values", lambda t: t[:0], ValueError, r"values has the shape \[0, 256\]"),
        ("int8", "scale", lambda t: t[:, None], ValueError, r"scale has the shape \[8, 1\]"),
        ("int8", "scale", lambda t: None, TypeError, "scale must be a tensor"),
        ("int8", "scale", lambda t: t.to("meta"), ValueError, "scale is on meta"),
        ("int4", "scale", torch.Tensor.float, TypeError, "scale is torch.float32"),
        ("int4", "scale", lambda t: t.repeat(1, 8), ValueError, r"scale has the shape \[8, 16\]"),
        ("int4", "group_index", filled(0), ValueError, "group_index must give 128 columns"),
        ("int4", "group_index", lambda t: t - 1, ValueError, "group_index must give 128 columns"),
        ("int4", "group_index", lambda t: t[1:], ValueError, "group_index has the shape"),
        ("int4_zero", "zero", filled(16), ValueError, "zero holds 16"),
        ("int4_zero", "zero", lambda t: t[:, :1], ValueError, "zero has the shape"),
        ("mxfp4", "scale", filled(160), ValueError, "scale holds 160"),
        ("nvfp4", "scale", filled(torch.nan), ValueError, "scale holds a NaN"),
        ("nvfp4", "global_scale", filled(torch.nan), ValueError, "global_scale holds a NaN"),
        ("nvfp4", "global_scale", lambda t: t.repeat(2), ValueError, "global_scale has the shape"),
    ],
)
def test_a_wrong_tensor_is_named(format, name, spoil, error, message):
    tensors, _ = random_tensors(format, 8, 256, act_order=True)
    with pytest.raises(error, match=message):
        construct(format, {**tensors, name: spoil(tensors[name])})


@pytest.mark.parametrize(
    ("plain", "format", "message"),
    [
        (torch.ones(4, 8), "int3", "the format is 'int3'"),
        (torch.ones(4, 7), "nvfp4", "nvfp4 needs an even K"),
        (torch.tensor([[1, torch.nan]]), "int8", "w holds a NaN"),
        (torch.full((2, 2), 1e20), "mxfp4", "must be at most 159"),
    ],
)
def test_quantize_refuses_what_it_cannot_store(plain, format, message):
    with pytest.raises(ValueError, match=message):
        gemmtune.Weight.quantize(plain, format)
