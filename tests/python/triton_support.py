"""A Triton kernel in the form that most are written in, and a way to compile its variations."""

import json
import subprocess
from dataclasses import dataclass
from pathlib import Path

from support import PREFIX

# As in a tutorial, the file has a launcher and a test, and its configs depend on the vendor.
SOURCE = """\
import torch

import triton
import triton.language as tl

DEVICE = triton.runtime.driver.active.get_active_torch_device()


def make_configs():
    on_nvidia = triton.runtime.driver.active.get_current_target().backend == "cuda"
    extra = {} if on_nvidia else {"matrix_instr_nonkdim": 16}
    return [
        triton.Config({"BM": 32, "BN": 32, "BK": 32, **extra}, num_warps=2, num_stages=2),
        triton.Config({"BM": 16, "BN": 64, "BK": 16, **extra}, num_warps=4, num_stages=2),
    ]


@triton.autotune(configs=make_configs(), key=["M", "N", "K"])
@triton.heuristics({"EVEN_K": lambda args: args["K"] % args["BK"] == 0})
@triton.jit
def matmul_kernel(
    a_ptr, b_ptr, c_ptr, M, N, K,
    stride_am, stride_ak, stride_bk, stride_bn, stride_cm, stride_cn,
    BM: tl.constexpr, BN: tl.constexpr, BK: tl.constexpr,
    EVEN_K: tl.constexpr, ACTIVATION: tl.constexpr,
):
    tile = tl.program_id(axis=0)
    rows = tile // tl.cdiv(N, BN) * BM + tl.arange(0, BM)
    columns = tile % tl.cdiv(N, BN) * BN + tl.arange(0, BN)
    tl.assume(stride_ak > 0)
    ks = tl.arange(0, BK)
    a_ptrs = a_ptr + (rows % M)[:, None] * stride_am + ks[None, :] * stride_ak
    b_ptrs = b_ptr + ks[:, None] * stride_bk + (columns % N)[None, :] * stride_bn
    total = tl.zeros((BM, BN), dtype=tl.float32)
    for step in range(tl.cdiv(K, BK)):
        if EVEN_K:
            a, b = tl.load(a_ptrs), tl.load(b_ptrs)
        else:
            a = tl.load(a_ptrs, mask=ks[None, :] < K - step * BK, other=0.0)
            b = tl.load(b_ptrs, mask=ks[:, None] < K - step * BK, other=0.0)
        total = tl.dot(a, b, total)
        a_ptrs += BK * stride_ak
        b_ptrs += BK * stride_bk
    if ACTIVATION != "relu":
        total = unchanged(total)
    c_ptrs = c_ptr + rows[:, None] * stride_cm + columns[None, :] * stride_cn
    tl.store(c_ptrs, total.to(tl.float16), mask=(rows[:, None] < M) & (columns[None, :] < N))


@triton.jit
def unchanged(x):
    return x + 0


M = torch.randn((512, 512), device=DEVICE)
matmul_kernel.warmup(M, grid=(1,))
raise SystemExit("the file's own test ran")
"""

MANIFEST = """\
name = "tutorial"
dtype = "f16"
layout = "nn"
backend = "triton"
source = "tutorial.py"
entry = "matmul_kernel"
args = ["a", "b", "out", "m", "n", "k",
        "a_m_stride", "a_k_stride", "b_k_stride", "b_n_stride", "out_row_stride", 1]
grid = ["ceil(m / BM) * ceil(n / BN)"]
[constexprs]
ACTIVATION = "''"
"""


def line_of(text, source=SOURCE):
    return source[: source.index(text)].count("\n") + 1


def edited(text, edits):
    for old, new in edits.items():
        assert old in text
        text = text.replace(old, new)
    return text


@dataclass
class Compiled:
    code: int
    error: str
    trials: list
    cached: bool
    files: Path

    def plan(self, **config):
        """The plan of the one candidate that has these parameters."""
        settings = {f"{name}={value}" for name, value in config.items()}
        plans = self.files.glob("*.json")
        (path,) = (each for each in plans if settings <= set(each.stem.split("-")))
        return json.loads(path.read_text())

    def statuses(self):
        return [trial["status"].removeprefix("TRIAL_STATUS_").lower() for trial in self.trials]


def run_compile(manifest, files, *flags, env=None):
    command = [
        PREFIX / "bin/gemmtune",
        "compile",
        "--kernel",
        manifest,
        "--output",
        files,
        "--json",
    ]
    done = subprocess.run([*command, *flags], capture_output=True, text=True, timeout=300, env=env)
    result = json.loads(done.stdout or "{}")
    trials, cached = result.get("trials", []), result.get("cached", False)
    return Compiled(done.returncode, done.stderr, trials, cached, files)


def evaluate(integer, rows, pitches=None):
    """A plan's Integer, as its JSON has it."""
    x = rows if integer.get("rows") else pitches[integer["pitch"]] if "pitch" in integer else 0
    divisor, multiplier, addend, cap = (
        int(integer.get(name, 0)) for name in ("divisor", "multiplier", "addend", "cap")
    )
    value = -(-x // (divisor or 1)) * (multiplier or 1) + addend
    return min(value, cap) if cap else value
