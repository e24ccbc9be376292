import dataclasses

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from test_segments import means_by_loop
from tiny import assert_trees_close

from mocode_jax.batch import Batch
from mocode_jax.models.chunks import CHUNK
from mocode_jax.models.motion_code import MotionCode, Weights
from mocode_jax.nn.autoencoder import Decoder, Encoder
from mocode_jax.nn.codebook import Codebook
from mocode_jax.ops import quantize

KEY = jax.random.key(0)
METHOD = MotionCode(
    Encoder(width=8, layers=2, heads=2, window=4),
    Decoder(outputs=3, layers=1, heads=2, window=3),
    Codebook(size=6),
    Weights(position=2.0, velocity=3.0, commitment=5.0, codebook=7.0, variation=11.0, code_position=13.0),
)
loss_and_gradient = jax.jit(jax.value_and_grad(METHOD.loss, has_aux=True, allow_int=True))


def walk(*shape):
    return np.random.default_rng(0).normal(size=shape).cumsum(-2).astype(np.float32)


def batch_of(inputs, valid=None, targets=None):
    valid = np.ones(inputs.shape[:2], bool) if valid is None else valid
    return Batch(inputs, valid, np.zeros(len(inputs), np.int32), np.arange(len(inputs), dtype=np.int32), targets)


@jax.jit
def latents_of(variables, x):
    return METHOD.encoder.apply({"params": variables.params["encoder"]}, x, jnp.ones(x.shape[:-1], bool)).outputs


@pytest.fixture(scope="module")
def variables():
    return jax.jit(METHOD.init)(batch_of(walk(2, 20, 3)), KEY)


@pytest.mark.parametrize("separate_targets", [False, True])
def test_every_loss_term_follows_its_equation(variables, separate_targets):
    x = walk(2, 20, 3)
    targets = x[::-1] if separate_targets else x
    loss, (terms, _) = jax.jit(METHOD.loss)(variables, batch_of(x, targets=targets if separate_targets else None), KEY)

    z, codebook = np.asarray(latents_of(variables, x)), np.asarray(variables.params["codebook"])
    codes = np.linalg.norm(z[:, :, None] - codebook, axis=-1).argmin(-1)
    assert 2 < np.count_nonzero(np.diff(codes)) < 30
    decode = jax.jit(lambda vectors: METHOD.decoder.apply({"params": variables.params["decoder"]}, vectors).outputs)
    expected = {
        "position": np.mean((targets - decode(means_by_loop(z, codes, codes >= 0))) ** 2),
        "velocity": np.mean((np.diff(targets, axis=1) - np.diff(decode(codebook[codes]), axis=1)) ** 2),
        "commitment": np.mean((z - codebook[codes]) ** 2),
        "codebook": np.mean((z - codebook[codes]) ** 2),
        "code_position": np.mean((targets - decode(codebook[codes])) ** 2),
        "variation": np.mean(abs(np.diff(codebook[codes], axis=1))),
    }
    assert_trees_close(terms, {f"loss_{name}": value for name, value in expected.items()})
    assert_trees_close(loss, np.dot(list(expected.values()), [2, 3, 5, 7, 13, 11]))


def test_each_term_trains_only_its_parts(variables):
    def terms(params):
        return METHOD.loss(variables._replace(params=params), batch_of(walk(2, 20, 3)), KEY)[1][0]

    reached = {
        term: {part for part, tree in parts.items() if any(leaf.any() for leaf in jax.tree.leaves(tree))}
        for term, parts in jax.device_get(jax.jit(jax.jacrev(terms))(variables.params)).items()
    }
    assert reached == {
        "loss_position": {"encoder", "decoder"},
        "loss_velocity": {"encoder", "decoder"},
        "loss_commitment": {"encoder"},
        "loss_codebook": {"codebook"},
        "loss_variation": {"encoder"},
        "loss_code_position": {"encoder", "decoder"},
    }


def test_padding_changes_nothing(variables):
    x = walk(2, 20, 3)
    padded = np.pad(x, ((0, 1), (0, 13), (0, 0)), constant_values=np.nan)
    results = []
    for batch in (batch_of(x), batch_of(padded, np.isfinite(padded[..., 0]))):
        (loss, (terms, seen)), gradient = loss_and_gradient(variables, batch, KEY)
        stale = variables._replace(statistics={**variables.statistics, "idle": np.full(6, 1000)})
        seen = seen._replace(codes=seen.codes % 3)  # so that three codes are revived
        results.append((loss, terms, gradient.params, jax.jit(METHOD.post_update)(stale, seen, batch, KEY)))
    assert results[0][3][1]["codes_revived"] >= 3
    assert_trees_close(*results, 1e-4)


def test_no_future_frame_changes_a_code(variables):
    x, valid = walk(60, 3), np.ones(60, bool)
    codes = METHOD.encode(variables, x, valid)
    for now in (1, 15, 16, 17, 45):
        changed = METHOD.encode(variables, np.concatenate([x[:now], -10 * x[now:]]), valid)
        np.testing.assert_array_equal(changed[:now], codes[:now])
        assert (changed[now:] != codes[now:]).any()


def test_the_receptive_field_is_exact(variables):
    gradient = jax.jit(jax.grad(lambda x: latents_of(variables, x)[20, 0]))(walk(30, 3))
    assert np.flatnonzero(np.asarray(gradient).any(1)).tolist() == list(range(20 - 2 * (4 - 1), 21))


def test_chunks_give_the_codes_of_one_pass(variables):
    x = np.sin(walk(2 * CHUNK + 5, 3))
    whole = quantize(latents_of(variables, x), variables.params["codebook"]).codes
    np.testing.assert_array_equal(METHOD.encode(variables, x, np.ones(len(x), bool)), whole)


def test_restriction_binds_the_loss_but_not_the_counts(variables):
    method = dataclasses.replace(METHOD, codebook=Codebook(size=6, epoch_steps=5))
    only_one = variables._replace(statistics={**variables.statistics, "subsets": np.arange(6)[None] == 2})
    x = walk(2, 20, 3)
    _, (terms, seen) = jax.jit(method.loss)(only_one, batch_of(x), KEY)
    assert terms["loss_variation"] == 0
    np.testing.assert_array_equal(seen.codes, quantize(latents_of(variables, x), variables.params["codebook"]).codes)
