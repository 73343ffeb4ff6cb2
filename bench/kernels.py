"""Tuned kernels against PyTorch on a GPU, and the time that tuning them takes.

    python bench/kernels.py bench/shapes/decode.csv bench/shapes/large.csv

Each problem is tuned through a server, from an empty store. Each side is then a CUDA graph of calls
on different copies of the operands, three times the L2 cache in all, and the two are replayed in
turn. It exits with 1 if the two disagree.
"""

import argparse
import csv
import itertools
import statistics
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

import gemmtune
import torch
from kernel_cases import Contest, contest_of

ROUNDS = 15
MOST_COPIES = 64
LEAST_CALLS = 4
# Two results that were each rounded to bf16 differ by about a third of this.
MOST_DISAGREEMENT = 0.01


class Graph:
    def __init__(self, calls: Sequence[Callable[[], object]]) -> None:
        calls[0]()  # What a first call sets up cannot be captured.
        self.graph, self.calls = torch.cuda.CUDAGraph(), len(calls)
        with torch.cuda.graph(self.graph):
            for call in calls:
                self.result = call()

    def microseconds(self) -> float:
        """Of one call. The first replay hides the host's time to queue the second."""
        marks = [torch.cuda.Event(enable_timing=True) for _ in range(2)]
        for mark in marks:
            self.graph.replay()
            mark.record()
        marks[1].synchronize()
        return marks[0].elapsed_time(marks[1]) * 1000 / self.calls


@dataclass
class Outcome:
    ours_us: float
    theirs_us: float
    tuning_seconds: float
    agrees: bool

    @property
    def speedup(self) -> float:
        return self.theirs_us / self.ours_us


def copies_of(row: dict[str, str]) -> list[Contest]:
    first = contest_of(row)
    cache_bytes = torch.cuda.get_device_properties(0).L2_cache_size
    count = min(MOST_COPIES, 1 + 3 * cache_bytes // first.input_bytes)
    copies = [first, *(contest_of(row) for _ in range(count - 1))]
    return copies * -(-LEAST_CALLS // count)


def measure(row: dict[str, str]) -> Outcome:
    copies = copies_of(row)
    torch.cuda.synchronize()
    started = time.perf_counter()
    copies[0].ours()
    tuning_seconds = time.perf_counter() - started

    sides = [Graph([copy.ours for copy in copies]), Graph([copy.theirs for copy in copies])]
    times: list[list[float]] = [[], []]
    for side in itertools.islice(itertools.cycle([0, 1, 1, 0]), 2 * ROUNDS):
        times[side].append(sides[side].microseconds())
    ours, theirs = (copies[-1].counted(side.result) for side in sides)
    allowed = MOST_DISAGREEMENT if ours.is_floating_point() else 0
    agrees = bool((ours.float() - theirs.float()).norm() <= allowed * theirs.float().norm())
    return Outcome(*map(statistics.median, times), tuning_seconds, agrees)


def run_suite(path: Path) -> list[Outcome]:
    outcomes = []
    with path.open(newline="") as file:
        for row in csv.DictReader(file):
            outcomes.append(outcome := measure(row))
            print(
                f"  {' '.join(filter(None, row.values())):48}{outcome.ours_us:8.1f} us against"
                f"{outcome.theirs_us:8.1f}  {outcome.speedup:.2f}x"
                f"{'' if outcome.agrees else '  WRONG'}"
            )
    speedups = [outcome.speedup for outcome in outcomes]
    print(
        f"{path.stem}: {statistics.geometric_mean(speedups):.3f}x in the geometric mean, "
        f"from {min(speedups):.2f}x to {max(speedups):.2f}x",
        flush=True,
    )
    return outcomes


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("suites", nargs="+", type=Path, help="shape files")
    parser.add_argument("--library", action="store_true", help="let the vendor library win")
    parser.add_argument("--db", help="the store to use (default: a new, empty one)")
    arguments = parser.parse_args()
    if not torch.cuda.is_available():
        parser.error("there is no CUDA GPU")

    torch.manual_seed(0)
    torch.set_default_device("cuda")
    print(f"{torch.cuda.get_device_name()}, torch {torch.__version__}")
    with tempfile.TemporaryDirectory() as scratch:
        db = arguments.db or f"{scratch}/winners.db"
        gemmtune.configure(db, on_miss="tune", library=arguments.library)
        outcomes = [outcome for path in arguments.suites for outcome in run_suite(path)]
        calls = gemmtune.stats()
    first, *further = (outcome.tuning_seconds for outcome in outcomes)
    print(f"tuning: {first:.2f} s for the first shape", end="")
    if further:
        print(f", then a median of {statistics.median(further):.2f} s", end="")
        print(f" and at most {max(further):.2f} s", end="")
    print(f"\ncalls: {calls}")
    return 0 if calls["fallback"] == 0 and all(outcome.agrees for outcome in outcomes) else 1


if __name__ == "__main__":
    sys.exit(main())
