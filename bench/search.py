"""The default search against --exhaustive, and against itself.

    python bench/search.py bench/shapes/mid.csv --every 5

The problems are tuned several times over, each time from an empty store, and then exhaustively.
Only JIT kernels count. A problem's winners are timed as timing.py describes, apart from the sweeps
that chose them, so a winner gains nothing by a lucky time there. Last of all, another launcher
loads the first winner again. How far that copy's time is from the first's is the noise.

Where the searches disagree, each winner is listed with the time that every sweep gave it. That
shows whether a search passed over the better kernel, or timed the two otherwise.
"""

import argparse
import statistics
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import gemmtune
import suites
import timing
from contest import Contest
from kernel_cases import copies_of, kernel_of, tune

AGREEMENT = 0.02


@dataclass
class Entry:
    problem: suites.Problem
    copies: list[Contest]
    results: list[dict[str, Any]] = field(default_factory=list)
    sides: list[timing.Side] = field(default_factory=list)

    def add_winner(self, exhaustive: bool) -> float:
        """Returns the seconds that finding it took."""
        seconds = timing.seconds(lambda: self.results.append(tune(self.problem, exhaustive)))
        self.add_side()
        return seconds

    def add_side(self) -> None:
        self.sides.append(timing.Side([copy.ours for copy in self.copies]))


def describe_winners(results: list[dict[str, Any]], times: list[float]) -> Iterator[str]:
    """A line for each search's winner, given the times of their race."""
    sweeps = [
        {
            kernel_of(trial): f"{trial['time_us']:.2f} us ({trial['samples']} samples)"
            for trial in result["trials"]
            if trial["status"] == "TRIAL_STATUS_TIMED"
        }
        for result in results
    ]
    for result, time in zip(results, times, strict=True):
        kernel = kernel_of(result["winner"])
        seen = ", ".join(sweep.get(kernel, "untimed") for sweep in sweeps)
        yield f"{time:.2f} us here; in the sweeps {seen}: {kernel}"


def use_store(db: str) -> None:
    gemmtune.configure(db, on_miss="error", library=False)


def tune_all(entries: list[Entry], db: str, exhaustive: bool) -> None:
    use_store(db)
    times = [entry.add_winner(exhaustive) for entry in entries]
    print(
        f"{'exhaustive' if exhaustive else 'search'}: {timing.describe_tuning(times)}", flush=True
    )


def report(entries: list[Entry], exhaustive: bool) -> None:
    print(f"{'':44}the best   spread   noise   mean speed of the searches")
    means, excesses = [], []
    for entry in entries:
        *times, copy = timing.race(entry.sides)
        searched = times[:-1] if exhaustive else times
        best = times[-1] if exhaustive else min(times)
        spread, noise = max(searched) / min(searched) - 1, abs(copy / times[0] - 1)
        means.append(best / statistics.geometric_mean(searched))
        excesses.append(spread - noise)
        name = suites.describe(entry.problem)
        print(f"{name:42}{best:7.1f} us{spread:9.1%}{noise:8.1%}{means[-1]:13.1%}")
        if excesses[-1] > AGREEMENT:
            for line in describe_winners(entry.results, times):
                print(f"  {line}")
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
    parser.add_argument("--cpu", action="store_true", help="only check the script, on the CPU")
    arguments = parser.parse_args()
    if arguments.repeats < 1:
        parser.error("--repeats must be at least 1")
    timing.choose_device(parser, arguments.cpu)

    entries = [Entry(problem, copies_of(problem)) for problem in suites.problems(arguments)]
    with tempfile.TemporaryDirectory() as scratch:
        stores = [f"{scratch}/{number}.db" for number in range(arguments.repeats)]
        for db in stores:
            tune_all(entries, db, exhaustive=False)
        if not arguments.no_exhaustive:
            tune_all(entries, f"{scratch}/exhaustive.db", exhaustive=True)
        use_store(stores[0])
        for entry in entries:
            entry.add_side()
        report(entries, exhaustive=not arguments.no_exhaustive)


if __name__ == "__main__":
    main()
