import math
import random
import threading

import gemmtune
import pytest
import torch
from gemmtune import _native as native
from gemmtune._gemm import _matmul_recipe
from gemmtune._views import View, signature
from support import assert_rounded, exact_linear, normal, routes

M, N, K = 6, 128, 256


@pytest.mark.parametrize("with_bias", [False, True])
def test_linear_runs_a_tuned_kernel(device, with_bias):
    x, w = normal(2, 3, K, device=device), normal(N, K, device=device)
    bias = normal(N, device=device) * 16 if with_bias else None
    assert_rounded(gemmtune.linear(x, w, bias), exact_linear(x, w, bias))
    assert gemmtune.stats() == routes(jit=1)


def test_f16_with_constant_weights(device):
    x, w = (normal(rows, K, device=device, dtype=torch.float16) for rows in (M, N))
    assert_rounded(gemmtune.linear(x, w, constant_weights=True), exact_linear(x, w))
    assert gemmtune.stats() == routes(jit=1)


def test_padded_rows_and_single_rows_share_the_winner(device, configure):
    w = normal(N, K + 8, device=device)[:, :K]
    gemmtune.linear(normal(M, K, device=device), w)
    configure(on_miss="error")
    wide = normal(M, 3, K, device=device)
    odd_pitch = normal(1, K + 1, device=device)[:, :K]
    inputs = [wide[:, 1], wide[2, 2], wide[:1, :1], odd_pitch]
    for x in inputs:
        assert_rounded(gemmtune.linear(x, w), exact_linear(x, w))
    assert gemmtune.stats() == routes(jit=len(inputs))


@pytest.mark.gpu
@pytest.mark.parametrize("first_rows", [513, 768])
def test_one_sweep_serves_every_row_count_of_its_range(cuda, configure, tmp_path, first_rows):
    x, w, bias = (normal(*shape, device=cuda) for shape in [(768, 1024), (3584, 1024), (3584,)])
    want = exact_linear(x, w, bias)
    configure(server=None, db=tmp_path / "empty.db")
    gemmtune.linear(x[:first_rows], w, bias)
    configure(server=None, db=tmp_path / "empty.db", on_miss="error")
    for rows in range(513, 769):
        assert_rounded(gemmtune.linear(x[:rows], w, bias), want[:rows])
    assert gemmtune.stats() == routes(jit=256)


def test_a_misaligned_pointer_does_not_get_the_aligned_plan(device, configure):
    w, storage = normal(N, K, device=device), normal(M * K + 1, device=device)
    gemmtune.linear(storage[:-1].view(M, K), w)
    x = storage[1:].view(M, K)
    configure(on_miss="error")
    with pytest.raises(gemmtune.MissError):
        gemmtune.linear(x, w)
    configure()
    assert_rounded(gemmtune.linear(x, w), exact_linear(x, w))
    assert gemmtune.stats() == routes(jit=1)


def test_views_that_no_plan_takes_fall_back(device):
    x, w = normal(M, K, device=device), normal(N, K, device=device)
    cases = [
        (normal(M, 2 * K, device=device)[:, ::2], w, None),
        (x[:1].expand(M, K), w, None),
        (normal(2, 4, K, device=device)[:, :3], w, None),
        (x, normal(N, 2 * K, device=device)[:, ::2], None),
        (x, w, normal(2 * N, device=device)[::2]),
    ]
    for case in cases:
        assert_rounded(gemmtune.linear(*case), exact_linear(*case), summation=2**-6)
    assert gemmtune.stats() == routes(fallback=len(cases))


def test_extents_of_zero(device):
    def zeros(*shape):
        return torch.zeros(shape, dtype=torch.bfloat16, device=device)

    assert gemmtune.linear(zeros(0, K), zeros(N, K)).shape == (0, N)
    assert gemmtune.linear(zeros(M, K), zeros(0, K)).shape == (M, 0)
    assert gemmtune.stats() == routes()
    bias = normal(N, device=device)
    assert torch.equal(gemmtune.linear(zeros(M, 0), zeros(N, 0)), zeros(M, N))
    assert torch.equal(gemmtune.linear(zeros(M, 0), zeros(N, 0), bias), bias.expand(M, N))


def test_autocast_changes_neither_a_plan_nor_a_fallback(device, configure, new_n):
    configure(on_miss="fallback")
    x, w = (normal(rows, K, device=device, dtype=torch.float32) for rows in (M, new_n()))
    with torch.autocast(device):
        assert gemmtune.linear(x, w).dtype == torch.float32


@pytest.mark.parametrize("a_transposed", [False, True])
@pytest.mark.parametrize("b_transposed", [False, True])
def test_matmul_reads_the_layout_from_the_strides(device, a_transposed, b_transposed):
    m = 24
    a = normal(K, m, device=device).mT if a_transposed else normal(m, K, device=device)
    b = normal(N, K, device=device).mT if b_transposed else normal(K, N, device=device)
    assert_rounded(gemmtune.matmul(a, b), a.double() @ b.double())
    assert gemmtune.stats() == routes(jit=1)
    layout = "nt"[a_transposed] + "nt"[b_transposed]
    assert gemmtune.lookup((m, N, K), layout=layout, device=device)["match"] == "MATCH_EXACT"


@pytest.mark.parametrize(
    ("a_batch", "b_batch", "rows", "batch"),
    [
        ((2, 3), (2, 3), 4, 6),
        ((2, 3), (), 24, 1),
        ((2, 3), (1, 1), 24, 1),
        ((6, 2), (6, 1), 8, 6),
        ((), (2, 3), 4, 6),
        ((1,), (6,), 4, 6),
    ],
)
def test_matmul_broadcasts_batches_and_stacks_rows_that_share_b(
    device, a_batch, b_batch, rows, batch
):
    a, b = normal(*a_batch, 4, K, device=device), normal(*b_batch, N, K, device=device).mT
    assert_rounded(gemmtune.matmul(a, b), a.double() @ b.double())
    assert gemmtune.stats() == routes(jit=1)
    assert gemmtune.lookup((rows, N, K), batch=batch, device=device) is not None


def test_matmul_shares_b_between_matrices_that_do_not_stack(device):
    a, b = normal(6, 5, K, device=device)[:, 1:], normal(N, K, device=device).mT
    for right in (b, b.expand(6, K, N)):
        assert_rounded(gemmtune.matmul(a, right), a.double() @ b.double())
    assert gemmtune.stats() == routes(jit=2)


def test_batches_that_no_one_stride_walks_fall_back(device):
    a, b = normal(2, 3, 4, K, device=device), normal(3, K, N, device=device)
    assert_rounded(gemmtune.matmul(a, b), a.double() @ b.double(), summation=2**-6)
    assert gemmtune.stats() == routes(fallback=1)


def test_an_f32_result_is_not_rounded(device, route):
    x, w, bias = (normal(*shape, device=device) for shape in [(M, K), (N, K), (N,)])
    for given in (bias, bias.float()):
        got = gemmtune.linear(x, w, given, out_dtype=torch.float32)
        assert got.dtype == torch.float32
        assert_rounded(got, exact_linear(x, w, bias))
    got = gemmtune.matmul(x, w.mT, out_dtype=torch.float32)
    assert got.dtype == torch.float32
    assert_rounded(got, exact_linear(x, w))


def test_f32_takes_padded_and_offset_views(device):
    a = normal(K + 2, M + 3, device=device, dtype=torch.float32)[2:, 1 : M + 1].mT
    b = normal(K + 1, N + 5, device=device, dtype=torch.float32)[1:, 3 : N + 3]
    assert_rounded(gemmtune.matmul(a, b), a.double() @ b.double())
    assert gemmtune.stats() == routes(jit=1)


def test_threads_launch_at_once(device):
    w = normal(N, K, device=device)
    inputs = [normal(rows, K, device=device) for rows in (1, 2, 5, 8)]
    results = [[] for _ in inputs]

    def work(x, kept):
        kept.extend(gemmtune.linear(x, w) for _ in range(50))

    threads = [
        threading.Thread(target=work, args=pair) for pair in zip(inputs, results, strict=True)
    ]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    for x, kept in zip(inputs, results, strict=True):
        assert_rounded(kept[0], exact_linear(x, w))
        assert all(torch.equal(result, kept[0]) for result in kept)
    assert gemmtune.stats() == routes(jit=200)


@pytest.mark.gpu
def test_work_goes_to_the_current_stream(cuda):
    x, w = normal(M, K, device=cuda), normal(N, K, device=cuda)
    late = torch.zeros_like(x)
    gemmtune.linear(late, w)
    torch.cuda.synchronize()
    with torch.cuda.stream(torch.cuda.Stream()):
        torch.cuda._sleep(50_000_000)
        late.copy_(x)
        got = gemmtune.linear(late, w)
    torch.cuda.synchronize()
    assert_rounded(got, exact_linear(x, w))


@pytest.mark.parametrize(
    ("change", "kind", "words"),
    [
        ({"x": normal(M, K).double()}, TypeError, "x is torch.float64, but must be"),
        ({"w": normal(N, K).half()}, TypeError, "w is torch.float16, but must be torch.bfloat16"),
        ({"bias": normal(N).float()}, TypeError, "bias is torch.float32"),
        ({"out_dtype": torch.float16}, TypeError, "out_dtype is torch.float16, but must be"),
        ({"x": [[1.0]]}, TypeError, "tensors, not list"),
        ({"w": None}, TypeError, "tensors, not NoneType"),
        ({"x": normal(M, K + 1)}, ValueError, r"\[6, 257\] and w has \[128, 256\]"),
        ({"x": normal()}, ValueError, r"must be \[..., K\]"),
        ({"w": normal(2, N, K)}, ValueError, r"must be \[N, K\]"),
        ({"bias": normal(N + 1)}, ValueError, r"bias has the shape \[129\]"),
        ({"w": normal(N, K, device="meta")}, ValueError, "w is on meta, but x is on cpu"),
        (
            {"x": normal(M, K, device="meta"), "w": normal(N, K, device="meta")},
            ValueError,
            "runs on cpu and cuda",
        ),
    ],
)
def test_wrong_tensors_are_named(change, kind, words):
    with pytest.raises(kind, match=words):
        gemmtune.linear(**{"x": normal(M, K), "w": normal(N, K), **change})


@pytest.mark.parametrize(
    ("a", "b", "words"),
    [
        ((M, K), (N, K), "K must be equal"),
        ((2, M, K), (3, K, N), "batches must broadcast"),
        ((K,), (K, N), r"must be \[..., M, K\]"),
    ],
)
def test_matmul_names_wrong_shapes(a, b, words):
    with pytest.raises(ValueError, match=words):
        gemmtune.matmul(normal(*a), normal(*b))


def test_the_strides_of_a_random_view_reach_its_elements():
    generator, storage = random.Random(1), torch.arange(4096)
    taken = 0
    for _ in range(3000):
        shape = [generator.choice([1, 1, 2, 3]) for _ in range(generator.randint(2, 5))]
        strides = [1]
        for extent in reversed(shape[1:]):
            strides.insert(0, strides[0] * extent + generator.choice([0, 0, 0, 1]))
        strides[generator.randrange(len(shape))] *= generator.choice([0, 1, 1, 1, 2])
        view, batch_dims = storage.as_strided(shape, strides), generator.randrange(len(shape))
        found = View(*signature(view)).as_matrices(batch_dims)
        assert found is not None or not view.is_contiguous()
        if found is not None:
            taken += 1
            flat = view.reshape(math.prod(shape[:batch_dims]), -1, shape[-1])
            row = found.row or shape[-1]
            batch = found.batch or flat.shape[1] * row
            assert torch.equal(storage.as_strided(flat.shape, (batch, row, 1)), flat)
    assert 1000 < taken < 2900


def test_the_recipe_of_a_random_matmul_describes_its_product():
    generator, storage = random.Random(2), torch.randint(-4, 5, (4096,)).float()

    def draw(batch, *matrix):
        own = [generator.choice([1, extent, extent]) for extent in batch]
        shape = [*own[generator.randint(0, len(own)) :], *matrix]
        strides = [1]
        for extent in reversed(shape[1:]):
            strides.insert(0, strides[0] * extent + generator.choice([0, 0, 0, 1]))
        view = storage.as_strided(shape, strides)
        return view.expand(*batch, *matrix) if generator.random() < 0.2 else view

    def stored(batch, rows, columns, row, step):
        row = row or columns
        step = 0 if step == native.BROADCAST else step or rows * row
        return storage.as_strided((batch, rows, columns), (step, row, 1))

    taken = 0
    for _ in range(1500):
        *batch, m, n, k = (generator.randint(1, 3) for _ in range(generator.randint(3, 6)))
        a = draw(batch, m, k) if generator.random() < 0.5 else draw(batch, k, m).mT
        b = draw(batch, k, n) if generator.random() < 0.5 else draw(batch, n, k).mT
        recipe = _matmul_recipe(signature(a), signature(b), None)
        if not recipe.problem:
            continue
        taken += 1
        layout, _, m, n, k, count, *strides = native.PROBLEM.unpack(recipe.problem)[6:16]
        a_transposed, b_transposed = layout >= native.TN, layout in (native.NT, native.TT)
        left = stored(count, *((k, m) if a_transposed else (m, k)), *strides[:2])
        right = stored(count, *((n, k) if b_transposed else (k, n)), *strides[2:])
        got = (left.mT if a_transposed else left) @ (right.mT if b_transposed else right)
        assert torch.equal(got.reshape(recipe.shape), a @ b)
    assert taken > 1000
