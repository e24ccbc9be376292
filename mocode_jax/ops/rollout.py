"""Attention rollout (Eq. 9) for banded causal attention, in time and memory linear in length."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int


def roll_layer(weights: Float[Array, "time window"], below: Float[Array, "frames span"]) -> Float[Array, "time wider"]:
    """(I + Wᵢ) times the product of the layers below. All three are banded: entry [t, m] is for frame t − m.

    `below` begins with the `window - 1` rows before the first frame, which are zero at a recording's start.
    """
    (time, window), span = weights.shape, below.shape[1]
    weights = weights.at[:, 0].add(1)

    def add_lag(lag: Array, product: Array) -> Array:
        rows = weights[:, lag, None] * jax.lax.dynamic_slice_in_dim(below, window - 1 - lag, time)
        rows += jax.lax.dynamic_slice_in_dim(product, lag, span, axis=1)
        return jax.lax.dynamic_update_slice_in_dim(product, rows, lag, axis=1)

    return jax.lax.fori_loop(0, window, add_lag, jnp.zeros((time, span + window - 1), weights.dtype))


@jax.jit
def attention_rollout(
    weights: list[Float[Array, "time window"]], history: list[Array] | None = None
) -> tuple[Float[Array, "time span"], list[Array]]:
    """W = (I + Wₙ) ⋯ (I + W₁) as a band, and the history that continues it over the next chunk.

    Args:
        weights: Each layer's attention by lag, as `windowed_causal_attention` returns it, heads averaged.
        history: What the call for the chunk before returned.

    >>> previous = jnp.array([[0.0, 1.0]] * 3)  # every frame attends to the one before
    >>> attention_rollout([previous, previous])[0].tolist()
    [[1.0, 0.0, 0.0], [1.0, 2.0, 0.0], [1.0, 2.0, 1.0]]
    """
    time, window = weights[0].shape
    product, tails = jnp.ones((time, 1), weights[0].dtype), []
    for i, layer in enumerate(weights):
        before = history[i] if history else jnp.zeros((window - 1, product.shape[1]), product.dtype)
        below = jnp.concatenate([before, product])
        product = roll_layer(layer, below)
        tails.append(below[time:])
    return product, tails


def strongest_lags(rollout: Float[Array, "time span"]) -> Int[Array, " time"]:
    """How far back each frame's top-1 lies; 0 if it draws on no earlier frame.

    The diagonal is left out: its identity terms would make nearly every frame its own top-1.

    >>> strongest_lags(jnp.array([[1.0, 0.0, 0.0], [4.0, 1.0, 2.0]])).tolist()
    [0, 2]
    """
    return rollout.at[:, 0].set(0).argmax(1)


def received_weights(rollout: Float[Array, "time span"]) -> Float[Array, " frames"]:
    """What each frame receives from later ones, as in Fig. 3. The `span - 1` frames before the first come first.

    >>> received_weights(jnp.array([[1.0, 2.0, 3.0], [1.0, 4.0, 5.0]])).tolist()
    [3.0, 7.0, 4.0, 0.0]
    """
    time, span = rollout.shape
    frames = jnp.arange(time)[:, None] - jnp.arange(1, span)[None] + span - 1
    return jnp.zeros(time + span - 1, rollout.dtype).at[frames].add(rollout[:, 1:])
