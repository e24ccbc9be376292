"""JAX's primitives as ONNX operators. A rule takes the graph, the type of the result, the inputs and the parameters."""

import math
from collections.abc import Callable
from functools import partial, reduce
from typing import Any

import jax
import numpy as np

from mocode_jax.errors import MocodeError
from mocode_jax.inference.export.graph import Graph, Value, onnx_type

SAME = {
    **{
        name: name.title() for name in ("add", "sub", "mul", "div", "neg", "abs", "sign", "max", "min", "floor", "ceil")
    },
    **{name: name.title() for name in ("round", "exp", "log", "sqrt", "sin", "cos", "tanh", "asinh", "erf", "pow")},
    **{"and": "And", "or": "Or", "xor": "Xor", "not": "Not", "logistic": "Sigmoid", "add_any": "Add", "eq": "Equal"},
    **{"lt": "Less", "le": "LessOrEqual", "gt": "Greater", "ge": "GreaterOrEqual"},
}
REDUCTIONS = {"sum": "ReduceSum", "max": "ReduceMax", "min": "ReduceMin", "or": "ReduceMax", "and": "ReduceMin"}


def _reduce(operator: str, graph: Graph, out: Any, x: Value, *, axes: Any, **_: Any) -> str:
    def reduced(x: Any) -> str:
        return graph.node(operator, [x, list(axes)], 1, keepdims=0, noop_with_empty_axes=1)[0]

    return _cast(graph, reduced(_cast(graph, x, np.int32)), bool) if x.dtype == bool else reduced(x)


def _cast(graph: Graph, x: Any, dtype: Any) -> str:
    return graph.Cast(x, to=onnx_type(dtype))


def _reshape(graph: Graph, x: Any, shape: Any) -> str:
    return graph.Reshape(x, list(shape), allowzero=1)


def _select(graph: Graph, out: Any, which: Value, otherwise: Value, then: Value) -> str:
    if out.dtype == bool:
        return graph.Or(graph.And(which, then), graph.And(graph.Not(which), otherwise))
    return graph.Where(which, then, otherwise)


def _atan2(graph: Graph, out: Any, y: Value, x: Value) -> str:
    zero, pi = np.float32(0), np.float32(np.pi)
    angle = graph.Atan(graph.Div(y, graph.Where(graph.Equal(x, zero), np.float32(1e-30), x)))
    return graph.Where(graph.Less(x, zero), graph.Add(angle, graph.Where(graph.Less(y, zero), -pi, pi)), angle)


def _broadcast(graph: Graph, out: Any, x: Value, *, broadcast_dimensions: Any, **_: Any) -> str:
    sizes = dict(zip(broadcast_dimensions, x.shape, strict=True))
    aligned = _reshape(graph, x, shape := tuple(sizes.get(axis, 1) for axis in range(out.ndim)))
    return aligned if shape == out.shape else graph.Expand(aligned, out.shape)


def _dot(graph: Graph, out: Any, left: Value, right: Value, *, dimension_numbers: Any, **_: Any) -> str:
    def matrices(x: Value, summed: Any, batch: Any, *, summed_last: bool) -> str:
        free = [axis for axis in range(len(x.shape)) if axis not in (*summed, *batch)]
        parts = [batch, free, summed] if summed_last else [batch, summed, free]
        turned = graph.Transpose(_cast(graph, x, out.dtype), perm=[axis for part in parts for axis in part])
        return _reshape(graph, turned, [math.prod(x.shape[axis] for axis in part) for part in parts[not batch :]])

    (left_summed, right_summed), (left_batch, right_batch) = dimension_numbers
    first = matrices(left, left_summed, left_batch, summed_last=True)
    return _reshape(
        graph, graph.MatMul(first, matrices(right, right_summed, right_batch, summed_last=False)), out.shape
    )


def _take(graph: Graph, x: Value, places: Any) -> str:
    return graph.Gather(_reshape(graph, x, [-1]), places)


def _take_either(graph: Graph, x: Value, more: Value, places: Any) -> str:
    return graph.Gather(graph.Concat(*(_reshape(graph, own, [-1]) for own in (x, more)), axis=0), np.asarray(places))


def _places(x: Value) -> np.ndarray:
    return np.arange(math.prod(x.shape), dtype=np.int32).reshape(x.shape)


def _offset(graph: Graph, x: Value, axes: Any, sizes: Any, starts: Value | str) -> str:
    """How far into the flattened `x` slices of `sizes` begin, whose `starts` along `axes` are on the last axis."""
    last = np.array([x.shape[axis] - sizes[axis] for axis in axes], np.int32)
    strides = np.array([math.prod(x.shape[axis + 1 :]) for axis in axes], np.int32)
    clipped = graph.Min(graph.Max(_cast(graph, starts, np.int32), np.int32(0)), last)
    return graph.ReduceSum(graph.Mul(clipped, strides), [-1], keepdims=0)


def _gather(
    graph: Graph, out: Any, x: Value, starts: Value, *, dimension_numbers: Any, slice_sizes: Any, **_: Any
) -> str:
    """JAX itself gathers the places of the slices that start at zero. Starts out of range are clipped."""
    base = jax.lax.gather(_places(x), np.zeros(starts.shape, np.int32), dimension_numbers, slice_sizes, mode="clip")
    offset = _offset(graph, x, dimension_numbers.start_index_map, slice_sizes, starts)
    shape = [1 if axis in dimension_numbers.offset_dims else size for axis, size in enumerate(out.shape)]
    return _take(graph, x, graph.Add(np.asarray(base), _reshape(graph, offset, shape)))


def _dynamic_slice(graph: Graph, out: Any, x: Value, *starts: Value, slice_sizes: Any) -> str:
    joined = graph.Concat(*(_reshape(graph, start, [1]) for start in starts), axis=0)
    offset = _offset(graph, x, range(out.ndim), slice_sizes, joined)
    return _take(graph, x, graph.Add(_places(x)[tuple(map(slice, slice_sizes))], offset))


def _pad(graph: Graph, out: Any, x: Value, fill: Value, *, padding_config: Any) -> str:
    return _take_either(graph, x, fill, jax.lax.pad(_places(x), np.int32(math.prod(x.shape)), padding_config))


def _scatter(
    graph: Graph, out: Any, x: Value, starts: Value, updates: Value, *, dimension_numbers: Any, mode: Any, **_: Any
) -> str:
    if not isinstance(starts, np.ndarray):
        raise MocodeError("The model sets values at computed places, for which there is no translation to ONNX.")
    places = jax.lax.scatter(_places(x), starts, math.prod(x.shape) + _places(updates), dimension_numbers, mode=mode)
    return _take_either(graph, x, updates, places)


def _slice(graph: Graph, out: Any, x: Value, *, start_indices: Any, limit_indices: Any, strides: Any) -> str:
    return graph.Slice(x, start_indices, limit_indices, [*range(out.ndim)], strides or [1] * out.ndim)


def _sort(graph: Graph, out: Any, *arrays: Value, dimension: int, **_: Any) -> list[str]:
    """By the first array, with NaN last."""
    keys = _cast(graph, arrays[0], np.float32)
    keys = graph.Where(graph.IsNaN(keys), np.float32(np.inf), keys)
    order = graph.node("TopK", [keys, [out.shape[dimension]]], 2, axis=dimension, largest=0)[1]
    return [graph.GatherElements(x, order, axis=dimension) for x in arrays]


def _extreme(operator: str, graph: Graph, out: Any, x: Value, *, axes: Any, **_: Any) -> str:
    return _cast(graph, graph.node(operator, [x], 1, axis=axes[0], keepdims=0)[0], out.dtype)


def _reverse(graph: Graph, out: Any, x: Value, *, dimensions: Any) -> str:
    return _take(graph, x, np.flip(_places(x), dimensions))


def _unstack(graph: Graph, out: Any, x: Value, *, axis: int) -> list[str]:
    return [graph.Gather(x, np.int32(i), axis=axis) for i in range(x.shape[axis])]


def _integer_power(graph: Graph, out: Any, x: Value, *, y: int) -> Any:
    product = reduce(graph.Mul, [x] * abs(y), np.ones((), x.dtype))
    return graph.Reciprocal(product) if y < 0 else product


def _same(operator: str, graph: Graph, out: Any, *inputs: Value, **_: Any) -> str:
    return graph.node(operator, inputs, 1)[0]


RULES: dict[str, Callable[..., Any]] = {
    **{name: partial(_same, operator) for name, operator in SAME.items()},
    **{f"reduce_{name}": partial(_reduce, operator) for name, operator in REDUCTIONS.items()},
    **dict.fromkeys(("stop_gradient", "copy", "optimization_barrier"), lambda graph, out, *inputs: [*inputs]),
    **dict.fromkeys(("reshape", "squeeze"), lambda graph, out, x, **_: _reshape(graph, x, out.shape)),
    "argmax": partial(_extreme, "ArgMax"),
    "argmin": partial(_extreme, "ArgMin"),
    "atan2": _atan2,
    "broadcast_in_dim": _broadcast,
    "concatenate": lambda graph, out, *inputs, dimension: graph.Concat(*inputs, axis=dimension),
    "convert_element_type": lambda graph, out, x, **_: _cast(graph, x, out.dtype),
    "dot_general": _dot,
    "dynamic_slice": _dynamic_slice,
    "gather": _gather,
    "integer_pow": _integer_power,
    "is_finite": lambda graph, out, x: graph.Not(graph.Or(graph.IsNaN(x), graph.IsInf(x))),
    "log1p": lambda graph, out, x, **_: graph.Log(graph.Add(x, np.float32(1))),
    "ne": lambda graph, out, *inputs: graph.Not(graph.Equal(*inputs)),
    "pad": _pad,
    "rem": lambda graph, out, *inputs: graph.Mod(*inputs, fmod=1),
    "rev": _reverse,
    "rsqrt": lambda graph, out, x, **_: graph.Reciprocal(graph.Sqrt(x)),
    "scatter": _scatter,
    "select_n": _select,
    "slice": _slice,
    "sort": _sort,
    "split": lambda graph, out, x, sizes, axis: graph.node("Split", [x, sizes], len(sizes), axis=axis),
    "square": lambda graph, out, x: graph.Mul(x, x),
    "stack": lambda graph, out, *inputs, axis: graph.Concat(*(graph.Unsqueeze(x, [axis]) for x in inputs), axis=axis),
    "tile": lambda graph, out, x, reps: graph.Tile(x, reps),
    "transpose": lambda graph, out, x, permutation: graph.Transpose(x, perm=permutation),
    "unstack": _unstack,
}
