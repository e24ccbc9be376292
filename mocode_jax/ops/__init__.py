"""Pure array functions. All work under `jit`, `vmap`, `grad` and `jvp`."""

from mocode_jax.ops.attention import sinusoids, windowed_causal_attention
from mocode_jax.ops.capsules import Pose, bound_pose, decode_segments, decode_snippets, similarity_pose
from mocode_jax.ops.collectives import ALONE, Axis, global_mean
from mocode_jax.ops.filters import causal_filter, exponential_moving_average
from mocode_jax.ops.quantization import Quantized, nearest_codes, quantize, residual_quantize, straight_through
from mocode_jax.ops.rollout import attention_rollout, received_weights, strongest_lags
from mocode_jax.ops.segments import run_starts, segment_means, total_variation

__all__ = [
    "ALONE",
    "Axis",
    "Pose",
    "Quantized",
    "attention_rollout",
    "bound_pose",
    "causal_filter",
    "decode_segments",
    "decode_snippets",
    "exponential_moving_average",
    "global_mean",
    "nearest_codes",
    "quantize",
    "received_weights",
    "residual_quantize",
    "run_starts",
    "segment_means",
    "similarity_pose",
    "sinusoids",
    "straight_through",
    "strongest_lags",
    "total_variation",
    "windowed_causal_attention",
]
