"""Learning from two views of each clip: MCAE, its multi-point form MCAE-MP, and their baselines."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import partial
from typing import Any, ClassVar

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, PRNGKeyArray, Scalar

from mocode_jax.batch import Batch
from mocode_jax.models.base import ClipMethod, Metrics, ModelConfig, Tree, Variables, weigh
from mocode_jax.models.contrastive.augmentation import Warp, two_views
from mocode_jax.models.contrastive.canonical import canonical
from mocode_jax.nn.tracks import Training, uniform
from mocode_jax.ops.collectives import ALONE, Axis, global_mean
from mocode_jax.ops.matmul import matmul
from mocode_jax.ops.precision import full_precision
from mocode_jax.settings.sections import TrainConfig

PLANES = {2: ((0, 1),), 3: ((0, 1), (1, 2), (0, 2))}
TEMPERATURE = 0.1


class ContrastiveConfig(ModelConfig, frozen=True):
    clips: ClassVar[bool] = True

    def check(self, train: TrainConfig) -> None:
        if train.batch < 2:
            raise ValueError("train.batch must be at least 2, because clips are contrasted with one another")


@dataclass(frozen=True)
class TwoViews(ClipMethod):
    """A network for 2-D tracks, applied to every joint of every body in every plane.

    Attributes:
        network: `MCAE` or a baseline: tracks to features and to losses per track.
        layout: The bodies, joints and axes that a clip's channels stand for. An absent body is NaN.
        weights: Of the network's losses, of `contrast` between clips, and of `track_contrast` if it is wanted.
        warp: Makes the views, in place of the paper's operations.
        canonical: Whether clips are first put in their own frame, for which a skeleton's `torso` is of use.
        noise: The bound of the noise on the capsules' logits.
        origin: Where InfoNCE measures angles from. Pooled presences are normalised, and so lie around a half.
    """

    network: Any
    layout: tuple[int, int, int]
    weights: Mapping[str, float | Scalar] = field(compare=False)
    warp: Warp | None = field(default=None, compare=False)
    canonical: bool = False
    torso: tuple[int, int, int, int] | None = None
    noise: float | Scalar = field(default=2.0, compare=False)
    origin: float = 0.0

    def init(self, batch: Batch, key: PRNGKeyArray) -> Variables:
        clips, present = self._bodies(batch.inputs)
        tracks = self._tracks(clips[None])
        noise = jnp.zeros((self.network.noise_size, *tracks.shape[2:]))
        state = self.network.init(key, tracks, Training(self._per_track(present, views=1), noise, key, ALONE))
        return Variables(state["params"], state.get("statistics", {}))

    def loss(
        self, variables: Variables, batch: Batch, key: PRNGKeyArray, axis: Axis = ALONE
    ) -> tuple[Scalar, tuple[Metrics, Tree]]:
        """Losses are averaged over the present tracks and summed over planes."""
        (clips, present), (bodies, joints, axes) = self._bodies(batch.inputs), self.layout
        views_key, noise_key, shared_key = jax.random.split(key, 3)
        if self.warp:
            tracks = self._tracks(jax.vmap(self.warp.views, out_axes=1)(clips, batch.example_keys(views_key)))
        else:
            tracks = self._tracks(two_views(clips, jnp.asarray(batch.example_index), len(clips) * axis.size, views_key))
        shape = (self.network.noise_size, len(PLANES[axes]), 2 * bodies * joints)
        noise = jax.vmap(lambda key: uniform(self.noise)(key, shape), out_axes=-1)(batch.example_keys(noise_key))
        counted = self._per_track(present, views=2)
        training = Training(counted, noise.reshape(shape[0], *tracks.shape[2:]), shared_key, axis)
        (features, losses), state = self.network.apply(variables._asdict(), tracks, training, mutable="statistics")

        terms = {name: global_mean(loss.sum(0), counted, axis) for name, loss in losses.items()}
        features -= self.origin
        first, second = self._pool(features, present)
        terms["contrast"] = info_nce(first, second, present.any(0), axis)
        if "track_contrast" in self.weights:
            per_plane = jax.vmap(partial(info_nce, present=self._per_track(present, views=1), axis=axis), 1)
            terms["track_contrast"] = per_plane(*jnp.split(features, 2, axis=-1)).sum()
        loss, metrics = weigh(terms, self.weights)
        return loss, (metrics, state.get("statistics", {}))

    def post_update(
        self, variables: Variables, aux: Tree, batch: Batch, key: PRNGKeyArray, axis: Axis = ALONE
    ) -> tuple[Variables, Metrics]:
        return variables._replace(statistics=aux), {}

    def apply(
        self, variables: Variables, inputs: Float[Array, "batch frames channels"], valid: Bool[Array, "batch frames"]
    ) -> Float[Array, "batch features"]:
        """Features, joined over planes and joints, averaged over bodies."""
        clips, present = self._bodies(inputs)
        features, _ = self.network.apply(variables._asdict(), self._tracks(clips[None]), None)
        return self._pool(features, present)[0].T

    @property
    def engineered(self) -> Callable[..., Any] | None:
        return self._canonical if self.canonical else None

    @partial(jax.jit, static_argnums=0)
    @full_precision
    def _canonical(self, inputs: Float[Array | np.ndarray, "batch frames channels"]) -> Float[Array, "batch features"]:
        return canonical(self._bodies(inputs)[0], self.torso).reshape(len(inputs), -1)

    @full_precision
    def tracks(
        self, clips: Float[Array, "views batch frames bodies joints axes"]
    ) -> Float[Array, "2 frames planes tracks"]:
        """What the network is given."""
        return self._tracks(clips)

    def _tracks(
        self, clips: Float[Array, "views batch frames bodies joints axes"]
    ) -> Float[Array, "2 frames planes tracks"]:
        return project(canonical(clips, self.torso) if self.canonical else clips)

    def _bodies(
        self, inputs: Float[Array | np.ndarray, "batch frames channels"]
    ) -> tuple[Float[Array, "batch frames bodies joints axes"], Bool[Array, "bodies batch"]]:
        clips = jnp.reshape(inputs, (*inputs.shape[:2], *self.layout))
        absent = jnp.isnan(clips[:, :1, :, :1, :1])
        return jnp.where(absent, 0, clips), ~absent[:, 0, :, 0, 0].T

    def _per_track(self, present: Bool[Array, "bodies batch"], views: int) -> Bool[Array, " tracks"]:
        return jnp.broadcast_to(present[:, None], (views, *self.layout[:2], present.shape[1])).ravel()

    def _pool(
        self, features: Float[Array, "width planes tracks"], present: Bool[Array, "bodies batch"]
    ) -> Float[Array, "views features batch"]:
        size = present.shape[1]
        features = features.reshape(len(features) * features.shape[1], -1, *self.layout[:2], size)
        shares = present / jnp.maximum(present.sum(0, keepdims=True), 1)
        pooled = (features * shares[None, None, :, None]).sum(2).swapaxes(0, 1)
        return pooled.reshape(len(pooled), -1, size)


def project(clips: Float[Array, "views batch frames bodies joints axes"]) -> Float[Array, "2 frames planes tracks"]:
    """Each joint's path in each coordinate plane. Tracks run over views, bodies, joints and the batch."""
    frames, axes = clips.shape[2], clips.shape[-1]
    coordinates = clips.transpose(5, 2, 0, 3, 4, 1).reshape(axes, frames, -1)
    return jnp.stack([jnp.stack([coordinates[i], coordinates[j]]) for i, j in PLANES[axes]], axis=2)


def info_nce(
    first: Float[Array, "features batch"],
    second: Float[Array, "features batch"],
    present: Bool[Array, " batch"],
    axis: Axis = ALONE,
) -> Scalar:
    """The cross-entropy of finding each first view's partner among the second views of all devices."""
    first, second = (x * jax.lax.rsqrt(jnp.square(x).sum(0, keepdims=True) + 1e-12) for x in (first, second))
    first /= TEMPERATURE
    logits = matmul(first.T, axis.gather(second, along=1))
    # Cosines are bounded, so the exponential cannot overflow and needs no shift.
    odds = jnp.where(axis.gather(present)[None], jnp.exp(logits), 0)
    return global_mean(jnp.log(odds.sum(1)) - (first * second).sum(0), present, axis)
