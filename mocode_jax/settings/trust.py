"""Consent to import the code that a work directory names. It is kept with the user, where no download can bring it."""

import hashlib
import importlib.util
import os
import sys
from importlib.machinery import PathFinder
from pathlib import Path

from mocode_jax.paths import Place, is_remote


def remember(workdir: Place, name: str) -> None:
    """This directory, and those inside it, may import `name` from where it is found now."""
    (marker := _marker(_canonical(workdir), name)).parent.mkdir(parents=True, exist_ok=True)
    marker.write_text(f"{workdir}\n{name}\n{module_location(name)}\n", errors="replace")


def is_trusted(workdir: Place, name: str) -> bool:
    parts = _canonical(workdir).split("/")
    return any(_marker("/".join(parts[:depth]), name).exists() for depth in range(len(parts), 0, -1))


def module_location(name: str) -> str:
    """The file that `module:Name` would be imported from, or "" if there is none. Nothing is imported."""
    top, *inner = name.partition(":")[0].split(".")
    if ":" not in name or not top.isidentifier() or top == "__main__":
        return ""
    spec = getattr(sys.modules[top], "__spec__", None) if top in sys.modules else importlib.util.find_spec(top)
    spec = spec or PathFinder.find_spec(top, [str(Path.cwd())])
    for part in inner:
        spec = PathFinder.find_spec(part, [*(spec.submodule_search_locations or ())]) if spec else None
    return os.path.realpath(spec.origin) if spec and spec.origin else ""


def _canonical(workdir: Place) -> str:
    return os.fspath(workdir) if is_remote(workdir) else os.path.realpath(workdir)


def _marker(workdir: str, name: str) -> Path:
    state = Path(os.environ.get("XDG_STATE_HOME") or Path.home() / ".local/state")
    digest = hashlib.sha256(repr((workdir, name, module_location(name))).encode()).hexdigest()
    return state / "mocode_jax" / "trusted" / digest[:32]
