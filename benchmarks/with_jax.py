"""The contenders that are written in JAX, set up as `mocode train` sets them up."""

from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
from race import Job, normal
from stand_in import stand_in

import mocode_jax as mc
from mocode_jax.config import load_config
from mocode_jax.process import compile_small_loops, split_cores
from mocode_jax.training.devices import Devices
from mocode_jax.training.feed import feed
from mocode_jax.training.hparams import hparams_of

compile_small_loops()
split_cores(2)
wait = jax.block_until_ready
AS_THE_PEER = {"model.loss.velocity": 1, "model.loss.commitment": 1, "model.loss.variation": 0.1}
AS_THE_PEER |= {"model.restriction.enabled": False}


def device():
    return jax.default_backend() != "cpu", f"JAX {jax.__version__} on {jax.devices()[0].device_kind}"


def watch_memory():
    """There is nothing to watch: XLA plans a program's memory as it compiles."""


def _megabytes(compiled):
    plan = compiled.memory_analysis()
    kept = plan.argument_size_in_bytes + plan.output_size_in_bytes - plan.alias_size_in_bytes
    return (kept + plan.temp_size_in_bytes) / 1e6


def _job(function, arrays, dtype, results=lambda _: []):
    arrays = [jnp.asarray(x, dtype) for x in arrays]
    compiled = jax.jit(function).lower(*arrays).compile()
    return Job(partial(compiled, *arrays), results, _megabytes(compiled))


def product(size, dtype):
    return _job(jnp.matmul, normal((size, size), (size, size)), dtype)


def preset_step(preset, settings=None):
    """A whole training step, with the making of its data."""
    config = load_config(preset, settings)
    experiment = stand_in(config)
    devices = Devices(config.train.batch, devices=None if jax.default_backend() == "cpu" else jax.devices()[:1])
    state, batches = devices.place([experiment.init(0)]), feed(experiment, devices, [0], [0])
    others = devices.place([hparams_of(config)]), devices.place([False])
    update = devices.parallelize(experiment.step)
    lowered = update.lower(state, next(batches), *others)

    def call():
        nonlocal state
        state, report = update(state, next(batches), *others)
        return report

    compiled, count = lowered.compile(), len(devices.devices)
    return Job(call, megabytes=count * _megabytes(compiled), flops=count * _flops(lowered))


def _flops(lowered):
    return (lowered.cost_analysis() or lowered.compile().cost_analysis())["flops"]


def motion_code_step(preset, batch, frames, dtype):
    return preset_step(preset, {"train.batch": batch, "train.frames": frames, "train.dtype": dtype, **AS_THE_PEER})


def step_check():
    """Weights and a batch for the peer; and the loss and gradient that it must find."""
    ours = stand_in(load_config("hugadb_small", {"train.batch": 2, **AS_THE_PEER}))
    variables, batch = ours.init(0).variables, ours.batch(0, 1)

    def objective(params):
        return ours.method.loss(variables._replace(params=params), batch, jax.random.key(0))[0]

    with jax.default_matmul_precision("highest"):
        loss, gradient = jax.jit(jax.value_and_grad(objective))(variables.params)
    return jax.device_get(((variables.params, batch.inputs), [loss, gradient["encoder"]["embed"]["kernel"]]))


def _attention(attend, shape, dtype):
    def both_ways(q, k, v, gradient):
        out, backward = jax.vjp(attend, q, k, v)
        return out, *backward(gradient)

    # Peers treat the frames before the first differently, so the last are compared.
    return _job(both_ways, normal(*[shape] * 4), dtype, lambda found: [np.asarray(x[-64:], "f") for x in found])


def attention(shape, window, dtype):
    return _attention(partial(mc.windowed_causal_attention, window=window), shape, dtype)


def library_attention(shape, window, dtype, implementation):
    options = {"is_causal": True, "local_window_size": (window - 1, 0), "implementation": implementation}
    return _attention(partial(jax.nn.dot_product_attention, **options), shape, dtype)


def quantization(frames, width, codes):
    def both_ways(latents, codebook, gradient):
        def objective(latents):
            vectors, _ = mc.quantize(latents, codebook)
            commitment = jnp.square(latents - jax.lax.stop_gradient(vectors)).mean()
            return (vectors * gradient).sum() + commitment, vectors

        (_, vectors), to_latents = jax.value_and_grad(objective, has_aux=True)(latents)
        return vectors, to_latents

    arrays = normal((frames, width), (codes, width), (frames, width))
    return _job(both_ways, arrays, "float32", lambda found: [np.asarray(x[-64:]) for x in found])
