"""Draws a shape file of GEMMs from a seed.

    python bench/random_problems.py --seed 7 --count 100 > seed7.csv

M is log-uniform. N and K are those of a public model's layer, or of a tensor-parallel share of it.
"""

import argparse
import math
import random
from typing import NamedTuple


class Model(NamedTuple):
    hidden: int
    intermediate: int
    heads: int
    kv_heads: int
    head_size: int

    def widths(self, shares: int) -> tuple[int, int, int]:
        """The widths of Q, of K or V, and of the MLP on one of `shares` GPUs."""
        queries = self.heads // shares * self.head_size
        keys = max(self.kv_heads // shares, 1) * self.head_size
        return queries, keys, self.intermediate // shares

    def layers(self, shares: int) -> list[tuple[int, int]]:
        """N and K of each GEMM on such a GPU, with Q, K and V joined or apart."""
        queries, keys, inner = self.widths(shares)
        widths = [queries, queries + 2 * keys, inner, 2 * inner]
        return [(n, self.hidden) for n in widths] + [(self.hidden, queries), (self.hidden, inner)]

    def divides(self, shares: int) -> bool:
        return self.heads % shares == 0 and self.intermediate % (8 * shares) == 0


# The dimensions are from each model's config.json.
MODELS = {
    "Llama 3.2 1B": Model(2048, 8192, 32, 8, 64),
    "Llama 3.2 3B": Model(3072, 8192, 24, 8, 128),
    "Llama 3 8B": Model(4096, 14336, 32, 8, 128),
    "Llama 3 70B": Model(8192, 28672, 64, 8, 128),
    "Llama 2 7B": Model(4096, 11008, 32, 32, 128),
    "Llama 2 13B": Model(5120, 13824, 40, 40, 128),
    "Mistral Nemo": Model(5120, 14336, 32, 8, 128),
    "Mistral Small 3": Model(5120, 32768, 32, 8, 128),
    "Qwen2.5 1.5B": Model(1536, 8960, 12, 2, 128),
    "Qwen2.5 7B": Model(3584, 18944, 28, 4, 128),
    "Qwen2.5 72B": Model(8192, 29568, 64, 8, 128),
    "Qwen3 4B": Model(2560, 9728, 32, 8, 128),
    "Qwen3 14B": Model(5120, 17408, 40, 8, 128),
    "Qwen3 32B": Model(5120, 25600, 64, 8, 128),
    "Gemma 2 2B": Model(2304, 9216, 8, 4, 256),
    "Gemma 3 12B": Model(3840, 15360, 16, 8, 256),
    "Gemma 3 27B": Model(5376, 21504, 32, 16, 128),
    "Phi-3 mini": Model(3072, 8192, 32, 32, 96),
    "Phi-4": Model(5120, 17920, 40, 10, 128),
    "Yi 34B": Model(7168, 20480, 56, 8, 128),
}


def draw_share(generator: random.Random) -> tuple[Model, int]:
    """A model, and the GPUs that share it."""
    model = generator.choice(list(MODELS.values()))
    return model, generator.choice([each for each in (1, 2, 4, 8) if model.divides(each)])


def draw_rows(generator: random.Random, least: int, most: int) -> int:
    return max(int(math.exp(generator.uniform(math.log(least), math.log(most + 1)))), least)


def draw(seed: int, count: int, least_rows: int, most_rows: int) -> list[tuple[int, int, int]]:
    generator = random.Random(seed)
    shapes = []
    for _ in range(count):
        model, shares = draw_share(generator)
        rows = draw_rows(generator, least_rows, most_rows)
        shapes.append((rows, *generator.choice(model.layers(shares))))
    return shapes


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--seed", type=int, required=True)
    parser.add_argument("--count", type=int, default=100, help="how many (default: 100)")
    parser.add_argument(
        "--rows", type=int, nargs=2, default=(1, 8192), metavar=("LEAST", "MOST"), help="M's bounds"
    )
    arguments = parser.parse_args()
    if not 1 <= arguments.rows[0] <= arguments.rows[1]:
        parser.error("--rows needs 1 <= LEAST <= MOST")
    print("op,shape,dtype")
    for m, n, k in draw(arguments.seed, arguments.count, *arguments.rows):
        print(f"gemm,{m}x{n}x{k},bf16")


if __name__ == "__main__":
    main()
