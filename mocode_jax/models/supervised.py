"""Training a backbone on labels, for comparison with what is learned without them."""

from dataclasses import dataclass
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import DTypeLike
from jaxtyping import Array, Bool, Float, PRNGKeyArray, Scalar

from mocode_jax.batch import Batch
from mocode_jax.models.axis import ALONE, Axis
from mocode_jax.models.chunks import overlapping_chunks
from mocode_jax.models.convolutions import TCN, SkillNetwork
from mocode_jax.models.method import Metrics, Variables, global_mean
from mocode_jax.ops.precision import full_precision


@dataclass(frozen=True)
class Supervised:
    """A backbone with a linear head, as a `Method`. If `pooled`, the head reads the mean over time."""

    backbone: TCN | SkillNetwork
    classes: int
    pooled: bool
    dtype: DTypeLike = jnp.float32

    def start(self, batch: Batch, key: PRNGKeyArray) -> Variables:
        backbone_key, head_key = jax.random.split(key)
        features, backbone = self.backbone.init_with_output(backbone_key, batch.inputs, batch.valid)
        kernel = jax.nn.initializers.lecun_normal()(head_key, (features.shape[-1], self.classes))
        return Variables({"backbone": backbone["params"], "kernel": kernel, "bias": jnp.zeros(self.classes)}, {})

    def loss(
        self, variables: Variables, batch: Batch, key: PRNGKeyArray, axis: Axis = ALONE
    ) -> tuple[Scalar, tuple[Metrics, None]]:
        assert batch.labels is not None
        valid, labels = jnp.asarray(batch.valid), jnp.where(batch.valid, batch.labels, -1)
        features = self._features(variables, batch.inputs, valid)
        if self.pooled:
            features, labels = features.mean(1, where=valid[..., None]), labels.max(1)
        logits = self.logits(variables, features)
        surprise = -(jax.nn.one_hot(labels, self.classes) * jax.nn.log_softmax(logits)).sum(-1)
        accuracy = global_mean(100.0 * (logits.argmax(-1) == labels), labels >= 0, axis)
        return global_mean(surprise, labels >= 0, axis), ({"accuracy": accuracy}, None)

    def maintain(
        self, variables: Variables, seen: None, batch: Batch, key: PRNGKeyArray, axis: Axis = ALONE
    ) -> tuple[Variables, Metrics]:
        return variables, {}

    def logits(self, variables: Variables, features: Any) -> Any:
        """The head, on JAX or NumPy arrays of `[..., width]`."""
        kernel, bias = variables.params["kernel"], variables.params["bias"]
        return features @ kernel + bias.reshape(*[1] * (features.ndim - 1), -1)

    def encode(
        self, variables: Variables, inputs: Float[np.ndarray, "time channels"], valid: Bool[np.ndarray, " time"]
    ) -> Float[np.ndarray, "time width"]:
        """The backbone's features of one normalised recording."""
        return overlapping_chunks(partial(self._chunk, variables), inputs, valid, self.backbone.reach)

    @partial(jax.jit, static_argnums=0)
    @full_precision
    def _chunk(self, variables: Variables, inputs: Array, valid: Array) -> Float[Array, "time width"]:
        return self._features(variables, inputs[None], valid[None])[0]

    def _features(self, variables: Variables, inputs: Any, valid: Array) -> Float[Array, "batch time width"]:
        features: Any = self.backbone.apply({"params": variables.params["backbone"]}, inputs.astype(self.dtype), valid)
        return features.astype(jnp.float32)
