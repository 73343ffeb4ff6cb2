import json
import math
import random

import gemmtune
import pytest
import torch
from support import assert_rounded, capture, cli, normal, routes

DTYPES = [torch.float32, torch.bfloat16, torch.float16]


def check(x, dims):
    got = gemmtune.sum(x, dims)
    assert got.dtype == x.dtype
    assert_rounded(got, x.double().sum(dims))
    return got


@pytest.mark.parametrize("seed", range(15))
def test_random_shapes_and_dimensions(device, seed):
    choices, rank = random.Random(seed), 1 + seed % 5
    shape = [choices.randint(1, round(300_000 ** (1 / rank))) for _ in range(rank)]
    dims = choices.sample(range(rank), choices.randint(1, rank))
    dims = [dim - rank * choices.randint(0, 1) for dim in dims]
    offset = choices.choice([0, 1])
    flat = normal(offset + math.prod(shape), device=device, dtype=DTYPES[seed % 3]) + 0.05
    x = flat[offset:].view(shape)
    assert torch.equal(check(x, dims), gemmtune.sum(x, dims))
    assert gemmtune.stats() == routes(jit=2)


@pytest.mark.parametrize(
    ("shape", "dims"),
    [
        ((), None),
        ((), -1),
        ((5, 7), ()),
        ((5, 1, 7), 1),
        ((2, 3, 2, 3, 2, 1, 3), (0, 1, 4, 6)),
    ],
)
def test_odd_forms_are_as_in_pytorch(device, route, shape, dims):
    check(normal(*shape, device=device, dtype=torch.float32), dims)


@pytest.mark.parametrize("dims", [0, 1, None])
def test_empty_tensors(device, dims):
    check(normal(0, 3, device=device), dims)


def test_what_no_plan_takes_is_left_to_pytorch(device):
    x = normal(6, 8, device=device)
    for view in (x.T, x[:, :5], x[:, ::2], x[:1].expand(6, 8)):
        check(view, 0)
    check(normal(*[2] * 6, device=device), (0, 2, 4))
    assert gemmtune.stats() == routes(fallback=5)


def test_sixteen_bit_terms_are_added_in_fp32(device):
    assert gemmtune.sum(torch.ones(3 * 2**14, dtype=torch.bfloat16, device=device)) == 3 * 2**14


def test_nans_and_infinities_stay_in_their_sums(device):
    x = torch.ones(37, 5, device=device)
    x[36, 1], x[0, 2], x[0, 3], x[1, 3] = math.nan, math.inf, math.inf, -math.inf
    for dim in (0, 1):
        torch.testing.assert_close(gemmtune.sum(x, dim), x.sum(dim), equal_nan=True)


def test_the_gradient(device):
    x = normal(3, 4, 5, device=device, dtype=torch.float32).requires_grad_()
    weights = torch.arange(4.0, device=device)
    gemmtune.sum(x, (0, -1)).backward(weights)
    assert torch.equal(x.grad, weights[:, None].expand(3, 4, 5))


@pytest.mark.parametrize(
    "flags",
    [["--dims", "0,1"], ["--dims", "0 1"], ["--dims", "1", "-3"], ["--reduce-dim", "0", "1"]],
)
def test_the_command_line_finds_what_an_equal_sum_tuned(server, flags):
    check(normal(12, 5, dtype=torch.float32), 0)
    problem = ["--op", "sum", "--shape", "3x4x5", *flags, "--no-library", "--device", "cpu"]
    answer = json.loads(cli("tune", *problem, "--server", server.address, "--json"))
    assert answer["cached"]
    assert answer["winner"]["family"] == "cpu_sum"


@pytest.mark.gpu
def test_a_graph_follows_its_input(cuda, route):
    x = normal(1000, 777, device=cuda, dtype=torch.float32)
    gemmtune.sum(x, 0)
    graph, got = capture(lambda: gemmtune.sum(x, 0))
    for _ in range(3):
        x.normal_()
        graph.replay()
        assert_rounded(got, x.double().sum(0))


@pytest.mark.parametrize(
    ("x", "dims", "kind", "words"),
    [
        (torch.ones(2, 3), 2, ValueError, "dims has 2, which is out of range"),
        (torch.ones(2, 3), (1, -1), ValueError, "dimension 1 is repeated"),
        (torch.ones(2, 3), 1.0, TypeError, "integer"),
        (torch.ones(2, 3).long(), 0, TypeError, "x is torch.int64"),
        ([1.0], 0, TypeError, "tensors, not list"),
    ],
)
def test_wrong_arguments_are_named(x, dims, kind, words):
    with pytest.raises(kind, match=words):
        gemmtune.sum(x, dims)
