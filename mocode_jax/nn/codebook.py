"""Keeping a codebook in use: its initialisation, the revival of dead codes, and the subsets of §3.3.3."""

from dataclasses import dataclass

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray, Scalar

from mocode_jax.batch import Batch
from mocode_jax.ops.collectives import ALONE, Axis

Statistics = dict[str, Array]


@dataclass(frozen=True)
class Codebook:
    """The rules by which a codebook is kept in use. Its vectors are a parameter like any other.

    Attributes:
        size: The number of codes.
        from_data: Start from latents of the training data, not from VQ-VAE's small uniform vectors.
        revive_after: Move a code onto a latent of the batch after this many unused steps; 0 never does.
        subjects: How many there are.
        subjects_per_set: Subjects are dealt at random into sets of about this many. Each set gives one subset.
        epoch_steps: Steps between counts of the subsets; 0 leaves the codes unrestricted.
        coverage: A subset is the most used codes that together cover this share of its set's frames.
    """

    size: int = 512
    from_data: bool = True
    revive_after: int = 100
    subjects: int = 1
    subjects_per_set: int = 1
    epoch_steps: int = 0
    coverage: float | Scalar = 0.99

    @property
    def sets(self) -> int:
        return max(1, self.subjects // self.subjects_per_set)

    def init(
        self, latents: Float[Array, "batch time width"], batch: Batch, key: PRNGKeyArray
    ) -> tuple[Float[Array, "codes width"], Statistics]:
        """The first vectors and statistics."""
        key, deal_key = jax.random.split(key)
        if self.from_data:
            vectors = sample_latents(latents, batch, self.size, key)
        else:
            vectors = jax.random.uniform(key, (self.size, latents.shape[-1]), minval=-1, maxval=1) / self.size
        return vectors, {
            "steps": jnp.zeros((), jnp.int32),
            "sets": jax.random.permutation(deal_key, self.subjects) % self.sets,
            "idle": jnp.zeros(self.size, jnp.int32),
            "counts": jnp.zeros((self.sets, self.size), jnp.float32),
            "subsets": jnp.ones((self.sets, self.size), bool),
        }

    def allowed(self, statistics: Statistics, batch: Batch, key: PRNGKeyArray) -> Bool[Array, "batch 1 codes"] | None:
        """A random subset for each example. Through the first epoch, every subset is the whole codebook."""
        if not self.epoch_steps:
            return None
        drawn = jax.vmap(lambda key: jax.random.randint(key, (1,), 0, self.sets))(batch.example_keys(key))
        return statistics["subsets"][drawn]

    def update(
        self,
        vectors: Float[Array, "codes width"],
        statistics: Statistics,
        latents: Float[Array, "batch time width"],
        codes: Int[Array, "batch time"],
        batch: Batch,
        key: PRNGKeyArray,
        axis: Axis,
    ) -> tuple[Float[Array, "codes width"], Statistics, dict[str, Scalar]]:
        """Count one step's use. `codes` must be unrestricted, or subsets could only ever shrink."""
        sets = statistics["sets"]
        uses = jnp.zeros_like(statistics["counts"]).at[sets[batch.subject][:, None], codes].add(batch.valid * 1.0)
        uses = axis.sum(uses)
        steps, counts, subsets = statistics["steps"] + 1, statistics["counts"], statistics["subsets"]
        if self.epoch_steps:
            counts += uses
            recount = steps % self.epoch_steps == 0
            subsets = jax.lax.cond(recount, lambda: covering_codes(counts, self.coverage), lambda: subsets)
            counts = jnp.where(recount, 0, counts)

        share = uses.sum(0) / jnp.maximum(uses.sum(), 1)
        idle = jnp.where(share > 0, 0, statistics["idle"] + 1)
        dead = (idle >= self.revive_after) & (self.revive_after > 0)
        vectors = jnp.where(dead[:, None], sample_latents(latents, batch, self.size, key, axis), vectors)
        idle, subsets = jnp.where(dead, 0, idle), subsets | dead[None]
        metrics = {
            "codes_in_use": jnp.count_nonzero(share),
            "perplexity": jnp.exp(jax.scipy.special.entr(share).sum()),
            "codes_revived": dead.sum(),
            "subset_size": subsets.sum(1).mean(),
        }
        return vectors, {"steps": steps, "sets": sets, "idle": idle, "counts": counts, "subsets": subsets}, metrics


def covering_codes(counts: Float[Array, "sets codes"], coverage: float | Scalar) -> Bool[Array, "sets codes"]:
    """Each set's fewest codes that cover `coverage` of its frames; all codes if it has no frames."""
    order = jnp.argsort(-counts, axis=1)
    ranked = jnp.take_along_axis(counts, order, axis=1)
    total = counts.sum(1, keepdims=True)
    needed = (jnp.cumsum(ranked, axis=1) - ranked < coverage * total) | (total == 0)
    return jnp.take_along_axis(needed, jnp.argsort(order, axis=1), axis=1)


def sample_latents(
    latents: Float[Array, "batch time width"], batch: Batch, count: int, key: PRNGKeyArray, axis: Axis = ALONE
) -> Float[Array, "count width"]:
    """Valid latents of the global batch: one from each of `count` equal strata, so few are alike.

    Every device draws the same frames, fills in those that it holds, and the sum completes the sample.
    """
    examples, time, width = latents.shape
    rank = jnp.cumsum(axis.gather(batch.valid).ravel())
    order, jitter = jax.random.split(key)
    stratum = (jnp.arange(count) + jax.random.randint(order, (), 0, count)) % count
    wanted = ((stratum + jax.random.uniform(jitter, (count,))) / count * rank[-1]).astype(jnp.int32)
    row = jnp.searchsorted(rank, jnp.minimum(wanted + 1, rank[-1])) - batch.example_index[0] * time
    held = (row >= 0) & (row < examples * time)
    return axis.sum(jnp.where(held[:, None], latents.reshape(-1, width)[row], 0))
