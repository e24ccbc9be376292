"""Finding models and datasets by name: those that have registered themselves, or `module:Name`."""

import importlib
import pkgutil
import re
import sys
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any

from mocode_jax.errors import MocodeError
from mocode_jax.settings.files import suggestion

EXTERNAL = re.compile(r"([^\W\d]\w*(?:\.\w+)*):(\w+)")


class Registry:
    """The values of one `key`. The public modules of `package` are imported, and register what they define."""

    def __init__(self, key: str, package: str) -> None:
        self.key, self._package, self._entries = key, package, dict[str, Any]()

    def register[Entry](self, name: str) -> Callable[[Entry], Entry]:
        """A decorator. The name then works in this process's configs, in any letter case."""

        def add(entry: Entry) -> Entry:
            self._entries[name if ":" in name else name.lower()] = entry
            return entry

        return add

    def needs_import(self, name: str) -> bool:
        """Whether `name` is a `module:Name` that this process has not been asked for yet."""
        return ":" in name and name not in self._entries

    def is_registered(self, name: str) -> bool:
        _import_modules(self._package)
        return name in self._entries

    def find(self, name: str) -> tuple[str, Any]:
        """The name as it is stored, and what it stands for."""
        _import_modules(self._package)
        if self.needs_import(name):
            self._entries[name] = _imported(name, f"{self.key}={name}")
        elif ":" not in name and (name := name.lower()) not in self._entries:
            problem = f"{self.key}={name} is not possible" if name else f"{self.key} is not set"
            known = ", ".join(sorted(other for other in self._entries if ":" not in other))
            raise MocodeError(f"{problem}. Choose from {known}; or give your own as module:Name.")
        return name, self._entries[name]


MODELS = Registry("model.name", "mocode_jax.models")
DATASETS = Registry("data.name", "mocode_jax.datasets")
register_model, register_dataset = MODELS.register, DATASETS.register


@cache
def _import_modules(package: str) -> None:
    for module in pkgutil.iter_modules(importlib.import_module(package).__path__):
        if not module.name.startswith("_"):
            importlib.import_module(f"{package}.{module.name}")


def _imported(name: str, setting: str) -> Any:
    """The current directory is searched last, so that none of its files hides an installed package."""
    if not (parts := EXTERNAL.fullmatch(name)):
        raise MocodeError(f"{setting} is not possible. For Name in folder/file.py, write folder.file:Name.")
    if (here := str(Path.cwd())) not in sys.path:
        sys.path.append(here)
    try:
        module = importlib.import_module(parts[1])
    except ModuleNotFoundError as error:
        if not f"{parts[1]}.".startswith(f"{error.name}."):  # one of the module's own imports
            raise
        advice = "Leave out the .py" if parts[1].endswith(".py") else "Run the command where it is, or install it"
        raise MocodeError(f"{setting}: there is no module {parts[1]} in {here} or among packages. {advice}.") from None
    if not hasattr(module, parts[2]):
        place = getattr(module, "__file__", None) or parts[1]
        raise MocodeError(f"{setting}: {place} defines no {parts[2]}.{suggestion(parts[2], dir(module))}")
    return getattr(module, parts[2])
