"""Linen modules, as `mocode_jax.nn`."""

from mocode_jax.nn.autoencoder import Decoder, Encoder
from mocode_jax.nn.capsules import MCAE, Capsules
from mocode_jax.nn.codebook import Codebook
from mocode_jax.nn.convolutions import TCN, SkillNetwork
from mocode_jax.nn.layers import Dense
from mocode_jax.nn.residual_codebooks import ResidualCodebooks
from mocode_jax.nn.transformer import Transformer, TransformerLayer, TransformerOutput
from mocode_jax.nn.vit import ViT

__all__ = [
    "MCAE",
    "TCN",
    "Capsules",
    "Codebook",
    "Decoder",
    "Dense",
    "Encoder",
    "ResidualCodebooks",
    "SkillNetwork",
    "Transformer",
    "TransformerLayer",
    "TransformerOutput",
    "ViT",
]
