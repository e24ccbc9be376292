"""Drawing Trajectory20 examples on the device: a curve, stretched, cut, turned, scaled and placed."""

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray

from mocode_jax.datasets.t20.curves import CLOSED, POINTS, curves

SIDE = 128
TURNS = 100
ANGLES = np.arange(TURNS) * 2 * np.pi / TURNS
DIRECTIONS = np.c_[np.cos(ANGLES), np.sin(ANGLES)].astype(np.float32)


def draw_trajectory(key: PRNGKeyArray, label: Int[Array, ""], *, frames: int = 32) -> Float[Array, "frames 2"]:
    """One example of class `label`, within [−1, 1]². Use `jax.vmap` for a batch."""

    def attempt(carry: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
        draws = jax.random.uniform(jax.random.fold_in(key, carry[0]), (9,))
        return carry[0] + 1, *_place(_shape(label, draws[:5], frames), draws[5:])

    start = (jnp.int32(0), jnp.zeros((frames, 2)), jnp.bool(False))
    return jax.lax.while_loop(lambda carry: ~carry[2], attempt, start)[1]  # about 6% do not fit at first


def _shape(label: Int[Array, ""], draws: Float[Array, "5"], frames: int) -> Float[Array, "frames 2"]:
    """The curve's points nearest to equal arc lengths, starting at the origin."""
    table = np.stack(list(curves().values())).astype(np.float32)
    amount, wide, reverse, begin, end = draws
    stretch = (1 + 0.4 * amount) ** (jnp.where(wide < 0.5, 1, -1) * jnp.array([1, -1]))
    dx, dy = jnp.asarray(np.diff(table, axis=1, prepend=table[:, :1]).transpose(2, 0, 1))[:, label]
    steps = jnp.sqrt(jnp.square(dx * stretch[0]) + jnp.square(dy * stretch[1]))
    arc = _running_sum(steps)

    closed = label < CLOSED  # a closed curve starts anywhere and ends one point short of that, a lap later
    first = (begin * jnp.where(closed, POINTS, 32)).astype(jnp.int32)
    last = POINTS - 1 - (end * 32).astype(jnp.int32)
    length = jnp.where(closed, arc[-1] - steps[first], arc[last] - arc[first])
    along = jnp.linspace(0, 1, frames)
    wanted = arc[first] + length * jnp.where(reverse < 0.5, 1 - along, along)
    nearest = jnp.searchsorted(arc - steps / 2, jnp.where(closed, wanted % arc[-1], wanted), side="right") - 1
    points = jnp.asarray(table)[label, nearest] * stretch[None]
    return points - points[:1]


def _place(
    shape: Float[Array, "frames 2"], draws: Float[Array, "4"]
) -> tuple[Float[Array, "frames 2"], Bool[Array, ""]]:
    """The shape at a random start, turn and scale inside the square; and whether any turn fits there."""
    start = jnp.floor(draws[:2] * SIDE)
    # Turned clockwise by an angle, the shape reaches as far right as it now does in that direction.
    # Its reach up, left and down are the same figures a quarter, a half and three quarters further on.
    reach = jnp.matmul(shape, DIRECTIONS.T, precision="highest").max(0)
    room = (SIDE - start[0], SIDE - start[1], start[0], start[1])
    scales = [(side + 1e-6) / jnp.maximum(jnp.roll(reach, -i * TURNS // 4), 1e-9) for i, side in enumerate(room)]
    largest = jnp.minimum(jnp.minimum(*scales[:2]), jnp.minimum(*scales[2:]))
    fitting = _running_sum(1.0 * (largest >= 1.1))
    turn = jnp.sum(fitting <= draws[2] * fitting[-1])
    scale = 1 + draws[3] * (jnp.minimum(largest[turn], 8) - 1)
    (cos, sin), (x, y) = jnp.asarray(DIRECTIONS)[turn], shape.T
    turned = jnp.stack([cos * x + sin * y, cos * y - sin * x], axis=1)
    return (start[None] + scale * turned) / (SIDE / 2) - 1, fitting[-1] > 0


def _running_sum(x: Float[Array, " count"], run: int = 20) -> Float[Array, " count"]:
    """`jnp.cumsum` as two small matrix products, which is several times faster on a CPU."""
    within = jnp.matmul(x.reshape(-1, run), np.tri(run, dtype=np.float32).T, precision="highest")
    before = jnp.matmul(within[:, -1], np.tri(len(within), k=-1, dtype=np.float32).T, precision="highest")
    return (within + before[:, None]).ravel()
