"""Tables to recordings: preprocessed, and with their labels numbered."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

import numpy as np

from mocode_jax.data.dataset import Dataset, OnDemand, Preparation
from mocode_jax.data.recording import Recording, clip_recording
from mocode_jax.data.splits import natural_order
from mocode_jax.datasets.base import Benchmark
from mocode_jax.io.table import UNLABELLED, Table, listed, tell


def to_recordings(
    tables: Sequence[Table],
    parts: Sequence[Sequence[Table]],
    preparation: Preparation,
    frames: int,
    benchmark: Benchmark | None,
) -> Dataset:
    """`parts` are the training and the held-out ones among `tables`."""
    own, clips, notes = preparation.inputs or preparation.targets, preparation.clips, list[tuple[str, str]]()
    if benchmark:
        classes, whole_classes = benchmark.classes, benchmark.recording_classes
    else:
        classes = _classes(table.labels for table in tables if table.labels is not None)
        whole_classes = _classes([table.attributes.get("label", "")] for table in tables)
    of_rows, of_wholes = ({"": UNLABELLED} | {name: i for i, name in enumerate(x)} for x in (classes, whole_classes))

    def convert(table: Table) -> Recording:
        facts = dict(table.attributes)
        label = of_wholes[facts.pop("label", "")]
        if clips:
            return clip_recording(table.name, clips(table, frames), clips.layout, 1.0, label, **facts)
        if not own:
            recording = Recording(table.name, table.values, np.ones(len(table), bool), table.names, table.rate or 1.0)
        else:
            recording = own(table)
            if own.limits and (glitches := own.glitched(table)):
                notes.append((table.name, f"values of {listed(glitches)} that are far out of range count as missing"))
        if table.labels is not None:
            recording = recording.labelled(np.fromiter(map(of_rows.__getitem__, table.labels), np.int32, len(table)))
        return replace(recording, label=label, attributes=facts)

    if benchmark and benchmark.on_demand:
        train, held_out = list[Sequence[Recording]](OnDemand(convert, part) for part in parts)
    else:
        every = [list(map(convert, part)) for part in parts]
        tell(
            notes + [(r.name, "it has no values, and is left out") for part in every for r in part if not r.valid.any()]
        )
        train, held_out = ([recording for recording in part if recording.valid.any()] for part in every)
    classes = whole_classes if clips else classes
    return Dataset(train, held_out, classes, recording_classes=whole_classes, preparation=preparation)


def _classes(labels: Iterable[Iterable[str]]) -> tuple[str, ...]:
    return tuple(sorted(set().union(*labels) - {""}, key=lambda name: (natural_order(name), name)))
