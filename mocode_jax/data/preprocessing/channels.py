"""The channels that a folder's recordings have in common, and a sample of their rows."""

import logging
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from mocode_jax.data.preprocessing.options import Options
from mocode_jax.data.preprocessing.parts import Rows
from mocode_jax.errors import MocodeError
from mocode_jax.io.table import Table, channel_key, listed, matches

log = logging.getLogger(__name__)

SAMPLE_ROWS, SAMPLE_TABLES = 20_000, 200


class Channels(NamedTuple):
    names: tuple[str, ...]
    wanted: list[int]
    """Where columns have no names, a row keeps all of them, whichever `data.channels` chooses."""
    columns: list[list[int]]
    """Of each channel in each table."""
    samples: list[Rows]
    """Evenly spaced rows of evenly spaced tables; NaN in channels that are not wanted."""


def common_channels(tables: Sequence[Table], config: Options) -> Channels:
    """The channels that are asked for, or else those of most tables."""
    sets = [frozenset(map(channel_key, table.names)) for table in tables]
    counts = Counter(sets)
    usual = max(counts, key=lambda keys: (counts[keys], len(keys)))
    first = tables[sets.index(usual)]
    patterns = config.channels.split(",") if config.channels else ["*"]
    chosen = tuple(dict.fromkeys(name for pattern in patterns for name in _matching(pattern.strip(), first.names)))
    names = chosen if first.channels else first.names
    wanted = [names.index(name) for name in chosen]
    try:
        columns = [table.columns(names, wanted) for table in tables]
    except MocodeError as error:
        raise MocodeError(f"{error} All recordings need the same channels; data.channels chooses fewer.") from None
    ignored = {name for table in tables for name in table.channels or () if channel_key(name) not in usual}
    if ignored and not config.channels:
        log.warning("In only some recordings, so left out: %s", listed(sorted(ignored)))
    sampled = list(zip(tables, columns, strict=True))[:: 1 + len(tables) // SAMPLE_TABLES]
    samples = (table.values[:: 1 + len(table) * len(sampled) // SAMPLE_ROWS, own] for table, own in sampled)
    is_wanted = np.isin(range(len(names)), wanted)
    return Channels(
        names, wanted, columns, [np.where(np.isfinite(x) & is_wanted, x.astype(float), np.nan) for x in samples]
    )


def _matching(wanted: str, channels: Sequence[str]) -> list[str]:
    if not (found := [name for name in channels if matches(wanted, name)]):
        raise MocodeError(f"data.channels names {wanted!r}, and the channels are {listed(channels, 12)}.")
    return found
