"""Random views of a clip, made on the device."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int, PRNGKeyArray, Scalar

Clip = Float[Array, "frames bodies joints axes"]

MAX_TURN = jnp.pi / 6
JITTERED_SHARE = 0.45
MASKED_SHARE = 0.2


def two_views(
    clips: Float[Array, "batch frames bodies joints axes"], index: Int[Array, " batch"], total: int, key: PRNGKeyArray
) -> Float[Array, "2 batch frames bodies joints axes"]:
    """For each view, the global batch of `total` clips is cut into groups, and each group gets one operation.

    Single points are rotated or smoothed, in two groups. Skeletons may also be jittered or masked, in four.
    """
    joints, axes = clips.shape[-2:]
    kinds = 2 if joints == 1 else 4
    group_key, clip_key = jax.random.split(key)
    choices = (jax.random.uniform(group_key, (2, kinds)) * kinds * 3).astype(jnp.int32)

    def views(clip: Clip, index: Int[Array, ""]) -> Float[Array, "2 frames bodies joints axes"]:
        key = jax.random.fold_in(clip_key, index)
        draws = jax.random.uniform(key, (2, 1 + joints))
        noise = jax.random.normal(jax.random.fold_in(key, 1), (2, *clip.shape))
        return jax.vmap(view, (None, 0, 0, 0))(clip, choices[:, index * kinds // total], draws, noise)

    def view(clip: Clip, choice: Int[Array, ""], draws: Float[Array, " draws"], noise: Clip) -> Clip:
        (operation, plane), per_joint = jnp.divmod(choice, 3), draws[None, None, 1:, None]
        results = [
            rotate(clip, (2 * draws[0] - 1) * MAX_TURN, plane if axes == 3 else 0),
            smooth(clip),
            jnp.where(per_joint < JITTERED_SHARE, clip + noise, clip),
            jnp.where(per_joint < MASKED_SHARE, 0, clip),
        ]
        return jax.lax.select_n(operation, *results[:kinds])

    return jax.vmap(views, out_axes=1)(clips, index)


def rotate(clip: Clip, angle: Float[Array, ""], plane: Int[Array, ""] | int) -> Clip:
    """Turn about the origin, from axis `plane` towards the next."""
    axis = jnp.arange(clip.shape[-1]).reshape(1, 1, 1, -1)
    first, second = axis == plane, axis == (plane + 1) % clip.shape[-1]
    cos, sin = jnp.cos(angle), jnp.sin(angle)
    turned = cos * clip + sin * jnp.where(first, -jnp.roll(clip, -1, -1), jnp.roll(clip, 1, -1))
    return jnp.where(first | second, turned, clip)


def smooth(clip: Clip) -> Clip:
    """The mean of three frames, with the ends repeated."""
    padded = jnp.concatenate([clip[:1], clip, clip[-1:]])
    return (padded[:-2] + clip + padded[2:]) / 3


class Warp(NamedTuple):
    """Views that distort space and time a little. All three changes apply to every view.

    Attributes:
        shear: Each entry of the identity matrix moves by up to this much.
        crop: Up to this share of the clip is cut from its ends, and the rest is stretched to full length.
        reverse: The chance that time runs backwards.
    """

    shear: float | Scalar
    crop: float | Scalar
    reverse: float | Scalar

    def views(self, clip: Clip, key: PRNGKeyArray) -> Float[Array, "2 frames bodies joints axes"]:
        frames, axes = len(clip), clip.shape[-1]

        def view(draws: Float[Array, " draws"]) -> Clip:
            cut, along = self.crop * draws[0], jnp.linspace(0, 1, frames)
            times = (cut * draws[1] + (1 - cut) * jnp.where(draws[2] < self.reverse, 1 - along, along)) * (frames - 1)
            between = jnp.maximum(1 - jnp.abs(times[:, None] - jnp.arange(frames)[None]), 0)
            matrix = jnp.eye(axes) + self.shear * (2 * draws[3:].reshape(axes, axes) - 1)
            return jnp.einsum("st,tbja,ac->sbjc", between, clip, matrix)

        return jax.vmap(view)(jax.random.uniform(key, (2, 3 + axes * axes)))
