"""Matrix products with faster gradients."""

import jax
from jaxtyping import Array, Float


def transposed(x: Float[Array, "rows columns"]) -> Float[Array, "columns rows"]:
    """`x.T`. On a CPU it is written out, because XLA's product with a transposed left operand is slow there."""
    return _written_out(x.T)


def _written_out(x: Array) -> Array:
    return jax.lax.platform_dependent(x, cpu=jax.lax.optimization_barrier, default=lambda x: x)


@jax.custom_vjp
def matmul(x: Float[Array, "frames width"], kernel: Float[Array, "width out"]) -> Float[Array, "frames out"]:
    """`x @ kernel`. Its gradient transposes the narrower of the two tall operands."""
    return x @ kernel


def _matmul_backward(saved: tuple[Array, Array], gradient: Array) -> tuple[Array, Array]:
    x, kernel = saved
    if x.shape[1] <= gradient.shape[1]:
        return gradient @ kernel.T, transposed(x) @ gradient
    return gradient @ kernel.T, _written_out(transposed(gradient) @ x).T


matmul.defvjp(lambda x, kernel: (x @ kernel, (x, kernel)), _matmul_backward)
