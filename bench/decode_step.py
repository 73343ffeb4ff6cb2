"""One decode step of a model with Llama 3 8B's dimensions, before and after gemmtune.patch.

Weights and the KV cache are random. As in inference engines, the query, key and value projections
are one layer, and so are the gate and up projections. On a GPU each side is a CUDA graph, and the
two are replayed in alternating rounds. It exits with 1 if the logits differ by more than rounding,
or if a patched layer ran PyTorch's kernel.
"""

import argparse
import copy
import statistics
import sys
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import gemmtune
import torch
from torch import Tensor, nn
from torch.nn import functional

ROUNDS = 31


@dataclass(frozen=True)
class Dimensions:
    layers: int = 32
    hidden: int = 4096
    heads: int = 32
    kv_heads: int = 8
    head: int = 128
    intermediate: int = 14336
    vocabulary: int = 128256


TINY = Dimensions(
    layers=2, hidden=128, heads=4, kv_heads=2, head=32, intermediate=256, vocabulary=512
)


def projection(inputs: int, outputs: int) -> nn.Linear:
    return nn.Linear(inputs, outputs, bias=False)


class Block(nn.Module):
    def __init__(self, size: Dimensions) -> None:
        super().__init__()
        self.size = size
        self.attention_norm = nn.RMSNorm(size.hidden, 1e-5)
        self.qkv = projection(size.hidden, (size.heads + 2 * size.kv_heads) * size.head)
        self.output = projection(size.heads * size.head, size.hidden)
        self.mlp_norm = nn.RMSNorm(size.hidden, 1e-5)
        self.gate_up = projection(size.hidden, 2 * size.intermediate)
        self.down = projection(size.intermediate, size.hidden)

    def forward(self, x: Tensor, cache: Tensor, cos: Tensor, sin: Tensor) -> Tensor:
        """`cache` is [2, batch, kv_heads, context, head]. The new token takes its last place."""
        size, (keys, values) = self.size, cache
        qkv = self.qkv(self.attention_norm(x)).unflatten(1, (-1, size.head))
        qk, v = qkv.split([size.heads + size.kv_heads, size.kv_heads], dim=1)
        qk = torch.addcmul(qk * cos, qk.roll(size.head // 2, dims=-1), sin)
        keys[:, :, -1], values[:, :, -1] = qk[:, size.heads :], v
        # The queries that share a key head are rows of one attention problem.
        queries = qk[:, : size.heads].unflatten(1, (size.kv_heads, -1))
        attended = functional.scaled_dot_product_attention(queries, keys, values)
        x = x + self.output(attended.flatten(1))
        gate, up = self.gate_up(self.mlp_norm(x)).chunk(2, dim=-1)
        return x + self.down(functional.silu(gate) * up)


class Llama(nn.Module):
    def __init__(self, size: Dimensions, position: int) -> None:
        super().__init__()
        self.embedding = nn.Embedding(size.vocabulary, size.hidden)
        self.blocks = nn.ModuleList(Block(size) for _ in range(size.layers))
        self.norm = nn.RMSNorm(size.hidden, 1e-5)
        self.head = projection(size.hidden, size.vocabulary)
        angles = position * 500_000.0 ** -(torch.arange(0, size.head, 2).double() / size.head)
        self.cos = torch.cat([angles.cos(), angles.cos()]).bfloat16()
        self.sin = torch.cat([-angles.sin(), angles.sin()]).bfloat16()

    def forward(self, tokens: Tensor, caches: Tensor) -> Tensor:
        x = self.embedding(tokens)
        for block, cache in zip(self.blocks, caches, strict=True):
            x = block(x, cache, self.cos, self.sin)
        return self.head(self.norm(x))


@dataclass
class Step:
    run: Callable[[], object]
    logits: Tensor

    @staticmethod
    def of(forward: Callable[[], Tensor]) -> "Step":
        logits = forward()
        if not logits.is_cuda:
            return Step(forward, logits)
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph):
            logits = forward()
        return Step(graph.replay, logits)

    def milliseconds(self) -> float:
        if not self.logits.is_cuda:
            started = time.perf_counter()
            self.run()
            return (time.perf_counter() - started) * 1000
        start, end = torch.cuda.Event(enable_timing=True), torch.cuda.Event(enable_timing=True)
        self.run()  # Keeps the GPU busy while the timed replay is queued.
        start.record()
        self.run()
        end.record()
        end.synchronize()
        return start.elapsed_time(end)


def logits_with_fp32_products(model: nn.Module, forward: Callable[[], Tensor]) -> Tensor:
    """The same step with each product summed in fp32 and rounded once."""

    def replace(layer: nn.Linear, inputs: tuple[Tensor], output: Tensor) -> Tensor:
        return functional.linear(inputs[0].float(), layer.weight.float()).to(output.dtype)

    layers = [layer for layer in model.modules() if isinstance(layer, nn.Linear)]
    hooks = [layer.register_forward_hook(replace) for layer in layers]
    logits = forward()
    for hook in hooks:
        hook.remove()
    return logits.float()


def report(batch: int, before: Step, after: Step, reference: Tensor) -> bool:
    """Whether gemmtune is as near the reference as PyTorch is, give or take roundings to bf16."""
    rounds = [(before.milliseconds(), after.milliseconds()) for _ in range(ROUNDS)]
    before_ms, after_ms = (statistics.median(times) for times in zip(*rounds, strict=True))
    theirs, ours = ((each.logits - reference).norm() / reference.norm() for each in (before, after))
    right = bool(ours <= 2 * theirs + 2**-7)
    print(
        f"batch {batch}: torch {before_ms:.3f} ms, gemmtune {after_ms:.3f} ms, "
        f"{before_ms / after_ms:.3f}x; relative error of the logits: torch {theirs:.2e}, "
        f"gemmtune {ours:.2e}{'' if right else ', WRONG'}"
    )
    return right


@torch.no_grad()
def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--batches", type=int, nargs="+", default=[1, 16])
    parser.add_argument("--context", type=int, default=512, help="tokens in the KV cache")
    parser.add_argument("--tiny", action="store_true", help="small dimensions, for a CPU")
    parser.add_argument("--library", action="store_true", help="let the vendor library win")
    parser.add_argument("--db", help="the store to use (default: a new, empty one)")
    arguments = parser.parse_args()
    on_gpu = torch.cuda.is_available()
    if not on_gpu and not arguments.tiny:
        parser.error("there is no CUDA GPU; --tiny runs a small model on the CPU")

    torch.manual_seed(0)
    torch.set_default_device("cuda" if on_gpu else "cpu")
    torch.set_default_dtype(torch.bfloat16)
    size = TINY if arguments.tiny else Dimensions()
    model = Llama(size, position=arguments.context - 1)
    forwards = []
    for batch in arguments.batches:
        caches = torch.randn(size.layers, 2, batch, size.kv_heads, arguments.context, size.head)
        forwards.append(partial(model, torch.randint(size.vocabulary, (batch,)), caches))
    references = [logits_with_fp32_products(model, forward) for forward in forwards]
    befores = [Step.of(forward) for forward in forwards]
    if not on_gpu:  # There is no graph to keep PyTorch's kernels, so a copy of the model does.
        for before, forward in zip(befores, forwards, strict=True):
            before.run = partial(copy.deepcopy(model), *forward.args)

    with tempfile.TemporaryDirectory() as scratch:
        db = arguments.db or f"{scratch}/winners.db"
        gemmtune.configure(db, on_miss="error", library=arguments.library)
        started = time.perf_counter()
        gemmtune.warmup(gemmtune.patch(model), tokens=arguments.batches)
        name = torch.cuda.get_device_name() if on_gpu else "cpu"
        print(f"{name}, torch {torch.__version__}; warmup {time.perf_counter() - started:.1f} s")
        afters = [Step.of(forward) for forward in forwards]
        right = list(map(report, arguments.batches, befores, afters, references))
        calls = gemmtune.stats()
    print(f"calls: {calls}")
    return 0 if all(right) and calls["fallback"] == 0 else 1


if __name__ == "__main__":
    sys.exit(main())
