"""A small language model on a run's codes. It predicts the next code, and samples motion that was never recorded.

python train.py --config demo
python -m examples.next_token runs/demo
"""

import sys

import flax.linen as nn
import jax
import numpy as np
import optax

import mocode_jax as mc

CROP, BATCH = 64, 16


class NextToken(nn.Module):
    codes: int

    @nn.compact
    def __call__(self, tokens, kv_cache=None):
        """Logits for the code after each of `[batch, time]`, and the cache that continues the sequences."""
        output = mc.nn.Transformer(layers=2, heads=2, window=16)(nn.Embed(self.codes, 32)(tokens), kv_cache)
        return nn.Dense(self.codes)(nn.LayerNorm()(output.outputs)), output.kv_cache


def main(workdir, steps=600):
    """Returns the held-out cross-entropy in bits, that of a bigram model, and ten seconds of sampled motion."""
    model, study, rng = mc.load(workdir), mc.study(workdir), np.random.default_rng(0)
    train, held_out = (crops(study, held_out) for held_out in (False, True))
    network, optimizer = NextToken(len(model.codebook)), optax.adamw(optax.cosine_decay_schedule(1e-2, steps))

    def bits(params, tokens):
        logits, _ = network.apply(params, tokens[:, :-1])
        return optax.losses.softmax_cross_entropy_with_integer_labels(logits, tokens[:, 1:]).mean() / np.log(2)

    @jax.jit
    def step(params, state, tokens):
        updates, state = optimizer.update(jax.grad(bits)(params, tokens), state, params)
        return optax.apply_updates(params, updates), state

    params = jax.jit(network.init)(jax.random.key(0), train[:1])
    state = optimizer.init(params)
    for _ in range(steps):
        params, state = step(params, state, rng.choice(train, BATCH))

    counts = np.full((network.codes, network.codes), 0.1)
    np.add.at(counts, (train[:, :-1], train[:, 1:]), 1)
    bigram = -np.log2(counts / counts.sum(1, keepdims=True))[held_out[:, :-1], held_out[:, 1:]].mean()
    codes = sample(network, params, held_out[:1], round(10 * study.rate))
    return float(jax.jit(bits)(params, held_out)), bigram, model.decode(codes, rate=study.rate)


def crops(study, held_out):
    """`[crops, CROP]` codes of the held-out recordings, or of the others."""
    codes = [t.codes[t.recording.valid] for t in study.timelines if t.held_out == held_out]
    return np.array([own[start : start + CROP] for own in codes for start in range(0, len(own) - CROP, CROP // 4)])


def sample(network, params, prompt, frames):
    def advance(carry, key):
        token = jax.random.categorical(key, carry[0][:, -1:])
        logits, kv_cache = network.apply(params, token, carry[1])
        return (logits, kv_cache), token[0, 0]

    logits, kv_cache = jax.jit(network.apply)(params, prompt)
    return jax.lax.scan(advance, (logits[:, -1:], kv_cache), jax.random.split(jax.random.key(1), frames))[1]


if __name__ == "__main__":
    ours, bigram, motion = main(sys.argv[1])
    print(f"Bits for each held-out code: {ours:.2f}, and {bigram:.2f} by a bigram model. Sampled {motion.shape}.")
