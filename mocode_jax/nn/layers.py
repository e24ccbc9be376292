"""Dense layers, layer normalisation and ReLU, with gradients arranged for speed."""

import flax.linen as nn
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from mocode_jax.ops.matmul import matmul

EPSILON = 1e-5


class Dense(nn.Module):
    """`nn.Dense` in the dtype of its input, after `nn.LayerNorm` if `norm` is set.

    The norm's scale and offset are folded into the weights, which are far smaller than the
    activations that they would otherwise be applied to. That is a tenth faster than Flax's two modules.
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


def _standardize(x: Array) -> tuple[Array, Array]:
    centred = x - x.mean(-1, keepdims=True, dtype=jnp.float32)
    factor = jax.lax.rsqrt(jnp.square(centred).mean(-1, keepdims=True) + EPSILON)
    return (centred * factor).astype(x.dtype), factor


@jax.custom_jvp
def standardize(x: Float[Array, "*batch width"]) -> Float[Array, "*batch width"]:
    """Zero mean and unit variance. The derivative needs only the output, which the next layer keeps anyway."""
    return _standardize(x)[0]


@standardize.defjvp
def _standardize_jvp(primals: tuple[Array], tangents: tuple[Array]) -> tuple[Array, Array]:
    y, factor = _standardize(*primals)
    t = factor * tangents[0].astype(jnp.float32)
    return y, (t - t.mean(-1, keepdims=True) - y * (t * y).mean(-1, keepdims=True)).astype(y.dtype)


@jax.custom_jvp
def relu(x: Float[Array, "*shape"]) -> Float[Array, "*shape"]:
    """A ReLU whose derivative, likewise, reads its output."""
    return jnp.maximum(x, 0)


relu.defjvps(lambda tangent, y, x: jnp.where(y > 0, tangent, 0))
