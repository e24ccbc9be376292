"""From settings with several values to the trials of a sweep."""

import itertools
import math
import random
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from mocode_jax.config import DEFAULT_NAMES, keys_for, resolve, without_replaced
from mocode_jax.errors import MocodeError
from mocode_jax.settings.fields import flatten
from mocode_jax.settings.files import Overrides, merge_settings, split_list

MAX_TRIALS = 10_000
_RANGE = re.compile(r"(uniform|loguniform|integer)\((.*),(.*)\)", re.IGNORECASE)


def trial_settings(name: str | Path, overrides: Overrides) -> tuple[list[dict[str, Any]], str]:
    """Each trial's checked settings, and the metric that they are to be ranked by, if one is given."""
    settings, owners = merge_settings(name, overrides)
    trials = expand(settings)
    by_case = {key for case in settings.get("sweep.cases", ()) for key in flatten(case)}
    trials = [without_replaced(own, {key: owners[key] for key in owners.keys() - by_case}) for own in trials]
    for own in trials:
        resolve(own, str(name))
    return trials, str(settings.get("sweep.metric", ""))


def expand(settings: Mapping[str, Any]) -> list[dict[str, Any]]:
    """Each trial's settings: every case, times every random sample, times every combination of the lists.

    A sample depends only on its number and its key, so asking for more keeps the earlier ones.
    """
    settings = {key: value for key, value in settings.items() if key != "sweep.metric"}
    cases, samples = settings.pop("sweep.cases", [{}]), settings.pop("sweep.samples", 0)
    if not isinstance(cases, list) or not cases or not all(isinstance(case, dict) for case in cases):
        raise MocodeError("sweep.cases must be tables of settings, each under a line [[sweep.cases]].")
    if not str(samples).isdecimal():
        raise MocodeError(f"sweep.samples={samples} is not possible. Give a whole number.")
    trials: list[dict[str, Any]] = []
    for case in cases:
        own = {**settings, **flatten(case)}
        ranges = {key: found for key, value in own.items() if (found := _RANGE.fullmatch(str(value).strip()))}
        names = (_values(key, own.get(key, default), False) for key, default in DEFAULT_NAMES.items())
        kinds = (keys_for(dict(zip(DEFAULT_NAMES, pair, strict=True))) for pair in itertools.product(*names))
        sequences = {key for keys in kinds for key, field in keys.items() if field.is_list}
        lists = {key: _values(key, value, key in sequences) for key, value in own.items() if key not in ranges}
        if bool(ranges) != bool(int(samples)):
            raise MocodeError(
                "A random search needs both sweep.samples=N and a range, such as 'key=loguniform(1e-4,1e-2)'."
            )
        if len(trials) + max(1, int(samples)) * math.prod(map(len, lists.values())) > MAX_TRIALS:
            raise MocodeError(f"The sweep has more than {MAX_TRIALS:,} trials. Use fewer values, or a random search.")
        for sample in range(max(1, int(samples))):
            drawn = {key: _draw(key, found, sample) for key, found in ranges.items()}
            trials += [dict(zip(lists, values, strict=True)) | drawn for values in itertools.product(*lists.values())]
    return trials


def _values(key: str, value: Any, is_list: bool) -> list[Any]:
    """A setting that is itself a list, such as `data.test_subjects`, is swept only by a list of lists."""
    if is_list and isinstance(value, str):
        return re.findall(r"\[[^][]*\]", value) or [value]
    if is_list and not (isinstance(value, list | tuple) and any(isinstance(item, list | tuple) for item in value)):
        return [value]
    if isinstance(value, str) and value.strip().startswith("["):
        if not value.strip().endswith("]"):
            raise MocodeError(f"{key}={value} lacks its closing bracket. Write it without spaces, or quote it.")
        value = split_list(value)
    value = value.tolist() if hasattr(value, "tolist") else value
    values = list(value) if isinstance(value, list | tuple | range) else [value]
    if not values:
        raise MocodeError(f"{key} has an empty list of values. Give at least one.")
    return values


def _draw(key: str, found: re.Match[str], sample: int) -> float:
    kind, share = found[1].lower(), random.Random(f"{key} {sample}").random()
    try:
        low, high = float(found[2]), float(found[3])
        if not -math.inf < low < high < math.inf:
            raise ValueError
        if kind == "integer":
            return int(low + share * (high - low + 1))
        value = (
            low + share * (high - low)
            if kind == "uniform"
            else low * math.exp(share * (math.log(high) - math.log(low)))
        )
    except ValueError:
        raise MocodeError(f"{key}={found[0]} needs two numbers, the lower first; above 0 for loguniform.") from None
    return float(f"{value:.4g}")
