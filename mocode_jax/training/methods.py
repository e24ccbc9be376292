"""From the `[model]` section of a config to a `Method`. The trainer and the probes never see its name."""

import math

import jax.numpy as jnp
from msgspec.structs import asdict

from mocode_jax.configs import schema
from mocode_jax.data.summary import Summary
from mocode_jax.models.autoencoder import Decoder, Encoder
from mocode_jax.models.baselines import ConvEncoder, LstmEncoder
from mocode_jax.models.codebook import Codebook
from mocode_jax.models.convolutions import TCN, SkillNetwork
from mocode_jax.models.mcae import MCAE
from mocode_jax.models.method import Method
from mocode_jax.models.motion_code import MotionCode, Weights
from mocode_jax.models.supervised import Supervised
from mocode_jax.models.two_views import TwoViews
from mocode_jax.models.vae import VAE


def build_method(config: schema.Config, summary: Summary) -> Method:
    model, train, dtype = config.model, config.train, jnp.dtype(config.train.dtype)
    if isinstance(model, schema.TcnConfig):
        return Supervised(TCN(model.kernel), len(summary.classes), False, dtype)
    if isinstance(model, schema.SkillConfig):
        return Supervised(SkillNetwork(summary.channels), len(summary.classes), True, dtype)
    if isinstance(model, schema.MotionCodeConfig | schema.VaeConfig):
        outputs = len((summary.targets or summary.inputs).mean)
        stacks = (
            Encoder(model.width, model.encoder_layers, model.heads, model.encoder_window, dtype),
            Decoder(outputs, model.decoder_layers, model.heads, model.decoder_window, dtype),
        )
        if isinstance(model, schema.VaeConfig):
            return VAE(*stacks, asdict(model.loss))
        epoch_steps = math.ceil(summary.frames / (train.batch * train.frames))
        return MotionCode(
            *stacks,
            Codebook(
                size=model.codes,
                from_data=model.codebook_start == "data",
                revive_after=model.revive_after,
                groups=summary.groups,
                groups_per_set=model.restriction.subjects,
                epoch_steps=epoch_steps if model.restriction.enabled else 0,
                coverage=model.restriction.coverage,
            ),
            Weights(**asdict(model.loss)),
        )
    assert summary.layout, "the config's checks pair these models with clips"
    if isinstance(model, schema.McaeConfig):
        capsules = (model.snippet_capsules, model.segment_capsules)
        network = MCAE(train.frames, model.snippet_length, *capsules, model.pose_limit, dtype)
        weights = asdict(model.loss)
        if isinstance(model.loss.track_contrast, float) and not model.loss.track_contrast:  # it is costly
            del weights["track_contrast"]
        return TwoViews(network, summary.layout[:3], weights)
    encoder = LstmEncoder if isinstance(model, schema.LstmConfig) else ConvEncoder
    return TwoViews(encoder(model.features, dtype), summary.layout[:3], {"contrast": 1.0})
