"""The interface between a model and the trainer."""

from collections.abc import Mapping
from typing import Any, NamedTuple, Protocol

import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, PRNGKeyArray, Scalar

from mocode_jax.batch import Batch
from mocode_jax.models.axis import Axis

Tree = dict[str, Any]
Metrics = dict[str, Scalar]


class Variables(NamedTuple):
    params: Tree
    """What gradients train."""
    statistics: Tree
    """What the method maintains by other means."""


class Method(Protocol):
    """A model with its objective. `loss` and `maintain` see one device's share of the batch."""

    def start(self, batch: Batch, key: PRNGKeyArray) -> Variables:
        """The untrained model, given a sample of the training data."""

    def loss(
        self, variables: Variables, batch: Batch, key: PRNGKeyArray, axis: Axis
    ) -> tuple[Scalar, tuple[Metrics, Any]]:
        """The loss, figures to log, and whatever `maintain` needs from the forward pass.

        Averaged over devices, the loss and each figure must be those of the global batch.
        """

    def maintain(
        self, variables: Variables, seen: Any, batch: Batch, key: PRNGKeyArray, axis: Axis
    ) -> tuple[Variables, Metrics]:
        """Updates that follow the optimiser's and use no gradient. The same on every device."""


def global_mean(values: Float[Array, "*shape"], valid: Bool[Array, "*#shape"], axis: Axis) -> Scalar:
    """This device's part of the mean of all devices' valid values, scaled so that `axis.mean` completes it."""
    count = jnp.maximum(axis.sum(valid.sum()), 1) / axis.size * (values.size // valid.size)
    return jnp.where(valid, values, 0).sum() / count


def weigh(terms: Metrics, weights: Mapping[str, Any]) -> tuple[Scalar, Metrics]:
    """The weighted sum of a loss's terms, and the terms under the names that they are logged by."""
    loss = jnp.stack([weights[name] * term for name, term in terms.items()]).sum()
    return loss, {f"loss_{name}": term for name, term in terms.items()}
