"""A mixture-of-experts layer with FP8 experts. Usage: mixture_of_experts.py [STORE]

The router's counts never leave the device, so on a GPU the whole layer is one graph, which follows
the routing as its input changes. Each result is checked against plain PyTorch.
"""

import functools
import sys
from collections.abc import Callable

import gemmtune
import torch
from torch import Tensor
from torch.nn import functional

TOKENS, EXPERTS, TOP_K, MODEL, HIDDEN = 48, 8, 2, 256, 128
# Rounding the activations to E4M3, twice, costs about 5 %. A wrong expert costs over 100 %.
TOLERANCE = 0.1


class Layer:
    def __init__(self, device: str) -> None:
        def weights(*shape: int) -> Tensor:
            return torch.randn(shape, device=device) / shape[-1] ** 0.5

        self.router = weights(EXPERTS, MODEL).bfloat16()
        self.up = gemmtune.quantize_fp8_rowwise(weights(EXPERTS, 2 * HIDDEN, MODEL))
        self.down = gemmtune.quantize_fp8_rowwise(weights(EXPERTS, MODEL, HIDDEN))

    def __call__(self, x: Tensor) -> Tensor:
        scores = functional.linear(x, self.router)
        counts, experts, tokens = gemmtune.index_shuffle(scores, top_k=TOP_K)

        def project(rows: Tensor, w: Tensor, w_scale: Tensor) -> Tensor:
            rows, scale = gemmtune.quantize_fp8_rowwise(rows)
            return gemmtune.fp8_grouped_stacked(rows, w, scale, w_scale, counts[:EXPERTS])

        outputs = project(swiglu(project(x[tokens], *self.up)), *self.down)
        gates = scores.float().softmax(1)[tokens, experts]
        total = torch.zeros_like(x, dtype=torch.float32)
        return total.index_add_(0, tokens, outputs * gates[:, None])

    def in_pytorch(self, x: Tensor) -> Tensor:
        """Runs every expert on every token in fp32, and weighs those that were picked."""
        scores = functional.linear(x, self.router).float()
        picks = scores.sort(dim=1, descending=True, stable=True).indices[:, :TOP_K]
        gates = scores.softmax(1) * torch.zeros_like(scores).scatter_(1, picks, 1)
        up, down = (w.float() * scale[..., None] for w, scale in (self.up, self.down))
        return torch.einsum("te,etm->tm", gates, swiglu(x.float() @ up.mT) @ down.mT)


def swiglu(x: Tensor) -> Tensor:
    gate, up = x.chunk(2, dim=-1)
    return functional.silu(gate) * up


def as_graph(function: Callable[[], Tensor]) -> Callable[[], Tensor]:
    function()  # Nothing can be tuned during a capture.
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        result = function()

    def replay() -> Tensor:
        graph.replay()
        return result

    return replay


def main() -> None:
    gemmtune.configure(db=sys.argv[1] if len(sys.argv) > 1 else None, on_miss="tune")
    torch.manual_seed(0)
    device = "cuda" if torch.cuda.is_available() else "cpu"
    layer = Layer(device)
    x = torch.randn(TOKENS, MODEL, dtype=torch.bfloat16, device=device)
    step = as_graph(lambda: layer(x)) if device == "cuda" else functools.partial(layer, x)

    for _ in range(3):
        x.normal_()
        got, want = step(), layer.in_pytorch(x)
        error = ((got - want).norm(dim=1) / want.norm(dim=1)).max().item()
        print(f"the worst token differs from PyTorch by {error:.1%}")
        if not error < TOLERANCE:
            sys.exit("that is more than FP8 explains")
    print(f"calls on {device}: {gemmtune.stats()}")


if __name__ == "__main__":
    main()
