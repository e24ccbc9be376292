"""Learn the structure of human motion without labels, in JAX.

Names are imported on first use, so that `mocode --help` does not wait for JAX.
"""

# ruff: noqa: F401

from etils import epy as _epy

with _epy.lazy_api_imports(globals()):
    from mocode_jax import nn, ops, settings
    from mocode_jax.api.comparing import compare
    from mocode_jax.api.encoding import encode, predict
    from mocode_jax.api.estimator import MotionEstimator
    from mocode_jax.api.exporting import export
    from mocode_jax.api.fitting import fit
    from mocode_jax.api.segmenting import segment
    from mocode_jax.api.training import train
    from mocode_jax.batch import Batch
    from mocode_jax.data.recording import Recording
    from mocode_jax.errors import MocodeError
    from mocode_jax.evaluation.probing import probe
    from mocode_jax.inference.loading import load, trust
    from mocode_jax.io.reading import read
    from mocode_jax.io.table import Table
    from mocode_jax.models.base import ClipMethod, CodeMethod, FrameMethod, Method, ModelConfig, Variables
    from mocode_jax.ops import (
        Axis,
        attention_rollout,
        decode_segments,
        decode_snippets,
        global_mean,
        quantize,
        segment_means,
        windowed_causal_attention,
    )
    from mocode_jax.reports.loading import study
    from mocode_jax.reports.reporting import figures, report
    from mocode_jax.settings.registry import register_dataset, register_model
    from mocode_jax.sweeps.sweeping import sweep
    from mocode_jax.training.hosts import connect

__all__ = [name for name in globals()["__dir__"]() if not name.startswith("_")]
