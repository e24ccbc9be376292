"""Matrix products with faster gradients.

A kernel's gradient is `x.T @ gradient`, and on a CPU, XLA is slow at a product with a transposed left operand.
JAX gets reverse mode by transposing forward mode. So the tangents are written in forms whose transposes are fast.
"""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float


def written_out(x: Float[Array, "rows columns"]) -> Float[Array, "rows columns"]:
    """`x`. On a CPU, XLA cannot fold a transposition across this, and copies the array instead."""
    return jax.lax.platform_dependent(x, cpu=jax.lax.optimization_barrier, default=lambda x: x)


def times_tangent(
    x: Float[Array, "frames width"], tangent: Float[Array, "width out"], copy_x: bool
) -> Float[Array, "frames out"]:
    """`x @ tangent`. On a CPU, its transpose copies either `x` or the gradient."""

    def on_cpu(x: Array, tangent: Array) -> Array:
        if not copy_x:
            return written_out(jax.lax.dot_general(written_out(tangent.T), x, (((1,), (1,)), ((), ())))).T
        # In float32, or a conversion would come between the product and a transposition that XLA must fold into it.
        left, right = (y.astype(jnp.promote_types(x.dtype, jnp.float32)) for y in (written_out(x.T), tangent))
        return jax.lax.dot_general(left, right, (((0,), (0,)), ((), ()))).astype(x.dtype)

    return jax.lax.platform_dependent(x, tangent, cpu=on_cpu, default=jnp.matmul)


@jax.custom_jvp
def matmul(x: Float[Array, "frames width"], kernel: Float[Array, "width out"]) -> Float[Array, "frames out"]:
    """`x @ kernel`. Its gradient copies the narrower of the two tall operands."""
    return x @ kernel


matmul.defjvps(
    lambda tangent, _, x, kernel: tangent @ kernel,
    lambda tangent, _, x, kernel: times_tangent(x, tangent, copy_x=x.shape[1] <= kernel.shape[1]),
)
