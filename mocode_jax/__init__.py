"""Learn the structure of human motion without labels, in JAX.

Names are imported on first use, so that `mocode --help` does not wait for JAX.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from mocode_jax.api.encoding import encode as encode
    from mocode_jax.api.encoding import segment as segment
    from mocode_jax.api.fitting import fit as fit
    from mocode_jax.api.loading import load as load
    from mocode_jax.api.probing import probe as probe
    from mocode_jax.api.reporting import figures as figures
    from mocode_jax.api.reporting import report as report
    from mocode_jax.api.reporting import study as study
    from mocode_jax.api.sweeping import sweep as sweep
    from mocode_jax.api.training import train as train
    from mocode_jax.data.files.reading import read as read
    from mocode_jax.data.recording import Recording as Recording
    from mocode_jax.errors import MocodeError as MocodeError
    from mocode_jax.ops import attention_rollout as attention_rollout
    from mocode_jax.ops import decode_segments as decode_segments
    from mocode_jax.ops import decode_snippets as decode_snippets
    from mocode_jax.ops import quantize as quantize
    from mocode_jax.ops import segment_means as segment_means
    from mocode_jax.ops import windowed_causal_attention as windowed_causal_attention
    from mocode_jax.training.hosts import connect as connect

_HOMES = {
    "MocodeError": "errors",
    "Recording": "data.recording",
    "attention_rollout": "ops",
    "connect": "training.hosts",
    "decode_segments": "ops",
    "decode_snippets": "ops",
    "encode": "api.encoding",
    "figures": "api.reporting",
    "fit": "api.fitting",
    "load": "api.loading",
    "probe": "api.probing",
    "quantize": "ops",
    "read": "data.files.reading",
    "report": "api.reporting",
    "segment": "api.encoding",
    "segment_means": "ops",
    "study": "api.reporting",
    "sweep": "api.sweeping",
    "train": "api.training",
    "windowed_causal_attention": "ops",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
