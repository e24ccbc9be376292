"""The two supervised backbones of the MotionCode paper's Fig. 7. Both look forward in time as well as back."""

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float

from mocode_jax.nn.layers import EPSILON, relu

Frames = Float[Array, "batch time channels"]
Responses = Float[Array, "batch time features"]
Mask = Bool[Array, "batch time"]


class Conv(nn.Module):
    """A centred convolution over time. Invalid frames read as zero.

    With `feature_groups`, input channel i feeds only the `features` outputs of group `feature_groups[i]`.
    """

    features: int
    size: int
    feature_groups: tuple[int, ...] | None = None

    @nn.compact
    def __call__(self, x: Frames, valid: Mask) -> Responses:
        width = x.shape[-1]
        feature_groups = np.array(self.feature_groups or (0,) * width)
        linked = np.tile(
            feature_groups[:, None] == np.arange(feature_groups.max() + 1).repeat(self.features), (self.size, 1)
        )
        spread = np.sqrt(2 / linked.sum(0, keepdims=True))
        kernel = linked * self.param("kernel", lambda key: spread * jax.random.normal(key, linked.shape))
        bias = self.param("bias", nn.initializers.zeros, (1, linked.shape[1]))

        x, kernel = jnp.where(valid[..., None], x, 0), kernel.reshape(self.size, width, -1).astype(x.dtype)
        padding, axes = [(self.size // 2, (self.size - 1) // 2)], ("NWC", "WIO", "NWC")
        return jax.lax.conv_general_dilated(x, kernel, (1,), padding, dimension_numbers=axes) + bias[None].astype(
            x.dtype
        )


class TCN(nn.Module):
    """An encoder–decoder of temporal convolutions (Lea, Vidal, Reiter and Hager, 2016)."""

    size: int = 25
    widths: tuple[int, ...] = (32, 64, 96)

    @property
    def reach(self) -> int:
        """At least how far it looks either way, in whole cells of its coarsest level."""
        return (self.size + 3) * 2 ** len(self.widths)

    @nn.compact
    def __call__(self, x: Frames, valid: Mask) -> Responses:
        time, masks = x.shape[1], []
        extra = ((0, 0), (0, -time % 2 ** len(self.widths)))
        x, valid = jnp.pad(x, (*extra, (0, 0))), jnp.pad(valid, extra)
        for i, width in enumerate(self.widths):
            x = jnp.where(valid[..., None], nn.leaky_relu(Conv(width, self.size, name=f"down_{i}")(x, valid)), 0)
            masks.append(valid)
            x, valid = _by_largest(jnp.maximum(x[:, ::2], x[:, 1::2])), valid[:, ::2] | valid[:, 1::2]
        for i, width in enumerate((*self.widths[-2::-1], self.widths[0])):
            x = _by_largest(nn.leaky_relu(Conv(width, self.size, name=f"up_{i}")(x.repeat(2, axis=1), masks.pop())))
        return x[:, :time]


def _by_largest(x: Frames) -> Responses:
    """Each frame's responses as shares of its strongest."""
    # The gradient of `max` looks for entries that equal it, and XLA may round those anew. An index is safe.
    return x / (jnp.abs(jnp.take_along_axis(x, jnp.abs(x).argmax(-1, keepdims=True), -1)) + EPSILON)


class SkillNetwork(nn.Module):
    """Three convolutions that widen from quantities to limbs to all channels (Ismail Fawaz et al., 2018).

    A channel called `left_position_x` belongs to the quantity `left_position` and the limb `left`.
    """

    channels: tuple[str, ...]
    reach = 3

    @nn.compact
    def __call__(self, x: Frames, valid: Mask) -> Responses:
        quantities, of_channel = np.unique(["_".join(c.split("_")[:2]) for c in self.channels], return_inverse=True)
        of_quantity = np.unique([name.split("_")[0] for name in quantities], return_inverse=True)[1]
        x = relu(Conv(8, 3, tuple(of_channel.tolist()), name="quantities")(x, valid))
        x = relu(Conv(16, 3, tuple(of_quantity.repeat(8).tolist()), name="limbs")(x, valid))
        return relu(Conv(32, 3, name="all")(x, valid))
