"""Tuned kernels against their fastest peers, and the time that tuning them takes.

    python bench/kernels.py bench/shapes/decode.csv bench/shapes/large.csv

Each problem is tuned through a server, from an empty store, and timed as timing.py describes. With
--library the vendor's heuristic choices compete in the sweep, and its trials also give the speed of
the best JIT kernel against the best of them. It exits with 1 if a result differs from PyTorch's.
"""

import argparse
import csv
import dataclasses
import statistics
import sys
import tempfile
from collections import Counter
from pathlib import Path

import gemmtune
import rivals
import suites
import timing
from contest import TOKEN_ROUNDING, Contest
from kernel_cases import copies_of, tune

LIBRARIES = {"cublaslt", "hipblaslt", "library_sequence"}
# A problem with a speed-up under this, against PyTorch, is raced again.
LEAST_EVEN_SPEEDUP = 0.98


@dataclasses.dataclass
class Outcome:
    suite: str
    problem: str
    ours_us: float
    theirs_us: float  # The fastest peer's time.
    peer: str
    peers_us: dict[str, float]
    # The best JIT kernel's speed-up over the library's best choice, if they met.
    over_library: float | None
    tuning_seconds: float
    agrees: bool

    @property
    def speedup(self) -> float:
        return self.theirs_us / self.ours_us

    def __str__(self) -> str:
        text = f"{self.problem:52}{self.ours_us:8.1f} us against{self.theirs_us:8.1f}"
        text += f"  {self.speedup:.2f}x  tuned in {self.tuning_seconds:.2f} s"
        if len(self.peers_us) > 1 or self.peer != "torch":
            text += f"  ({', '.join(f'{name} {us:.1f}' for name, us in self.peers_us.items())})"
        if self.over_library is not None:
            text += f"  JIT {self.over_library:.2f}x of the library's best"
        return text if self.agrees else f"{text}  WRONG"


def speedup_over_library(problem: suites.Problem) -> float | None:
    timed = [trial for trial in tune(problem)["trials"] if trial["status"] == "TRIAL_STATUS_TIMED"]
    library = [float(trial["time_us"]) for trial in timed if trial["family"] in LIBRARIES]
    jit = [float(trial["time_us"]) for trial in timed if trial["family"] not in LIBRARIES]
    return min(library) / min(jit) if library and jit else None


left_out: Counter[tuple[str, str]] = Counter()  # It counts problems, by rival and reason.


def leave_out(rival: str, reason: str) -> None:
    if (rival, reason) not in left_out:
        print(f"  {rival} is left out: {reason}", flush=True)
    left_out[rival, reason] += 1


def rival_sides(copies: list[Contest]) -> dict[str, timing.Side]:
    sides = {}
    for name in copies[0].rivals:
        try:
            calls = [copy.rivals[name]() for copy in copies]
            for call in calls:
                call()
            sides[name] = timing.Side(calls)
        except Exception as error:
            leave_out(name, f"{type(error).__name__}: {' '.join(str(error).split())[:300]}")
    return sides


def measure(suite: str, problem: suites.Problem, library: bool) -> Outcome:
    copies = copies_of(problem)
    tuning_seconds = timing.seconds(copies[0].ours)
    ours = timing.Side([copy.ours for copy in copies])
    peers = {"torch": timing.Side([copy.theirs for copy in copies]), **rival_sides(copies)}
    ours_us, *times = timing.race([ours, *peers.values()])
    peers_us = dict(zip(peers, times, strict=True))

    counted, most = copies[-1].counted, copies[-1].most_disagreement
    wanted = counted(peers.pop("torch").result)
    for name, side in peers.items():
        if not timing.agree(counted(side.result), wanted, max(most, TOKEN_ROUNDING)):
            leave_out(name, f"its result is wrong for {suites.describe(problem)}")
            del peers_us[name]
    if rivals.TORCH_8BIT in peers_us:
        del peers_us["torch"]  # It only stood in for that kernel, on weights of twice the size.
    fastest = min(peers_us, key=peers_us.__getitem__)
    return Outcome(
        suite,
        suites.describe(problem),
        ours_us,
        peers_us[fastest],
        fastest,
        peers_us,
        over_library=speedup_over_library(problem) if library else None,
        tuning_seconds=tuning_seconds,
        agrees=timing.agree(counted(ours.result), wanted, most),
    )


def race_again(problem: suites.Problem) -> str:
    """Says whether a loss repeats, with two copies of each side on operands of their own."""
    pairs = [copies_of(problem), copies_of(problem)]
    ours = [timing.Side([copy.ours for copy in copies]) for copies in pairs]
    theirs = [timing.Side([copy.theirs for copy in copies]) for copies in pairs]
    times = timing.race([ours[0], theirs[0], ours[1], theirs[1]])
    ours_us, theirs_us = times[::2], times[1::2]
    our_noise, their_noise = (max(side) / min(side) - 1 for side in (ours_us, theirs_us))
    return (
        f"again: {sum(theirs_us) / sum(ours_us):.3f}x; "
        f"two copies of the winner differ by {our_noise:.1%}, and PyTorch's by {their_noise:.1%}"
    )


def summary(speedups: list[float]) -> str:
    mean = statistics.geometric_mean(speedups)
    return f"{mean:.3f}x in the geometric mean, from {min(speedups):.2f}x to {max(speedups):.2f}x"


def run_suite(suite: str, problems: list[suites.Problem], library: bool) -> list[Outcome]:
    outcomes = []
    for problem in problems:
        outcomes.append(measure(suite, problem, library))
        print(f"  {outcomes[-1]}", flush=True)
        if outcomes[-1].peer == "torch" and outcomes[-1].speedup < LEAST_EVEN_SPEEDUP:
            print(f"    {race_again(problem)}", flush=True)
    tuning = statistics.median(outcome.tuning_seconds for outcome in outcomes)
    print(f"{suite}: {summary([outcome.speedup for outcome in outcomes])}", end="")
    print(f"; tuning took a median of {tuning:.2f} s", end="")
    print(f"; fastest peers: {dict(Counter(outcome.peer for outcome in outcomes))}")
    if ratios := [outcome.over_library for outcome in outcomes if outcome.over_library]:
        print(f"{suite}, JIT against the library's best: {summary(ratios)}")
    return outcomes


def write_csv(path: Path, outcomes: list[Outcome]) -> None:
    with path.open("w", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(field.name for field in dataclasses.fields(Outcome))
        writer.writerows(dataclasses.astuple(outcome) for outcome in outcomes)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    suites.add_arguments(parser)
    parser.add_argument("--library", action="store_true", help="let the vendor library win")
    parser.add_argument("--db", help="the store to use (default: a new, empty one)")
    parser.add_argument("--csv", type=Path, help="also write the figures here, for chart.py")
    parser.add_argument("--cpu", action="store_true", help="run on the CPU")
    arguments = parser.parse_args()
    timing.choose_device(parser, arguments.cpu)

    outcomes: list[Outcome] = []
    with tempfile.TemporaryDirectory() as scratch:
        db = arguments.db or f"{scratch}/winners.db"
        gemmtune.configure(db, on_miss="tune", library=arguments.library)
        for suite, problems in suites.read(arguments).items():
            outcomes += run_suite(suite, problems, arguments.library)
            if arguments.csv:
                write_csv(arguments.csv, outcomes)
        calls = gemmtune.stats()
    print(f"tuning: {timing.describe_tuning([outcome.tuning_seconds for outcome in outcomes])}")
    print(f"calls: {calls}")
    for rival, count in Counter(rival for rival, _ in left_out.elements()).items():
        print(f"{rival} missed {count} of its problems, so the speed-ups may be too high")
    return 0 if calls["fallback"] == 0 and all(outcome.agrees for outcome in outcomes) else 1


if __name__ == "__main__":
    sys.exit(main())
