"""From the `[model]` section of a config to a `Method`. The trainer and the probes never see its name."""

import logging
import math

import jax.numpy as jnp
from msgspec.structs import asdict

from mocode_jax.configs import schema
from mocode_jax.data.summary import Summary
from mocode_jax.models.autoencoder import Decoder, Encoder
from mocode_jax.models.baselines import ConvEncoder, LstmEncoder
from mocode_jax.models.codebook import Codebook
from mocode_jax.models.mcae import MCAE
from mocode_jax.models.method import Method
from mocode_jax.models.motion_code import MotionCode, Weights
from mocode_jax.models.two_views import TwoViews

log = logging.getLogger(__name__)


def build_method(config: schema.Config, summary: Summary) -> Method:
    model, train, dtype = config.model, config.train, jnp.dtype(config.train.dtype)
    if isinstance(model, schema.MotionCodeConfig):
        if train.frames < (field := model.encoder_layers * (model.encoder_window - 1) + 1):
            log.warning("train.frames=%d is less than the encoder's receptive field of %d frames", train.frames, field)
        outputs = len((summary.targets or summary.inputs).mean)
        epoch_steps = math.ceil(summary.frames / (train.batch * train.frames))
        return MotionCode(
            Encoder(model.width, model.encoder_layers, model.heads, model.encoder_window, dtype),
            Decoder(outputs, model.decoder_layers, model.heads, model.decoder_window, dtype),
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
        return TwoViews(network, summary.layout[:3], asdict(model.loss))
    encoder = LstmEncoder if isinstance(model, schema.LstmConfig) else ConvEncoder
    return TwoViews(encoder(model.features, dtype), summary.layout[:3], {"contrast": 1.0})
