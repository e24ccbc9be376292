"""The groups as a user sees them: chosen, named and merged."""

import logging
import tempfile
import zlib
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Literal

import jax
import numpy as np
from jaxtyping import Int

from mocode_jax.errors import MocodeError
from mocode_jax.inference.cache import read_cached, write_cached
from mocode_jax.inference.groups import chosen_groups
from mocode_jax.io.failures import StorageError
from mocode_jax.io.names import Name, names_csv, read_names
from mocode_jax.io.storage import write_whole
from mocode_jax.io.table import listed, word_key
from mocode_jax.paths import is_remote
from mocode_jax.segmentation.grouping import Series, Vectors
from mocode_jax.segmentation.selection import AnyGrouping, Stability

if TYPE_CHECKING:
    from mocode_jax.inference.codes import CodeModel

log = logging.getLogger(__name__)

Count = int | Literal["auto"]


@dataclass(frozen=True, eq=False)
class Groups:
    """Groups of one name are merged, and have the lowest of their numbers."""

    grouping: AnyGrouping
    count: int
    """Before merging."""
    seconds: float
    stability: Stability | None
    """Where their number was chosen."""
    listed: Sequence[Name]
    """All of `names.csv`, which may also name other groups."""

    @cached_property
    def identity(self) -> str:
        checksum = zlib.crc32(b"".join(np.asarray(x).tobytes() for x in jax.tree.leaves(self.grouping)))
        return f"{self.count} groups at {self.seconds:g} s #{checksum:08x}"

    def owns(self, name: Name) -> bool:
        return name.grouping.lower().endswith(self.identity[-8:])

    @cached_property
    def given(self) -> list[str]:
        """Each group's name before merging; empty if it has none."""
        names = {name.group: name.name for name in self.listed if self.owns(name)}
        return [names.get(group, "") for group in range(self.count)]

    @cached_property
    def merged(self) -> Int[np.ndarray, " count"]:
        keys = list(map(word_key, self.given))
        return np.array([keys.index(key) if key else group for group, key in enumerate(keys)])

    @cached_property
    def names(self) -> dict[int, str]:
        """Of the groups that remain. One without a name is called `group 3` or the like."""
        return {group: self.given[group] or f"group {group}" for group in np.unique(self.merged).tolist()}

    def __call__(self, series: Sequence[Series], vectors: Vectors) -> list[Int[np.ndarray, " time"]]:
        return [np.append(self.merged, -1)[path] for path in self.grouping(series, vectors)]

    def __str__(self) -> str:
        merged = f", merged by their names into {len(self.names)}" * (len(self.names) < self.count)
        return f"{self.count} groups at a time scale of {self.seconds:g} s{merged}. {self.stability or ''}".strip()


def named_groups(model: "CodeModel", count: Count, seconds: float | None) -> Groups:
    stability = None
    if count == "auto":
        count, seconds, stability = chosen_groups(model, seconds)
    seconds = model.config.probe.seconds if seconds is None else seconds
    groups = Groups(model.grouping(count, seconds), count, seconds, stability, _names(model))
    if beyond := [name.group for name in groups.listed if groups.owns(name) and name.group >= count]:
        raise MocodeError(f"{model.workdir.names} names group {beyond[0]}, and the last is {count - 1}. Mend it.")
    if taken := [
        name for name in groups.given if name and [*map(word_key, groups.names.values())].count(word_key(name)) > 1
    ]:
        raise MocodeError(
            f"{model.workdir.names}: {taken[0]!r} is what another group is called. To merge two, name both."
        )
    if groups.listed and not any(groups.given):
        others = listed(sorted({name.grouping for name in groups.listed}), 3)
        log.warning("%s is not used: it is for %s, and these are %s", model.workdir.names, others, groups.identity)
    return groups


def groups_in_use(model: "CodeModel", count: Count | None, seconds: float | None, *, as_last: bool = True) -> Groups:
    """For a command. With `as_last`, what it does not say is as in the command before, so they show the same groups."""
    file = model.workdir.groups / f"step{model.step}_last.npz"
    if as_last and seconds is None and (last := read_cached(model, file)) and count in (None, last["count"].item()):
        count, seconds = "auto" if last["auto"] else last["count"].item(), last["seconds"].item()
    groups = named_groups(model, "auto" if count is None else count, seconds)
    log.info("%s", groups)
    write_cached(model, file, count=groups.count, seconds=groups.seconds, auto=groups.stability is not None)
    if not groups.listed:
        with suppress(StorageError):  # someone else's model may be read-only
            write_whole(model.workdir.names, names_csv([Name(i, "", groups.identity) for i in range(groups.count)]))
    return groups


def _names(model: "CodeModel") -> list[Name]:
    file = model.workdir.names
    if not file.exists():
        return []
    if not is_remote(file):
        return read_names(Path(file))
    with tempfile.TemporaryDirectory() as scratch:
        (copy := Path(scratch, file.name)).write_bytes(file.read_bytes())
        return read_names(copy)
