"""The training step, written from one device's point of view."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import optax
from jaxtyping import Array, Int, PRNGKeyArray, Scalar

from mocode_jax.batch import Batch
from mocode_jax.models.base import Method, Metrics, Tree, Variables
from mocode_jax.ops.collectives import ALONE, Axis
from mocode_jax.settings.sections import TrainConfig
from mocode_jax.training.optimizers import make_optimizer


class State(NamedTuple):
    """All that a run needs in order to continue: data and randomness follow from the step."""

    step: Int[Array, ""]
    variables: Variables
    optimizer: optax.OptState


def first_state(variables: Variables, config: TrainConfig) -> State:
    return State(jnp.zeros((), jnp.int32), variables, make_optimizer(config).init(variables.params))


def train_step(
    method: Method,
    optimizer: optax.GradientTransformation,
    key: PRNGKeyArray,
    state: State,
    batch: Batch,
    axis: Axis = ALONE,
) -> tuple[State, Metrics]:
    """One update. `state` is the same on every device before and after; `batch` is this device's share."""
    loss_key, update_key = jax.random.split(jax.random.fold_in(key, state.step))
    params, statistics = state.variables

    def objective(params: Tree) -> tuple[Scalar, tuple[Metrics, Any]]:
        return method.loss(Variables(params, statistics), batch, loss_key, axis)

    (loss, (metrics, aux)), gradients = jax.value_and_grad(objective, has_aux=True)(params)
    gradients, metrics = axis.mean((gradients, {"loss": loss, **metrics}))
    updates, optimizer_state = optimizer.update(gradients, state.optimizer, params)
    variables = Variables(optax.apply_updates(params, updates), statistics)
    variables, more = method.post_update(variables, aux, batch, update_key, axis)
    metrics = {**metrics, **more, "gradient_norm": optax.tree.norm(gradients)}
    return State(state.step + 1, variables, optimizer_state), metrics
