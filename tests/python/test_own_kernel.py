"""The tutorial's kernel, tuned from the command line and launched by its name."""

import json

import gemmtune
import pytest
import torch
from support import ROOT, assert_rounded, cli, normal, routes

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
    assert gemmtune.stats() == routes(jit=4)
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
    assert gemmtune.stats() == routes()


def test_has_gradients_and_can_be_traced(kernel, configure):
    configure(on_miss="fallback")
    x, w = (each.requires_grad_() for each in operands(24))
    traced = torch.compile(lambda x, w: kernel.linear(x, w), backend="aot_eager", fullgraph=True)
    for out in (kernel.linear(x, w), kernel.matmul(x, w.T), traced(x, w)):
        torch.testing.assert_close(out, x @ w.T, rtol=0, atol=1e-3)
        (x_grad,) = torch.autograd.grad(out.sum(), x)
        torch.testing.assert_close(x_grad, w.sum(0).expand_as(x), rtol=0, atol=1e-3)


FP8_MANIFEST = """
name = "scaled"
op = "fp8_rowwise"
backend = "cpu"
source = "scaled.cc"
entry = "scaled"
args = ["a", "b", "a_scale", "b_scale", "out", "m", "n", "k"]
"""

FP8_SOURCE = """
float Decode(unsigned char byte) {
  const int exponent = byte >> 3 & 15, fraction = byte & 7;
  const float size = exponent ? (8 + fraction) * float(1 << exponent) / 1024 : fraction / 512.f;
  return byte & 128 ? -size : size;
}
extern "C" void scaled(const unsigned char* a, const unsigned char* b, const float* a_scale,
                       const float* b_scale, unsigned short* out, int m, int n, int k) {
  for (int i = 0; i < m * n; ++i) {
    float sum = 0;
    for (int d = 0; d < k; ++d) sum += Decode(a[i / n * k + d]) * Decode(b[i % n * k + d]);
    const auto bits = __builtin_bit_cast(unsigned, sum * a_scale[i / n] * b_scale[i % n]);
    out[i] = (bits + 0x7FFF + (bits >> 16 & 1)) >> 16;
  }
}
"""


def test_takes_the_operands_of_another_operation(server, tmp_path):
    (tmp_path / "scaled.toml").write_text(FP8_MANIFEST)
    (tmp_path / "scaled.cc").write_text(FP8_SOURCE)
    flags = ("--shape", "8x16x32", "--db", server.db, "--budget", "600")
    cli("tune", "--kernel", tmp_path / "scaled.toml", *flags)
    x, w = (normal(rows, 32, dtype=torch.float8_e4m3fn) for rows in (5, 16))
    x_scale, w_scale = torch.rand(5), torch.rand(16)
    out = gemmtune.Kernel("scaled").fp8_rowwise(x, w, x_scale, w_scale)
    assert_rounded(out, x.double() @ w.double().T * x_scale[:, None] * w_scale)
