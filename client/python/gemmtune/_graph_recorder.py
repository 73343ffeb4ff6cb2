"""Builds an FX graph from operators as they are dispatched, for a model that cannot be traced."""

from operator import getitem
from typing import Any

import torch
from torch import Tensor
from torch.fx import Graph, Node
from torch.utils import _pytree as pytree


class GraphRecorder:
    """The graph is for reading, and cannot be run. As in Inductor's, an operator that works in
    place becomes one that does not."""

    def __init__(self) -> None:
        self._graph = Graph()
        self._nodes: dict[int, Node] = {}  # A node holds its tensor, so the key stays unique.

    def node_of(self, tensor: Tensor) -> Node:
        """A tensor that no operator has made is an input."""
        if tensor._cdata not in self._nodes:
            self._bind(tensor, self._graph.placeholder("input"))
        return self._nodes[tensor._cdata]

    def add(self, operator: Any, args: Any, kwargs: Any, result: Any) -> None:
        args, kwargs = pytree.tree_map_only(Tensor, self.node_of, (args, kwargs))
        if (name := operator.overloadpacket.__name__).endswith("_"):
            functional = getattr(torch.ops.aten, name[:-1], None)
            operator = getattr(functional, operator._overloadname, operator)
        call = self._graph.call_function(operator, tuple(args), kwargs)
        if isinstance(result, Tensor):
            self._bind(result, call)
        for place, each in enumerate(result if isinstance(result, list | tuple) else ()):
            if isinstance(each, Tensor):
                self._bind(each, self._graph.call_function(getitem, (call, place)))

    def finish(self, outputs: Any) -> None:
        leaves = pytree.tree_leaves(outputs)
        self._graph.output([self.node_of(each) for each in leaves if isinstance(each, Tensor)])

    def _bind(self, tensor: Tensor, node: Node) -> None:
        node.meta["val"] = tensor
        self._nodes[tensor._cdata] = node
