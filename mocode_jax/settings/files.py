"""Settings as users write them: presets, TOML files and `key=value` words."""

import difflib
import os
import tomllib
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from mocode_jax.errors import MocodeError
from mocode_jax.settings.fields import flatten

PRESETS = Path(__file__).parents[1] / "presets"
DEFAULT_MODEL = "motion_code"
NICKNAMES = {"lr": "learning_rate", "epochs": "steps", "optimiser": "optimizer"}

Overrides = Mapping[str, Any] | None


def presets() -> list[str]:
    return sorted(file.stem for file in PRESETS.glob("*.toml"))


def merge_settings(name: str | Path, overrides: Overrides = None) -> tuple[dict[str, Any], dict[str, Any]]:
    """A preset or a file as dotted keys, over its `base` and under `overrides`. Nothing is checked yet.

    Also returns, for each `model.*` and `data.*` key, the model or dataset that its file names, if it does.
    """
    settings, owners = dict[str, Any](), dict[str, Any]()
    for layer, is_preset in _layers(name, Path(), f"--config {name}", ()):
        settings |= layer
        names = {"model.name": DEFAULT_MODEL} | settings if is_preset else layer
        owners |= {key: names.get(f"{key.partition('.')[0]}.name") for key in layer if not key.endswith(".name")}
    overrides = dict(overrides or {})
    return settings | overrides, {key: x for key, x in owners.items() if isinstance(x, str) and key not in overrides}


def _layers(
    name: str | Path, folder: Path, given_as: str, children: tuple[Path, ...]
) -> list[tuple[dict[str, Any], bool]]:
    file = PRESETS / f"{name}.toml" if name in presets() else folder / os.path.expanduser(name)  # noqa: PTH111
    if not file.is_file():
        raise MocodeError(
            f"{given_as} is neither a file nor a preset.{suggestion(str(name), presets())} "
            f"The presets are {', '.join(presets())}."
        )
    if file.resolve() in children:
        raise MocodeError(f"{given_as} leads back to itself. Give a preset, or another file.")
    try:
        own = flatten(tomllib.loads(file.read_text(encoding="utf-8-sig")))
    except ValueError as error:
        raise MocodeError(f"{name} is not TOML in UTF-8: {error}") from None
    if (base := own.pop("base", None)) is None:
        return [(own, name in presets())]
    return [
        *_layers(str(base), file.parent, f"{name}: base={base}", (*children, file.resolve())),
        (own, name in presets()),
    ]


def parse_overrides(arguments: Iterable[str]) -> dict[str, str]:
    """`["a.b=1"]` to `{"a.b": "1"}`. Values stay text until their fields give them a type."""
    overrides = {}
    for argument in arguments:
        key, equals, value = argument.partition("=")
        if not key or not equals:
            raise MocodeError(f"{argument!r} is not a setting. Write key=value, with no spaces around the =.")
        overrides[key] = value
    return overrides


def split_list(text: str) -> list[str]:
    """The items of `a,b` or `[a, "b"]`."""
    return [
        item for part in text.strip().removeprefix("[").removesuffix("]").split(",") if (item := part.strip(" '\""))
    ]


def suggestion(word: str, known: Iterable[str]) -> str:
    """The nearest known word, also when only the section is missing or wrong."""
    ending = word.lower().split(".")[-1]
    same_ending = [key for key in known if key.split(".")[-1] == NICKNAMES.get(ending, ending)]
    nearest = same_ending or difflib.get_close_matches(word.lower(), list(known), n=1, cutoff=0.4)
    return f" Did you mean {nearest[0]}?" if nearest else ""
