"""The settings that a compiled step takes as arguments. Runs that differ only in these share one program."""

from collections.abc import Mapping
from typing import Any

from msgspec.structs import replace

from mocode_jax.config import Config
from mocode_jax.settings.fields import Role

Hparams = Mapping[str, Any]


def hparams_of(config: Config) -> dict[str, float]:
    static = [key for key, value in config.select(Role.STATIC_ZERO).items() if not value]
    return {key: value for key, value in config.select(Role.TRACED).items() if key not in static}


def static_keys(config: Config) -> list[str]:
    """All the others."""
    hparams = hparams_of(config)
    return [key for key in config.select() if key not in hparams]


def with_hparams(config: Config, hparams: Hparams) -> Config:
    """`config` holding `hparams`, which may be arrays that JAX is tracing."""

    def put(section: Any, path: list[str], value: Any) -> Any:
        return replace(section, **{path[0]: put(getattr(section, path[0]), path[1:], value) if path[1:] else value})

    for key, value in hparams.items():
        config = put(config, key.split("."), value)
    return config
