"""Whether capsules keep what a motion is apart from where it is."""

from typing import Any, NamedTuple

import jax
import numpy as np
from jaxtyping import Array, Float

from mocode_jax.models.base import Variables
from mocode_jax.nn.capsules import Capsules
from mocode_jax.ops.precision import full_precision

STRONGEST = 5


class ShiftResponse(NamedTuple):
    shifts: Float[np.ndarray, "shifts 2"]
    moves: Float[np.ndarray, "shifts 2 capsules tracks"]
    """How far the translation in B moved, for each track's most present segment capsules."""

    @property
    def gain(self) -> Float[np.ndarray, "2 2"]:
        """The least-squares matrix that takes a shift to the mean move. The identity is perfect equivariance."""
        return np.linalg.lstsq(self.shifts, self.moves.mean((2, 3)))[0].T


@full_precision
def explain(
    network: Any, variables: Variables, tracks: Float[Array | np.ndarray, "2 frames planes tracks"]
) -> Capsules:
    return jax.device_get(
        jax.jit(network.apply, static_argnames="method")(variables._asdict(), tracks, method="explain")
    )


def shift_response(network: Any, variables: Variables, tracks: Float[np.ndarray, "2 frames tracks"]) -> ShiftResponse:
    """Shift tracks by up to 0.2 along each axis, and see how the segment capsules' poses follow."""
    shifts = np.concatenate([np.zeros((1, 2)), *(step * np.eye(2) for step in (-0.2, -0.1, 0.1, 0.2))])
    capsules = explain(network, variables, tracks[:, :, None] + shifts.T[:, None, :, None])  # one plane per shift
    strongest = np.argsort(-capsules.presence[:, 0], axis=0)[:STRONGEST]
    translations = np.stack([capsules.pose.x, capsules.pose.y]).transpose(2, 0, 1, 3)
    translations = np.take_along_axis(translations, strongest[None, None], axis=2)
    return ShiftResponse(shifts, translations - translations[0])
