from functools import partial

import flax.linen as nn
import jax
import numpy as np
import pytest
from tiny import assert_trees_close

from mocode_jax.nn.layers import Dense, relu


@pytest.mark.parametrize("features", [3, 11])
def test_output_and_gradients_equal_flax(features):
    rng = np.random.default_rng(0)
    shapes = {"scale": (6,), "offset": (6,), "kernel": (6, features), "bias": (features,), "x": (9, 6)}
    params = {name: rng.normal(1, size=shape).astype(np.float32) for name, shape in shapes.items()}
    x = params.pop("x")

    def ours(params, x):
        return relu(Dense(features, norm=True).apply({"params": params}, x))

    def plain(params, x):
        x = nn.LayerNorm(1e-5).apply({"params": {"scale": params["scale"], "bias": params["offset"]}}, x)
        return nn.relu(nn.Dense(features).apply({"params": params}, x))

    def loss(layer, params, x):
        return (layer(params, x) ** 2).mean()

    results = (jax.jit(jax.value_and_grad(partial(loss, layer), (0, 1)))(params, x) for layer in (ours, plain))
    assert_trees_close(*results, 1e-4)
