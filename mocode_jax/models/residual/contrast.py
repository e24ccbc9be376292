"""InfoNCE between two views of a batch's tokens (van den Oord et al., 2018)."""

from typing import Annotated

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float
from msgspec import Meta

from mocode_jax.batch import Batch
from mocode_jax.models.base import Metrics
from mocode_jax.ops.collectives import ALONE, Axis, global_mean
from mocode_jax.ops.matmul import matmul
from mocode_jax.settings.fields import Count, Role, Section

Constant = Annotated[float, Meta(ge=0.02, le=1e6), Role.TRACED]


class ContrastConfig(Section, frozen=True):
    temperature: Constant = 0.3
    reach: Annotated[int, Meta(ge=1, le=10_000), Role.TRAINING] = 4
    sets: Annotated[Count, Role.TRAINING] = 4
    pooled: Annotated[float, Meta(ge=0, le=1), Role.TRAINING] = 0.2


def contrastive_terms(
    embeddings: Float[Array, "2 batch time width"],
    descriptions: Float[Array, "batch size"],
    batch: Batch,
    config: ContrastConfig,
    axis: Axis = ALONE,
) -> Metrics:
    """Embeddings are unit vectors. The global batch is `config.sets` sets of crops, each mostly of one subject.

    `infonce`: a token of the first view must pick the second view's tokens within `reach` of it, from all those of
    its set. Telling subjects apart earns nothing there, while a behaviour that only one of them shows does.
    Only every second token of the second view takes part, since the next says much the same.

    `neighbours`: each crop is drawn towards the crop of another set that has the nearest description, as in
    NNCLR (Dwibedi et al., 2021). That brings the same behaviour of two subjects together.
    """
    first, second, valid = embeddings[0], embeddings[1, :, ::2], jnp.asarray(batch.valid)
    others, counted, crops = axis.gather(second), axis.gather(valid[:, ::2]), axis.gather(batch.example_index)
    own_set, sets = (index * config.sets // len(crops) for index in (batch.example_index, crops))
    same_set, times = own_set[:, None] == sets[None], jnp.arange(valid.shape[1])

    logits = matmul(jax.lax.collapse(first, 0, 2) / config.temperature, jax.lax.collapse(others, 0, 2).T)
    candidates = (same_set[..., None] & counted[None]).reshape(len(valid), -1).repeat(len(times), axis=0)
    total = jnp.log(jnp.where(candidates, jnp.exp(logits), 0).sum(1) + 1e-30)  # cosines are bounded
    total = total.reshape(valid.shape)
    near = (jnp.abs(times[:, None] - times[None, ::2]) <= config.reach)[None] & valid[:, None, ::2]
    positives = near / jnp.maximum(near.sum(2, keepdims=True), 1) @ second

    known = axis.gather(descriptions)
    distances = jnp.square(known).sum(1)[None] - 2 * jnp.matmul(descriptions, known.T, precision="highest")
    eligible = (~same_set if config.sets > 1 else batch.example_index[:, None] != crops[None]) & counted.all(1)[None]
    nearest = others[jnp.where(eligible, distances, jnp.inf).argmin(1)][:, times // 2]

    def cross_entropy(targets: Array, where: Array) -> Array:
        return global_mean(total - (first * targets).sum(2) / config.temperature, where, axis)

    return {
        "infonce": cross_entropy(positives, valid & near.any(2)),
        "neighbours": cross_entropy(nearest, valid & eligible.any(1)[:, None]),
    }
