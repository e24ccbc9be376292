"""What a model made of each recording, and the metrics that follow from it."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import networkx as nx
import numpy as np
from jaxtyping import Bool, Float, Int

from mocode_jax.data.recording import Recording
from mocode_jax.data.splits import natural_order
from mocode_jax.data.stats import Normalization
from mocode_jax.io.table import UNLABELLED
from mocode_jax.reports.graphs import code_graph, explained, overlap
from mocode_jax.segmentation.keyframes import boundary_shares, gini

NEAR_SECONDS = 0.25
SHOWN_CHANNELS = 3


class Timeline(NamedTuple):
    """One recording. What the model does not give, or the probe has not, is None."""

    recording: Recording
    held_out: bool
    codes: Int[np.ndarray, " time"] | None = None
    keyframes: Bool[np.ndarray, " time"] | None = None
    received: Float[np.ndarray, " time"] | None = None
    """The decoder's attention on each frame."""
    predictions: Int[np.ndarray, " time"] | None = None

    @property
    def subject(self) -> str:
        return str(self.recording.attributes.get("subject", ""))

    @property
    def graph_frames(self) -> Bool[np.ndarray, " time"]:
        """Where the graphs read the codes: at keyframes, or for a model without any at the start of each run."""
        if self.keyframes is not None:
            return self.keyframes
        assert self.codes is not None
        return (np.diff(self.codes, prepend=-1) != 0) & self.recording.valid

    @property
    def motion(self) -> Float[np.ndarray, "time channels"]:
        """What the model reconstructs."""
        return self.recording.values if self.recording.targets is None else self.recording.targets


@dataclass(frozen=True, eq=False, repr=False)
class Study:
    timelines: Sequence[Timeline]
    classes: tuple[str, ...]
    channels: tuple[str, ...]
    """Of the timelines' motion."""
    normalization: Normalization
    codebook: Float[np.ndarray, "codes width"] | None
    _graphs: dict[str, nx.DiGraph] = field(default_factory=dict, init=False)

    @property
    def rate(self) -> float:
        return self.timelines[0].recording.rate

    @property
    def has_keyframes(self) -> bool:
        return self.timelines[0].keyframes is not None

    @cached_property
    def subjects(self) -> list[str]:
        return sorted({timeline.subject for timeline in self.timelines} - {""}, key=natural_order)

    @cached_property
    def shown(self) -> list[int]:
        """A few channels to draw: each in turn explains most of what the earlier ones leave."""
        stride = 1 + sum(len(timeline.recording) for timeline in self.timelines) // 20_000
        rest = self.normalization(
            np.concatenate([t.motion[::stride][t.recording.valid[::stride]] for t in self.timelines])
        )
        products, chosen = np.atleast_2d(rest.T @ rest).astype(float), list[int]()
        for _ in range(min(SHOWN_CHANNELS, len(products))):
            gains = np.square(products).sum(0) / np.maximum(products.diagonal(), 1e-6)
            gains[chosen] = -1
            chosen.append(best := int(gains.argmax()))
            products = products - np.outer(products[best], products[best]) / max(products[best, best], 1e-6)
        return chosen

    @cached_property
    def liveliest(self) -> Timeline:
        """The recording to show if only one is: held out if any is, with the most labels, and then most codes."""

        def variety(t: Timeline) -> tuple[bool, int, int]:
            return (
                t.held_out,
                len(np.unique(t.recording.frame_labels)),
                len(np.unique(t.codes if t.codes is not None else 0)),
            )

        return max(self.timelines, key=variety)

    def signal(self, timeline: Timeline) -> Float[np.ndarray, "time shown"]:
        """The shown channels in deviations from their means; NaN in missing frames."""
        mean, scale = (np.array(x, np.float32)[self.shown] for x in (self.normalization.mean, self.normalization.scale))
        return np.where(timeline.recording.valid[:, None], (timeline.motion[:, self.shown] - mean) / scale, np.nan)

    def graph(self, subject: str | int | None = None) -> nx.DiGraph:
        """The graph of keyframe codes, pooled or of one subject."""
        if (key := "" if subject is None else str(subject)) not in self._graphs:
            self._graphs[key] = self._graph([timeline for timeline in self.timelines if key in ("", timeline.subject)])
        return self._graphs[key]

    @cached_property
    def keyframe_use(self) -> Float[np.ndarray, "subjects codes"]:
        return self._use(keyframes_only=True)

    @cached_property
    def statistics(self) -> dict[str, float]:
        """Shares are in per cent. What cannot be known, for want of labels or subjects, is left out."""
        timelines, found = self.timelines, dict[str, float]()
        valid = np.concatenate([timeline.recording.valid for timeline in timelines])
        labels = [timeline.recording.frame_labels for timeline in timelines]
        if self.has_keyframes:
            keyframes = [t.keyframes for t in timelines if t.keyframes is not None]
            found["keyframes_per_second"] = sum(x.sum() for x in keyframes) / valid.sum() * self.rate
            received = [t.received for t in timelines if t.received is not None]
            found["attention_gini"] = gini(np.concatenate(received)[valid])
            if any((x != UNLABELLED).any() for x in labels):
                near, chance = boundary_shares(keyframes, labels, round(NEAR_SECONDS * self.rate))
                found |= {"keyframes_near_boundary": 100 * near, "frames_near_boundary": 100 * chance}
        if self.codebook is not None:
            codes = np.concatenate([t.codes for t in timelines if t.codes is not None])[valid]
            label = np.concatenate(labels)[valid]
            subject = np.concatenate([np.full(len(t.recording), self._number(t)) for t in timelines])[valid]
            found["shared_keyframe_codes"] = 100 * overlap(self.keyframe_use)
            found["shared_codes"] = 100 * overlap(self._use(keyframes_only=False))
            # With few frames, any codes seem to explain something. Shuffled ones show how much.
            for suffix, by in (("", codes), ("_by_chance", np.random.default_rng(0).permutation(codes))):
                for name, target, given in (
                    ("activity", label, None),
                    ("subject", subject, None),
                    ("subject_within_activity", subject, label),
                ):
                    given = np.zeros_like(target) if given is None else given
                    if (known := (target >= 0) & (given >= 0)).any():
                        found[f"{name}_explained{suffix}"] = 100 * explained(target[known], by[known], given[known])
        return {name: float(value) for name, value in found.items() if not np.isnan(value)}

    def _graph(self, timelines: Sequence[Timeline]) -> nx.DiGraph:
        """Where keyframes are labelled, a node also has its most common `label`, and that label's `share`."""
        assert self.codebook is not None, "this model has no codes"
        sequences = [
            (t.codes[t.graph_frames], t.recording.frame_labels[t.graph_frames])
            for t in timelines
            if t.codes is not None
        ]
        graph = code_graph(codes for codes, _ in sequences)
        counts = np.zeros((len(self.codebook), len(self.classes) + 1))
        for codes, labels in sequences:
            np.add.at(counts, (codes, labels), 1)
        for code in graph:
            if (known := counts[code, :-1]).any():
                graph.add_node(code, label=self.classes[known.argmax()], share=float(known.max() / known.sum()))
        return graph

    def _use(self, *, keyframes_only: bool) -> Float[np.ndarray, "subjects codes"]:
        assert self.codebook is not None
        counts = np.zeros((len(self.subjects), len(self.codebook)))
        for t in self.timelines:
            if t.subject and t.codes is not None:
                chosen = t.graph_frames if keyframes_only else t.recording.valid
                counts[self._number(t)] += np.bincount(t.codes[chosen], minlength=len(self.codebook))
        return counts

    def _number(self, timeline: Timeline) -> int:
        return self.subjects.index(timeline.subject) if timeline.subject else -1
