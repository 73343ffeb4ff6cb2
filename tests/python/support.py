import os
import subprocess
import sys
import textwrap
from pathlib import Path

import torch

ROOT = Path(__file__).resolve().parents[2]
IS_BUNDLE = (ROOT / "python" / "gemmtune").is_dir()
PREFIX = Path(os.environ.get("GEMMTUNE_BUILD_DIR") or (ROOT if IS_BUNDLE else ROOT / "build"))
PREFIX = PREFIX.resolve()

# The largest relative error of rounding a result to each type.
ROUNDING = {torch.bfloat16: 2**-8, torch.float16: 2**-11, torch.float32: 2**-24}


class Server:
    """A gemmtune-server on a free loopback port."""

    def __init__(self, db):
        self.db = db
        self.address = "127.0.0.1:0"
        self.start()

    def start(self):
        command = [PREFIX / "bin" / "gemmtune", "serve", "--listen", self.address, "--db", self.db]
        with open(f"{self.db}.log", "a") as log:
            self.process = subprocess.Popen(command, stdout=subprocess.PIPE, stderr=log, text=True)
        self.address = self.process.stdout.readline().split()[-1]

    def kill(self):
        self.process.kill()
        self.process.communicate()

    def __enter__(self):
        return self

    def __exit__(self, *error):
        if self.process.returncode is None:
            self.kill()


def run(*command, **options):
    done = subprocess.run(command, capture_output=True, text=True, timeout=600, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def cli(*arguments):
    return run(PREFIX / "bin" / "gemmtune", *arguments)


def run_script(text, *arguments, flags=(), path=PREFIX / "python"):
    command = [sys.executable, *flags, "-c", textwrap.dedent(text), *arguments]
    return run(*command, env={**os.environ, "PYTHONPATH": str(path)})


def normal(*shape, device="cpu", dtype=torch.bfloat16):
    return torch.randn(shape).to(dtype).to(device)


def assert_rounded(got, exact, summation=2**-15):
    """`got` is `exact` but for one rounding, and `summation` times a typical element."""
    exact = exact.double()
    typical = exact.square().mean().sqrt().item() if exact.numel() else 0
    rtol = ROUNDING[got.dtype]
    torch.testing.assert_close(got.double(), exact, rtol=rtol, atol=summation * typical)


def exact_linear(x, w, bias=None):
    return x.double() @ w.double().mT + (0 if bias is None else bias.double())


def routes(jit=0, library=0, fallback=0, pytorch=0):
    return {"jit": jit, "library": library, "fallback": fallback, "pytorch": pytorch}


def capture(function):
    """A CUDA graph of the call, and its result."""
    # PyTorch cannot make its cuBLAS handle during a capture.
    torch.ones(8, 8, device="cuda") @ torch.ones(8, 8, device="cuda")
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        result = function()
    return graph, result
