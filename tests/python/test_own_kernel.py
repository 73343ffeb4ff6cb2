"""The tutorial's kernel, tuned from the command line and launched by its name."""

import json

import gemmtune
import pytest
import torch
from support import ROOT, assert_rounded, cli, normal

EXAMPLE = ROOT / "examples" / "own_kernel"
N, K = 200, 256


def tune(server, device, rows, *flags):
    manifest = EXAMPLE / f"{device}.toml"
    arguments = ("--kernel", manifest, "--shape", f"{rows}x{N}x{K}", "--db", server.db, "--json")
    return json.loads(cli("tune", *arguments, *flags))


def operands(rows, device="cpu"):
    return (normal(extent, K, device=device, dtype=torch.float32) for extent in (rows, N))


@pytest.fixture
def kernel(server):
    tune(server, "cpu", 24, "--budget", "600")
    return gemmtune.Kernel("my_gemm")


def test_runs_wherever_its_manifest_allows(server, device):
    # Both are in one range, and multiples of every tile.
    other, tuned = (112, 128) if device == "cpu" else (896, 1024)
    result = tune(server, device, tuned)
    assert {trial["status"] for trial in result["trials"]} == {"TRIAL_STATUS_TIMED"}
    assert result["winner"]["built_in"]["time_us"] > 0
    kernel = gemmtune.Kernel("my_gemm")
    for rows in (other, tuned):
        x, w = operands(rows, device)
        assert_rounded(kernel.linear(x, w), x.double() @ w.double().T)
    assert torch.equal(kernel.matmul(x, w.T), kernel.linear(x, w))
    assert gemmtune.stats() == {"jit": 4, "library": 0, "fallback": 0}
    with pytest.raises(gemmtune.MissError, match="no winner of my_gemm for gemm 64x200x256"):
        kernel.linear(*operands(64, device))


def test_nothing_runs_in_its_place(kernel):
    x, w = operands(24)
    with pytest.raises(gemmtune.Error, match="needs a to be contiguous"):
        kernel.linear(torch.zeros(24, 2 * K)[:, :K], w)
    with pytest.raises(gemmtune.Error, match="cannot take these tensors"):
        kernel.linear(torch.zeros(24, 2 * K)[:, ::2], w)
    with pytest.raises(gemmtune.MissError):
        kernel.linear(x, w, torch.zeros(N))
    with pytest.raises(gemmtune.MissError, match="no winner of theirs"):
        gemmtune.Kernel("theirs").linear(x, w)
    with pytest.raises(ValueError, match="cannot name a kernel"):
        gemmtune.Kernel("my_gemm.toml").linear(x, w)
    assert gemmtune.stats() == {"jit": 0, "library": 0, "fallback": 0}


def test_has_gradients_and_can_be_traced(kernel, configure):
    configure(on_miss="fallback")
    x, w = (each.requires_grad_() for each in operands(24))
    traced = torch.compile(lambda x, w: kernel.linear(x, w), backend="aot_eager", fullgraph=True)
    for out in (kernel.linear(x, w), kernel.matmul(x, w.T), traced(x, w)):
        torch.testing.assert_close(out, x @ w.T, rtol=0, atol=1e-3)
        (x_grad,) = torch.autograd.grad(out.sum(), x)
        torch.testing.assert_close(x_grad, w.sum(0).expand_as(x), rtol=0, atol=1e-3)
