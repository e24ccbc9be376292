"""Filling the template. The page fetches nothing, and runs no script but its own."""

import base64
import hashlib
import io
from collections.abc import Mapping, Sequence
from importlib.resources import files
from typing import Any, NamedTuple

import jinja2
from PIL import Image
from plotly.offline import get_plotlyjs

from mocode_jax.ethograms.cohorts import FALSE_DISCOVERY_RATE, Comparison
from mocode_jax.ethograms.ethogram import against_labels
from mocode_jax.evaluation.results import Results, cell
from mocode_jax.reports.group_study import GroupStudy
from mocode_jax.reports.page.cards import cards
from mocode_jax.reports.page.packing import image_address
from mocode_jax.reports.page.script_data import RECORDINGS
from mocode_jax.reports.strips import Snippets
from mocode_jax.reports.study import NEAR_SECONDS, Study
from mocode_jax.segmentation.agreement import cluster_scores

CODES = 1024
"""At most so many are shown, so that a report stays small whatever the model."""
SCRIPTS = ("data", "drawing", "names", "player", "cards", "plots"), ("ethogram", "cohorts")
"""Those that run at once, and those that `plots.js` runs after Plotly."""


class Material(NamedTuple):
    notes: list[str]
    pictures: dict[str, bytes]
    of_model: list[str]
    """The names of the pictures that the model drew."""
    probes: dict[str, Results]
    study: Study | None
    groups: GroupStudy | None
    comparisons: Sequence[Comparison]
    snippets: list[Snippets]


def render(
    title: str, settings: Mapping[str, Any], made: Material, data: dict[str, Any] | None, names_file: str
) -> str:
    """`data` is for the scripts. A run on clips has none."""
    study, groups, scripts = made.study, made.groups if made.groups and made.groups.groups else None, []
    if data:
        early, late = ("\n".join(_source(f"{name}.js") for name in names) for names in SCRIPTS)
        scripts = [early, get_plotlyjs(), late]
    counts = against_labels(groups.ethograms, [*groups.names])[1] if groups else None
    shown, axis = cards(groups) if groups else ([], None)
    environment = jinja2.Environment(autoescape=True, trim_blocks=True, undefined=jinja2.StrictUndefined)
    return environment.from_string(_source("page.html")).render(
        made._asdict(),
        title=title,
        settings=settings,
        style=_source("page.css"),
        scripts=scripts,
        hashes=[base64.b64encode(hashlib.sha256(script.encode()).digest()).decode() for script in scripts],
        data=data,
        picture_address=lambda name: image_address(Image.open(io.BytesIO(made.pictures[name])).convert("RGB")),
        address=image_address,
        cell=cell,
        groups=groups and groups.groups,
        cards=shown,
        axis=axis,
        names_file=names_file,
        animals=len({x.subject or x.name for x in groups.ethograms}) if groups else 0,
        agreement=cluster_scores(counts) if counts is not None and counts.any() else None,
        level=FALSE_DISCOVERY_RATE,
        most_recordings=RECORDINGS,
        statistics=study.statistics if study else {},
        near=NEAR_SECONDS,
        channels=[study.channels[i] for i in study.shown] if study else [],
        snippets=made.snippets[:CODES],
        more_codes=max(0, len(made.snippets) - CODES),
    )


def _source(name: str) -> str:
    return (files(__package__) / name).read_text(encoding="utf-8")
