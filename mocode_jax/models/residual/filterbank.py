"""Each signal's level, trend, spread and rhythm over the last few seconds."""

from dataclasses import dataclass
from functools import cached_property

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from mocode_jax.ops import causal_filter
from mocode_jax.settings.fields import Positive, Section


class FilterConfig(Section, frozen=True):
    """Lengths of time, as multiples of `model.stride`."""

    means: tuple[Positive, ...] = (1.0, 4.0, 16.0)
    deviations: tuple[Positive, ...] = (3.0, 10.0, 30.0)
    periods: tuple[Positive, ...] = (4.0, 2.0)
    rhythms: tuple[Positive, ...] = (8.0, 5.6, 4.0, 2.8, 2.0, 1.4)
    """Further periods, with longer windows. Their features are pooled over all signals."""
    floor: Positive = 0.02
    """A deviation below this, in units of the standardised signal, is noise."""

    def __post_init__(self) -> None:
        if (
            len(self.means) < 2
            or not self.deviations
            or max(self.means + self.deviations + self.periods + self.rhythms) > 1000
        ):
            raise ValueError("model.filters needs two or more means and a deviation, none of them longer than 1,000")


@dataclass(frozen=True)
class Filterbank:
    config: FilterConfig
    stride: int

    @cached_property
    def kernels(self) -> Float[np.ndarray, "filters taps"]:
        """The windows of the deviations and of the means; then a cosine and a sine wavelet for each period."""
        config, stride = self.config, self.stride
        kernels = [_window(max(3, x * stride)) for x in config.deviations] + [_window(x * stride) for x in config.means]
        for period in self._resolved(config.periods):
            kernels += _wavelets(period, max(2 * period, 5 * stride))
        for period in self._resolved(config.rhythms):
            kernels += _wavelets(period, max(2 * period, 16 * stride))
        taps = max(stride, *map(len, kernels))
        return np.stack([np.pad(kernel, (taps - len(kernel), 0)) for kernel in kernels]).astype(np.float32)

    @property
    def taps(self) -> int:
        return self.kernels.shape[1]

    def _resolved(self, periods: tuple[float, ...]) -> list[float]:
        """In frames, without those at or beyond the Nyquist frequency."""
        return [period * self.stride for period in periods if period * self.stride > 2.2]

    def __call__(self, x: Float[Array, "time signals"]) -> Float[Array, "tokens features"]:
        """Features of standardised signals, after `taps` frames and then after every `stride` more.

        The overall activity is the geometric mean of the signals' deviations. Trends and deviations are relative
        to it, so a faint push stands out in stillness, and the same movement looks alike whatever its vigour.
        A rhythm's feature is large if any signal has more power at that period than at the others.
        """
        config, count = self.config, len(self.config.deviations)
        filtered = causal_filter(x, self.kernels, self.stride)
        centres, means, waves = jnp.split(filtered, [count, count + len(config.means)], axis=1)
        variances = causal_filter(x * x, self.kernels[:count], self.stride) - jnp.square(centres)
        deviations = jnp.log(jnp.maximum(variances, 0) + config.floor**2) / 2
        amplitudes = jnp.log(jnp.square(waves[:, ::2]) + jnp.square(waves[:, 1::2]) + config.floor**2) / 2
        bands, spectrum = jnp.split(amplitudes, [len(self._resolved(config.periods))], axis=1)
        peaks = jnp.log(jnp.exp(4 * (spectrum - spectrum.mean(1, keepdims=True))).mean(2, keepdims=True))
        overall, level = deviations.mean(2, keepdims=True), means[:, len(config.means) // 2, None]
        features = [
            level,
            jnp.log(jnp.square(level) + 0.1) / 2,
            jnp.arcsinh(2 * jnp.diff(means, axis=1) * jnp.exp(-overall[:, -1:])),
            deviations - overall,
            bands - deviations[:, count // 2, None],
            # These are repeated, so that they count as much among many signals as among few.
            jnp.concatenate([overall, peaks], axis=1).repeat(max(1, x.shape[1] // 6), axis=2),
        ]
        return jnp.concatenate([feature.reshape(len(filtered), -1) for feature in features], axis=1)


def _wavelets(period: float, frames: float) -> list[Float[np.ndarray, " frames"]]:
    """A windowed cosine and sine, which a constant does not excite."""
    window = _window(frames)
    wave = np.exp(2j * np.pi * np.arange(len(window)) / period)
    wavelet = window * (wave - window @ wave)
    return [wavelet.real, wavelet.imag]


def _window(frames: float) -> Float[np.ndarray, " frames"]:
    """Half a sine wave that sums to 1."""
    size = max(1, round(frames))
    window = np.sin(np.pi * (np.arange(size) + 0.5) / size)
    return window / window.sum()
