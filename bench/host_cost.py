"""The host's time for one eager call of gemmtune.linear, against torch.nn.functional.linear.

The two alternate in rounds. A round is short enough for the GPU's queue never to fill, so the time
is the host's alone. On a CPU it includes the product itself.
"""

import argparse
import statistics
import tempfile
import time
from collections.abc import Callable

import gemmtune
import torch
from torch import nn
from torch.nn import functional

ROUNDS, CALLS = 41, 200


def microseconds(call: Callable[[], object]) -> float:
    if torch.cuda.is_available():
        torch.cuda.synchronize()
    started = time.perf_counter()
    for _ in range(CALLS):
        call()
    return (time.perf_counter() - started) / CALLS * 1e6


def compare(name: str, ours: Callable[[], object], theirs: Callable[[], object]) -> None:
    ours(), theirs()
    rounds = [(microseconds(ours), microseconds(theirs)) for _ in range(ROUNDS)]
    ours_us, theirs_us = (statistics.median(times) for times in zip(*rounds, strict=True))
    print(f"{name}: {ours_us:.1f} us, torch {theirs_us:.1f} us, ratio {ours_us / theirs_us:.2f}")


@torch.no_grad()
def main() -> None:
    device = "cuda" if torch.cuda.is_available() else "cpu"
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--shape", default="16x4096x4096" if device == "cuda" else "1x64x64")
    parser.add_argument("--db", help="the store to use (default: a new, empty one)")
    arguments = parser.parse_args()
    m, n, k = map(int, arguments.shape.split("x"))

    plain = nn.Linear(k, n, device=device, dtype=torch.bfloat16)
    patched = gemmtune.patch(nn.Linear(k, n, device=device, dtype=torch.bfloat16))
    x, w, bias = torch.randn(m, k).to(device, torch.bfloat16), plain.weight, plain.bias
    with tempfile.TemporaryDirectory() as scratch:
        gemmtune.configure(arguments.db or f"{scratch}/winners.db", on_miss="tune", library=False)
        print(f"{arguments.shape} on {device}, torch {torch.__version__}")
        compare("linear", lambda: gemmtune.linear(x, w), lambda: functional.linear(x, w))
        compare(
            "linear with bias",
            lambda: gemmtune.linear(x, w, bias),
            lambda: functional.linear(x, w, bias),
        )
        compare("patched nn.Linear", lambda: patched(x), lambda: plain(x))
        with torch.enable_grad():
            compare("patched nn.Linear with a gradient", lambda: patched(x), lambda: plain(x))
        print(f"calls: {gemmtune.stats()}")


if __name__ == "__main__":
    main()
