"""What winners gain or lose where one follows another, as in a model.

    python bench/overlap.py --seed 7 --count 20

Each drawn block is the four layers between two attentions. They are timed in a row, where each
overlaps the one before it, and apart, each behind an unrelated kernel as in its sweep. Only JIT
kernels count. Where the row is over 3% slower, the four kernels are named.
"""

import argparse
import random
import statistics
import tempfile
from collections.abc import Iterator
from functools import partial
from itertools import islice

import gemmtune
import suites
import timing
from contest import Contest
from kernel_cases import copies_of, kernel_of, tune
from random_problems import draw_rows, draw_share

MOST_ROWS = 256
FORMATS = ("bf16", "fp8_block", "int4", "nvfp4")
# Every format can hold a layer whose N and K are multiples of this.
GROUP_SIZE = 128
NOTABLE_LOSS = 0.03


def draw_blocks(seed: int) -> Iterator[tuple[str, list[suites.Problem]]]:
    """Yields each block's description, and its layers."""
    generator = random.Random(seed)
    while True:
        model, shares = draw_share(generator)
        hidden, (queries, keys, inner) = model.hidden, model.widths(shares)
        if any(width % GROUP_SIZE for width in (hidden, queries, keys, inner)):
            continue
        m, weights = draw_rows(generator, 1, MOST_ROWS), generator.choice(FORMATS)
        qkv = f"{queries} {keys} {keys}"
        layers = [
            {"op": "linear", "shape": f"{m}x{hidden}x{queries}", "residual": "1"},
            {"op": "gated", "shape": f"{m}x{inner}x{hidden}", "norm": "1", "activation": "silu"},
            {"op": "linear", "shape": f"{m}x{hidden}x{inner}", "residual": "1"},
            {
                "op": "linears",
                "shape": f"{m}x{queries + 2 * keys}x{hidden}",
                "norm": "1",
                "widths": qkv,
            },
        ]
        rounding = {"quantize": "1"} if weights == "fp8_block" else {}
        description = f"{m} rows, H={hidden} I={inner} {weights}"
        yield description, [{**layer, "weights": weights, **rounding} for layer in layers]


def run_in_a_row(block: list[Contest]) -> None:
    for layer in block:
        layer.ours()


def time_block(layers: list[suites.Problem]) -> tuple[float, float]:
    """The microseconds of the layers in a row, and apart."""
    # The layer with the fewest copies is the largest, and those are enough to empty the cache.
    blocks = [list(block) for block in zip(*map(copies_of, layers), strict=False)]
    in_a_row = timing.Side([partial(run_in_a_row, block) for block in blocks])
    apart = timing.Side([layer.ours for block in blocks for layer in block])
    in_a_row_us, each_us = timing.race([in_a_row, apart])
    return in_a_row_us, each_us * len(layers)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--seed", type=int, required=True)
    parser.add_argument("--count", type=suites.positive, default=20, help="how many (default: 20)")
    parser.add_argument("--db", help="the store to use (default: a new, empty one)")
    arguments = parser.parse_args()
    timing.choose_device(parser)

    ratios = []
    with tempfile.TemporaryDirectory() as scratch:
        gemmtune.configure(arguments.db or f"{scratch}/winners.db", on_miss="tune", library=False)
        for description, layers in islice(draw_blocks(arguments.seed), arguments.count):
            in_a_row, apart = time_block(layers)
            ratios.append(in_a_row / apart)
            print(
                f"{description:40}{in_a_row:7.1f} us in a row,{apart:7.1f} apart  {ratios[-1]:.3f}",
                flush=True,
            )
            if ratios[-1] > 1 + NOTABLE_LOSS:
                for layer in layers:
                    print(f"  {layer['shape']}: {kernel_of(tune(layer)['winner'])}")
    mean, most = statistics.geometric_mean(ratios), max(ratios)
    print(f"time in a row over time apart: {mean:.3f} in the geometric mean, at most {most:.3f}")


if __name__ == "__main__":
    main()
