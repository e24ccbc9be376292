"""Capsule poses and affine decoding.

Here the batch axes come last, unlike elsewhere. A pose is then six long arrays and not many tiny
matrices, and each mixture over capsules is a plain matrix product.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from mocode_jax.ops.matmul import matmul


class Pose(NamedTuple):
    """The affine maps `[[xx, xy, x], [yx, yy, y]]`, as six arrays of one shape."""

    xx: Array
    xy: Array
    x: Array
    yx: Array
    yy: Array
    y: Array

    def reshape(self, *shape: int) -> "Pose":
        return Pose(*(entry.reshape(shape) for entry in self))


def similarity_pose(size: Array, x: Array, y: Array, turns: Array) -> Pose:
    """Scale by 2σ(`size`), rotate by `turns` whole turns, and shift by (`x`, `y`).

    >>> [round(float(entry)) for entry in similarity_pose(*jnp.array([0.0, 5.0, 7.0, 0.25]))]
    [0, -1, 5, 1, 0, 7]
    """
    cos, sin = (2 * jax.nn.sigmoid(size) * wave(2 * jnp.pi * turns) for wave in (jnp.cos, jnp.sin))
    return Pose(cos, -sin, x, sin, cos, y)


def bound_pose(pose: Pose, limit: float = 1.5) -> Pose:
    """Map the diagonal through 2σ and clip the other four entries to ±`limit`.

    >>> [float(entry) for entry in bound_pose(Pose(*jnp.array([0.0, -4.0, 0.5, 4.0, 0.0, 9.0])))]
    [1.0, -1.5, 0.5, 1.5, 1.0, 1.5]
    """
    clipped = Pose(*(entry.clip(-limit, limit) for entry in pose))
    return clipped._replace(xx=2 * jax.nn.sigmoid(pose.xx), yy=2 * jax.nn.sigmoid(pose.yy))


def decode_snippets(
    templates: Float[Array, "capsules length 2"], pose: Pose, presence: Float[Array, "capsules *batch"]
) -> Float[Array, "2 length *batch"]:
    """Place each template by its pose, and average over capsules by presence.

        x[j] = Σₙ μₙ Aₙ (tₙⱼ, 1)ᵀ / Σₙ μₙ

    The pose's entries have the shape of `presence`.

    >>> shift = Pose(*jnp.array([1.0, 0.0, 10.0, 0.0, 1.0, 20.0])[:, None])
    >>> decode_snippets(jnp.array([[[0.0, 0.0], [1.0, 2.0]]]), shift, jnp.array([0.5])).T.tolist()
    [[10.0, 20.0], [11.0, 22.0]]
    """
    points = jnp.concatenate([templates[..., 0], templates[..., 1], jnp.ones_like(templates[..., 0])]).T
    weighted, _ = _weigh(pose, presence)
    return matmul(jnp.kron(jnp.eye(2), points), jnp.concatenate(weighted)).reshape(2, len(points), *presence.shape[1:])


def decode_segments(
    part_pose: Pose,
    part_presence: Float[Array, "parts capsules"],
    pose: Pose,
    presence: Float[Array, "capsules *batch"],
) -> tuple[Pose, Float[Array, "parts *batch"]]:
    """Place each capsule's parts by its pose, and average their poses and presences over capsules.

        Â[p] = Σₖ wₖ Bₖ Pₚₖ      μ̂[p] = Σₖ wₖ αₚₖ      w = ν / Σ ν

    Each pose's entries have the shape of its presence. No product Bₖ Pₚₖ is formed: the sum over k and
    the matrix product are one contraction.

    >>> shift = Pose(*jnp.array([1.0, 0.0, 1.0, 0.0, 1.0, 2.0]))
    >>> placed, _ = decode_segments(shift.reshape(1, 1), jnp.ones((1, 1)), shift.reshape(1), jnp.ones(1))
    >>> [entry.item() for entry in placed]
    [1.0, 0.0, 2.0, 0.0, 1.0, 4.0]
    """
    weighted, shares = _weigh(pose, presence)
    upper, lower, placed = jnp.concatenate(part_pose[:3]), jnp.concatenate(part_pose[3:]), []
    for first, second, shift in (weighted[:3], weighted[3:]):
        left, middle, right = jnp.split(matmul(upper, first) + matmul(lower, second), 3)
        placed += [left, middle, right + shift.sum(0, keepdims=True)]  # the parts' last row is (0, 0, 1)
    shape = (len(part_presence), *presence.shape[1:])
    return Pose(*placed).reshape(*shape), matmul(part_presence, shares).reshape(shape)


def _weigh(pose: Pose, presence: Float[Array, "capsules *batch"]) -> tuple[Pose, Float[Array, "capsules flat"]]:
    """Each capsule's share of the total presence, and its pose times that share."""
    if any(entry.shape != presence.shape for entry in pose):
        raise ValueError(f"expected pose entries of shape {presence.shape}, got {[entry.shape for entry in pose]}")
    presence = presence.reshape(len(presence), -1)
    shares = presence / (presence.sum(0, keepdims=True) + 1e-12)
    return Pose(*(entry * shares for entry in pose.reshape(*shares.shape))), shares
