"""Patched transformers models against unpatched ones, both under torch.compile in a CUDA graph.

    python bench/models.py [CONFIG...] [--steps decode1 prefill] [--quantize int4]

Each model and step has a process. Several compile at once, and then have the device to themselves
in turn, to tune and to be timed. It exits with 1 if a step fails, if a call finds no winner, or if
the logits are wrong.
"""

import argparse
import copy
import itertools
import multiprocessing
import statistics
import sys
import tempfile
import time
import traceback
from collections.abc import Iterator
from concurrent import futures
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

import gemmtune
import random_models
import timing
import torch
from random_models import Errors, random_tokens, row_errors
from torch import Tensor, nn
from transformers import StaticCache

# Each step's batch, and the new tokens of each sequence.
STEPS = {"decode1": (1, 1), "decode16": (16, 1), "decode64": (64, 1), "prefill": (1, 2048)}
CACHED_TOKENS, CACHE_LENGTH, LOGIT_ROWS = 256, 512, 16
ROUNDS = 26

Case = tuple[Path, str]  # A model's config, and a step.


class Step:
    """A forward pass. A decode step follows a prompt, which is in a KV cache of its own."""

    def __init__(self, model: nn.Module, tokens: Tensor, prompt: Tensor | None) -> None:
        self._model, self._tokens, self._cache = model, tokens, None
        if prompt is not None:
            self._cache = StaticCache(config=model.config, max_cache_len=CACHE_LENGTH)
            model(prompt, past_key_values=self._cache, logits_to_keep=1)

    def forward(self) -> Tensor:
        cache = {"past_key_values": self._cache, "use_cache": self._cache is not None}
        return self._model(self._tokens, **cache, logits_to_keep=LOGIT_ROWS).logits

    def compile(self) -> None:
        self._compiled = torch.compile(self.forward, dynamic=False, fullgraph=True)
        self._compiled()

    def capture(self) -> Tensor:
        """Returns the logits of the very kernels that will be timed."""
        self._forget_new_tokens()
        logits = self._compiled()  # This call tunes, which a capture cannot.
        if logits.is_cuda:
            self._graph = torch.cuda.CUDAGraph()
            with torch.cuda.graph(self._graph):
                logits = self._compiled()
            self._forget_new_tokens()
            self._graph.replay()
        return logits.clone()

    def microseconds(self) -> float:
        self._forget_new_tokens()
        if self._tokens.is_cuda:
            return timing.replay_microseconds(self._graph)[0]
        return timing.EagerSide(self._compiled, "cpu").microseconds()

    def _forget_new_tokens(self) -> None:
        if self._cache is not None:
            for layer in self._cache.layers:
                layer.cumulative_length.fill_(CACHED_TOKENS)


def round_like(patched: nn.Module, model: nn.Module) -> None:
    """Gives the plain model the values that the patched one's quantized weights stand for."""
    for row in gemmtune.explain(patched):
        if row["weights"] == "plain":
            continue
        for name, w in model.get_submodule(row["layer"]).named_parameters():
            if not name.endswith("bias"):
                for part in w.chunk(2 if name == "gate_up_proj" else 1, dim=-2):
                    part.copy_(gemmtune.Weight.quantize(part, row["weights"]).dequantize())


@dataclass
class Outcome:
    ours_us: float
    theirs_us: float
    tuning_seconds: float
    calls: dict[str, int]
    errors: Errors

    @property
    def speedup(self) -> float:
        return self.theirs_us / self.ours_us

    @property
    def passed(self) -> bool:
        tuned = self.calls["jit"] + self.calls["library"]
        return self.errors.acceptable and tuned > 0 and self.calls["fallback"] == 0

    def __str__(self) -> str:
        return (
            f"{self.speedup:.3f}x, {self.ours_us:.0f} us against {self.theirs_us:.0f}; "
            f"tuned in {self.tuning_seconds:.1f} s; calls: {self.calls}; {self.errors}"
        )


class Comparison:
    """Making one compiles both sides, and tunes nothing."""

    def __init__(self, path: Path, step: str, options: argparse.Namespace) -> None:
        gemmtune.configure(options.db, on_miss="fallback")
        self._db = options.db
        self._model = random_models.language_model(path, options.device, options.layers)
        patched = gemmtune.patch(copy.deepcopy(self._model), quantize=options.quantize)
        round_like(patched, self._model)
        batch, length = STEPS[step]
        prompt = random_tokens(self._model, batch, CACHED_TOKENS) if length == 1 else None
        self._inputs = random_tokens(self._model, batch, length), prompt
        self._sides = [Step(model, *self._inputs) for model in (patched, self._model)]
        for side in self._sides:
            side.compile()

    def measure(self) -> Outcome:
        exact = self._exact_logits()
        gemmtune.configure(self._db, on_miss="tune")
        started = time.perf_counter()
        ours = self._sides[0].capture()
        tuning_seconds = time.perf_counter() - started
        gemmtune.freeze()  # Otherwise a noisy winner could be tuned again during the race.
        theirs = self._sides[1].capture()
        # Rounding can send a token to other experts, which the median overlooks.
        errors = Errors(*(float(row_errors(each, exact).median()) for each in (ours, theirs)))
        ours_us, theirs_us = timing.race(self._sides, ROUNDS)
        return Outcome(ours_us, theirs_us, tuning_seconds, gemmtune.stats(), errors)

    def _exact_logits(self) -> Tensor:
        model = copy.deepcopy(self._model).float()
        model.set_experts_implementation("eager")
        logits = Step(model, *self._inputs).forward()
        del model
        torch.cuda.empty_cache()  # The tuner and the other processes need the memory.
        return logits


_comparison: Comparison  # A worker process keeps this between its two tasks.


@torch.no_grad()
def compile_in_worker(case: Case, options: argparse.Namespace) -> None:
    global _comparison
    _comparison = Comparison(*case, options)
    torch.cuda.empty_cache()


@torch.no_grad()
def measure_in_worker() -> Outcome:
    return _comparison.measure()


def run_together(cases: list[Case], options: argparse.Namespace) -> Iterator[tuple[str, float]]:
    """Prints each case's outcome, and yields the step and speed-up of those that pass."""
    spawn = multiprocessing.get_context("spawn")
    with ExitStack() as stack:
        workers = {c: stack.enter_context(futures.ProcessPoolExecutor(1, spawn)) for c in cases}
        compiles = {case: workers[case].submit(compile_in_worker, case, options) for case in cases}
        futures.wait(compiles.values())
        for (path, step), worker in workers.items():
            try:
                compiles[path, step].result()
                outcome = worker.submit(measure_in_worker).result()
            except Exception:
                print(f"{path.stem} {step}: FAILED\n{traceback.format_exc()}", flush=True)
                continue
            finally:
                worker.shutdown()  # Its launcher and its memory must not outlast its turn.
            print(f"{path.stem} {step}: {outcome}", flush=True)
            if outcome.passed:
                yield step, outcome.speedup


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("configs", nargs="*", type=Path, help="default: all in bench/models")
    usual_steps = ["decode1", "decode16", "prefill"]
    parser.add_argument("--steps", nargs="+", choices=STEPS, default=usual_steps)
    parser.add_argument("--quantize", metavar="FORMAT", help="as patch takes it, such as int4")
    parser.add_argument("--layers", type=int, default=random_models.LAYERS)
    parser.add_argument("--jobs", type=int, default=9, help="how many processes compile at once")
    parser.add_argument("--db", help="the store to use (default: a new, empty one)")
    parser.add_argument("--cpu", action="store_true", help="run tiny models on the CPU")
    options = parser.parse_args()
    options.configs = options.configs or sorted(random_models.CONFIGS.glob("*.json"))
    if missing := [str(path) for path in options.configs if not path.is_file()]:
        parser.error(f"there is no config {', '.join(missing)}")
    if min(options.layers, options.jobs) < 1:
        parser.error("--layers and --jobs must be at least 1")
    options.device = timing.find_device(parser, options.cpu)
    return options


def main() -> int:
    options = parse_options()
    cases = list(dict.fromkeys(itertools.product(options.configs, options.steps)))
    passed: list[tuple[str, float]] = []
    with tempfile.TemporaryDirectory() as scratch:
        options.db = options.db or f"{scratch}/winners.db"
        for first in range(0, len(cases), options.jobs):
            passed += run_together(cases[first : first + options.jobs], options)
    for step in options.steps:
        if speedups := [speedup for name, speedup in passed if name == step]:
            mean = statistics.geometric_mean(speedups)
            print(f"{step}: {mean:.3f}x in the geometric mean of {len(speedups)} models")
    return 0 if len(passed) == len(cases) else 1


if __name__ == "__main__":
    sys.exit(main())
