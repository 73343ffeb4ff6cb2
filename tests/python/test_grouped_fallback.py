"""The grouped operations with no winner, and the gradients of grouped_stacked."""

import gemmtune
import pytest
import torch
from gemmtune import _grouped_fallback
from support import assert_rounded, capture, normal
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils.flop_counter import FlopCounterMode
from weights import FORMATS, random_weight

UNTOUCHED = 1024.0


@pytest.fixture(autouse=True)
def no_winners(configure, tmp_path):
    configure(server=f"unix:{tmp_path}/nothing", on_miss="fallback")


def exact_stacked(x, w, counts):
    """The product of the routed rows alone."""
    groups = torch.arange(len(counts)).repeat_interleave(counts.cpu().clamp(0, len(x)))[: len(x)]
    return torch.einsum("mk,mnk->mn", x[: len(groups)].double(), w.double()[groups])


def stack(format, *shape, device="cpu"):
    if format not in FORMATS:
        w = normal(*shape, device=device, dtype=getattr(torch, format))
        return w, w
    return random_weight(format, *shape, device=device, act_order=True)


@pytest.mark.parametrize("format", ["bfloat16", "float16", *FORMATS])
def test_any_counts_in_batches_of_any_size(format, device, monkeypatch):
    w, exact = stack(format, 5, 136, 160, device=device)
    dtype = torch.float16 if format == "float16" else torch.bfloat16
    for rows, elements in ((1, 1 << 24), (4, 1), (23, 1 << 16), (64, 1 << 24)):
        monkeypatch.setattr(_grouped_fallback, "BATCH_ELEMENTS", elements)
        x = normal(rows, 160, device=device, dtype=dtype)
        # The first needs the most tiles.
        for counts in ([1, 1, 1, 1, rows], torch.randint(-1, rows // 3 + 2, [5]).tolist()):
            counts, out = torch.tensor(counts, device=device), x.new_full((rows, 136), UNTOUCHED)
            gemmtune.grouped_stacked(x, w, counts, out)
            wanted = exact_stacked(x, exact, counts)
            assert_rounded(out[: len(wanted)], wanted)
            assert (out[len(wanted) :] == UNTOUCHED).all()


class NoHostReads(TorchDispatchMode):
    def __torch_dispatch__(self, func, types, args=(), kwargs=None):
        assert func not in (
            torch.ops.aten._local_scalar_dense.default,
            torch.ops.aten.nonzero.default,
        )
        return func(*args, **(kwargs or {}))


@pytest.mark.parametrize("rows", [3, 64, 1000])
def test_the_work_is_that_of_the_routed_rows(rows):
    x, w, counts = normal(rows, 32), normal(64, 16, 32), torch.full([64], rows // 64 + 1)
    with FlopCounterMode(display=False) as counter, NoHostReads():
        _grouped_fallback.grouped_stacked(x, w, None, counts, x.new_empty(rows, 16))
    routed = 2 * rows * 16 * 32
    assert routed <= counter.get_total_flops() <= 2 * routed


@pytest.mark.gpu
@pytest.mark.parametrize("format", ["bfloat16", "float16", "nvfp4"])
def test_a_graph_follows_the_counts(format, cuda):
    w, exact = stack(format, 4, 64, 128, device=cuda)
    x = normal(20, 128, device=cuda, dtype=getattr(w, "dtype", torch.bfloat16))
    counts = torch.zeros(4, dtype=torch.int64, device=cuda)
    graph, y = capture(lambda: gemmtune.grouped_stacked(x, w, counts))
    counts.copy_(torch.tensor([3, 0, 16, 1]))
    graph.replay()
    assert_rounded(y, exact_stacked(x, exact, counts))


@pytest.mark.parametrize("how", ["eager", "compiled", "func"])
@pytest.mark.parametrize("format", ["bfloat16", "int4_zero"])
def test_stacked_rows_have_gradients(format, how, device, monkeypatch):
    monkeypatch.setattr(_grouped_fallback, "BATCH_ELEMENTS", 1)
    (w, exact), counts = stack(format, 3, 136, 160, device=device), torch.tensor([9, 0, 2])
    x, grad = normal(13, 160, device=device), normal(13, 136, device=device)
    x[11:] = grad[11:] = torch.nan  # These rows are past the total.
    given = [x, w] if format == "bfloat16" else [x]

    def product(x, w=w):
        return gemmtune.grouped_stacked(x, w, counts.to(device))

    if how == "func":
        got = torch.func.vjp(product, *given)[1](grad)
    else:
        if how == "compiled":
            product = torch.compile(product, fullgraph=True, dynamic=True, backend="aot_eager")
        got = torch.autograd.grad(product(*[each.requires_grad_() for each in given]), given, grad)
    doubles = [each.detach().double().requires_grad_() for each in (x, exact)]
    wanted = torch.autograd.grad(exact_stacked(*doubles, counts), doubles, grad[:11].double())
    for ours, theirs in zip(got, wanted, strict=False):
        assert_rounded(ours, theirs)


def test_they_have_second_derivatives():
    x, w, counts = normal(6, 32).requires_grad_(), normal(2, 8, 32), torch.tensor([4, 2])
    grad = normal(6, 8).requires_grad_()
    y = gemmtune.grouped_stacked(x, w, counts)
    (grad_x,) = torch.autograd.grad(y, x, grad, create_graph=True)
    (second,) = torch.autograd.grad(grad_x.sum(), grad)
    assert_rounded(second, exact_stacked(torch.ones(6, 32), w, counts))
