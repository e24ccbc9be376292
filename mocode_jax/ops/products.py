"""A matrix product with a faster gradient."""

import jax
from jaxtyping import Array, Float


@jax.custom_vjp
def matmul(x: Float[Array, "frames width"], kernel: Float[Array, "width out"]) -> Float[Array, "frames out"]:
    """`x @ kernel`. On a CPU its gradient avoids XLA's slow product with a transposed left operand."""
    return x @ kernel


def _matmul_backward(saved: tuple[Array, Array], gradient: Array) -> tuple[Array, Array]:
    def transpose_narrower_first(x: Array, gradient: Array) -> Array:
        barrier = jax.lax.optimization_barrier  # keeps XLA from folding the transposes back in
        if x.shape[1] <= gradient.shape[1]:
            return barrier(x.T) @ gradient
        return barrier(barrier(gradient.T) @ x).T

    x, kernel = saved
    to_kernel = jax.lax.platform_dependent(x, gradient, cpu=transpose_narrower_first, default=lambda x, g: x.T @ g)
    return gradient @ kernel.T, to_kernel


matmul.defvjp(lambda x, kernel: (x @ kernel, (x, kernel)), _matmul_backward)
