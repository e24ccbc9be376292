"""Layers for many short 2-D tracks at once.

Features come first and the batch last, as in `ops.capsules`. The batch ends in two axes, `planes tracks`;
each plane has batch statistics of its own. Initial weights are uniform within ±1/√fan-in.
In this layout they are 1.1 to 2 times as fast as Flax's `RNN`, `Conv` and `BatchNorm` (`benchmarks/libraries.py`).
"""

from collections.abc import Callable
from typing import NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Scalar

from mocode_jax.ops.collectives import Axis
from mocode_jax.ops.matmul import matmul


class Training(NamedTuple):
    """What a network needs in training and not at evaluation."""

    present: Bool[Array, " tracks"]
    noise: Float[Array, "size planes tracks"]
    """Uniform within ±2: `noise_size` numbers for each track."""
    key: Array
    """For noise that the whole batch shares."""
    axis: Axis


def uniform(bound: float | Scalar) -> Callable[..., Array]:
    return lambda key, shape: jax.random.uniform(key, shape, minval=-bound, maxval=bound)


def along_first(vector: Float[Array, " features"], like: Array) -> Array:
    """`vector`, shaped and typed to broadcast against the first axis of `like`."""
    return vector.astype(like.dtype).reshape(-1, *[1] * (like.ndim - 1))


class Linear(nn.Module):
    features: int
    use_bias: bool = True

    @nn.compact
    def __call__(self, x: Float[Array, "width *batch"]) -> Float[Array, "features *batch"]:
        initial = uniform(len(x) ** -0.5)
        kernel = self.param("kernel", initial, (self.features, len(x)))
        y = matmul(kernel.astype(x.dtype), x.reshape(len(x), -1))
        if self.use_bias:
            y += along_first(self.param("bias", initial, (self.features,)), y)
        return y.reshape(self.features, *x.shape[1:])


class HalvingConv(nn.Module):
    """Kernel 4, stride 2, one zero on each side, no bias. A length of 1 stays 1."""

    features: int

    @nn.compact
    def __call__(self, x: Float[Array, "width length *batch"]) -> Float[Array, "features half *batch"]:
        half, (width, length, *batch) = max(1, x.shape[1] // 2), x.shape
        x = jnp.pad(x, [(0, 0), (1, 2 * half + 1 - length)] + [(0, 0)] * len(batch))
        pairs = jnp.moveaxis(x.reshape(width, half + 1, 2, *batch), 2, 0)
        patches = jnp.concatenate([pairs[:, :, :-1], pairs[:, :, 1:]]).reshape(4 * width, half, *batch)
        return Linear(self.features, use_bias=False, name="taps")(patches)


class BatchNorm(nn.Module):
    """Statistics are over the present tracks of all devices. Running averages start from the first batch."""

    decay: float = 0.9

    @nn.compact
    def __call__(
        self, x: Float[Array, "width *batch planes tracks"], training: Training | None
    ) -> Float[Array, "width *batch planes tracks"]:
        width, planes = len(x), x.shape[-2]
        rows = x.reshape(width, -1, *x.shape[-2:]).astype(jnp.float32)
        running = self.variable("statistics", "moments", jnp.zeros, (2, width))
        mean, variance = running.value[..., None]
        if training:
            counted = jnp.where(training.present[None, None, None], rows, 0)
            sums = counted.sum(3).sum(1), jnp.square(counted).sum(3).sum(1), training.present.sum() * rows.shape[1]
            total, squares, count = training.axis.sum(sums)
            mean = total / count
            variance = jnp.maximum(squares / count - jnp.square(mean), 0)
            moments = jax.lax.stop_gradient(jnp.stack([mean, variance]).mean(-1))
            decay = 0 if self.is_initializing() else self.decay**planes  # as if the planes came in turn
            running.value = decay * running.value + (1 - decay) * moments
        scale = self.param("scale", nn.initializers.ones, (width,))[:, None] * jax.lax.rsqrt(variance + 1e-5)
        offset = self.param("offset", nn.initializers.zeros, (width,))[:, None] - scale * mean
        return (rows * scale[:, None, :, None] + offset[:, None, :, None]).reshape(x.shape).astype(x.dtype)


class BiLSTM(nn.Module):
    """The last hidden states of an LSTM in each direction, joined."""

    units: int

    @nn.compact
    def __call__(
        self, x: Float[Array, "width steps *batch"], context: Float[Array, " size"] | None = None
    ) -> Float[Array, "both_ways *batch"]:
        """`context` is further input that is the same at every step of every track, so it is projected once."""
        steps, batch, initial = x.shape[1], x.shape[2:], uniform(self.units**-0.5)
        x = x.reshape(len(x), steps, -1).swapaxes(0, 1)

        def last_hidden(name: str, reverse: bool) -> Float[Array, "units batch"]:
            kernel = self.param(f"{name}_kernel", initial, (4 * self.units, x.shape[1] + self.units)).astype(x.dtype)
            bias = self.param(f"{name}_bias", initial, (4 * self.units,))
            if context is not None:
                bias += self.param(f"{name}_context", initial, (4 * self.units, len(context))) @ context

            def step(state: tuple[Array, Array], inputs: Array) -> tuple[tuple[Array, Array], None]:
                cell, hidden = state
                gates = matmul(kernel, jnp.concatenate([inputs, hidden])) + along_first(bias, hidden)
                write, keep, candidate, read = jnp.split(gates, 4)
                cell = nn.sigmoid(keep) * cell + nn.sigmoid(write) * jnp.tanh(candidate)
                return (cell, nn.sigmoid(read) * jnp.tanh(cell)), None

            empty = jnp.zeros((self.units, x.shape[2]), x.dtype)
            return jax.lax.scan(step, (empty, empty), x, reverse=reverse, unroll=steps <= 8)[0][1]

        return jnp.concatenate([last_hidden("forward", False), last_hidden("backward", True)]).reshape(-1, *batch)
