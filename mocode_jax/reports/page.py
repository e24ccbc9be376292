"""The report as one HTML file, with no script and nothing to fetch."""

import base64
import io
import math
from collections.abc import Mapping, Sequence
from typing import Any

import jinja2
from PIL import Image

from mocode_jax.evaluation.results import Results
from mocode_jax.reports.strips import Snippets, strips
from mocode_jax.reports.study import NEAR_SECONDS, Study
from mocode_jax.reports.style import class_colours

STRIPS, STRIP_SECONDS, CODES = 500, 60, 1024
"""At most so many recordings and codes are shown, so that a report stays small whatever the data."""


def render(
    title: str,
    settings: Mapping[str, Any],
    notes: Sequence[str],
    pictures: Mapping[str, bytes],
    of_model: Sequence[str],
    probes: Mapping[str, Results],
    studies: Sequence[Study],
    snippets: Sequence[Snippets],
) -> str:
    """Recordings come from all `studies`, and everything about codes from the first."""
    timelines = [
        (study, timeline) for study in studies for timeline in study.timelines if timeline.held_out or len(studies) == 1
    ]
    shown, recordings, legend = timelines[:STRIPS], [], []
    if shown:
        study, lengths = studies[0], [len(timeline.recording) for _, timeline in shown]
        frames = math.ceil(STRIP_SECONDS * study.rate)
        while sum(math.ceil(length / frames) for length in lengths) > STRIPS:
            frames = math.ceil(1.2 * frames)
        recordings = [(t, strips(s, t, frames)) for s, t in shown]
        used = set().union(*(set(t.recording.frame_labels.tolist()) for _, t in shown))
        legend = [
            (name, tuple(class_colours(len(study.classes))[i].tolist()))
            for i, name in enumerate(study.classes)
            if i in used
        ]
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__, "."),
        autoescape=True,
        trim_blocks=True,
        undefined=jinja2.StrictUndefined,
    )
    return environment.get_template("page.html").render(
        address=_image,
        title=title,
        settings=settings,
        notes=notes,
        pictures={name: _image(Image.open(io.BytesIO(png)).convert("RGB")) for name, png in pictures.items()},
        of_model=of_model,
        probes=probes,
        statistics=studies[0].statistics if studies else {},
        near=NEAR_SECONDS,
        channels=[studies[0].channels[i] for i in studies[0].shown] if studies else [],
        recordings=recordings,
        hidden=len(timelines) - len(shown),
        legend=legend,
        snippets=snippets[:CODES],
        more_codes=max(0, len(snippets) - CODES),
    )


def _image(image: Image.Image) -> str:
    image.save(buffer := io.BytesIO(), "webp", lossless=True, quality=10, method=1)
    return "data:image/webp;base64," + base64.b64encode(buffer.getvalue()).decode()
