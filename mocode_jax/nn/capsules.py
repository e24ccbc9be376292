"""The motion capsule autoencoder (Xu, Shen, Wong and Kankanhalli, 2021), on 2-D tracks."""

import functools
import math
from typing import NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax.typing import DTypeLike
from jaxtyping import Array, Float, PRNGKeyArray

from mocode_jax.nn.layers import relu
from mocode_jax.nn.tracks import BatchNorm, BiLSTM, HalvingConv, Linear, Training, uniform
from mocode_jax.ops.capsules import Pose, bound_pose, decode_segments, decode_snippets, similarity_pose
from mocode_jax.ops.matmul import matmul
from mocode_jax.ops.precision import full_precision

HIDDEN = 32


class Capsules(NamedTuple):
    """One pass through the autoencoder."""

    presence: Float[Array, "segment_capsules planes tracks"]
    """ν, the representation."""
    pose: Pose
    """B, where each segment template lies."""
    from_snippets: Float[Array, "2 frames planes tracks"]
    from_segments: Float[Array, "2 frames planes tracks"]
    losses: dict[str, Float[Array, "planes tracks"]]


class SnippetEncoder(nn.Module):
    """Each snippet to five numbers per capsule: a presence logit, and a pose's (a, u, v, θ)."""

    capsules: int

    @nn.compact
    def __call__(
        self, x: Float[Array, "2 length *batch"], training: Training | None
    ) -> list[Float[Array, "capsules flat"]]:
        for i, width in enumerate((8, 16, 32)):
            x = nn.leaky_relu(BatchNorm(name=f"norm_{i}")(HalvingConv(width, name=f"conv_{i}")(x), training))
        return jnp.split(Linear(5 * self.capsules, name="read")(x.mean(1).reshape(len(x), -1)).astype(jnp.float32), 5)


class SegmentEncoder(nn.Module):
    """A sequence of snippet capsules to seven numbers per segment capsule: a presence logit and a raw pose."""

    capsules: int

    @nn.compact
    def __call__(
        self, x: Float[Array, "width snippets batch"], templates: Float[Array, " size"]
    ) -> list[Float[Array, "capsules batch"]]:
        ends = relu(BiLSTM(HIDDEN, name="lstm")(x, templates))
        hidden = relu(Linear(self.capsules * HIDDEN, name="spread")(ends)).reshape(self.capsules, HIDDEN, -1)
        heads = self.param("heads", nn.initializers.truncated_normal(HIDDEN**-0.5), (self.capsules, 7, HIDDEN))
        bias = self.param("bias", nn.initializers.zeros, (self.capsules, 7, 1))
        numbers = jax.vmap(matmul)(heads.astype(x.dtype), hidden) + bias
        return jnp.split(numbers.swapaxes(0, 1).reshape(7 * self.capsules, -1), 7)


class PooledSegmentEncoder(nn.Module):
    """Ours. Presences read the mean and maximum over snippets, so they say what happens and not when."""

    capsules: int

    @nn.compact
    def __call__(
        self, x: Float[Array, "width snippets planes tracks"], training: Training | None
    ) -> list[Float[Array, "capsules batch"]]:
        each = relu(BatchNorm(name="norm")(Linear(2 * HIDDEN, use_bias=False, name="each")(x), training))
        # The gradient of `max` divides by the count of entries that equal it. XLA may round those anew, and find none.
        pooled = jnp.concatenate([each.mean(1), functools.reduce(jnp.maximum, jnp.unstack(each, axis=1))])
        logits = BatchNorm(name="presence_norm")(Linear(self.capsules, False, name="presence")(pooled), training)
        ordered = relu(Linear(2 * HIDDEN, name="ordered")(x.reshape(len(x) * x.shape[1], -1)))
        numbers = jnp.concatenate([logits.reshape(self.capsules, -1), Linear(6 * self.capsules, name="pose")(ordered)])
        return jnp.split(numbers.astype(jnp.float32), 7)


class MCAE(nn.Module):
    """Snippet capsules explain short pieces of a track; segment capsules explain the snippet capsules.

    The defaults are the paper's for Trajectory20. `dtype` is that of the encoders; poses are float32.
    """

    frames: int = 32
    snippet_length: int = 8
    snippet_capsules: int = 8
    segment_capsules: int = 80
    pose_limit: float = 1.5
    dtype: DTypeLike = jnp.float32
    pooled: bool = False

    @property
    def snippets(self) -> int:
        return self.frames // self.snippet_length

    @property
    def noise_size(self) -> int:
        return 2 * self.snippet_capsules * self.snippets + self.segment_capsules

    def setup(self) -> None:
        self.snippet_encoder = SnippetEncoder(self.snippet_capsules)
        self.segment_encoder = (PooledSegmentEncoder if self.pooled else SegmentEncoder)(self.segment_capsules)
        self.templates = self.param("templates", _strokes, self.snippet_capsules, self.snippet_length)
        shape = (5 * self.snippet_capsules * self.snippets, self.segment_capsules)
        self.parts = self.param("parts", uniform((6 / (self.snippets + 7)) ** 0.5), shape)

    def __call__(
        self, tracks: Float[Array, "2 frames planes tracks"], training: Training | None
    ) -> tuple[Float[Array, "features planes tracks"], dict[str, Float[Array, "planes tracks"]]]:
        capsules = self.explain(tracks, training)
        return capsules.presence, capsules.losses

    def explain(self, tracks: Float[Array, "2 frames planes tracks"], training: Training | None = None) -> Capsules:
        batch, size = tracks.shape[2:], math.prod(tracks.shape[2:])
        noise = training.noise.reshape(-1, size) if training else jnp.zeros((self.noise_size, size))
        segment_noise, snippet_noise = jnp.split(noise, [self.segment_capsules])
        snippets = tracks.reshape(2, self.snippets, self.snippet_length, *batch).swapaxes(1, 2)

        logits, *numbers = self.snippet_encoder(snippets.astype(self.dtype), training)
        snippet_pose = bound_pose(similarity_pose(*numbers), self.pose_limit)
        decoded_presence, snippet_presence = (nn.sigmoid(logits + x) for x in snippet_noise.reshape(2, *logits.shape))
        from_snippets = decode_snippets(self.templates, snippet_pose, decoded_presence)

        described, templates = [snippet_presence, *snippet_pose], jax.lax.stop_gradient(self.templates)
        sequence = jnp.concatenate(described).reshape(-1, self.snippets, size).astype(self.dtype)
        if isinstance(self.segment_encoder, PooledSegmentEncoder):
            logits, *numbers = self.segment_encoder(sequence.reshape(-1, self.snippets, *batch), training)
        else:
            logits, *numbers = self.segment_encoder(sequence, templates.ravel())
        presence, pose = nn.sigmoid(logits + segment_noise), bound_pose(Pose(*numbers))
        predicted_pose, predicted_presence = self._predict_snippets(pose, presence, training)
        from_segments = decode_snippets(templates, predicted_pose, predicted_presence)

        def total(x: Array) -> Float[Array, "planes tracks"]:
            return x.reshape(-1, size).sum(0).reshape(batch)

        from_snippets, from_segments = (x.reshape(snippets.shape) for x in (from_snippets, from_segments))
        errors = [jnp.square(a - b) for a, b in zip([predicted_presence, *predicted_pose], described, strict=True)]
        losses = {
            "snippet": total(jnp.square(from_snippets - snippets)),
            "segment": total(functools.reduce(jnp.add, errors)),
            "smoothness": total(jnp.square(_gaps(from_snippets)) + jnp.square(_gaps(from_segments))),
            "sparsity": total(jnp.square(presence)) / 2,
        }
        presence, pose = presence.reshape(-1, *batch), pose.reshape(-1, *batch)
        return Capsules(presence, pose, _chain(from_snippets), _chain(from_segments), losses)

    @full_precision
    def segment_templates(self) -> Float[Array, "2 frames segment_capsules"]:
        """The track that each segment capsule draws alone, at the identity pose."""
        alone = jnp.eye(self.segment_capsules)
        identity = Pose(*(jnp.full_like(alone, entry) for entry in (1, 0, 0, 0, 1, 0)))
        snippets = decode_snippets(self.templates, *self._predict_snippets(identity, alone, None))
        return _chain(snippets.reshape(2, self.snippet_length, self.snippets, -1))

    def _predict_snippets(
        self, pose: Pose, presence: Float[Array, "segment_capsules batch"], training: Training | None
    ) -> tuple[Pose, Float[Array, "snippet_capsules flat"]]:
        logits, *numbers = jnp.split(self.parts, 5)
        if training:
            logits += uniform(2.0)(training.key, logits.shape)
        placed, present = decode_segments(bound_pose(similarity_pose(*numbers)), nn.sigmoid(logits), pose, presence)
        shape = (self.snippet_capsules, -1)
        return bound_pose(placed, self.pose_limit).reshape(*shape), present.reshape(shape)


def _gaps(snippets: Float[Array, "2 length snippets *batch"]) -> Float[Array, "2 snippets-1 *batch"]:
    return snippets[:, 0, 1:] - snippets[:, -1, :-1]


def _chain(snippets: Float[Array, "2 length snippets *batch"]) -> Float[Array, "2 frames *batch"]:
    return snippets.swapaxes(1, 2).reshape(2, -1, *snippets.shape[3:])


def _strokes(key: PRNGKeyArray, capsules: int, length: int) -> Float[Array, "capsules length 2"]:
    """Short, nearly even strokes from near the origin: t[j + 1] = gain × t[j] + step."""
    first, step, gain = uniform(1 / length)(key, (3, capsules, 2))
    points = [first / 2]
    for _ in range(length - 1):
        points.append(2 * nn.sigmoid(gain[:, :1]) * points[-1] + step)
    return jnp.stack(points, axis=1)
