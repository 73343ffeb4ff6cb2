"""What a winner loses at the other end of its row range.

    python bench/ranges.py bench/shapes/mid.csv --every 3

Each problem is tuned at the first and at the last row count of its range, in two empty stores. Both
winners are then timed at both ends, as timing.py describes. Only JIT kernels count. Where the loss
is over 5%, the two kernels that ran are named.
"""

import argparse
import statistics
import tempfile
import time
from typing import Any

import gemmtune
import suites
import timing
from kernel_cases import copies_of, kernel_of, tune

NOTABLE_LOSS = 0.05
# A long race brings the GPU to its power limit, and the next few would run at its lowered clocks.
REST_SECONDS = 0.25


def ends_of(problem: suites.Problem) -> list[suites.Problem]:
    """The problem with the fewest and with the most rows of its range."""
    rows, rest = problem["shape"].split("x", 1)
    width = max((1 << (int(rows) - 1).bit_length()) // 4, 8)
    most = -(-int(rows) // width) * width
    return [{**problem, "shape": f"{end}x{rest}"} for end in (most - width + 1, most)]


def kernel_at(winner: dict[str, Any], problem: suites.Problem) -> str:
    """The kernel that a winner runs for the problem's rows."""
    rows = int(problem["shape"].split("x")[0])
    for alternate in winner["alternates"]:
        if int(alternate["rows"]["least"]) <= rows <= int(alternate["rows"]["most"]):
            return kernel_of(alternate["trial"])
    return kernel_of(winner)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    suites.add_arguments(parser)
    arguments = parser.parse_args()
    timing.choose_device(parser)

    ranges = [ends_of(problem) for problem in suites.problems(arguments)]
    copies = [[copies_of(end) for end in ends] for ends in ranges]
    # sides[problem][end that is timed][end that was tuned]
    sides: list[list[list[timing.Side]]] = [[[], []] for _ in ranges]
    winners: list[list[dict[str, Any]]] = [[] for _ in ranges]
    with tempfile.TemporaryDirectory() as scratch:
        for tuned in (0, 1):
            gemmtune.configure(f"{scratch}/{tuned}.db", on_miss="error", library=False)
            for ends, contests, timed, found in zip(ranges, copies, sides, winners, strict=True):
                found.append(tune(ends[tuned])["winner"])
                for end in (0, 1):
                    timed[end].append(timing.Side([contest.ours for contest in contests[end]]))

        losses = []
        print(f"{'':44}its own winner   the other end's   loss")
        for ends, timed, found in zip(ranges, sides, winners, strict=True):
            for end in (0, 1):
                time.sleep(REST_SECONDS)
                times = timing.race(timed[end])
                own, other = times[end], times[1 - end]
                losses.append(other / own - 1)
                name = suites.describe(ends[end])
                print(f"{name:44}{own:11.1f} us{other:15.1f} us{losses[-1]:7.1%}")
                if losses[-1] > NOTABLE_LOSS:
                    print(f"  its own: {kernel_at(found[end], ends[end])}")
                    print(f"  the other: {kernel_at(found[1 - end], ends[end])}")
    print(
        f"loss at the other end: a mean of {statistics.mean(losses):.1%}, at most {max(losses):.1%}"
    )


if __name__ == "__main__":
    main()
