"""The ONNX model of a stream. `docs/streaming.md` describes its inputs, outputs and metadata."""

import json
from fractions import Fraction

import jax
import numpy as np
import onnx

from mocode_jax.data.preprocessing.parts import Rotation
from mocode_jax.errors import MocodeError
from mocode_jax.inference.codes import CodeModel
from mocode_jax.inference.delayed import online_classifier
from mocode_jax.inference.export.graph import IR_VERSION, OPSET, Graph, Tensor
from mocode_jax.inference.export.steady import SteadyPreprocessor
from mocode_jax.inference.export.streaming import streaming_function
from mocode_jax.inference.export.translation import translate

PRODUCER = "mocode_jax"
MOST_ROWS_A_FRAME = 10_000


def onnx_model(model: CodeModel, rate: float | None, delay: float | None) -> onnx.ModelProto:
    """`rate` is that of the rows. Without a `delay` it has no classifier, and gives only codes."""
    settings = model.stats.preprocessing
    rate = settings.row_rate if rate is None else rate
    if not settings.rate * (1 - 1e-9) <= rate <= MOST_ROWS_A_FRAME * settings.rate:
        raise MocodeError(
            f"An exported model takes rows at {settings.rate:g} Hz or faster, not {rate:g}. Give another --rate."
        )
    if model.config.data.pretraining(model.config.train) or any(isinstance(x, Rotation) for x in settings.parts):
        raise MocodeError("A model of video or of rotation matrices cannot be exported. Use `model.stream` for it.")
    ratio = Fraction(settings.rate / rate).limit_denominator(1_000_000)
    classes, hmm = ((), None) if delay is None else online_classifier(model, delay)
    function, size = streaming_function(model, SteadyPreprocessor(settings, ratio), hmm)

    # The rows are only scanned over, so the graph takes any number of them, whichever it is traced with.
    shapes = {"rows": (2, len(settings.channels)), "state": (size,)}
    with jax.numpy_rank_promotion("allow"):  # the parts are written by NumPy's rules
        jaxpr, types = jax.make_jaxpr(function, return_shape=True)(*(np.zeros(x, np.float32) for x in shapes.values()))
    graph, inputs = Graph(), [Tensor(name, shape, np.dtype(np.float32)) for name, shape in shapes.items()]
    found = dict(zip(sorted(types), translate(graph, jaxpr, inputs), strict=True))
    outputs = {name: (found[name], Tensor(name, x.shape, x.dtype)) for name, x in types.items()}
    if hmm:
        names = graph.Gather(np.array([*classes, ""], object), found["labels"])
        outputs["labels"] = names, Tensor("labels", (2,), np.dtype(object))
    order = [name for name in ("codes", "probabilities", "labels", "next_state") if name in outputs]
    finished = graph.finish(inputs, [outputs[name] for name in order])
    for by_row in (finished.input[0], *finished.output[:-1]):
        by_row.type.tensor_type.shape.dim[0].dim_param = "time"

    opsets = [onnx.helper.make_opsetid("", OPSET)]
    result = onnx.helper.make_model(finished, producer_name=PRODUCER, ir_version=IR_VERSION, opset_imports=opsets)
    rows = round(hmm.delay * model.method.stride / ratio) if hmm else 0
    facts = {"channels": settings.channels, "rate": rate, "classes": classes, "delay_rows": rows}
    onnx.helper.set_model_props(result, {name: json.dumps(x) for name, x in facts.items()})
    return result
