"""Tuning time and the winner's speed, against Triton's autotuner and Inductor's max-autotune.

    python bench/autotuners.py 16x4096x4096 512x6144x4096 4096x4096x4096

Each starts with empty caches, and its tuning time is that of its first call on a shape. gemmtune
has only its JIT kernels, and Triton the 36 configs of triton_linear.py. Inductor chooses between
its Triton templates and cuBLAS, as it does by default. The winners are timed as timing.py
describes. It exits with 1 if a result differs from PyTorch's.
"""

import argparse
import os
import statistics
import sys
import tempfile
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial

import gemmtune
import suites
import timing
import torch
from torch import Tensor
from torch.nn import functional

Linear = Callable[[Tensor, Tensor], Tensor]


def with_gemmtune(cache: str) -> Linear:
    gemmtune.configure(f"{cache}/winners.db", on_miss="tune", library=False)
    return gemmtune.linear


def with_triton(cache: str) -> Linear:
    os.environ["TRITON_CACHE_DIR"] = cache
    import triton_linear

    return triton_linear.linear


def with_inductor(cache: str) -> Linear:
    os.environ["TORCHINDUCTOR_CACHE_DIR"] = cache
    torch._dynamo.config.recompile_limit = sys.maxsize  # Each shape is a recompilation.
    return torch.compile(
        lambda x, w: functional.linear(x, w), mode="max-autotune-no-cudagraphs", dynamic=False
    )


TUNERS = {"gemmtune": with_gemmtune, "triton": with_triton, "inductor": with_inductor}


@dataclass
class Entrant:
    name: str
    linear: Linear
    tuning_seconds: list[float] = field(default_factory=list)
    speedups: list[float] = field(default_factory=list)


def operands_of(shape: str) -> list[list[Tensor]]:
    """The tokens and the weights for each call of a side."""
    m, n, k = map(int, shape.split("x"))
    return timing.copies(
        lambda: [torch.randn(rows, k, dtype=torch.bfloat16) for rows in (m, n)],
        lambda operands: sum(operand.nbytes for operand in operands),
    )


def side_of(linear: Linear, copies: list[list[Tensor]]) -> timing.Side:
    return timing.Side([partial(linear, *operands) for operands in copies])


def run_shape(shape: str, entrants: list[Entrant]) -> bool:
    """Returns whether all results are right."""
    copies = operands_of(shape)
    for entrant in entrants:
        entrant.tuning_seconds.append(timing.seconds(partial(entrant.linear, *copies[0])))
    eager = side_of(functional.linear, copies)
    sides = [side_of(entrant.linear, copies) for entrant in entrants]
    eager_us, *times = timing.race([eager, *sides])
    rights = [timing.agree(side.result, eager.result) for side in sides]
    print(f"{shape}: PyTorch takes {eager_us:.1f} us")
    for entrant, micros, right in zip(entrants, times, rights, strict=True):
        entrant.speedups.append(eager_us / micros)
        print(
            f"  {entrant.name:10}{micros:8.1f} us  {eager_us / micros:.2f}x"
            f"  tuned in {entrant.tuning_seconds[-1]:.2f} s{'' if right else '  WRONG'}",
            flush=True,
        )
    return all(rights)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    suites.add_arguments(parser)
    parser.add_argument("--tuners", nargs="+", choices=TUNERS, default=list(TUNERS))
    arguments = parser.parse_args()
    problems = suites.problems(arguments)
    for problem in problems:
        if problem.items() - {("op", "gemm"), ("dtype", "bf16"), ("shape", problem["shape"])}:
            parser.error(f"{suites.describe(problem)} is not a plain bf16 gemm")
    timing.choose_device(parser)

    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as scratch:
        entrants = [Entrant(name, TUNERS[name](f"{scratch}/{name}")) for name in arguments.tuners]
        rights = [run_shape(problem["shape"], entrants) for problem in problems]
    for entrant in entrants:
        mean = statistics.geometric_mean(entrant.speedups)
        print(f"{entrant.name}: {mean:.3f}x of PyTorch in the geometric mean; ", end="")
        print(timing.describe_tuning(entrant.tuning_seconds))
    return 0 if all(rights) else 1


if __name__ == "__main__":
    sys.exit(main())
