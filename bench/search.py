"""The default search against --exhaustive, and against itself.

    python bench/search.py bench/shapes/mid.csv --every 5

The problems are tuned five times over, each time from an empty store, and then exhaustively. Only
JIT kernels count. The six winners of a problem are timed as timing.py describes, apart from the
sweeps that chose them, so a winner gains nothing by a lucky time there.
"""

import argparse
import statistics
import tempfile
from dataclasses import dataclass, field

import gemmtune
import suites
import timing
from kernel_cases import Contest, copies_of, tune


@dataclass
class Entry:
    problem: suites.Problem
    copies: list[Contest]
    winners: list[timing.Side] = field(default_factory=list)

    def add_winner(self, exhaustive: bool) -> float:
        """Returns the seconds that finding it took."""
        seconds = timing.seconds(lambda: tune(self.problem, exhaustive))
        self.winners.append(timing.Side([copy.ours for copy in self.copies]))
        return seconds


def tune_all(entries: list[Entry], db: str, exhaustive: bool) -> None:
    gemmtune.configure(db, on_miss="error", library=False)
    times = [entry.add_winner(exhaustive) for entry in entries]
    print(
        f"{'exhaustive' if exhaustive else 'search'}: {timing.describe_tuning(times)}", flush=True
    )


def report(entries: list[Entry]) -> None:
    print(f"{'':44}exhaustive   searches: mean speed   least   spread")
    means, spreads = [], []
    for entry in entries:
        *searched, best = timing.race(entry.winners)
        means.append(best / statistics.geometric_mean(searched))
        spreads.append(max(searched) / min(searched) - 1)
        print(
            f"{suites.describe(entry.problem):44}{best:7.1f} us{means[-1]:23.1%}"
            f"{best / max(searched):8.1%}{spreads[-1]:9.1%}"
        )
    print(f"speed against exhaustive: {statistics.geometric_mean(means):.1%} in the geometric mean")
    print(f"spread of the winners: a median of {statistics.median(spreads):.1%}", end="")
    print(f", and at most {max(spreads):.1%}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    suites.add_arguments(parser)
    parser.add_argument("--repeats", type=int, default=5, help="how many searches (default: 5)")
    arguments = parser.parse_args()
    if arguments.repeats < 1:
        parser.error("--repeats must be at least 1")
    timing.choose_device(parser)

    entries = [Entry(problem, copies_of(problem)) for problem in suites.problems(arguments)]
    with tempfile.TemporaryDirectory() as scratch:
        stores = [f"{scratch}/{number}.db" for number in range(arguments.repeats)]
        for db in stores:
            tune_all(entries, db, exhaustive=False)
        tune_all(entries, stores[-1], exhaustive=True)
        report(entries)


if __name__ == "__main__":
    main()
