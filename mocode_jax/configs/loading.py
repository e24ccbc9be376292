"""From a preset or a TOML file, and `key=value` overrides, to a checked `Config`."""

import difflib
import os
import re
import tomllib
from collections.abc import Iterable, Mapping
from importlib import resources
from pathlib import Path
from typing import Any

import msgspec
from msgspec import inspect

from mocode_jax.configs.extent import Extent, is_deferred
from mocode_jax.configs.schema import Config
from mocode_jax.errors import MocodeError

LABEL_KEYS = ("data.labels", "data.table")
PATH_KEYS = ("data.source", "data.cache", *LABEL_KEYS)
PROBE_KEYS = ("data.labelled", "data.force", "probe.")
"""Keys, or their beginnings, that two probes of one run may differ in."""
NICKNAMES = {"lr": "learning_rate", "epochs": "steps"}


def presets() -> list[str]:
    names = (entry.name for entry in resources.files(__package__).iterdir())
    return sorted(name.removesuffix(".toml") for name in names if name.endswith(".toml"))


def load_config(name: str | Path, overrides: Mapping[str, Any] | None = None) -> Config:
    """The preset or file called `name`, with `overrides` such as `{"train.steps": 10}` on top."""
    return resolve(read_settings(name, overrides), origin=str(name))


def read_settings(name: str | Path, overrides: Mapping[str, Any] | None = None) -> dict[str, Any]:
    """The same as dotted keys, unchecked."""
    if name in presets():
        file = resources.files(__package__) / f"{name}.toml"
    elif Path(name).is_file():
        file = Path(name)
    else:
        raise MocodeError(
            f"--config {name} is neither a file nor a preset.{_suggestion(str(name), presets())} "
            f"The presets are {', '.join(presets())}."
        )
    try:
        settings = flatten(tomllib.loads(file.read_text(encoding="utf-8-sig")))
    except ValueError as error:
        raise MocodeError(f"{name} is not TOML in UTF-8: {error}") from None
    return {**settings, **(overrides or {})}


def parse_overrides(arguments: Iterable[str]) -> dict[str, str]:
    """`["a.b=1"]` to `{"a.b": "1"}`. Values stay text until the schema gives them a type."""
    overrides = {}
    for argument in arguments:
        key, equals, value = argument.partition("=")
        if not key or not equals:
            raise MocodeError(f"{argument!r} is not a setting. Write key=value, with no spaces around the =.")
        overrides[key] = value
    return overrides


def resolve(settings: Mapping[str, Any], origin: str, extent: Extent | None = None) -> Config:
    """Check dotted settings against the schema, fill in defaults and make paths absolute.

    Settings that depend on the data are worked out from its `extent`, and keep their defaults without one.
    """
    if several := [
        key for key, value in settings.items() if isinstance(value, list) or re.fullmatch(r"\[.*\]", str(value))
    ]:
        raise MocodeError(f"{origin}: {several[0]} has several values. Give it one, or use `mocode sweep`.")
    known = _keys(inspect.type_info(Config), "", settings, origin)
    nested: dict[str, Any] = {}
    for key, value in settings.items():
        if key not in known:
            section = key.partition(".")[0]
            chosen = f" with {section}.name={known[f'{section}.name'].values[0]}" if f"{section}.name" in known else ""
            raise MocodeError(f"{origin}: unknown key {key}{chosen}.{_suggestion(key, known)}")
        if is_deferred(key, value):
            if not extent:
                continue
            value = extent.settle(key, value)
        elif isinstance(value, os.PathLike) or (key in PATH_KEYS and value and isinstance(value, str)):
            value = str(absolute_path(value))
        elif isinstance(known[key], inspect.LiteralType):
            value = _choice(key, str(value), known[key].values, origin)
        elif isinstance(value, str) and re.fullmatch(r"\d+(_\d+)+", value):
            value = value.replace("_", "")
        *sections, last = key.split(".")
        table = nested
        for section in sections:
            table = table.setdefault(section, {})
        table[last] = value
    for key, kind in known.items():
        if key.endswith(".name") and key.removesuffix(".name") in nested:
            nested[key.removesuffix(".name")]["name"] = kind.values[0]
    try:
        return msgspec.convert(nested, Config, strict=False)
    except msgspec.ValidationError as error:
        reason, key = re.fullmatch(r"(.*?)(?: - at `\$\.(.*)`)?", str(error), re.S).groups()  # type: ignore[union-attr]
        if key in settings:
            reason = f"{key}={settings[key]} is not possible. {reason.split(', got ')[0].replace('`', '')}"
        raise MocodeError(f"{origin}: {reason}.") from None


def absolute_path(path: str | os.PathLike[str]) -> Path:
    return Path(os.path.expanduser(path)).absolute()  # noqa: PTH111 (`Path.expanduser` raises on "~typo")


def flatten(table: Mapping[str, Any] | Config, prefix: str = "") -> dict[str, Any]:
    """Nested settings as `{"train.steps": 10, ...}`."""
    flat = {}
    for key, value in (msgspec.to_builtins(table) if isinstance(table, Config) else table).items():
        flat.update(flatten(value, f"{prefix}{key}.") if isinstance(value, dict) else {prefix + key: value})
    return flat


def _keys(section: Any, prefix: str, settings: Mapping[str, Any], origin: str) -> dict[str, Any]:
    """The type of each dotted key. A section's `name` decides which other keys it has."""
    keys: dict[str, Any] = {}
    options = getattr(section, "types", [section])
    if options[0].tag:
        by_name = {option.tag: option for option in options}
        default = options[0].tag if prefix == "model." else ""
        name = _choice(f"{prefix}name", str(settings.get(f"{prefix}name", default)), by_name, origin)
        section, keys[f"{prefix}name"] = by_name[name], inspect.LiteralType((name,))
    for field in section.fields:
        if isinstance(field.type, inspect.StructType | inspect.UnionType):
            keys.update(_keys(field.type, f"{prefix}{field.name}.", settings, origin))
        else:
            keys[prefix + field.name] = field.type
    return keys


def _choice(key: str, value: str, choices: Iterable[str], origin: str) -> str:
    if value.lower() not in choices:
        problem = f"{key}={value} is not possible" if value else f"{key} is not set"
        raise MocodeError(f"{origin}: {problem}. Choose from {', '.join(choices)}.")
    return value.lower()


def _suggestion(word: str, known: Iterable[str]) -> str:
    """The nearest known word, also when only the section is missing or wrong."""
    ending = word.lower().split(".")[-1]
    same_ending = [key for key in known if key.split(".")[-1] == NICKNAMES.get(ending, ending)]
    nearest = same_ending or difflib.get_close_matches(word.lower(), list(known), n=1, cutoff=0.4)
    return f" Did you mean {nearest[0]}?" if nearest else ""
