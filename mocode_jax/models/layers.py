"""Dense layers, layer normalisation and ReLU, with gradients arranged for speed."""

import flax.linen as nn
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from mocode_jax.ops.products import matmul

EPSILON = 1e-5


class Dense(nn.Module):
    """`nn.Dense` in the dtype of its input, after `nn.LayerNorm` if `norm` is set.

    The norm's scale and offset are folded into the weights, which are far smaller than the
    activations that they would otherwise be applied to.
    """

    features: int
    norm: bool = False

    @nn.compact
    def __call__(self, x: Float[Array, "frames width"]) -> Float[Array, "frames features"]:
        width = x.shape[-1]
        kernel = self.param("kernel", nn.initializers.lecun_normal(), (width, self.features))
        bias = self.param("bias", nn.initializers.zeros, (self.features,))
        if self.norm:
            scale = self.param("scale", nn.initializers.ones, (width,))
            offset = self.param("offset", nn.initializers.zeros, (width,))
            x, kernel, bias = standardize(x), scale[:, None] * kernel, offset @ kernel + bias
        return matmul(x, kernel.astype(x.dtype)) + bias.astype(x.dtype)[None]


def _standardize(x: Array) -> tuple[Array, tuple[Array, Array]]:
    centred = x - x.mean(-1, keepdims=True, dtype=jnp.float32)
    factor = jax.lax.rsqrt(jnp.square(centred).mean(-1, keepdims=True) + EPSILON)
    y = (centred * factor).astype(x.dtype)
    return y, (y, factor)


def _standardize_backward(saved: tuple[Array, Array], gradient: Array) -> tuple[Array]:
    y, factor = saved
    g = gradient.astype(jnp.float32)
    return ((factor * (g - g.mean(-1, keepdims=True) - y * (g * y).mean(-1, keepdims=True))).astype(y.dtype),)


@jax.custom_vjp
def standardize(x: Float[Array, "*batch width"]) -> Float[Array, "*batch width"]:
    """Zero mean and unit variance. The gradient needs only the output, which the next layer keeps anyway."""
    return _standardize(x)[0]


standardize.defvjp(_standardize, _standardize_backward)


@jax.custom_jvp
def relu(x: Float[Array, "*shape"]) -> Float[Array, "*shape"]:
    """A ReLU whose derivative, likewise, reads its output."""
    return jnp.maximum(x, 0)


relu.defjvps(lambda tangent, y, x: jnp.where(y > 0, tangent, 0))
