"""Starting from another run, `train.init`. Its weights bring along the sizes and preprocessing that they depend on."""

import logging
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import jax
from msgspec import NODEFAULT, json
from msgspec.structs import replace

from mocode_jax.config import Config, keys_for, needing_data, resolve
from mocode_jax.data.dataset import Preparation
from mocode_jax.data.stats import DatasetStats
from mocode_jax.errors import MocodeError
from mocode_jax.models.base import Variables
from mocode_jax.settings.fields import Role
from mocode_jax.training.checkpoints import newest_variables
from mocode_jax.training.workdir import Workdir

log = logging.getLogger(__name__)


def with_inherited(settings: Mapping[str, Any], origin: str, workdir: Workdir | None = None) -> dict[str, Any]:
    """The model's settings in seconds or `auto` become the other run's. One that contradicts that run is refused."""
    config = resolve(settings, origin)
    if not config.train.init:
        return dict(settings)
    if config.data.pretraining(config.train):
        raise MocodeError(f"{origin}: train.init does not go with data that passes through a network of its own.")
    source = workdir if workdir and workdir.trained_on() else Workdir(config.train.init)  # the other may be gone
    stored = source.settings()
    if not source.trained_on():
        raise MocodeError(f"train.init={source.path} has no weights. Of a cross-validated run, give one of folds/.")
    settings = {**settings, **{k: stored[k] for k in needing_data(settings) if k.startswith("model.") and k in stored}}
    keys, own = keys_for(settings), resolve(settings, origin).select(without=Role.TRACED | Role.TRAINING)
    asked = [key for key in own if Role.PREPROCESSING in keys[key].role and own[key] != keys[key].default]
    for key in ("model.name", *(key for key in own if key.startswith("model.")), *asked):
        theirs = stored.get(key, None if keys[key].default is NODEFAULT else keys[key].default)
        if json.encode(own[key]) != json.encode(theirs):
            raise MocodeError(
                f"train.init={config.train.init} has {key}={theirs}, and this run {key}={own[key]}. "
                "Give the same. A setting of your own model that only training reads can be marked Role.TRAINING."
            )
    return settings


def inherited_preparation(parent: DatasetStats, config: Config) -> Preparation:
    if parent.targets:
        raise MocodeError(f"train.init={config.train.init} learned from another network's features. Give another run.")
    if parent.layout:
        return Preparation(clips=parent.preparation.clips)
    own = parent.preprocessing
    return Preparation(replace(own, row_rate=config.data.hints().rate or own.row_rate))


def warm_start(config: Config) -> Callable[[Variables], Variables] | None:
    return partial(_variables_of, Workdir(config.train.init)) if config.train.init else None


def _variables_of(parent: Workdir, fresh: Variables) -> Variables:
    """Statistics stay fresh if their shapes follow the data, as a codebook's do with the number of subjects."""
    step, (params, statistics), _ = newest_variables(parent)
    log.info("Starting from step %d of %s", step, parent.path)
    if shapes(params) != shapes(fresh.params):
        raise MocodeError(f"The weights of train.init={parent.path} have other shapes. Give that run's train.frames.")
    return Variables(params, statistics if shapes(statistics) == shapes(fresh.statistics) else fresh.statistics)


def shapes(tree: Any) -> dict[str, tuple[int, ...]]:
    return {jax.tree_util.keystr(path): leaf.shape for path, leaf in jax.tree.leaves_with_path(tree)}
