"""Timing calls against each other, on torch's default device.

Each side is a CUDA graph of calls on different copies of the operands, three times the L2 cache in
all but at most 64, and the sides are replayed in turn. As in a model, a small kernel of PyTorch's
runs before each call, and its time is taken off. On a CPU the calls are made one by one.
"""

import argparse
import functools
import itertools
import statistics
import time
from collections.abc import Callable, Sequence
from typing import Any, Protocol, TypeVar

import torch
from torch import Tensor

ROUNDS = 16
MOST_COPIES = 64
LEAST_CALLS = 4
# Two results that were each rounded to bf16 differ by about a third of this.
MOST_DISAGREEMENT = 0.01

Operands = TypeVar("Operands")


def find_device(parser: argparse.ArgumentParser, cpu: bool = False) -> str:
    """Whole models do without a default device, which adds host time to every call of torch."""
    if not cpu and not torch.cuda.is_available():
        parser.error("there is no CUDA GPU")
    torch.manual_seed(0)
    print(f"{'CPU' if cpu else torch.cuda.get_device_name()}, torch {torch.__version__}")
    return "cpu" if cpu else "cuda"


def choose_device(parser: argparse.ArgumentParser, cpu: bool = False) -> None:
    torch.set_default_device(find_device(parser, cpu))


def on_gpu() -> bool:
    return torch.get_default_device().type == "cuda"


def copies(make: Callable[[], Operands], size: Callable[[Operands], int]) -> list[Operands]:
    """The operands for each call of a side. `size` gives the bytes that a call reads."""
    first = make()
    cache_bytes = torch.cuda.get_device_properties(0).L2_cache_size if on_gpu() else 0
    count = min(MOST_COPIES, 1 + 3 * cache_bytes // size(first))
    return [first, *(make() for _ in range(count - 1))] * -(-LEAST_CALLS // count)


def seconds(call: Callable[[], object]) -> float:
    """The wall time of one call, such as a first call that tunes."""
    if on_gpu():
        torch.cuda.synchronize()
    started = time.perf_counter()
    call()
    return time.perf_counter() - started


def describe_tuning(times: Sequence[float]) -> str:
    first, *further = times
    text = f"{first:.2f} s for the first shape"
    if further:
        text += f", then a median of {statistics.median(further):.2f} s"
        text += f" and at most {max(further):.2f} s"
    return text


def capture(calls: Sequence[Callable[[], Any]]) -> tuple[torch.cuda.CUDAGraph, Any]:
    """A graph of the calls, each behind an unrelated kernel, and the last call's result."""
    counter, graph, result = unrelated_operand(), torch.cuda.CUDAGraph(), None
    with torch.cuda.graph(graph):
        for call in calls:
            result = None  # This call reuses the memory of the last one's result.
            counter.add_(1)
            result = call()
    return graph, result


@functools.cache
def unrelated_operand() -> Tensor:
    return torch.zeros(4096).add_(1)


def replay_microseconds(*graphs: torch.cuda.CUDAGraph) -> list[float]:
    """Each graph's time, as they run one after another.

    The first runs once more beforehand, while the host queues the others. A short graph by itself
    would show the host's time to launch it.
    """
    marks = []
    for graph in (graphs[0], *graphs):
        graph.replay()
        marks.append(torch.Event(enable_timing=True))
        marks[-1].record()
    marks[-1].synchronize()
    return [start.elapsed_time(end) * 1000 for start, end in itertools.pairwise(marks)]


class Side:
    """On a GPU it keeps the kernels that the calls ran when it was made."""

    def __init__(self, calls: Sequence[Callable[[], Any]]) -> None:
        self._calls = calls
        self.result = calls[-1]()  # What a first call sets up cannot be captured.
        if on_gpu():
            self._graph, self.result = capture(calls)
            self._without_calls, _ = capture([lambda: None] * len(calls))

    def microseconds(self) -> float:
        """The time of one call."""
        if on_gpu():
            whole, unrelated = replay_microseconds(self._graph, self._without_calls)
            total = whole - unrelated
        else:
            total = sum(seconds(call) for call in self._calls) * 1e6
        return total / len(self._calls)


class EagerSide:
    """A call's wall time, from an idle device until the device is idle again."""

    def __init__(self, call: Callable[[], object], device: str) -> None:
        self._call, self._synchronize = call, torch.get_device_module(device).synchronize

    def microseconds(self) -> float:
        self._synchronize()
        started = time.perf_counter()
        self._call()
        self._synchronize()
        return (time.perf_counter() - started) * 1e6


class Timed(Protocol):
    def microseconds(self) -> float: ...


def race(sides: Sequence[Timed], rounds: int = ROUNDS) -> list[float]:
    """Each side's median time. The order turns round each time, which cancels a drift."""
    times: dict[Timed, list[float]] = {side: [] for side in sides}
    for number in range(rounds):
        for side in reversed(sides) if number % 2 else sides:
            times[side].append(side.microseconds())
    return [statistics.median(times[side]) for side in sides]


def agree(result: Tensor, wanted: Tensor, most: float = MOST_DISAGREEMENT) -> bool:
    allowed = most if wanted.is_floating_point() else 0
    return bool((result.float() - wanted.float()).norm() <= allowed * wanted.float().norm())
