"""From the `[train]` table to an Optax optimiser."""

from collections.abc import Callable
from functools import partial

import jax
import jax.numpy as jnp
import optax

from mocode_jax.settings.sections import TrainConfig

SCALINGS: dict[str, Callable[[], optax.GradientTransformation]] = {
    "adam": optax.scale_by_adam,
    "adabelief": optax.scale_by_belief,
    "lion": optax.scale_by_lion,
    "rmsprop": optax.scale_by_rms,
    "sgd": partial(optax.trace, decay=0.9),
}


def make_optimizer(config: TrainConfig) -> optax.GradientTransformation:
    """Gradients are clipped first. Weight decay is decoupled, as in AdamW, and spares vectors such as biases."""
    parts = [SCALINGS[config.optimizer]()]
    if not isinstance(config.weight_decay, float) or config.weight_decay:
        parts.append(optax.add_decayed_weights(config.weight_decay, partial(jax.tree.map, lambda x: x.ndim > 1)))
    update = optax.chain(*parts, optax.scale_by_learning_rate(make_schedule(config)))
    return optax.chain(optax.clip_by_global_norm(jnp.where(config.clip > 0, config.clip, jnp.inf)), update)


def make_schedule(config: TrainConfig) -> optax.Schedule:
    """A linear warm-up, and then a cosine decay, a tenfold drop half way, or neither."""
    peak, warmup = config.learning_rate, int(config.warmup * config.steps)
    rest = config.steps - warmup
    decay = {
        "cosine": optax.cosine_decay_schedule(peak, rest),
        "drop": optax.piecewise_constant_schedule(peak, {rest // 2: 0.1}),
        "constant": optax.constant_schedule(peak),
    }[config.schedule]
    return optax.join_schedules([lambda step: peak * (step + 1) / (warmup + 1), decay], [warmup])
