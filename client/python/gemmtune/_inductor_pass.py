"""The Inductor pass that turns a patched model's GEMMs, and what surrounds them, into whole layers.

Importing this imports Inductor, so only code that is being compiled does.
"""

import operator
from pathlib import Path
from typing import Any

import torch
from torch._inductor import config
from torch._inductor.custom_graph_pass import CustomGraphPass, get_hash_for_files
from torch.fx import Graph, Node

from . import _native as native
from ._fusion import Fusion, Gemm, find_fusions
from ._graph_patterns import value_of
from ._layer_recipe import MOST_WEIGHTS
from ._packing import parse_layout
from ._weight_gemm import TOKEN_DTYPES

_OPERATORS = torch.ops.gemmtune
_HOOKS = ("post_grad_custom_pre_pass", "post_grad_custom_post_pass")


class FuseLayers(CustomGraphPass):
    def __call__(self, graph: Graph) -> None:
        fusions = find_fusions(filter(None, map(_gemm_of, graph.nodes)))
        fusions = [fusion for fusion in fusions if not fusion.is_plain()]
        # Every call is in place before any result is replaced, as one may be another's operand.
        results = [pair for fusion in fusions for pair in _insert_call(graph, fusion)]
        for old, new in results:
            old.replace_all_uses_with(new)
        _erase_unused(graph, [old for old, _ in results])

    def uuid(self) -> bytes:
        """Inductor's cache must not outlive a change to the package."""
        return get_hash_for_files(tuple(sorted(map(str, Path(__file__).parent.glob("*.py")))))


def install() -> None:
    """Takes each hook that is free, as the options of a compilation may yet override one. A second
    run of the pass finds nothing."""
    for hook in _HOOKS:
        if getattr(config, hook) is None:
            setattr(config, hook, FuseLayers())


def _arguments_of(node: Node) -> tuple[Any, ...]:
    """The tokens, weight, layout, bias and flags of a GEMM. Any other node has none."""
    if node.target is _OPERATORS.linear.no_grad:
        return *node.args[:2], "", *node.args[2:]
    quantized = (_OPERATORS.weight_linear.default, _OPERATORS.weight_linear.no_grad)
    return node.args if node.target in quantized else ()


def _gemm_of(node: Node) -> Gemm | None:
    """Only a patched layer's call is fused, and only if a whole layer can take its operands."""
    if not (arguments := _arguments_of(node)):
        return None
    tokens, weight, layout, bias, flags = arguments
    is_patched_layer = flags & native.AWAIT_LOOKUP  # No function of the package sets this flag.
    if not is_patched_layer or value_of(tokens).dtype not in TOKEN_DTYPES:
        return None
    if "stream" in node.meta.get("custom", ()):
        return None  # A fused call could run on another stream than its consumers wait for.
    if any(each is not None and each.op != "placeholder" for each in (weight, bias)):
        return None
    if value_of(weight).stride(-1) != 1:
        return None
    kind = (flags, layout and parse_layout(layout).kind)
    return Gemm(node, tokens, bias is not None, kind, is_packed=bool(layout))


def _call_of(fusion: Fusion) -> tuple[Any, tuple[Any, ...]]:
    """The operator and its arguments."""
    calls = [_arguments_of(gemm.node) for gemm in fusion.gemms]
    tokens, weights, layouts, biases, flags = zip(*calls, strict=True)
    x, norm, eps = fusion.norm or (tokens[0], None, 0.0)
    settings = (flags[0], fusion.activation, eps)
    if fusion.gate_half is not None:
        return _OPERATORS.gated_halves.default, (fusion.gate_half, *settings, x, weights[0], norm)
    absent = (None,) * (MOST_WEIGHTS - len(weights))
    operands = (x, *weights, *absent, *biases, *absent, norm, fusion.residual, None, None)
    return _OPERATORS.layer.default, (fusion.op, *settings, ";".join(layouts), *operands)


def _insert_call(graph: Graph, fusion: Fusion) -> list[tuple[Node, Node]]:
    """Returns each node that the call replaces, with its replacement."""
    with graph.inserting_before(fusion.results[0]):
        call = graph.call_function(*_call_of(fusion))
        results = [
            (old, graph.call_function(operator.getitem, (call, place)))
            for place, old in enumerate(fusion.results)
        ]
    call.meta["val"] = [value_of(old) for old in fusion.results]
    for old, new in results:
        new.meta["val"] = value_of(old)
    return results


def _erase_unused(graph: Graph, pending: list[Node]) -> None:
    """Erases the nodes, and what only they needed. The rest of the graph is Inductor's to judge."""
    while pending:
        node = pending.pop()
        if node.op == "call_function" and not node.users and not node._erased:
            pending += node.all_input_nodes
            graph.erase_node(node)
