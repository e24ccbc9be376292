"""The settings that a compiled step takes as arguments. Runs that differ only in these share one program."""

from collections.abc import Mapping
from typing import Any

from msgspec.structs import replace

from mocode_jax.configs.loading import flatten
from mocode_jax.configs.schema import Config

NUMBER_KEYS = (
    "seed",
    "train.learning_rate",
    "train.clip",
    "model.loss.",
    "model.restriction.coverage",
    "model.disturbance.",
    "model.noise",
    "model.warp.shear",
    "model.warp.crop",
    "model.warp.reverse",
)
Numbers = Mapping[str, Any]


def numbers_of(config: Config) -> dict[str, float]:
    """A track contrast of zero is none of them: it takes a costly term out of the program."""
    numbers = {key: value for key, value in flatten(config).items() if key.startswith(NUMBER_KEYS)}
    return {key: value for key, value in numbers.items() if value or key != "model.loss.track_contrast"}


def shape_of(config: Config) -> tuple[tuple[str, Any], ...]:
    """All the other settings."""
    numbers = numbers_of(config)
    return tuple((key, value) for key, value in flatten(config).items() if key not in numbers)


def with_numbers(config: Config, numbers: Numbers) -> Config:
    """`config` holding `numbers`, which may be arrays that JAX is tracing."""

    def put(section: Any, path: list[str], value: Any) -> Any:
        return replace(section, **{path[0]: put(getattr(section, path[0]), path[1:], value) if path[1:] else value})

    for key, value in numbers.items():
        config = put(config, key.split("."), value)
    return config
