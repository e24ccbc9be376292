"""Clips in a frame of their own, so that place, heading and size need not be learned away."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

SIZE = 0.5
"""The root mean square of a lone point's coordinates."""


def canonical(
    clips: Float[Array, "*batch frames bodies joints axes"], torso: tuple[int, int, int, int] | None
) -> Float[Array, "*batch frames bodies joints axes"]:
    """`torso` is as in `Layout`."""
    bodies = jnp.moveaxis(clips, -3, -4)
    flat = bodies.reshape(-1, *bodies.shape[-3:])
    flat = jax.vmap(lambda body: _path(body[:, 0])[:, None] if body.shape[1] == 1 else _skeleton(body, torso))(flat)
    return jnp.moveaxis(flat.reshape(bodies.shape), -4, -3)


def _path(x: Float[Array, "frames axes"]) -> Float[Array, "frames axes"]:
    """Centred and of one size. In a plane it is also turned, so that on the whole it travels along x."""
    x -= x.mean(0, keepdims=True)
    x *= SIZE * jax.lax.rsqrt(jnp.square(x).mean() + 1e-12)
    if x.shape[1] != 2:
        return x
    cos, sin = _unit(-jnp.cos(jnp.pi * (jnp.arange(len(x)) + 0.5) / len(x)) @ x)
    return jnp.stack([cos * x[:, 0] + sin * x[:, 1], cos * x[:, 1] - sin * x[:, 0]], axis=1)


def _skeleton(
    x: Float[Array, "frames joints axes"], torso: tuple[int, int, int, int] | None
) -> Float[Array, "frames joints axes"]:
    """The first joint's path from its start, and each other joint's offset from the one before.

    With a torso, z is the body's longest extent over the clip. The offsets turn with the hips about it.
    """
    path, offsets = x[:, :1] - x[:1, :1], jnp.diff(x, axis=1)
    if torso:
        hips, spine, left, right = (x[:, joint] for joint in torso)
        spread = (x - x.mean(1, keepdims=True)).reshape(-1, 3)
        up = _unit((spine - hips).mean(0))
        for _ in range(4):  # power iteration, which keeps the spine's sign
            up = _unit(spread @ up @ spread)
        forward = _unit(jnp.cross(up[None], left - right))
        axes = jnp.stack([jnp.cross(forward, up[None]), forward, jnp.broadcast_to(up, forward.shape)], axis=2)
        path, offsets = path @ axes[0], offsets @ axes
    return jnp.concatenate([path, offsets], axis=1)


def _unit(x: Float[Array, "*batch axes"]) -> Float[Array, "*batch axes"]:
    """Zero has no direction, and becomes the first axis."""
    x = x.at[..., 0].add(1e-12)
    return x / jnp.linalg.norm(x, axis=-1, keepdims=True)
