"""The recordings that a run began with, and knowing them again by their content."""

import hashlib
import logging
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import msgspec
import numpy as np

from mocode_jax.data.splits import Split
from mocode_jax.errors import MocodeError
from mocode_jax.io.table import Table, listed

log = logging.getLogger(__name__)

_FIX = "Point data.source at the recordings as they were, or train again with another --workdir."


class Member(msgspec.Struct, frozen=True):
    name: str
    digest: str
    """Of its times, and the values of the channels that are used."""
    subject: str = ""


class Recognized(NamedTuple):
    tables: list[Table]
    """In the run's order, under their present names."""
    members: list[Member]
    """What each was."""
    splits: tuple[Split, ...]
    """Likewise under the present names."""


def member_of(table: Table, channels: Sequence[str], used: Sequence[int]) -> Member:
    digest = hashlib.sha256()
    for column in table.used_columns(channels, used):
        values = table.values[:, column].astype(np.float32)
        digest.update(np.where(np.isfinite(values), values + 0, np.float32(np.inf)).data)  # one NaN, and one zero
    times = table.clock(1.0)
    digest.update((1e4 * (times - times[0]) + 0.123).round().astype(np.int64).data)  # a tie would round by chance
    return Member(table.name, digest.hexdigest()[:24], table.attributes.get("subject", ""))


def identity(members: Sequence[Member], splits: Sequence[Split]) -> str:
    """Stands for what was trained on."""
    held = _held_out(splits)
    tails = [(split.names, split.tail) for split in splits if split.tail]
    return hashlib.sha256(msgspec.json.encode([[m for m in members if m.name not in held], tails])).hexdigest()


def recognize(
    tables: Sequence[Table],
    members: Sequence[Member],
    splits: Sequence[Split],
    channels: Sequence[str],
    used: Sequence[int],
    *,
    resuming: bool,
) -> Recognized:
    """A file may be renamed or added, and a held-out one also edited or removed. Training resumes only on the same."""
    now, by_digest, held = dict[str, Member](), defaultdict(list), _held_out(splits)
    for table in tables:
        try:
            now[table.name] = member_of(table, channels, used)
        except MocodeError:  # it has other channels
            continue
        by_digest[now[table.name].digest].append(table.name)
    found = {m.name: m.name for m in members if m.name in by_digest[m.digest]}
    taken = set(found)
    for m in (m for m in members if m.name not in found):
        if name := next((name for name in by_digest[m.digest] if name not in taken), None):
            found[m.name] = name
            taken.add(name)
    found |= {name: name for name in held - found.keys() - taken if name in now}

    trained, taken = [m for m in members if m.name not in held], set(found.values())
    new = [table.name for table in tables if table.name not in taken]
    if lost := [m.name for m in trained if m.name not in found]:
        raise MocodeError(f"This run has different training recordings: {listed(lost)} changed or went. {_FIX}")
    if resuming:
        changes = [f"{name} is new" for name in new]
        changes += [f"{m.name} is now called {found[m.name]}" for m in trained if found[m.name] != m.name]
        changes += [f"{m.name} has another subject" for m in trained if now[found[m.name]].subject != m.subject]
        if changes:
            raise MocodeError(f"This run has different training recordings: {listed(changes, 3)}. {_FIX}")
    if new:
        log.warning("%s: not among the recordings that this run began with, so left out", listed(new, 3))
    if gone := [m.name for m in members if m.name not in found]:
        log.warning("%s: held out, but no longer there, so not scored", listed(gone, 3))

    by_name, present = {table.name: table for table in tables}, [m for m in members if m.name in found]
    known = [_with_subject(by_name[found[m.name]], m) for m in present]
    renamed = (msgspec.structs.replace(s, names=tuple(found[x] for x in s.names if x in found)) for s in splits)
    return Recognized(known, present, tuple(renamed))


def _held_out(splits: Sequence[Split]) -> set[str]:
    return {name for split in splits if not split.tail for name in split.names}


def _with_subject(table: Table, member: Member) -> Table:
    """A file that was renamed may have lost its line in `data.table`."""
    renamed = member.subject and table.name != member.name
    return replace(table, attributes={"subject": member.subject, **table.attributes}) if renamed else table
