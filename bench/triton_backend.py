"""One Triton kernel, tuned by gemmtune and by its own @triton.autotune.

    python bench/triton_backend.py 16x4096x4096 512x6144x4096 4096x4096x4096

Both start with empty caches, and try the 36 configs of triton_linear.py. Triton's time is that of
its first call on a shape. gemmtune's is that of `gemmtune tune --kernel` on a running server, which
has just tuned the built-in winner. The winners are timed as timing.py describes. It exits with 1
if a result differs from PyTorch's.
"""

import argparse
import collections
import contextlib
import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import gemmtune
import suites
import timing
from autotuners import operands_of, side_of
from torch.nn import functional

MANIFEST = Path(__file__).with_name("triton_linear.toml")
# The package lies in PREFIX/python, and in a wheel it is the prefix.
PACKAGE = Path(gemmtune.__file__).parent
PROGRAM = (PACKAGE if (PACKAGE / "bin").is_dir() else PACKAGE.parents[1]) / "bin" / "gemmtune"


@contextlib.contextmanager
def serve(db: str) -> Iterator[str]:
    """Gives the server's address."""
    command = [str(PROGRAM), "serve", "--listen", "127.0.0.1:0", "--db", db, "--allow-kernels"]
    environment = {"SPDLOG_LEVEL": "warn", **os.environ, "GEMMTUNE_PYTHON": sys.executable}
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, env=environment) as server:
        try:
            assert server.stdout is not None
            yield server.stdout.readline().split()[-1]
        finally:
            server.terminate()


def tune(server: str, shape: str, *flags: str) -> tuple[float, dict[str, Any]]:
    command = [str(PROGRAM), "tune", "--server", server, "--shape", shape, "--json", *flags]
    started = time.perf_counter()
    printed = subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout
    return time.perf_counter() - started, json.loads(printed)


def tune_with_gemmtune(server: str, shape: str) -> float:
    built_in_seconds, _ = tune(server, shape)
    seconds, result = tune(server, shape, "--kernel", str(MANIFEST))
    outcomes = collections.Counter(
        trial["status"].removeprefix("TRIAL_STATUS_").lower() for trial in result["trials"]
    )
    print(
        f"{shape}: gemmtune took {seconds:.2f} s, after {built_in_seconds:.2f} s for the built-in "
        f"winner: {dict(outcomes)}, and {result['winner']['config']} won",
        flush=True,
    )
    return seconds


def race(shape: str, our_seconds: float) -> bool:
    """Returns whether both results are right."""
    import triton_linear  # It must see TRITON_CACHE_DIR.

    copies = operands_of(shape)
    their_seconds = timing.seconds(partial(triton_linear.linear, *copies[0]))
    linears = gemmtune.Kernel("triton_linear").linear, triton_linear.linear
    sides = [side_of(linear, copies) for linear in linears]
    our_us, their_us = timing.race(sides)
    right = all(timing.agree(side.result, functional.linear(*copies[-1])) for side in sides)
    winner = triton_linear.multiply.best_config
    print(
        f"{shape}: Triton took {their_seconds:.2f} s, and {winner} won\n"
        f"  tuning time {our_seconds / their_seconds:.3f} of Triton's; winner's speed "
        f"{their_us / our_us:.3f} of Triton's ({our_us:.1f} and {their_us:.1f} us)"
        f"{'' if right else '  WRONG'}",
        flush=True,
    )
    return right


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    suites.add_arguments(parser)
    shapes = [problem["shape"] for problem in suites.problems(parser.parse_args())]
    timing.choose_device(parser)

    with tempfile.TemporaryDirectory() as scratch, serve(f"{scratch}/winners.db") as server:
        os.environ["TRITON_CACHE_DIR"] = f"{scratch}/triton"
        seconds = [tune_with_gemmtune(server, shape) for shape in shapes]
        again, _ = tune(server, shapes[-1], "--kernel", str(MANIFEST), "--force")
        print(f"{shapes[-1]} again, with the GPU to be opened first: {again:.2f} s", flush=True)
        gemmtune.configure(server=server)
        rights = [race(shape, ours) for shape, ours in zip(shapes, seconds, strict=True)]
    return 0 if all(rights) else 1


if __name__ == "__main__":
    sys.exit(main())
