"""An ONNX graph under construction."""

import itertools
from collections.abc import Sequence
from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
import onnx
from numpy.typing import DTypeLike
from onnx import helper, numpy_helper

OPSET, IR_VERSION = 18, 8


class Tensor(NamedTuple):
    """A value that is known only when the graph runs. One that is known now is a NumPy array."""

    name: str
    shape: tuple[int, ...]
    dtype: np.dtype


Value = Tensor | np.ndarray


def stored_type(dtype: DTypeLike) -> np.dtype:
    """ONNX Runtime has few kernels for bfloat16, so all reals are float32."""
    return np.dtype(np.float32 if jnp.issubdtype(np.dtype(dtype), jnp.floating) else dtype)


def onnx_type(dtype: DTypeLike) -> int:
    return helper.np_dtype_to_tensor_dtype(stored_type(dtype))


class Graph:
    """`graph.Add(a, b)` adds a node, and gives the name of its result. It takes names, values or lists of sizes."""

    def __init__(self, outer: "Graph | None" = None) -> None:
        self._nodes, self._constants = list[onnx.NodeProto](), dict[tuple[Any, ...], onnx.TensorProto]()
        self._numbers: itertools.count[int] = outer._numbers if outer else itertools.count()

    def __getattr__(self, operator: str) -> Any:
        return lambda *inputs, **attributes: self.node(operator, inputs, 1, **attributes)[0]

    def node(self, operator: str, inputs: Sequence[Any], outputs: int, **attributes: Any) -> list[str]:
        names = [self.fresh() for _ in range(outputs)]
        self._nodes.append(helper.make_node(operator, [self._name(x) for x in inputs], names, **attributes))
        return names

    def fresh(self) -> str:
        return f"t{next(self._numbers)}"

    def finish(self, inputs: Sequence[Tensor], outputs: Sequence[tuple[Any, Tensor]]) -> onnx.GraphProto:
        """Each output is a value or a name, with the tensor that it is handed out as."""
        self._nodes += [helper.make_node("Identity", [self._name(x)], [declared.name]) for x, declared in outputs]
        ends = (
            [helper.make_tensor_value_info(x.name, onnx_type(x.dtype), x.shape) for x in tensors]
            for tensors in (inputs, [declared for _, declared in outputs])
        )
        return helper.make_graph(self._nodes, self.fresh(), next(ends), next(ends), list(self._constants.values()))

    def _name(self, x: Any) -> str:
        if isinstance(x, str | Tensor):
            return x if isinstance(x, str) else x.name
        array = np.asarray(x, np.int64 if isinstance(x, list | tuple) else stored_type(x.dtype))
        if (key := (array.dtype, array.shape, array.tobytes())) not in self._constants:
            self._constants[key] = numpy_helper.from_array(array, self.fresh())
        return self._constants[key].name
