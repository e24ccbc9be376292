"""Ways to rearrange channels that leave a behaviour the same: a mirror image, and two animals changing places."""

from collections.abc import Sequence

import numpy as np
from jaxtyping import Float, Int
from scipy.optimize import linear_sum_assignment

from mocode_jax.data.preprocessing.bodies import NEIGHBOURS
from mocode_jax.models.residual.signals import BodyChannels

TOLERANCE = 0.25
"""Two mean poses are alike if they differ by less than this share of their size."""


def symmetries(
    bodies: Sequence[BodyChannels], channels: int
) -> tuple[Int[np.ndarray, "symmetries channels"], Float[np.ndarray, "symmetries channels"]]:
    """Each is `x[order] * signs`, and the first changes nothing. They follow from the mean poses, not from names."""
    order, signs = np.arange(channels), np.ones(channels, np.float32)
    found = [(order, signs)]
    mirrors = [_mirror(body) for body in bodies]
    if bodies and all(mirrors):
        order, signs = order.copy(), signs.copy()
        for body, (axis, partners) in zip(bodies, filter(None, mirrors), strict=True):
            order[body.pose] = body.pose[partners]
            signs[[*body.pose[:, axis], body.velocity[axis], body.turning]] = -1
            signs[body.others] = _mirrored_others(body, axis, min(len(bodies) - 1, NEIGHBOURS))
        found.append((order, signs))
    poses = [np.array(body.individual.body.usual) / body.individual.proportions.span for body in bodies]
    if len(bodies) > 1 and all(_alike(poses[0], pose) for pose in poses):
        shift, own = np.arange(channels), np.stack([body.all for body in bodies])
        shift[own] = np.roll(own, 1, axis=0)
        found += [(order[shift], signs[shift]) for order, signs in found]
    return np.stack([order for order, _ in found]), np.stack([signs for _, signs in found])


def _mirror(body: BodyChannels) -> tuple[int, Int[np.ndarray, " points"]] | None:
    """The horizontal axis in which the mean pose is most nearly symmetric, and each point's partner."""
    pose, options = np.array(body.individual.body.usual), []
    for axis in body.individual.body.ground:
        image = np.where(np.arange(pose.shape[1]) == axis, -pose, pose)
        costs = np.square(pose[:, None] - image[None]).sum(2)
        points, partners = linear_sum_assignment(costs)
        options.append((costs[points, partners].sum(), axis, partners, image[partners]))
    swapped = [option for option in options if _alike(pose, option[3])]
    return min(swapped, key=lambda option: option[0])[1:3] if swapped else None


def _mirrored_others(body: BodyChannels, axis: int, neighbours: int) -> Float[np.ndarray, " between"]:
    place = np.where(np.arange(len(body.velocity) + 1) == axis, -1.0, 1.0)
    of_neighbours = np.tile(np.r_[place, 1, -1], neighbours)
    return np.r_[of_neighbours, np.resize(place, len(body.others) - len(of_neighbours))]


def _alike(pose: np.ndarray, other: np.ndarray) -> bool:
    return pose.shape == other.shape and bool(np.linalg.norm(pose - other) < TOLERANCE * np.linalg.norm(pose))
