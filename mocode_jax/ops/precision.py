"""Products that round alike on every platform."""

from collections.abc import Callable
from functools import wraps

import jax


def full_precision[**Arguments, Result](function: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
    """Multiply float32 operands in float32 throughout `function`, whatever the default outside it.

    By default a TPU rounds them to bfloat16 and a GPU to TF32. That is fast, and does for training, but it is
    enough to change a nearest code. Operands that are bfloat16 already stay so.
    """

    @wraps(function)
    def precise(*arguments: Arguments.args, **options: Arguments.kwargs) -> Result:
        with jax.default_matmul_precision("highest"):
            return function(*arguments, **options)

    return precise
