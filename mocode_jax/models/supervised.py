"""Training a backbone on labels, for comparison with what is learned without them."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated, Any, ClassVar

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax.typing import DTypeLike
from jaxtyping import Array, Float, Int, PRNGKeyArray, Scalar
from msgspec import Meta

from mocode_jax.batch import Batch
from mocode_jax.models.base import FrameMethod, Metrics, ModelConfig, Valid, Variables
from mocode_jax.nn.convolutions import TCN, SkillNetwork
from mocode_jax.ops.collectives import ALONE, Axis, global_mean
from mocode_jax.settings.fields import Role
from mocode_jax.settings.registry import register_model
from mocode_jax.settings.sections import TrainConfig

if TYPE_CHECKING:
    from mocode_jax.data.stats import DatasetStats


@register_model("tcn")
class TcnConfig(ModelConfig, frozen=True):
    supervision: ClassVar = "frames"
    kernel: Annotated[int, Meta(ge=1, le=255), Role.DURATION] = 25

    def build(self, stats: "DatasetStats", train: TrainConfig) -> "Supervised":
        return Supervised(TCN(self.kernel), len(stats.classes), False, jnp.dtype(train.dtype))


@register_model("skill")
class SkillConfig(ModelConfig, frozen=True):
    supervision: ClassVar = "recordings"

    def build(self, stats: "DatasetStats", train: TrainConfig) -> "Supervised":
        return Supervised(SkillNetwork(stats.channels), len(stats.classes), True, jnp.dtype(train.dtype))


@dataclass(frozen=True)
class Supervised(FrameMethod):
    """A backbone with a linear head. If `pooled`, the head reads the mean over time."""

    backbone: TCN | SkillNetwork
    classes: int
    pooled: bool
    dtype: DTypeLike = jnp.float32

    @property
    def receptive_field(self) -> int:
        return self.backbone.reach

    def init(self, batch: Batch, key: PRNGKeyArray) -> Variables:
        backbone_key, head_key = jax.random.split(key)
        features, backbone = self.backbone.init_with_output(backbone_key, batch.inputs, batch.valid)
        kernel = jax.nn.initializers.lecun_normal()(head_key, (features.shape[-1], self.classes))
        return Variables({"backbone": backbone["params"], "kernel": kernel, "bias": jnp.zeros(self.classes)}, {})

    def loss(
        self, variables: Variables, batch: Batch, key: PRNGKeyArray, axis: Axis = ALONE
    ) -> tuple[Scalar, tuple[Metrics, None]]:
        assert batch.labels is not None
        valid, labels = jnp.asarray(batch.valid), jnp.where(batch.valid, batch.labels, -1)
        features = self.apply(variables, batch.inputs, valid)
        if self.pooled:
            features, labels = features.mean(1, where=valid[..., None]), labels.max(1)
        logits = self.logits(variables, features)
        cross_entropy = optax.losses.softmax_cross_entropy_with_integer_labels(logits, jnp.maximum(labels, 0))
        accuracy = global_mean(100.0 * (logits.argmax(-1) == labels), labels >= 0, axis)
        return global_mean(cross_entropy, labels >= 0, axis), ({"accuracy": accuracy}, None)

    def logits(self, variables: Variables, features: Any) -> Any:
        """The head, on JAX or NumPy arrays of `[..., width]`."""
        kernel, bias = variables.params["kernel"], variables.params["bias"]
        return features @ kernel + bias.reshape(*[1] * (features.ndim - 1), -1)

    def classify(self, variables: Variables, features: np.ndarray, valid: Valid) -> Int[np.ndarray, " labels"]:
        features = features[valid].mean(0, keepdims=True) if self.pooled else features
        return self.logits(jax.device_get(variables), features).argmax(1)

    def apply(self, variables: Variables, inputs: Any, valid: Array) -> Float[Array, "batch time width"]:
        """The backbone's features."""
        features: Any = self.backbone.apply({"params": variables.params["backbone"]}, inputs.astype(self.dtype), valid)
        return features.astype(jnp.float32)
