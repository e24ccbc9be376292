"""The parameters of a user's function or dataclass as a table of the config."""

import dataclasses
import inspect
import sys
from collections.abc import Callable, Collection
from contextlib import suppress
from pathlib import Path
from types import GenericAlias, SimpleNamespace
from typing import Any, get_type_hints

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
    factories = (
        {x.name: x.default_factory for x in dataclasses.fields(function)} if dataclasses.is_dataclass(function) else {}
    )
    for name, parameter in inspect.signature(function).parameters.items():
        default = factory() if callable(factory := factories.get(name)) else parameter.default
        required, kind = default is parameter.empty, _type_of(parameter, function, default)
        if parameter.kind in (parameter.VAR_KEYWORD, parameter.VAR_POSITIONAL):
            continue
        if hasattr(base, name) and name not in shared:
            raise MocodeError(f"{function.__name__} has a parameter {name}, which is a name of ours. Rename it.")
        if kind in (Path, Path | None) or isinstance(default, Path):
            kind, default = DataPath, str(default or "")
            paths.add(name)
        if required:
            fields.append((name, kind))
        elif isinstance(default, list):
            fields.append((name, kind, msgspec.field(default_factory=default.copy)))
        elif default is None or isinstance(default, int | float | str | tuple | Section):
            fields.append((name, kind | None if default is None else kind, default))

    def call(self: Section) -> Any:
        given = {name: getattr(self, name) for name, *_ in fields}
        return function(**given | {name: Path(given[name]) if given[name] else None for name in paths})

    namespace = {"call": call, **attributes}
    return msgspec.defstruct(
        function.__name__, fields, bases=(base,), module=function.__module__, namespace=namespace, kw_only=True
    )


def _type_of(parameter: inspect.Parameter, function: Callable[..., Any], default: Any) -> Any:
    """Its annotation; or where that is absent, or says nothing of a list's items, the type of its default."""
    with suppress(NameError):  # of something that is imported only for type checkers
        annotated = SimpleNamespace(__annotations__={"kind": parameter.annotation})
        kind = get_type_hints(annotated, vars(sys.modules[function.__module__]), include_extras=True)["kind"]
        if kind not in (parameter.empty, tuple, list):
            return kind
    if isinstance(default, tuple | list):
        item = type(default[0]) if default else str
        return GenericAlias(list, item) if isinstance(default, list) else GenericAlias(tuple, (item, ...))
    return bool | int | float | str if default is None or default is parameter.empty else type(default)
