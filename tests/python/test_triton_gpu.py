"""The Triton example on a GPU."""

import json
import sys

import gemmtune
import pytest
import torch
from support import ROOT, assert_rounded, capture, cli, exact_linear, normal

pytestmark = pytest.mark.gpu

EXAMPLE = ROOT / "examples" / "own_kernel"
N, K = 1000, 328  # No tile divides either.


@pytest.fixture
def tune(cuda, tmp_path, monkeypatch):
    """With a budget, no built-in winner is tuned first."""
    monkeypatch.setenv("GEMMTUNE_PYTHON", sys.executable)
    flags = ("--shape", f"1000x{N}x{K}", "--db", tmp_path / "winners.db", "--budget", "600")
    return lambda manifest: json.loads(cli("tune", "--kernel", manifest, *flags, "--json"))


def test_the_example_is_tuned_and_runs_from_a_snapshot(tune, configure, tmp_path, monkeypatch):
    trials = tune(EXAMPLE / "triton.toml")["trials"]
    assert [trial["status"] for trial in trials] == ["TRIAL_STATUS_TIMED"] * 6, trials
    cli("export", tmp_path / "winners.snapshot", "--db", tmp_path / "winners.db")

    monkeypatch.setenv("GEMMTUNE_PYTHON", "/bin/false")
    configure(server=None, snapshot=tmp_path / "winners.snapshot", on_miss="error")
    kernel = gemmtune.Kernel("my_matmul")
    w = normal(N, K, device="cuda")
    for rows in (769, 1000, 1024):
        x = normal(rows, K + 8, device="cuda")[:, :K]
        assert_rounded(kernel.linear(x, w), exact_linear(x, w))
    graph, replayed = capture(lambda: kernel.linear(x, w))
    graph.replay()
    assert_rounded(replayed, exact_linear(x, w))
    assert gemmtune.stats()["jit"] == 4

    far_apart = torch.empty(1024, 2**21 + 8, dtype=torch.bfloat16, device="cuda")[:, :K]
    with pytest.raises(gemmtune.Error, match="32-bit offsets"):
        kernel.linear(far_apart, w)


def test_a_candidate_that_drops_the_tail_of_k_is_wrong(tune, tmp_path):
    source = (EXAMPLE / "matmul.py").read_text()
    flawed = source.replace("range(0, K, BLOCK_K)", "range(0, K - K % STEP, BLOCK_K)")
    flawed = flawed.replace("persistent: tl", "STEP: tl.constexpr, persistent: tl")
    (tmp_path / "matmul.py").write_text(flawed)
    params = "BLOCK_M = 64\nBLOCK_N = 64\nBLOCK_K = 64\npersistent = 0\nSTEP = [64, 8]\n"
    manifest = tmp_path / "triton.toml"
    manifest.write_text(f"{(EXAMPLE / 'triton.toml').read_text()}[params]\n{params}")
    result = tune(manifest)
    statuses = {trial["config"]["STEP"]: trial["status"] for trial in result["trials"]}
    assert statuses == {64: "TRIAL_STATUS_WRONG_RESULT", 8: "TRIAL_STATUS_TIMED"}, result["trials"]
    assert result["winner"]["config"]["STEP"] == 8


DESCRIPTORS = """
import triton
import triton.language as tl

@triton.jit
def product(a, b, c, M, N, K, a_pitch, b_pitch, c_pitch, alpha, TILE: tl.constexpr):
    left = tl.make_tensor_descriptor(a, [M, K], [a_pitch, 1], [TILE, 64])
    right = tl.make_tensor_descriptor(b, [N, K], [b_pitch, 1], [TILE, 64])
    out = tl.make_tensor_descriptor(c, [M, N], [c_pitch, 1], [TILE, TILE])
    row, column = tl.program_id(0) * TILE, tl.program_id(1) * TILE
    sums = tl.zeros((TILE, TILE), tl.float32)
    for k in range(0, K, 64):
        sums = tl.dot(left.load([row, k]), right.load([column, k]).T, sums)
    out.store([row, column], (sums * alpha * 2).to(tl.bfloat16))
"""

DESCRIPTORS_MANIFEST = """
name = "descriptors"
backend = "triton"
source = "product.py"
entry = "product"
args = ["a", "b", "out", "m", "n", "k", "a_row_stride", "b_row_stride", "out_row_stride", 0.5]
grid = ["ceil(m / TILE)", "ceil(n / TILE)"]
[params]
TILE = 128
num_ctas = [1, 2]
"""


def test_tensor_descriptors_clusters_and_a_real_scalar_are_launched_right(tune, tmp_path):
    if torch.cuda.get_device_capability() < (9, 0):
        pytest.skip("needs a GPU with clusters")
    (tmp_path / "product.py").write_text(DESCRIPTORS)
    (tmp_path / "product.toml").write_text(DESCRIPTORS_MANIFEST)
    trials = tune(tmp_path / "product.toml")["trials"]
    assert [trial["status"] for trial in trials] == ["TRIAL_STATUS_TIMED"] * 2, trials
