"""The default search against --exhaustive, and against itself.

    python bench/search.py bench/shapes/mid.csv --every 5

The problems are tuned several times over, each time from an empty store, and then exhaustively.
Only JIT kernels count. A problem's winners are timed as timing.py describes, apart from the sweeps
that chose them, so a winner gains nothing by a lucky time there. A second copy of the first winner
is timed with them, and how far it is from the first is the noise.
"""

import argparse
import statistics
import tempfile
from dataclasses import dataclass, field

import gemmtune
import suites
import timing
from contest import Contest
from kernel_cases import copies_of, tune

AGREEMENT = 0.02


@dataclass
class Entry:
    problem: suites.Problem
    copies: list[Contest]
    winners: list[timing.Side] = field(default_factory=list)

    def add_winner(self, exhaustive: bool) -> float:
        """Returns the seconds that finding it took."""
        seconds = timing.seconds(lambda: tune(self.problem, exhaustive))
        for _ in range(1 if self.winners else 2):
            self.winners.append(timing.Side([copy.ours for copy in self.copies]))
        return seconds


def tune_all(entries: list[Entry], db: str, exhaustive: bool) -> None:
    gemmtune.configure(db, on_miss="error", library=False)
    times = [entry.add_winner(exhaustive) for entry in entries]
    print(
        f"{'exhaustive' if exhaustive else 'search'}: {timing.describe_tuning(times)}", flush=True
    )


def report(entries: list[Entry], exhaustive: bool) -> None:
    print(f"{'':44}the best   spread   noise   mean speed of the searches")
    means, excesses = [], []
    for entry in entries:
        copy, *times = timing.race(entry.winners)
        searched = times[:-1] if exhaustive else times
        best = times[-1] if exhaustive else min(times)
        spread, noise = max(searched) / min(searched) - 1, abs(copy / times[0] - 1)
        means.append(best / statistics.geometric_mean(searched))
        excesses.append(spread - noise)
        name = suites.describe(entry.problem)
        print(f"{name:42}{best:7.1f} us{spread:9.1%}{noise:8.1%}{means[-1]:13.1%}")
    if exhaustive:
        mean = statistics.geometric_mean(means)
        print(f"speed against exhaustive: {mean:.1%} in the geometric mean")
    agreeing = sum(excess <= AGREEMENT for excess in excesses)
    print(
        f"the searches are within {AGREEMENT:.0%} beyond the noise in {agreeing} of {len(entries)}",
        end="",
    )
    print(f" problems, and at most {max(excesses):.1%} apart")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    suites.add_arguments(parser)
    parser.add_argument("--repeats", type=int, default=5, help="how many searches (default: 5)")
    parser.add_argument("--no-exhaustive", action="store_true", help="only compare the searches")
    arguments = parser.parse_args()
    if arguments.repeats < 1:
        parser.error("--repeats must be at least 1")
    timing.choose_device(parser)

    entries = [Entry(problem, copies_of(problem)) for problem in suites.problems(arguments)]
    with tempfile.TemporaryDirectory() as scratch:
        stores = [f"{scratch}/{number}.db" for number in range(arguments.repeats)]
        for db in stores:
            tune_all(entries, db, exhaustive=False)
        if not arguments.no_exhaustive:
            tune_all(entries, stores[-1], exhaustive=True)
        report(entries, exhaustive=not arguments.no_exhaustive)


if __name__ == "__main__":
    main()
