"""What the page's scripts are given, as JSON."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any
from urllib.parse import quote

import numpy as np
import pandas as pd

from mocode_jax.data.preprocessing.preprocessor import Preprocessing
from mocode_jax.data.splits import natural_order
from mocode_jax.ethograms.cohorts import FALSE_DISCOVERY_RATE, UNITS, Comparison
from mocode_jax.ethograms.ethogram import Ethogram
from mocode_jax.io.videos import Video
from mocode_jax.reports.group_study import GroupStudy
from mocode_jax.reports.page.motion import Motion
from mocode_jax.reports.page.packing import packed_integers
from mocode_jax.reports.style import COHORT_COLOURS, class_colours
from mocode_jax.segmentation.bouts import Bouts

RECORDINGS, TRANSITIONS = 500, 20
"""The most rows of the ethogram; and how many transitions are drawn for cohorts, by their q."""


def script_data(
    study: GroupStudy,
    preprocessing: Preprocessing,
    predictions: Mapping[str, np.ndarray],
    comparisons: Sequence[Comparison],
    videos: Sequence[Video | None],
    folder: Path | None,
) -> dict[str, Any]:
    """`predictions` have text for each row. Videos are linked from the page's `folder`."""
    motion, groups = Motion(study, preprocessing, RECORDINGS), study.groups
    texts = [
        {"labels": table.labels, "predictions": predictions.get(table.name)} for table in study.tables[:RECORDINGS]
    ]
    used = set().union(*(pd.unique(x) for own in texts for x in own.values() if x is not None))
    labels, recordings = pd.Index(sorted(used - {""}, key=natural_order), dtype=object), []
    for i, (table, ethogram, video) in enumerate(zip(study.tables, study.ethograms, videos, strict=True)):
        recordings.append({"name": ethogram.name, "subject": ethogram.subject, "seconds": ethogram.seconds})
        if i < RECORDINGS:
            times = table.clock(preprocessing.row_rate)
            layers = {"groups": ethogram.bouts} if groups else {}
            layers |= {
                k: Bouts.of(labels.get_indexer(x), times, preprocessing.gap)
                for k, x in texts[i].items()
                if x is not None
            }
            recordings[-1] |= {
                "rows": ethogram.rows,
                "layers": {name: _layer(bouts, ethogram) for name, bouts in layers.items() if len(bouts.group)},
                "motion": motion.whole(i),
                "video": video
                and folder
                and {"address": quote(os.path.relpath(video.path, folder)), "speed": ethogram.video_speed(video)},
            }
    data = {
        "view": motion.view.description(),
        "playable": motion.share,
        "recordings": recordings,
        "labels": {"names": labels.tolist(), "colours": _colours(len(labels))},
        "comparisons": [_comparison(comparison) for comparison in comparisons],
    }
    if groups:
        data["groups"] = {
            "identity": groups.identity,
            "names": groups.given,
            "others": [name for name in groups.listed if not groups.owns(name)],
            "colours": _colours(max(study.names) + 1),
            "examples": {g: [motion.example(g, x, videos) for x in own] for g, own in study.examples.items()},
        }
    return data


def _layer(bouts: Bouts, ethogram: Ethogram) -> dict[str, str]:
    starts, stops = (packed_integers(1000 * (x - ethogram.origin)) for x in (bouts.start, bouts.stop))
    return {"starts": starts, "stops": stops, "values": packed_integers(bouts.group)}


def _colours(count: int) -> list[str]:
    return [f"#{bytes(colour).hex()}" for colour in class_colours(count)[:-1]]


def _comparison(comparison: Comparison) -> dict[str, Any]:
    measures, keys = {}, ["group", "to_group"]
    for measure, unit in UNITS.items():
        tests, animals = (
            x[x.measure == measure].fillna({"to_group": -1}) for x in (comparison.tests, comparison.animals)
        )
        least = tests.groupby(keys)[["q", "p"]].min()
        least = least.sort_values(["q", "p"]).head(TRANSITIONS) if measure == "transition" else least
        dots = dict(iter(animals.groupby(keys)[["cohort", "animal", "value"]]))
        columns = [
            {"groups": [int(x) for x in key if x >= 0], "q": q, "dots": dots[key].round(5).to_numpy().tolist()}
            for key, q in least.q.items()
        ]
        measures[measure] = {"unit": unit, "columns": columns}
    cohorts = dict(zip(comparison.cohorts, COHORT_COLOURS, strict=False))
    return {"cohorts": [*cohorts.items()], "measures": measures, "level": FALSE_DISCOVERY_RATE}
