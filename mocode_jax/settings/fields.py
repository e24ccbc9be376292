"""A setting's field declares its type, its limits and how it behaves."""

import re
from collections.abc import Callable, Mapping
from enum import Flag, auto
from functools import cache
from types import NoneType, UnionType
from typing import Annotated, Any, NamedTuple, Union, get_args, get_origin

import msgspec
from msgspec import Meta

_SECONDS = re.compile(r"(\d+\.?\d*|\.\d+) ?s", re.IGNORECASE)


class Section(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """A table of a config. A `ValueError` from `__post_init__` is shown to the user."""


class Role(Flag):
    """How a setting behaves, as in `Annotated[float, Role.TRACED]`."""

    PATH = auto()
    """Made absolute, and may differ between hosts."""
    LABELS = auto()
    """A file of labels. `report` uses the one that `probe` was given."""
    DURATION = auto()
    """A number of frames, which may be given in seconds."""
    TRACED = auto()
    """An argument of the compiled step, so trials that differ in it share one program."""
    STATIC_ZERO = auto()
    """With `TRACED`: zero is a Python number, so that it can take a term out of the program."""
    TRAINING = auto()
    """A model's setting that inference does not read, so fine-tuning may change it. `TRACED` implies it."""
    PREPROCESSING = auto()
    """Shapes the preprocessing, which fine-tuning inherits."""
    RESUME = auto()
    """May change when a run resumes."""
    PROBE = auto()
    """May be given to `probe` and `report`."""


class DataSize(NamedTuple):
    """How much training data there is, and how many devices share a batch."""

    rate: float
    frames: int
    clips: int
    """0 for long recordings."""
    devices: int = 1


class Auto(NamedTuple):
    """Lets a setting be `auto`, as in `Annotated[int, Auto(lambda size: size.frames // 100)]`."""

    rule: Callable[[DataSize], int]


Count = Annotated[int, Meta(ge=1, le=1_000_000_000)]
Frames = Annotated[int, Meta(ge=1, le=8192), Role.DURATION]
Positive = Annotated[float, Meta(gt=0, le=1e30)]
Share = Annotated[float, Meta(ge=0, le=1)]
Weight = Annotated[float, Meta(ge=0, le=1e30), Role.TRACED]
DataPath = Annotated[str, Role.PATH | Role.RESUME | Role.PROBE]
"""Data may move, since a run knows it by content."""


class Key(NamedTuple):
    """What one field declares."""

    type: Any
    default: Any
    role: Role
    auto: Auto | None
    optional: bool

    @property
    def is_list(self) -> bool:
        return (get_origin(self.type) or self.type) in (tuple, list)

    def needs_data(self, value: Any) -> bool:
        """Whether `value` is in seconds, or `auto`."""
        in_seconds = Role.DURATION in self.role and _SECONDS.fullmatch(str(value))
        return bool(in_seconds or (self.auto and str(value).lower() == "auto"))

    def resolve_auto(self, value: str, size: DataSize) -> int:
        if self.auto and value.lower() == "auto":
            return self.auto.rule(size)
        return max(2, round(float(value[:-1]) * size.rate))


@cache
def keys_of(section: type[Section], prefix: str = "") -> dict[str, Key]:
    """Each field by its dotted key, those of inner sections included."""
    keys: dict[str, Key] = {}
    for field in msgspec.structs.fields(section):
        options = get_args(field.type) if get_origin(field.type) in (Union, UnionType) else ()
        kind = options[0] if options[1:] == (NoneType,) else field.type
        kind, *notes = get_args(kind) if get_origin(kind) is Annotated else (kind,)
        if not get_origin(kind) and isinstance(kind, type) and issubclass(kind, Section):
            keys |= keys_of(kind, f"{prefix}{field.name}.")
        else:
            role = Role(sum({bit.value for note in notes if isinstance(note, Role) for bit in note}))
            rule = next((note for note in notes if isinstance(note, Auto)), None)
            keys[prefix + field.name] = Key(kind, field.default, role, rule, NoneType in options)
    return keys


def flatten(table: Mapping[str, Any] | Section, prefix: str = "") -> dict[str, Any]:
    """Nested settings as `{"train.steps": 10, ...}`."""
    flat = {}
    for key, value in (msgspec.to_builtins(table) if isinstance(table, Section) else table).items():
        flat.update(flatten(value, f"{prefix}{key}.") if isinstance(value, dict) else {prefix + key: value})
    return flat


def unflatten(settings: Mapping[str, Any]) -> dict[str, Any]:
    nested: dict[str, Any] = {}
    for key, value in settings.items():
        (*sections, last), table = key.split("."), nested
        for section in sections:
            table = table.setdefault(section, {})
        table[last] = value
    return nested
