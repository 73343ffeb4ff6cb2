"""Recognizes the arithmetic around a GEMM in a functional graph of ATen operators.

It knows no model, and no version's decompositions. A match may differ from the graph only in
where it rounds, and nothing else in the graph may use a value that the match would hide.
"""

import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.fx import Node, map_arg
from torch.fx.experimental.symbolic_shapes import statically_known_true, sym_eq
from torch.utils._python_dispatch import _disable_current_modes

from ._activations import ACTIVATIONS, activate

_ATEN = torch.ops.aten
_CASTS = (torch.ops.prims.convert_element_type, _ATEN._to_copy)
_VIEWS = (_ATEN.alias, _ATEN.clone, _ATEN.detach, _ATEN.reshape, _ATEN.slice, _ATEN.view)
_NO_OPS: tuple[Any, ...] = ((_ATEN.mul, (1,), {}), (_ATEN.div, (1,), {}), (_ATEN.add, (0,), {}))
_POINTWISE = (
    *(_ATEN.add, _ATEN.sub, _ATEN.mul, _ATEN.div, _ATEN.neg, _ATEN.pow, _ATEN.reciprocal),
    *(_ATEN.exp, _ATEN.erf, _ATEN.tanh, _ATEN.sigmoid, _ATEN.relu, _ATEN.silu, _ATEN.gelu),
)

# As a share of the input. GELU and its tanh form are 2e-4 apart, and f16 rounds by 5e-4.
_ACTIVATION_TOLERANCE = 1e-7


class Norm(NamedTuple):
    tokens: Node
    weight: Node
    eps: float


class Use(NamedTuple):
    """A binary operator on some node."""

    result: Node
    other: Node


def value_of(node: Node) -> Tensor:
    """A tensor with the node's shape, type and strides, and no data."""
    value: Tensor = node.meta["val"]
    return value


def _is_tensor(node: object) -> bool:
    return isinstance(node, Node) and isinstance(node.meta.get("val"), Tensor)


def _operator_of(node: Node) -> object:
    return getattr(node.target, "overloadpacket", None)


def _arguments(node: object, operator: object) -> tuple[Any, ...]:
    """The node's arguments if it is a call of the operator with no keyword, such as add's alpha."""
    is_call = isinstance(node, Node) and _operator_of(node) is operator and not node.kwargs
    return node.args if is_call and isinstance(node, Node) else ()


def _have_one_shape(left: Node, right: Node) -> bool:
    """It adds no guard on a dynamic shape."""
    a, b = value_of(left), value_of(right)
    return a.device == b.device and statically_known_true(sym_eq(tuple(a.shape), tuple(b.shape)))


def _source_of(node: Node, rounds_to: torch.dtype | None = None) -> Node | None:
    """The node's input, if the node holds the same numbers, or rounds them to the given type."""
    source: Any = node.args[0] if node.args else None
    if not (_is_tensor(node) and _is_tensor(source) and _have_one_shape(node, source)):
        return None
    before, after = value_of(source).dtype, value_of(node).dtype
    if _operator_of(node) in _VIEWS or (_operator_of(node), node.args[1:], node.kwargs) in _NO_OPS:
        return source if before == after else None
    is_wider = after in (torch.float32, torch.float64) and after.itemsize > before.itemsize
    is_exact = before == after or (before.is_floating_point and is_wider)
    return source if _operator_of(node) in _CASTS and (is_exact or after == rounds_to) else None


def origin_of(node: Node, rounds_to: torch.dtype | None = None) -> Node:
    """The first node that holds these numbers."""
    while source := _source_of(node, rounds_to):
        node = source
    return node


def _factor_pairs(node: Node, dtype: torch.dtype) -> Iterator[tuple[Node, Node]]:
    factors = _arguments(origin_of(node, dtype), _ATEN.mul)
    if factors and all(map(_is_tensor, factors)):
        yield from (factors, factors[::-1])


def _eps_of(node: Node, tokens: Node) -> float | None:
    """The eps of a node that is 1 / sqrt(mean(tokens²) + eps), with the mean along each row."""
    dtype, last = value_of(tokens).dtype, value_of(tokens).dim() - 1

    def arguments(of: Any, operator: object) -> tuple[Any, ...]:
        return _arguments(origin_of(of, dtype), operator) if _is_tensor(of) else ()

    match arguments(node, _ATEN.rsqrt) or arguments(node, _ATEN.pow):
        case (total,) | (total, -0.5):
            pass
        case _:
            return None
    match arguments(total, _ATEN.add):
        case (mean, float() | int() as eps) if 0 <= eps < math.inf:
            pass
        case _:
            return None
    match arguments(mean, _ATEN.mean):
        case (squares, [dim], True) if dim in (-1, last):
            pass
        case _:
            return None
    match arguments(squares, _ATEN.pow), arguments(squares, _ATEN.mul):
        case ((Node() as left, 2), _) if origin_of(left) is tokens:
            return float(eps)
        case (_, (Node() as left, Node() as right)) if (
            origin_of(left) is origin_of(right) is tokens
        ):
            return float(eps)
    return None


def _is_private(top: Node, inputs: tuple[Node, ...], consumers: set[Node]) -> bool:
    """Whether only the consumers need `top`, and the values between it and its inputs."""
    inner, pending = set(), [top]
    while pending:
        node = pending.pop()
        if _is_tensor(node) and node not in inner and origin_of(node) not in inputs:
            inner.add(node)
            pending += node.all_input_nodes
    return all(user in inner or user in consumers for node in inner for user in node.users)


def norm_before(x: Node, consumers: set[Node]) -> Norm | None:
    """The RMSNorm whose result is x. Its weight must have the type of x, which Gemma's 1 + w, in
    f32, does not."""
    dtype = value_of(x).dtype
    for scaled, factor in _factor_pairs(x, dtype):
        weight = origin_of(factor)
        if value_of(weight).dtype != dtype or value_of(weight).dim() != 1:
            continue
        if not statically_known_true(value_of(weight).shape[0] == value_of(x).shape[-1]):
            continue
        for wide, inverse_rms in _factor_pairs(scaled, dtype):
            tokens = origin_of(wide)
            if value_of(tokens).dtype != dtype or not _have_one_shape(tokens, x):
                continue
            eps = _eps_of(inverse_rms, tokens)
            if eps is not None and _is_private(x, (tokens, weight), consumers):
                return Norm(tokens, weight, eps)
    return None


def _pointwise_region(start: Node) -> list[Node]:
    """`start`, and in their order the nodes whose elements depend only on its own."""
    region, dtype = [start], value_of(start).dtype
    for node in region:
        for user in node.users:
            if user in region:
                continue
            is_pointwise = _operator_of(user) in _POINTWISE and _is_tensor(user)
            if _source_of(user, dtype) is node or (
                is_pointwise and all(each in region for each in user.all_input_nodes)
            ):
                region.append(user)
    return region


def _evaluate(region: list[Node], inputs: Tensor) -> dict[Node, Tensor]:
    """The value of each node, without any rounding."""
    values = {region[0]: inputs}
    for node in region[1:]:
        target: Any = node.target
        if _operator_of(node) in _POINTWISE:
            values[node] = target(*map_arg(node.args, values.__getitem__), **node.kwargs)
        else:
            values[node] = values[node.all_input_nodes[0]]
    return values


def activation_after(product: Node) -> tuple[str | None, Node]:
    """The activation that is applied to a product, and its result. With none, the result is the
    product's last copy.

    The product has 16 bits, so trying every finite value and NaN proves which function it is,
    however that is spelled.
    """
    region, dtype = _pointwise_region(product), value_of(product).dtype
    exits = [node for node in region if any(user not in region for user in node.users)]
    if len(exits) != 1 or value_of(exits[0]).dtype != dtype:
        return None, product
    if origin_of(exits[0], dtype) is product:
        return None, exits[0]
    if not value_of(origin_of(exits[0])).is_contiguous():
        return None, product  # A whole layer's result could not stand in for it.
    with _disable_current_modes():
        every = torch.arange(-(2**15), 2**15, dtype=torch.int16, device="cpu").view(dtype).double()
        inputs = every[~every.isinf()]
        got = _evaluate(region, inputs)[exits[0]]
        for name in ACTIVATIONS:
            is_near = (got - activate(inputs, name)).abs() <= _ACTIVATION_TOLERANCE * inputs.abs()
            if torch.where(inputs.isnan(), got.isnan(), is_near).all():
                return name, exits[0]
    return None, product


def halves_of(node: Node) -> tuple[Node, ...]:
    """The first and the second half of the node's columns, if it has no other use."""
    users, last = list(node.users), value_of(node).dim() - 1
    if len(users) == 1 and _operator_of(users[0]) in (_ATEN.split, _ATEN.split_with_sizes):
        starts = {each: each.args[1] for each in users[0].users}
    else:
        # A slice's further arguments are its dimension, start, end and step.
        starts = {each: each.args[2] for each in users if len(_arguments(each, _ATEN.slice)) == 4}
    shape = tuple(value_of(node).shape)
    if len(starts) != 2 or len(users) > 2 or not isinstance(shape[last], int) or shape[last] % 2:
        return ()
    half = (*shape[:last], shape[last] // 2)
    if not all(statically_known_true(sym_eq(tuple(value_of(each).shape), half)) for each in starts):
        return ()
    first, second = sorted(starts, key=lambda each: bool(starts[each] != 0))
    is_pair = starts[first] == 0 and starts[second] == (1 if len(users) == 1 else half[last])
    return (first, second) if is_pair else ()


def sole_use(node: Node, operator: object) -> Use | None:
    """The node's use if it has just one: by this operator, with a tensor of its shape and type."""
    user = next(iter(node.users)) if len(node.users) == 1 else None
    others = [each for each in _arguments(user, operator) if each is not node]
    if user is None or len(others) != 1 or not _is_tensor(other := others[0]):
        return None
    is_alike = value_of(other).dtype == value_of(node).dtype and _have_one_shape(other, node)
    return Use(user, other) if is_alike and value_of(user).is_contiguous() else None
