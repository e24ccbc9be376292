"""From the `[model]` section of a config to a `Method`. The trainer and the probes never see its name."""

import math
from dataclasses import replace

import jax.numpy as jnp
from msgspec.structs import asdict

from mocode_jax.configs import schema
from mocode_jax.data.summary import Summary
from mocode_jax.models.augmentation import Warp
from mocode_jax.models.autoencoder import Decoder, Encoder
from mocode_jax.models.baselines import ConvEncoder, LstmEncoder
from mocode_jax.models.codebook import Codebook
from mocode_jax.models.convolutions import TCN, SkillNetwork
from mocode_jax.models.mcae import MCAE
from mocode_jax.models.method import Method
from mocode_jax.models.motion_code import MotionCode, Weights
from mocode_jax.models.multiscale import Multiscale
from mocode_jax.models.scales import ScaledEncoder, salience
from mocode_jax.models.supervised import Supervised
from mocode_jax.models.two_views import TwoViews
from mocode_jax.models.vae import VAE


def build_method(config: schema.Config, summary: Summary) -> Method:
    model, train, dtype = config.model, config.train, jnp.dtype(config.train.dtype)
    if isinstance(model, schema.TcnConfig):
        return Supervised(TCN(model.kernel), len(summary.classes), False, dtype)
    if isinstance(model, schema.SkillConfig):
        return Supervised(SkillNetwork(summary.channels), len(summary.classes), True, dtype)
    if isinstance(model, schema.TransformerSection):
        return _autoencoder(model, train, summary)
    assert summary.layout, "the config's checks pair these models with clips"
    if isinstance(model, schema.McaeConfig):
        capsules = (model.snippet_capsules, model.segment_capsules)
        network = MCAE(
            train.frames, model.snippet_length, *capsules, model.pose_limit, dtype, model.segment_encoder == "pooled"
        )
        weights = asdict(model.loss)
        if isinstance(model.loss.track_contrast, float) and not model.loss.track_contrast:  # it is costly
            del weights["track_contrast"]
        warp = Warp(model.warp.shear, model.warp.crop, model.warp.reverse) if model.warp.enabled else None
        layout, origin = summary.layout, 0.5 * network.pooled
        return TwoViews(network, layout[:3], weights, warp, model.canonical, layout.torso, model.noise, origin)
    encoder = LstmEncoder if isinstance(model, schema.LstmConfig) else ConvEncoder
    return TwoViews(encoder(model.features, dtype), summary.layout[:3], {"contrast": 1.0})


def _autoencoder(model: schema.TransformerSection, train: schema.TrainConfig, summary: Summary) -> Method:
    channels, outputs = len(summary.channels), len((summary.targets or summary.inputs).mean)
    sizes = model.width, model.encoder_layers, model.heads, model.encoder_window, jnp.dtype(train.dtype)
    decoder = Decoder(outputs, model.decoder_layers, model.heads, model.decoder_window, jnp.dtype(train.dtype))
    if isinstance(model, schema.VaeConfig):
        return VAE(Encoder(*sizes), decoder, asdict(model.loss))
    assert isinstance(model, schema.MotionCodeConfig | schema.MultiscaleConfig)
    codebook = Codebook(model.codes, model.codebook_start == "data", model.revive_after, summary.groups)
    if isinstance(model, schema.MultiscaleConfig):
        encoder = ScaledEncoder(*sizes, channels, model.scale, model.settling)
        decoder = decoder.clone(outputs=outputs + len(salience(channels)))
        return Multiscale(encoder, decoder, codebook, asdict(model.loss), **asdict(model.disturbance))
    restriction, epoch_steps = model.restriction, math.ceil(summary.frames / (train.batch * train.frames))
    codebook = replace(
        codebook,
        groups_per_set=restriction.subjects,
        epoch_steps=epoch_steps if restriction.enabled else 0,
        coverage=restriction.coverage,
    )
    return MotionCode(Encoder(*sizes), decoder, codebook, Weights(**asdict(model.loss)))
