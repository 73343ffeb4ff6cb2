"""A patched layer's short path for an eager call that is like the one before."""

import copy
import functools
import itertools
import threading
from concurrent.futures import ThreadPoolExecutor

import gemmtune
import pytest
import torch
from patching import K, M, N, at_offset, layer_of, reasons
from support import assert_rounded, exact_linear, normal, routes
from torch import nn


def in_autocast(layer, x):
    with torch.autocast(x.device.type, torch.float16):
        return layer(x)


def with_data(name, change):
    def call(layer, x):
        getattr(layer, name).data = change(getattr(layer, name).data)
        return layer(x)

    return call


CHANGES = {
    "nothing": lambda layer, x: layer(x + 1),
    "rows": lambda layer, x: layer(x[:3]),
    "strides": lambda layer, x: layer(x.T.contiguous().T),
    "negated": lambda layer, x: layer(torch._neg_view(x)),
    "autocast": in_autocast,
    "vmap": lambda layer, x: torch.vmap(layer)(torch.stack([x, -x])),
    "type": lambda layer, x: layer.half()(x.half()),
    "no bias": lambda layer, x: setattr(layer, "bias", None) or layer(x),
    "new weight": with_data("weight", lambda weight: weight.flip(0)),
    "same memory": with_data("weight", lambda weight: weight.view(K, N).T),
    "sparse": lambda layer, x: layer.float()(x.float().to_sparse()),
    "compressed": lambda layer, x: layer.float()(x.float().to_sparse_csr()),
    "nested": lambda layer, x: layer(torch.nested.as_nested_tensor([x, x])).unbind()[1],
    "one bias": with_data("bias", lambda bias: bias[:1]),
}


@torch.no_grad()
@pytest.mark.parametrize("change", CHANGES)
def test_a_call_that_differs_from_the_last_is_checked_again(device, configure, change):
    configure(on_miss="fallback" if change in ("strides", "same memory") else "tune")
    plain, x = layer_of(device), normal(M, K, device=device)
    layer = gemmtune.patch(copy.deepcopy(plain))
    first, _, repeated = (layer(x) for _ in range(3))
    assert torch.equal(first, repeated)
    torch.testing.assert_close(
        CHANGES[change](layer, x), CHANGES[change](plain, x), atol=2**-6, rtol=2**-7
    )


@torch.no_grad()
def test_padded_rows_are_repeated_in_place(device):
    layer, x = gemmtune.patch(layer_of(device)), normal(M, 3, K, device=device)[:, 1]
    for _ in range(3):
        assert_rounded(layer(x), exact_linear(x, layer.weight, layer.bias))
    assert gemmtune.stats() == routes(jit=3)


def in_threads(work, count=4):
    with ThreadPoolExecutor(count) as pool:
        return list(pool.map(work, range(count)))


def test_threads_with_different_token_counts_share_a_layer(device):
    layer = gemmtune.patch(layer_of(device).requires_grad_(False))
    x = normal(M, K, device=device)

    def work(thread):
        """Each count is repeated, so one thread replaces the checked call that another runs."""
        return [layer(x[: 1 + (thread + call // 3) % M]) for call in range(600)]

    want = exact_linear(x, layer.weight, layer.bias)
    got = [y for each in in_threads(work) for y in each]
    assert_rounded(torch.cat(got), torch.cat([want[: len(y)] for y in got]))


def test_threads_copy_a_mapped_weight_once(configure):
    configure(on_miss="fallback")
    layer = gemmtune.patch(nn.Linear(2048, 4096, False, dtype=torch.bfloat16).requires_grad_(False))
    layer.weight.data, ready = at_offset(layer.weight.data, 8), threading.Barrier(4)

    def work(_):
        ready.wait()
        layer(normal(0, 2048))
        return layer.weight.data

    assert len({weight.data_ptr() for weight in in_threads(work)}) == 1


@pytest.fixture
def library_wins(monkeypatch):
    """A CPU has no vendor's library, so the launcher's answer is stood in for: there is no JIT
    plan, but there is a plan."""
    answers = itertools.cycle([False, True])
    monkeypatch.setattr(gemmtune._checked_call, "has_plan", lambda *_: next(answers))


@torch.no_grad()
def test_pytorch_gets_the_librarys_calls_only_while_they_are_the_librarys(
    library_wins, monkeypatch
):
    layer, x = gemmtune.patch(layer_of()), normal(M, K)
    for _ in range(5):
        layer(x)
    assert gemmtune.stats() == routes(jit=2, pytorch=3)
    layer(x[:2])
    assert reasons(layer) == [""]
    for _ in range(3):
        layer(x)
    assert "library" in reasons(layer)[0]
    monkeypatch.undo()
    for _ in range(130):
        layer(x)
    assert reasons(layer) == [""]


@torch.no_grad()
def test_after_freeze_every_call_runs_the_winner(library_wins):
    layer, x = gemmtune.patch(layer_of()), normal(M, K)
    first, *_ = [layer(x) for _ in range(4)]
    gemmtune.freeze()
    assert all(torch.equal(layer(x), first) for _ in range(200))
    assert gemmtune.stats() == routes(jit=202, pytorch=2)


@pytest.mark.gpu
@torch.no_grad()
def test_a_repeated_call_that_the_library_has_won_is_pytorchs(cuda, configure):
    configure(on_miss="tune")
    for n, k in itertools.product((1024, 3584, 8192), (1024, 4096, 8192)):
        layer = gemmtune.patch(nn.Linear(k, n, device=cuda, dtype=torch.bfloat16))
        x, before = normal(1246, k, device=cuda), gemmtune.stats()["library"]
        layer(x)
        library_won = gemmtune.stats()["library"] > before
        for _ in range(3):
            got = layer(x)
        assert_rounded(got, exact_linear(x, layer.weight, layer.bias))
        assert ("library" in reasons(layer)[0]) == library_won
        if library_won:
            break


@pytest.mark.gpu
@torch.no_grad()
def test_a_jit_kernel_stands_in_for_the_library_only_in_eager_calls(cuda, configure):
    def route_of(call):
        before = gemmtune.stats()
        call()
        return next(name for name, count in gemmtune.stats().items() if count != before[name])

    def captured():
        with torch.cuda.graph(torch.cuda.CUDAGraph()):
            layer(x)

    configure(on_miss="tune")
    for m, n, k in itertools.product((1576, 650, 320), (768, 2304, 3072), (768, 3072)):
        layer = gemmtune.patch(nn.Linear(k, n, device=cuda, dtype=torch.bfloat16))
        x = normal(m, k, device=cuda)
        eager = route_of(functools.partial(layer, x))
        if (eager, route_of(captured)) == ("jit", "library"):
            break
    else:
        pytest.skip("the library has narrowly won none of these layers on this GPU")
    assert {route_of(lambda: layer(x)) for _ in range(4)} == {"jit"}
    assert_rounded(layer(x), exact_linear(x, layer.weight, layer.bias))
    gemmtune.freeze()
    assert route_of(lambda: layer(x)) == "library"
