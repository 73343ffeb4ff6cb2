"""What a winner loses at the other end of its row range.

    python bench/ranges.py bench/shapes/mid.csv --every 3

Each problem is tuned at the first and at the last row count of its range, in two empty stores. Both
winners are then timed at both ends, as timing.py describes. Only JIT kernels count.
"""

import argparse
import statistics
import tempfile

import gemmtune
import suites
import timing
from kernel_cases import copies_of, tune


def ends_of(problem: suites.Problem) -> list[suites.Problem]:
    """The problem with the fewest and with the most rows of its range."""
    rows, rest = problem["shape"].split("x", 1)
    width = max((1 << (int(rows) - 1).bit_length()) // 4, 8)
    most = -(-int(rows) // width) * width
    return [{**problem, "shape": f"{end}x{rest}"} for end in (most - width + 1, most)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    suites.add_arguments(parser)
    arguments = parser.parse_args()
    timing.choose_device(parser)

    ranges = [ends_of(problem) for problem in suites.problems(arguments)]
    copies = [[copies_of(end) for end in ends] for ends in ranges]
    # sides[problem][end that is timed][end that was tuned]
    sides: list[list[list[timing.Side]]] = [[[], []] for _ in ranges]
    with tempfile.TemporaryDirectory() as scratch:
        for tuned in (0, 1):
            gemmtune.configure(f"{scratch}/{tuned}.db", on_miss="error", library=False)
            for ends, contests, timed in zip(ranges, copies, sides, strict=True):
                tune(ends[tuned])
                for end in (0, 1):
                    timed[end].append(timing.Side([contest.ours for contest in contests[end]]))

        losses = []
        print(f"{'':44}its own winner   the other end's   loss")
        for ends, timed in zip(ranges, sides, strict=True):
            for end in (0, 1):
                times = timing.race(timed[end])
                own, other = times[end], times[1 - end]
                losses.append(other / own - 1)
                name = suites.describe(ends[end])
                print(f"{name:44}{own:11.1f} us{other:15.1f} us{losses[-1]:7.1%}")
    print(
        f"loss at the other end: a mean of {statistics.mean(losses):.1%}, at most {max(losses):.1%}"
    )


if __name__ == "__main__":
    main()
