"""From dotted settings to a checked `Config`. The names of its model and dataset decide which keys it has."""

import os
import re
from collections.abc import Mapping
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Annotated, Any, Literal, get_args, get_origin

import msgspec

from mocode_jax.datasets.base import DataConfig
from mocode_jax.datasets.custom import data_config
from mocode_jax.errors import MocodeError
from mocode_jax.models.base import ModelConfig, model_config
from mocode_jax.paths import absolute_path, is_remote
from mocode_jax.settings.fields import DataSize, Key, Role, Section, flatten, keys_of, unflatten
from mocode_jax.settings.files import DEFAULT_MODEL, Overrides, merge_settings, split_list, suggestion
from mocode_jax.settings.registry import DATASETS, MODELS
from mocode_jax.settings.sections import ProbeConfig, TrainConfig

Settings = Mapping[str, Any]
DEFAULT_NAMES = {MODELS.key: DEFAULT_MODEL, DATASETS.key: ""}


class Config(Section, frozen=True, kw_only=True):
    seed: Annotated[int, msgspec.Meta(ge=0, lt=2**31), Role.TRACED] = 0
    data: DataConfig
    model: ModelConfig
    train: TrainConfig = TrainConfig()
    probe: ProbeConfig = ProbeConfig()

    def select(self, role: Role | None = None, without: Role | None = None) -> dict[str, Any]:
        """The settings, by dotted key, that have any of `role` and none of `without`."""
        keys = keys_of(type(self))
        return {
            key: value
            for key, value in flatten(self).items()
            if (not role or keys[key].role & role) and not (without and keys[key].role & without)
        }


def load_config(name: str | Path, overrides: Overrides = None) -> Config:
    """The preset or file called `name`, with `overrides` such as `{"train.steps": 10}` on top."""
    return resolve(read_settings(name, overrides), origin=str(name))


def read_settings(name: str | Path, overrides: Overrides = None) -> dict[str, Any]:
    """The same as dotted keys, unchecked."""
    return without_replaced(*merge_settings(name, overrides))


def without_replaced(settings: Settings, owners: Settings) -> dict[str, Any]:
    """Where another model or dataset is named, it keeps those of the earlier one's keys that it has too.

    A user's model keeps none of a built-in one's: its `width` has nothing to do with ours.
    """
    names = {"model": str(settings.get(MODELS.key, DEFAULT_MODEL)), "data": str(settings.get(DATASETS.key))}
    stale = [key for key, owner in owners.items() if names[key.partition(".")[0]].lower() != owner.lower()]
    known = keys_for(settings) if stale else {}
    ours = [key for key in stale if key.startswith("model.") and ":" in names["model"] and ":" not in owners[key]]
    dropped = [key for key in stale if key not in known or key in ours]
    return {key: value for key, value in settings.items() if key not in dropped}


def resolve(settings: Settings, origin: str, size: DataSize | None = None) -> Config:
    """Check the settings, fill in defaults and make paths absolute.

    Those in seconds or `auto` are worked out from the data's `size`, and keep their defaults without one.
    """
    config, waiting = convert(settings, origin, size), [] if size else needing_data(settings)
    model, data = config.model, config.data
    try:
        if data.clips != model.clips:
            holds = "clips" if data.clips else "long recordings"
            raise ValueError(f"model.name={model.name} does not learn from {holds}, which data.name={data.name} holds")
        if config.train.frames < 2:
            raise ValueError("train.frames must be at least 2")
        if data.clips and "train.frames" in waiting:
            raise ValueError("clips are resampled to train.frames, so give it in frames and not in seconds")
        model.check(config.train)
    except ValueError as error:
        raise MocodeError(f"{origin}: {error}.") from None
    return config


def convert(settings: Settings, origin: str, size: DataSize | None = None) -> Config:
    """As `resolve`, but each table is only checked by itself."""
    try:
        kind, names = config_class(settings)
        keys, values = keys_of(kind), {}
        for key, value in {**settings, **names}.items():
            if key not in keys:
                name = f"{key.partition('.')[0]}.name"
                chosen = f" with {name}={names[name]}" if name in names else ""
                raise MocodeError(f"unknown key {key}{chosen}.{suggestion(key, keys)}")
            if not keys[key].needs_data(value):
                values[key] = _parsed(key, value, keys[key])
            elif size:
                values[key] = keys[key].resolve_auto(value, size)
        return msgspec.convert(unflatten(values), kind, strict=False)
    except MocodeError as error:
        raise MocodeError(f"{origin}: {error}") from None
    except msgspec.ValidationError as error:
        reason, key = re.fullmatch(r"(.*?)(?: - at `\$\.([\w.]*).*`)?", str(error), re.S).groups()  # type: ignore[union-attr]
        if key in settings:
            reason = f"{key}={settings[key]} is not possible. {reason.split(', got ')[0].replace('`', '')}"
        elif absent := re.fullmatch(r"Object missing required field `(.*)`", reason):
            reason = f"{key}.{absent[1]} is not set"
        raise MocodeError(f"{origin}: {reason}.") from None


def config_class(settings: Settings) -> tuple[type[Config], dict[str, str]]:
    """The `Config` with the tables of the model and the dataset that `settings` name, and those two names."""
    given = {key: str(_single(key, settings.get(key, default))) for key, default in DEFAULT_NAMES.items()}
    (model_name, model), (data_name, data) = MODELS.find(given[MODELS.key]), DATASETS.find(given[DATASETS.key])
    model = model_config(model)
    return _with_tables(data_config(data, model.clips), model), {MODELS.key: model_name, DATASETS.key: data_name}


def keys_for(settings: Settings) -> dict[str, Key]:
    return keys_of(config_class(settings)[0])


def needing_data(settings: Settings) -> list[str]:
    """The keys whose values are in seconds, or `auto`."""
    keys = keys_for(settings)
    return [key for key, value in settings.items() if keys[key].needs_data(value)]


@cache
def _with_tables(data: type[DataConfig], model: type[ModelConfig]) -> Any:
    fields = [
        ("data", data),
        ("model", model),
        ("train", TrainConfig, TrainConfig()),
        ("probe", ProbeConfig, ProbeConfig()),
    ]
    return msgspec.defstruct("Config", fields, bases=(Config,), kw_only=True)  # type: ignore[arg-type]


def _parsed(name: str, value: Any, key: Key) -> Any:
    """What is left to do, such as text to a number, msgspec does."""
    if key.optional and str(value).lower() in ("none", "null"):
        return None
    if isinstance(value, str) and {int, str} <= set(get_args(key.type)):  # it has no annotation
        with suppress(msgspec.DecodeError):
            return msgspec.json.decode(value, type=bool | int | float)
    if key.is_list:
        items = split_list(value) if isinstance(value, str) else value if hasattr(value, "__len__") else [value]
        return [str(item) if get_args(key.type)[:1] == (str,) else item for item in items]
    if isinstance(_single(name, value), os.PathLike) or (Role.PATH in key.role and value and isinstance(value, str)):
        return os.fspath(value if is_remote(value) else absolute_path(value))
    if get_origin(key.type) is Literal:
        choices = {str(choice).lower(): choice for choice in get_args(key.type)}
        if str(value).lower() not in choices:
            raise MocodeError(f"{name}={value} is not possible. Choose from {', '.join(sorted(choices))}.")
        return choices[str(value).lower()]
    if key.type is float and isinstance(value, str) and re.fullmatch(r"-?(\.\d+|\d+\.)", value):
        return float(value)
    is_number = key.type is not str and isinstance(value, str) and re.fullmatch(r"\d+(_\d+)+", value)
    return value.replace("_", "") if is_number else value


def _single(name: str, value: Any) -> Any:
    if isinstance(value, list) or re.fullmatch(r"\[.*\]", str(value)):
        raise MocodeError(f"{name} has several values. Give it one, or use `mocode sweep`.")
    return value
