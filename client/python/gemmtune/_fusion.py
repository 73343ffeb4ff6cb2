"""Decides which of a graph's GEMMs run as whole layers, and with what around them."""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator
from typing import NamedTuple

import torch
from torch.fx import Node

from . import _native as native
from ._graph_patterns import Norm, activation_after, norm_before, origin_of, sole_use
from ._layer_recipe import MOST_WEIGHTS


class Gemm(NamedTuple):
    """A patched layer's call, whose weight and bias are inputs of the graph."""

    node: Node
    tokens: Node
    has_bias: bool
    kind: Hashable  # Layers of one kind can share a problem.


class Fusion(NamedTuple):
    op: int
    gemms: tuple[Gemm, ...]
    results: tuple[Node, ...]  # The layer computes these, and runs where the first of them is.
    activation: str | None = None
    residual: Node | None = None
    norm: Norm | None = None

    def is_plain(self) -> bool:
        return self.op == native.GEMM and not (self.activation or self.residual or self.norm)


def find_fusions(gemms: Iterable[Gemm]) -> list[Fusion]:
    """Puts each GEMM into one Fusion, which may be plain. The GEMMs come in the graph's order."""
    siblings: defaultdict[tuple[Node, Hashable], list[Gemm]] = defaultdict(list)
    for gemm in gemms:
        siblings[origin_of(gemm.tokens), gemm.kind].append(gemm)
    taken: set[Node] = set()
    fusions = [fusion for group in siblings.values() for fusion in _share_out(group, taken)]
    in_memory = {origin_of(result) for fusion in fusions for result in fusion.results}
    return [_with_norm(fusion, in_memory) for fusion in fusions]


def _share_out(siblings: list[Gemm], taken: set[Node]) -> Iterator[Fusion]:
    """Fuses GEMMs of the same tokens. `taken` holds the sums that already belong to a layer, since
    both terms of one may be products."""
    activated = {gemm: activation_after(gemm.node) for gemm in siblings}
    unbiased = {y: gemm for gemm, (name, y) in activated.items() if not (name or gemm.has_bias)}
    left = list(siblings)
    for gate, (activation, y) in activated.items():
        use = sole_use(y, torch.ops.aten.mul) if activation and not gate.has_bias else None
        if use and (up := unbiased.get(use[1])) and len(use[1].users) == 1:
            left = [gemm for gemm in left if gemm not in (gate, up)]
            yield Fusion(native.GATED, (gate, up), (use[0],), activation)

    bare = []
    for gemm in left:
        activation, y = activated[gemm]
        use = sole_use(y, torch.ops.aten.add)
        if use and use[0] not in taken:
            taken.add(use[0])
            yield Fusion(native.GEMM, (gemm,), (use[0],), activation, residual=use[1])
        elif activation:
            yield Fusion(native.GEMM, (gemm,), (origin_of(y),), activation)
        else:
            bare.append(gemm)
    for start in range(0, len(bare), MOST_WEIGHTS):
        some = tuple(bare[start : start + MOST_WEIGHTS])
        op = native.LINEARS if len(some) > 1 else native.GEMM
        yield Fusion(op, some, tuple(gemm.node for gemm in some))


def _with_norm(fusion: Fusion, in_memory: set[Node]) -> Fusion:
    """Where Inductor has to compute the tokens anyway, the same kernel normalizes them for free."""
    norm = norm_before(fusion.gemms[0].tokens, {gemm.node for gemm in fusion.gemms})
    if norm and (norm.tokens.op == "placeholder" or norm.tokens in in_memory):
        return fusion._replace(norm=norm)
    return fusion
