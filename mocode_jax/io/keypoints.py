"""Tracked points: DeepLabCut and SLEAP, BVH and C3D. Each animal or person becomes a table."""

import io
import pickletools
import re
import tempfile
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
from jaxtyping import Float

from mocode_jax.errors import MocodeError
from mocode_jax.io.hints import Hints
from mocode_jax.io.points import at_placeholder, is_sensor, named_points
from mocode_jax.io.table import Table, channel_key, listed

Columns = dict[str, Float[np.ndarray, " rows"]]
_CONFIDENCE = re.compile(r"(.*?)(?:likelihood|confidence|conf|score|visibility)(.*)")


def deeplabcut_tables(
    name: str, columns: Sequence[tuple[str, str, str]], values: Float[np.ndarray, "rows columns"]
) -> list[Table]:
    """`columns` are (individual, body part, coordinate)."""
    bodies: dict[str, Columns] = {}
    for (animal, part, axis), column in zip(columns, values.T, strict=True):
        if part:
            bodies.setdefault(animal, {})[f"{part}_{axis.lower()}"] = column
    notes = []
    if len(bodies) > 1 and bodies.pop("single", {}):
        notes.append("points that belong to no animal were left out")
    return _tables(name, bodies, None, notes)


def read_hdf5(path: Path, hints: Hints) -> list[Table]:
    import h5py

    with h5py.File(path, "r") as file:
        if "tracks" in file and "node_names" in file:
            return _sleap(file, path.stem)
        groups = [group for group in file.values() if "pandas_type" in group.attrs]
        if len(groups) != 1:
            raise MocodeError("it is neither a SLEAP analysis file nor a DeepLabCut table. Export it as one.")
        columns, values = _pandas_table(groups[0])
    if not all(len(column) in (3, 4) and column[-1] in ("x", "y", "z", "likelihood") for column in columns):
        raise MocodeError("its columns are not DeepLabCut's. Export it as CSV.")
    named = [(column[1] if len(column) == 4 else "", column[-2], column[-1]) for column in columns]
    return deeplabcut_tables(path.stem, named, values.astype(np.float32))


def _sleap(file: Mapping, name: str) -> list[Table]:
    tracks, nodes = file["tracks"][()], [node.decode() for node in file["node_names"][()]]
    if tracks.shape[1:3] != (2, len(nodes)):
        raise MocodeError(f"its tracks are {list(tracks.shape)}, not SLEAP's [tracks, 2, nodes, frames].")
    animals = [animal.decode() for animal in file["track_names"][()]] or [f"track_{i}" for i in range(len(tracks))]
    axes = ["x", "y"]
    if "point_scores" in file:
        tracks, axes = np.concatenate([tracks, file["point_scores"][()][:, None]], axis=1), [*axes, "score"]
    bodies = {animal: _columns(nodes, x.transpose(1, 2, 0), axes) for animal, x in zip(animals, tracks, strict=True)}
    return _tables(name, bodies, None, [])


def _pandas_table(group: Mapping) -> tuple[list[tuple[str, ...]], Float[np.ndarray, "rows columns"]]:
    """A frame as pandas stores it. pandas and PyTables would unpickle its attributes, so they are not used."""
    if "table" in group:
        table = group["table"]
        return _tuples_of_text(bytes(table.attrs["values_block_0_kind"])), table["values_block_0"]
    levels = range(sum(key.startswith("block0_items_level") for key in group))
    names = (group[f"block0_items_level{i}"][()][group[f"block0_items_label{i}"][()]] for i in levels)
    return [tuple(name.decode() for name in column) for column in zip(*names, strict=True)], group["block0_values"][()]


def _tuples_of_text(pickled: bytes) -> list[tuple[str, ...]]:
    """The tuples of strings in a pickle, from a listing of its instructions. None is carried out."""
    texts: dict[object, str] = {}
    tuples, pending, last = [], [], None
    for instruction, argument, _ in pickletools.genops(pickled):
        if instruction.name == "PUT" and last is not None:
            texts[argument] = last
        last = argument if instruction.name in ("UNICODE", "STRING") else None
        if last is not None or instruction.name == "GET":
            pending.append(last if last is not None else texts[argument])
        elif instruction.name == "TUPLE":
            tuples.append(tuple(pending))
            pending = []
    return tuples


def read_bvh(path: Path, hints: Hints) -> list[Table]:
    """Joint positions by forward kinematics. Euler angles wrap, and positions do not."""
    import pybvh

    with warnings.catch_warnings(action="ignore"), tempfile.TemporaryDirectory() as scratch:
        (link := Path(scratch, f"{path.stem}.bvh")).symlink_to(path)  # pybvh refuses ".BVH"
        motion = pybvh.read_bvh_file(link)
    points = motion.node_positions().round(6).swapaxes(0, 1)
    body = _columns([node.name for node in motion.nodes], points)
    return _tables(path.stem, {"": body}, 1 / motion.frame_time, ["joint angles were turned into positions"], up=1)


def read_c3d(path: Path, hints: Hints) -> list[Table]:
    """Markers in millimetres. Analogue channels, unlabelled markers and a model's outputs are left out."""
    import c3d

    with warnings.catch_warnings(action="ignore"):
        reader = c3d.Reader(io.BytesIO(path.read_bytes()))
        frames = np.array([points for _, points, _ in reader.read_frames()])
    if len(frames) < reader.frame_count:
        raise MocodeError(f"it is cut off after {len(frames)} of {reader.frame_count} frames. Export it again.")

    def words(key: str) -> list[str]:
        parameter = reader.get(f"POINT:{key}")
        return (
            [word.strip() for word in np.ravel(parameter.string_array)] if parameter and parameter.total_bytes else []
        )

    scale = {"m": 1000, "cm": 10}.get("".join(words("UNITS")).lower(), 1)
    points = np.where(frames[..., 3:4] < 0, np.nan, frames[..., :3] * scale).swapaxes(0, 1)
    computed = {
        word for key in ("ANGLES", "FORCES", "MOMENTS", "POWERS", "SCALARS", "REACTIONS") for word in words(key)
    }
    markers = [
        (*label.rpartition(":")[::2], point)
        for label, point in zip(words("LABELS") + words("LABELS2"), points, strict=False)
        if label not in computed and not re.fullmatch(r"(.*:)?(\*\d+|unlabell?ed.*|)", label, re.IGNORECASE)
    ]
    alike = len({marker for _, marker, _ in markers}) < len(markers)  # else a person and their props
    bodies: dict[str, Columns] = {}
    for subject, marker, point in markers:
        bodies.setdefault(subject if alike else "", {}).update(_columns([marker], point[None]))
    return _tables(path.stem, bodies, float(reader.point_rate), [], up=2)


def without_unlikely(table: Table, confidence: float) -> Table:
    """Where a point has a column of likelihoods, its unlikely positions become NaN and that column goes."""
    keys, scores = {channel_key(name): i for i, name in enumerate(table.channels or ())}, {}
    for column, name in enumerate(table.channels or ()):
        if (found := _CONFIDENCE.fullmatch(channel_key(name))) and "y".join(found.groups()) in keys:
            scores[column] = [keys[key] for axis in "xyz" if (key := axis.join(found.groups())) in keys]
    if not scores:
        return table
    values, kept = table.values.copy(), [i for i in keys.values() if i not in scores]
    for column, point in scores.items():
        values[np.flatnonzero(values[:, column] < confidence)[:, None], point] = np.nan
    note = f"points less likely than data.confidence={confidence:g} count as missing"
    channels = tuple(table.names[i] for i in kept)
    return replace(table, values=values[:, kept], channels=channels, keypoints=True, notes=(*table.notes, note))


def without_placeholders(table: Table) -> Table:
    """A point that jumps to a placeholder such as (0, 0) is lost. One that starts there, or passes, is not."""
    values, lost = table.values, False
    for name, axes in named_points(table.names).items():
        point = table.values[:, columns := list(axes.values())]
        if (table.keypoints or not is_sensor(name)) and (held := at_placeholder(point)).any():
            steps = np.linalg.norm(np.diff(point.astype(float), axis=0), axis=1)
            jumps, moves = steps[held[1:] != held[:-1]], steps[~held[1:] & ~held[:-1]]
            jumps, moves = jumps[np.isfinite(jumps)], moves[np.isfinite(moves)]
            if len(jumps) and len(moves) and np.median(jumps) > 3 * np.quantile(moves, 0.9):
                values = values if lost else values.copy()
                values[np.flatnonzero(held)[:, None], columns] = np.nan
                lost = True
    note = "points that jump to (0, 0) or another placeholder count as missing"
    return replace(table, values=values, notes=(*table.notes, note)) if lost else table


def _columns(
    names: Sequence[str], points: Float[np.ndarray, "points rows axes"], axes: Sequence[str] = "xyz"
) -> Columns:
    return {
        f"{name}_{axis}": point[:, i] for name, point in zip(names, points, strict=True) for i, axis in enumerate(axes)
    }


def _tables(
    name: str, bodies: Mapping[str, Columns], rate: float | None, notes: Sequence[str], up: int | None = None
) -> list[Table]:
    tables, unseen = (
        [],
        [
            animal
            for animal, body in bodies.items()
            if all(np.isnan(x).all() for key, x in body.items() if key.endswith("_x"))
        ],
    )
    if len(unseen) == len(bodies):
        raise MocodeError("no point is tracked in any frame. Remove it.")
    notes = [*notes, *([f"never tracked, and left out: {listed(unseen)}"] if unseen else [])]
    for animal, body in bodies.items():
        if animal not in unseen:
            own = name + "_" + re.sub(r"[^\w.-]+", "_", animal) if len(bodies) > 1 else name
            values = np.stack(list(body.values()), axis=1, dtype=np.float32)
            tables.append(Table(own, values, tuple(body), rate=rate, keypoints=True, up=up, notes=tuple(notes)))
    return tables
