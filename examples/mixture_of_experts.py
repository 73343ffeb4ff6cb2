"""A mixture-of-experts layer with FP8 experts. Usage: mixture_of_experts.py [STORE]

The router's picks never leave the device, so on a GPU the whole layer is one graph, which follows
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
# Rounding to bf16 between the steps costs under 1 %. A wrong expert costs over 50 %.
TOLERANCE = 0.02


class Layer:
    def __init__(self, device: str) -> None:
        def weights(*shape: int) -> Tensor:
            return torch.randn(shape, device=device) / shape[-1] ** 0.5

        self.router = weights(EXPERTS, MODEL).bfloat16()
        self.gate, self.up, self.down = (
            gemmtune.Weight.quantize(weights(EXPERTS, n, k), "fp8_block")
            for n, k in ((HIDDEN, MODEL), (HIDDEN, MODEL), (MODEL, HIDDEN))
        )

    def route(self, x: Tensor) -> tuple[Tensor, Tensor]:
        """Each token's experts, and their shares of its result."""
        scores, ids = functional.linear(x, self.router).float().topk(TOP_K)
        return ids, scores.softmax(1)

    def __call__(self, x: Tensor) -> Tensor:
        return gemmtune.experts(x, self.gate, self.up, self.down, *self.route(x))

    def in_pytorch(self, x: Tensor) -> Tensor:
        """Runs every expert on every token in fp32, and weighs those that were picked."""
        shares = x.new_zeros(len(x), EXPERTS, dtype=torch.float32).scatter_(1, *self.route(x))
        gate, up, down = (w.dequantize().mT for w in (self.gate, self.up, self.down))
        inner = functional.silu(x.float() @ gate) * (x.float() @ up)
        return torch.einsum("te,etm->tm", shares, inner @ down)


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
            sys.exit("that is more than rounding explains")
    print(f"calls on {device}: {gemmtune.stats()}")


if __name__ == "__main__":
    main()
