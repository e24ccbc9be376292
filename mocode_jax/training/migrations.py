"""Reading what earlier releases stored. Format 1 was written up to version 0.4.0, and format 2 by 0.5.0."""

import re
from collections.abc import Mapping
from typing import Any

import jax
from msgspec.structs import replace

from mocode_jax.data.preprocessing.clip import ClipPreprocessing
from mocode_jax.data.stats import DatasetStats

FORMAT = 3
RENAMED = {"mix": "out_proj", "expand": "mlp_in", "contract": "mlp_out"}
"""The modules of a Transformer layer, before format 3 and since."""


def upgraded_settings(settings: dict[str, Any], version: int) -> dict[str, Any]:
    """A run in format 1 was segmented at a time scale of 1 s, whatever it was probed at."""
    return settings | {"probe.seconds": 1.0} if version == 1 else settings


def upgraded_stats(stats: DatasetStats) -> DatasetStats:
    """Before format 3, the preprocessing of a benchmark's clips was implied by their layout."""
    if not stats.layout or stats.preparation.clips:
        return stats
    return replace(stats, preparation=replace(stats.preparation, clips=ClipPreprocessing.published(stats.layout)))


def renamed(tree: Any, names: Mapping[str, str]) -> Any:
    """With other names for modules, such as `mix` or `mix_3`, in parameters and in an optimiser's moments."""

    def rename(node: Any) -> Any:
        if not isinstance(node, dict):
            return node
        keys = (re.sub(r"^\D+?(?=(_\d+)?$)", lambda name: names.get(name[0], name[0]), key) for key in node)
        return dict(zip(keys, (renamed(child, names) for child in node.values()), strict=True))

    return jax.tree.map(rename, tree, is_leaf=lambda node: isinstance(node, dict))
