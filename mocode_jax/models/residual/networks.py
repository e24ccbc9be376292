"""The encoder of features, and the decoder that refines what the codes say of the motion."""

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax.typing import DTypeLike
from jaxtyping import Array, Float

from mocode_jax.nn.autoencoder import Decoder, Encoder, Stack
from mocode_jax.nn.layers import Dense, relu
from mocode_jax.nn.transformer import KVCache, TransformerOutput


class FeatureEncoder(Stack):
    """Gives a unit vector of `embedding` values, followed by `components` that are to match the principal ones."""

    width: int
    layers: int
    heads: int
    window: int
    dtype: DTypeLike
    hidden: int
    components: int

    @nn.compact
    def __call__(
        self, features: Float[Array, "*batch time features"], kv_cache: list[KVCache] | None = None
    ) -> TransformerOutput:
        shape = features.shape[:-1]
        hidden = relu(Dense(self.hidden, name="hidden")(features.reshape(-1, features.shape[-1]).astype(self.dtype)))
        encoder = Encoder(self.width, self.layers, self.heads, self.window, self.dtype, name="encoder")
        encoded = encoder(hidden.reshape(*shape, -1), jnp.ones(shape, bool), kv_cache)
        rows = Dense(self.width, name="head")(encoded.outputs.reshape(-1, self.width))
        embedding, components = jnp.split(rows, [self.width - self.components], axis=1)
        embedding *= jax.lax.rsqrt(jnp.square(embedding).sum(1, keepdims=True) + 1e-6)
        return encoded._replace(outputs=jnp.concatenate([embedding, components], axis=1).reshape(*shape, -1))


class PatchDecoder(Stack):
    """Takes a quantised latent of `width` values, followed by the codes' estimate of the patch."""

    width: int
    layers: int
    heads: int
    window: int
    dtype: DTypeLike
    targets: int = 0
    """The size of a patch of targets, where those are not the inputs."""

    @nn.compact
    def __call__(
        self, vectors: Float[Array, "*batch time size"], kv_cache: list[KVCache] | None = None
    ) -> TransformerOutput:
        latents, estimate = jnp.split(vectors, [self.width], axis=-1)
        x = Dense(self.width, name="embed")(estimate.reshape(-1, estimate.shape[-1])).reshape(latents.shape)
        decoder = Decoder(
            self.targets or estimate.shape[-1], self.layers, self.heads, self.window, self.dtype, name="decoder"
        )
        decoded = decoder(x + 4 * latents, kv_cache)
        return decoded if self.targets else decoded._replace(outputs=estimate + decoded.outputs / 4)
