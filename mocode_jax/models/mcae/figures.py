"""Pictures of an MCAE's templates, its reconstructions, and its response to a shift."""

import math

import jax.numpy as jnp
import numpy as np
from jaxtyping import Float
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from mocode_jax.models.base import Variables
from mocode_jax.models.contrastive.two_views import TwoViews
from mocode_jax.models.mcae.equivariance import ShiftResponse, explain, shift_response

COLUMNS = 10
MAX_TRACKS = 200


def capsule_figures(
    method: TwoViews, variables: Variables, clips: Float[np.ndarray, "clips frames channels"]
) -> dict[str, Figure]:
    """Figures by name. `clips` are normalised; of skeletons, the liveliest tracks are shown."""
    tracks = np.asarray(method.tracks(jnp.reshape(clips, (1, *clips.shape[:2], *method.layout)))).reshape(
        2, clips.shape[1], -1
    )
    liveliness = np.nan_to_num(tracks.std(1).sum(0), nan=-1)
    tracks = tracks[..., np.sort(np.argsort(-liveliness)[: min(MAX_TRACKS, np.sum(liveliness >= 0))])]
    shown = tracks[..., :: max(1, tracks.shape[-1] // COLUMNS)][..., :COLUMNS]
    capsules = explain(method.network, variables, shown[:, :, None])
    segments = method.network.apply(variables._asdict(), method="segment_templates")
    return {
        "snippet_templates": _templates(
            "Snippet templates, which explain short pieces of a track", np.asarray(variables.params["templates"]).T
        ),
        "segment_templates": _templates("Segment templates, which explain the snippets", np.asarray(segments)),
        "reconstructions": _reconstructions(
            shown, *np.array([capsules.from_snippets, capsules.from_segments])[:, :, :, 0]
        ),
        "shift_response": _shift_response(shift_response(method.network, variables, tracks)),
    }


def _templates(title: str, tracks: Float[np.ndarray, "2 frames capsules"]) -> Figure:
    count = tracks.shape[-1]
    figure, grid = _grid(title, math.ceil(count / COLUMNS), min(count, COLUMNS))
    for capsule, axes in enumerate(grid.flat):
        if capsule < count:
            _draw(axes, tracks[..., capsule])
            axes.set_title(str(capsule), fontsize=8, pad=2)
        else:
            axes.set_axis_off()
    return figure


def _reconstructions(*rows: Float[np.ndarray, "2 frames tracks"]) -> Figure:
    figure, grid = _grid("Reconstructions over the input in grey", len(rows), rows[0].shape[-1])
    for row, tracks, name in zip(grid, rows, ("input", "from snippets", "from segments"), strict=True):
        row[0].set_ylabel(name, fontsize=9)
        for i, axes in enumerate(row):
            axes.plot(*rows[0][..., i], color="0.85", linewidth=4, zorder=0)
            _draw(axes, tracks[..., i])
    return figure


def _shift_response(response: ShiftResponse) -> Figure:
    figure = Figure(figsize=(8, 3.6), layout="constrained")
    figure.suptitle("Translation in B of the most present capsules: mean and deviation")
    for shifted, axes in enumerate(figure.subplots(1, 2, sharey=True)):
        along = response.shifts[:, 1 - shifted] == 0
        shifts = response.shifts[along, shifted]
        axes.axline((0, 0), slope=1, color="0.8", label="slope 1")
        for moved, name in enumerate("xy"):
            moves, label = response.moves[along, moved], f"{name}, slope {response.gain[moved, shifted]:.2f}"
            axes.errorbar(shifts, moves.mean((1, 2)), moves.std((1, 2)), fmt="o", capsize=3, label=label)
        axes.set(xlabel=f"shift of the input in {'xy'[shifted]}", ylabel="" if shifted else "change in translation")
        axes.legend(frameon=False)
    return figure


def _grid(title: str, rows: int, columns: int) -> tuple[Figure, np.ndarray]:
    figure = Figure(figsize=(max(6, 1.15 * columns), 1.15 * rows + 0.5), layout="constrained")
    figure.suptitle(f"{title} (time runs from dark to light)")
    return figure, figure.subplots(rows, columns, squeeze=False, subplot_kw={"xticks": [], "yticks": []})


def _draw(axes: Axes, track: Float[np.ndarray, "2 frames"]) -> None:
    x, y = track
    axes.plot(x, y, color="0.4", linewidth=0.6)
    axes.scatter(x, y, c=np.arange(len(x)), s=9, zorder=2)
    axes.set_aspect("equal", adjustable="datalim")
    axes.margins(0.15)
