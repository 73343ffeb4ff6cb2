"""Decides which of a graph's GEMMs run as whole layers, and with what around them."""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator
from typing import NamedTuple

import torch
from torch.fx import Node

from . import _native as native
from ._graph_patterns import (
    Norm,
    Use,
    activation_after,
    halves_of,
    norm_before,
    origin_of,
    sole_use,
)
from ._layer_recipe import MOST_WEIGHTS


class Gemm(NamedTuple):
    """A patched layer's call, whose weight and bias are inputs of the graph."""

    node: Node
    tokens: Node
    has_bias: bool
    kind: Hashable  # Layers of one kind can share a problem.
    is_packed: bool  # Its weight is a Weight, which has no halves.


# Each GEMM has its activation or None, and the node with the outcome.
Activated = dict[Gemm, tuple[str | None, Node]]


class Fusion(NamedTuple):
    op: int
    gemms: tuple[Gemm, ...]
    results: tuple[Node, ...]  # The layer computes these, and runs where the first of them is.
    activation: str | None = None
    residual: Node | None = None
    norm: Norm | None = None
    gate_half: int | None = None  # One GEMM has the gate and up, and this half of it is the gate.

    def is_plain(self) -> bool:
        return self.op == native.GEMM and not (self.activation or self.residual or self.norm)


def find_fusions(gemms: Iterable[Gemm]) -> list[Fusion]:
    """Puts each GEMM into one Fusion, which may be plain. The GEMMs come in the graph's order."""
    activated = {gemm: activation_after(gemm.node) for gemm in gemms}
    siblings: defaultdict[tuple[Node, Hashable], Activated] = defaultdict(dict)
    sums: dict[Node, tuple[Gemm, Use]] = {}
    for gemm, (activation, y) in activated.items():
        siblings[origin_of(gemm.tokens), gemm.kind][gemm] = activation, y
        # If both terms are products, the left one gets the sum, whichever is computed first.
        use = sole_use(y, torch.ops.aten.add)
        if use and (use.result not in sums or use.result.args[0] is y):
            sums[use.result] = gemm, use
    additions = dict(sums.values())
    fusions = [fusion for group in siblings.values() for fusion in _share_out(group, additions)]
    in_memory = {origin_of(result) for fusion in fusions for result in fusion.results}
    return [_with_norm(fusion, in_memory) for fusion in fusions]


def _share_out(siblings: Activated, additions: dict[Gemm, Use]) -> Iterator[Fusion]:
    """Fuses GEMMs of the same tokens."""
    unbiased = {y: gemm for gemm, (name, y) in siblings.items() if not (name or gemm.has_bias)}
    left = dict(siblings)
    for gate, (activation, y) in siblings.items():
        use = sole_use(y, torch.ops.aten.mul) if activation and not gate.has_bias else None
        if use and (up := unbiased.get(use.other)) and len(use.other.users) == 1:
            del left[gate], left[up]
            yield Fusion(native.GATED, (gate, up), (use.result,), activation)

    bare = []
    for gemm, (activation, y) in left.items():
        if gated := _gated_halves(gemm):
            yield gated
        elif use := additions.get(gemm):
            yield Fusion(native.GEMM, (gemm,), (use.result,), activation, residual=use.other)
        elif activation:
            yield Fusion(native.GEMM, (gemm,), (origin_of(y),), activation)
        else:
            bare.append(gemm)
    for start in range(0, len(bare), MOST_WEIGHTS):
        some = tuple(bare[start : start + MOST_WEIGHTS])
        op = native.LINEARS if len(some) > 1 else native.GEMM
        yield Fusion(op, some, tuple(gemm.node for gemm in some))


def _gated_halves(gemm: Gemm) -> Fusion | None:
    halves = () if gemm.has_bias or gemm.is_packed else halves_of(gemm.node)
    for place, gate in enumerate(halves):
        (activation, y), up = activation_after(gate), halves[1 - place]
        use = sole_use(y, torch.ops.aten.mul)
        if activation and use and use.other is up and len(up.users) == 1:
            return Fusion(native.GATED, (gemm,), (use.result,), activation, gate_half=place)
    return None


def _with_norm(fusion: Fusion, in_memory: set[Node]) -> Fusion:
    """Where Inductor has to compute the tokens anyway, the same kernel normalizes them for free."""
    norm = norm_before(fusion.gemms[0].tokens, {gemm.node for gemm in fusion.gemms})
    if norm and (norm.tokens.op == "placeholder" or norm.tokens in in_memory):
        return fusion._replace(norm=norm)
    return fusion
