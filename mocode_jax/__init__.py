"""Learn the structure of human motion without labels, in JAX.

Names are imported on first use, so that `mocode --help` does not wait for JAX.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from mocode_jax.api import figures as figures
    from mocode_jax.api import load as load
    from mocode_jax.api import probe as probe
    from mocode_jax.api import train as train
    from mocode_jax.data.recording import Recording as Recording
    from mocode_jax.errors import MocodeError as MocodeError
    from mocode_jax.ops import decode_segments as decode_segments
    from mocode_jax.ops import decode_snippets as decode_snippets
    from mocode_jax.ops import quantize as quantize
    from mocode_jax.ops import segment_means as segment_means
    from mocode_jax.ops import windowed_causal_attention as windowed_causal_attention

_HOMES = {
    "MocodeError": "errors",
    "Recording": "data.recording",
    "decode_segments": "ops",
    "decode_snippets": "ops",
    "figures": "api",
    "load": "api",
    "probe": "api",
    "quantize": "ops",
    "segment_means": "ops",
    "train": "api",
    "windowed_causal_attention": "ops",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
