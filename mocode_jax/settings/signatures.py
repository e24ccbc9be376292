"""The parameters of a user's function or dataclass as a table of the config."""

import inspect
from collections.abc import Callable, Collection
from pathlib import Path
from typing import Any

import msgspec

from mocode_jax.errors import MocodeError
from mocode_jax.settings.fields import DataPath, Section


def section_from(
    function: Callable[..., Any], base: type[Section], shared: Collection[str] = (), **attributes: Any
) -> Any:
    """A subclass of `base` with a field for each parameter, and a method `call` that passes them to `function`.

    A parameter whose default is no number, text or list, such as an activation function, is left at that default.
    Of the fields of `base`, only those in `shared` may be parameters too.
    """
    fields, paths = list[Any](), set[str]()
    for name, parameter in inspect.signature(function, eval_str=True).parameters.items():
        kind, default = parameter.annotation, parameter.default
        if parameter.kind in (parameter.VAR_KEYWORD, parameter.VAR_POSITIONAL):
            continue
        if hasattr(base, name) and name not in shared:
            raise MocodeError(f"{function.__name__} has a parameter {name}, which is a name of ours. Rename it.")
        if kind is parameter.empty:
            kind = str if default is parameter.empty or default is None else type(default)
        if kind in (Path, Path | None) or isinstance(default, Path):
            kind, default = DataPath, default if default is parameter.empty else str(default or "")
            paths.add(name)
        if default is parameter.empty:
            fields.append((name, kind))
        elif default is None or isinstance(default, int | float | str | tuple | Section):
            fields.append((name, kind | None if default is None else kind, default))

    def call(self: Section) -> Any:
        given = {name: getattr(self, name) for name, *_ in fields}
        return function(**given | {name: Path(given[name]) if given[name] else None for name in paths})

    namespace = {"call": call, **attributes}
    return msgspec.defstruct(function.__name__, fields, bases=(base,), namespace=namespace, kw_only=True)
