"""Figures as the contents of files."""

import io
import warnings

import matplotlib
from matplotlib.figure import Figure


def png(figure: Figure) -> bytes:
    return _saved(figure, format="png", dpi=110)


def svg(figure: Figure) -> bytes:
    """Its text can be edited, and the same figure gives the same bytes."""
    with matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": "mocode_jax"}):
        return _saved(figure, format="svg", dpi=200, metadata={"Date": None, "Creator": None})


def _saved(figure: Figure, **options: object) -> bytes:
    with warnings.catch_warnings(action="ignore", category=UserWarning):  # of letters that the font lacks
        figure.savefig(buffer := io.BytesIO(), **options)  # type: ignore[arg-type]
    figure.set_layout_engine("none")  # another format can reuse the layout
    return buffer.getvalue()
