"""Pure array functions. All work under `jit`, `vmap` and `grad`, with any batch axes."""

from mocode_jax.ops.attention import sinusoids, windowed_causal_attention
from mocode_jax.ops.capsules import Pose, bound_pose, decode_segments, decode_snippets, similarity_pose
from mocode_jax.ops.quantization import Quantized, nearest_codes, quantize, straight_through
from mocode_jax.ops.segments import run_starts, segment_means, total_variation

__all__ = [
    "Pose",
    "Quantized",
    "bound_pose",
    "decode_segments",
    "decode_snippets",
    "nearest_codes",
    "quantize",
    "run_starts",
    "segment_means",
    "similarity_pose",
    "sinusoids",
    "straight_through",
    "total_variation",
    "windowed_causal_attention",
]
