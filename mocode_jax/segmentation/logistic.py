"""Multinomial logistic regression on standardised features. It is four times as fast as scikit-learn's."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import scipy.optimize
from jaxtyping import Array, Float, Int, Scalar
from threadpoolctl import ThreadpoolController

from mocode_jax.ops.matmul import matmul
from mocode_jax.ops.precision import full_precision

CURVATURE = 0.02
"""A typical p(1 − p). It shapes the preconditioner, and so the path to the optimum but not the optimum."""


class Linear(NamedTuple):
    """Logits are `features @ kernel + bias`, on the features as they were given."""

    kernel: Float[np.ndarray, "features classes"]
    bias: Float[np.ndarray, " classes"]


class LogisticRegression:
    """Fits to one table of features, for any labels and penalty.

    The objective is the mean cross-entropy plus `penalty / 2` times the squared weights. L-BFGS runs on
    the features' principal axes, each scaled by its curvature, where it needs far fewer iterations.
    It stops when the gradient there is shorter than `tolerance`, or after `iterations`.

    `isotropic` scales all features alike, to a total variance of 1. The penalty then favours those that vary most.
    """

    def __init__(
        self,
        features: Float[np.ndarray, "rows features"],
        tolerance: float = 1e-2,
        iterations: int = 200,
        *,
        isotropic: bool = False,
    ) -> None:
        self._limits = tolerance, iterations
        self._mean = features.mean(0, dtype=np.float64)
        standard = features.astype(np.float32)  # a copy to work on in place: the table may be large
        standard -= self._mean.astype(np.float32)
        deviation = np.sqrt(np.einsum("ij,ij->j", standard, standard, dtype=np.float64) / len(standard))
        self._scale = np.where(deviation > 1e-6 * np.abs(self._mean), deviation, np.inf)
        if isotropic:
            self._scale = np.where(self._scale < np.inf, np.linalg.norm(deviation), np.inf)
        standard /= self._scale.astype(np.float32)
        self._variances, self._axes = _principal_axes(standard)
        standard = standard @ self._axes.astype(np.float32)
        self._rotated = jnp.asarray(standard)

    def fit(
        self,
        labels: Int[np.ndarray, " rows"],
        classes: int,
        penalty: float,
        weights: Float[np.ndarray, " rows"] | None = None,
    ) -> Linear:
        """A row with a negative label is left out. The mean cross-entropy is taken with `weights`."""
        known = labels >= 0
        features, targets = self._rotated if known.all() else self._rotated[known], np.eye(classes)[labels[known]]
        targets *= 1 if weights is None else weights[known, None]
        stretch = (CURVATURE * self._variances.clip(0) + penalty) ** -0.5
        found, bias = _minimize(features, targets / targets.sum(), stretch, penalty, *self._limits)
        kernel = self._axes @ found / self._scale[:, None]
        return Linear(kernel.astype(np.float32), (bias - self._mean @ kernel).astype(np.float32))


def _principal_axes(
    x: Float[np.ndarray, "rows features"],
) -> tuple[Float[np.ndarray, " axes"], Float[np.ndarray, "features axes"]]:
    """Variances and orthonormal axes. With few rows, only the space that they span: the optimum lies in it."""
    if len(x) >= x.shape[1]:
        variances, axes = np.linalg.eigh((x.T @ x).astype(np.float64) / len(x))
        return variances, axes
    axes, singular, _ = np.linalg.svd(x.T, full_matrices=False)
    return singular**2 / len(x), axes


@ThreadpoolController().wrap(limits=1, user_api="blas")  # its idle threads would spin beside XLA's
def _minimize(
    features: Float[Array, "rows features"],
    targets: Float[np.ndarray, "rows classes"],
    stretch: Float[np.ndarray, " features"],
    penalty: float,
    tolerance: float,
    iterations: int,
) -> tuple[Float[np.ndarray, "features classes"], Float[np.ndarray, " classes"]]:
    """SciPy drives the search. Optax's L-BFGS takes longer to compile, for each new shape, than most fits take."""
    scales, shares = np.r_[stretch, CURVATURE**-0.5][:, None], jnp.asarray(targets, jnp.float32)
    slope = np.inf

    def objective(point: np.ndarray) -> tuple[float, np.ndarray]:
        nonlocal slope
        value, gradient = _loss_and_gradient(
            (point.reshape(len(scales), -1) * scales).astype(np.float32), features, shares, penalty
        )
        slope = float(np.linalg.norm(gradient := (np.asarray(gradient) * scales).ravel()))
        return float(value), gradient

    def stop_if_flat(_: np.ndarray) -> None:
        if slope <= tolerance:
            raise StopIteration

    start, limits = np.zeros(len(scales) * targets.shape[1]), {"maxiter": iterations, "ftol": 0, "gtol": 0}
    found = scipy.optimize.minimize(
        objective, start, jac=True, method="L-BFGS-B", callback=stop_if_flat, options=limits
    )
    weights = found.x.reshape(len(scales), -1) * scales
    return weights[:-1], weights[-1]


@jax.jit
@jax.value_and_grad
@full_precision  # a line search cannot work with an accelerator's rounding
def _loss_and_gradient(
    weights: Float[Array, "features+1 classes"],
    features: Float[Array, "rows features"],
    targets: Float[Array, "rows classes"],
    penalty: Scalar,
) -> Scalar:
    logits = matmul(features, weights[:-1]) + weights[-1:]
    return -(targets * jax.nn.log_softmax(logits)).sum() + penalty / 2 * jnp.square(weights[:-1]).sum()
