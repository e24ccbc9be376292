"""From a jaxpr, JAX's trace of a function, to ONNX nodes: calls, control flow and constants.

The library jax2onnx does this for far more of JAX, but needs an older Orbax than we do.
"""

from collections.abc import Sequence
from typing import Any

import jax
import numpy as np
from jax.extend.core import Literal

from mocode_jax.errors import MocodeError
from mocode_jax.inference.export.graph import Graph, Tensor, Value, stored_type
from mocode_jax.inference.export.primitives import RULES

CALLS = ("jit", "custom_jvp_call", "custom_vjp_call", "closed_call", "remat2")


def translate(graph: Graph, jaxpr: Any, arguments: Sequence[Value]) -> list[Value]:
    """What does not depend on the graph's inputs is computed now, and what no result depends on is left out."""
    values: dict[Any, Value] = dict(zip(jaxpr.constvars, map(np.asarray, jaxpr.consts), strict=True))
    values.update(zip(jaxpr.invars, arguments, strict=True))

    def read(variable: Any) -> Value:
        dtype = variable.aval.dtype
        return np.asarray(variable.val, dtype) if isinstance(variable, Literal) else values[variable]

    for equation in _needed(jaxpr):
        values.update(zip(equation.outvars, _equation(graph, equation, [*map(read, equation.invars)]), strict=True))
    return [*map(read, jaxpr.outvars)]


def _needed(jaxpr: Any) -> list[Any]:
    wanted, kept = {*map(id, jaxpr.outvars)}, []
    for equation in reversed(jaxpr.eqns):
        if wanted.intersection(map(id, equation.outvars)):
            wanted.update(map(id, equation.invars))
            kept.append(equation)
    return kept[::-1]


def _equation(graph: Graph, equation: Any, inputs: list[Value]) -> list[Value]:
    name, params = equation.primitive.name, equation.params
    if name in CALLS:
        return translate(graph, params.get("jaxpr") or params["call_jaxpr"], inputs)
    if not any(isinstance(x, Tensor) for x in inputs):
        return [*map(np.asarray, jax.tree.leaves(equation.primitive.bind(*inputs, **params)))]
    outputs = [variable.aval for variable in equation.outvars]
    if name in CONTROL:
        found = CONTROL[name](graph, inputs, outputs, params)
    elif name in RULES:
        found = RULES[name](graph, outputs[0], *inputs, **params)
    else:
        raise MocodeError(f"The model uses JAX's `{name}`, for which there is no translation to ONNX.")
    names = found if isinstance(found, list) else [found]
    return [x if isinstance(x, Tensor) else _tensor(x, like) for x, like in zip(names, outputs, strict=True)]


def _tensor(name: str, like: Any) -> Tensor:
    return Tensor(name, like.shape, stored_type(like.dtype))


def _subgraph(outer: Graph, jaxpr: Any, given: Sequence[Value]) -> Any:
    """It takes the first arguments from the graph around it, and the others as inputs."""
    graph = Graph(outer)
    inputs = [_tensor(graph.fresh(), variable.aval) for variable in jaxpr.invars[len(given) :]]
    results = translate(graph, jaxpr, [*given, *inputs])
    return graph.finish(inputs, [(x, _tensor(graph.fresh(), x)) for x in results])


def _cond(graph: Graph, inputs: list[Value], outputs: list[Any], params: Any) -> list[str]:
    if len(params["branches"]) != 2:
        raise MocodeError("The model uses `jax.lax.switch`, for which there is no translation to ONNX.")
    otherwise, then = (_subgraph(graph, branch, inputs[1:]) for branch in params["branches"])
    return graph.node(
        "If", [graph.Greater(inputs[0], np.int32(0))], len(outputs), then_branch=then, else_branch=otherwise
    )


def _scan(graph: Graph, inputs: list[Value], outputs: list[Any], params: Any) -> list[str]:
    """Its inputs are constants, the carry, and what is scanned; which alone has an axis more than in the body."""
    body, backward = params["jaxpr"], int(params["reverse"])
    scanned = sum(len(x.shape) > own.aval.ndim for x, own in zip(inputs, body.invars, strict=True))
    stacked = sum(x.ndim > own.aval.ndim for x, own in zip(outputs, body.outvars, strict=True))
    constants = len(inputs) - scanned - (len(outputs) - stacked)
    if not scanned:
        raise MocodeError("The model has a loop over no array, for which there is no translation to ONNX.")
    attributes = {"num_scan_inputs": scanned, "scan_input_directions": [backward] * scanned}
    attributes |= {"scan_output_directions": [backward] * stacked} if stacked else {}
    return graph.node(
        "Scan", inputs[constants:], len(outputs), body=_subgraph(graph, body, inputs[:constants]), **attributes
    )


CONTROL = {"cond": _cond, "scan": _scan}
