"""Matrix products with faster gradients.

A kernel's gradient is `x.T @ gradient`, and on a CPU, XLA is slow at a product with a transposed left operand.
JAX gets reverse mode by transposing forward mode. So the tangents are written in forms whose transposes are fast.
"""

import jax
from jaxtyping import Array, Float


def written_out(x: Float[Array, "rows columns"]) -> Float[Array, "rows columns"]:
    """`x`. On a CPU, XLA cannot fold a transposition across this, and copies the array instead."""
    return jax.lax.platform_dependent(x, cpu=jax.lax.optimization_barrier, default=lambda x: x)


def times_tangent(x: Float[Array, "frames width"], tangent: Float[Array, "width out"]) -> Float[Array, "frames out"]:
    """`x @ tangent`. Its transpose is `written_out(x.T) @ gradient`."""
    return jax.lax.dot_general(written_out(x.T), tangent, (((0,), (0,)), ((), ())))


@jax.custom_jvp
def matmul(x: Float[Array, "frames width"], kernel: Float[Array, "width out"]) -> Float[Array, "frames out"]:
    """`x @ kernel`. Its gradient copies the narrower of the two tall operands."""
    return x @ kernel


def _kernel_jvp(tangent: Array, _: Array, x: Array, kernel: Array) -> Array:
    if x.shape[1] <= kernel.shape[1]:
        return times_tangent(x, tangent)
    return written_out(jax.lax.dot_general(written_out(tangent.T), x, (((1,), (1,)), ((), ())))).T


matmul.defjvps(lambda tangent, _, x, kernel: tangent @ kernel, _kernel_jvp)
