"""Score the files that `mocode segment` wrote against the recordings that it was given.

    python benchmarks/groups.py RECORDINGS GROUPS

Gives the label-free scores of `probe`, and the normalised mutual information (NMI) of the groups with the labels.
For keypoints it also gives their NMI with place: the quadrant of the arena that the body's centre is in.
"""

import sys
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.metrics import normalized_mutual_info_score

import mocode_jax as mc
from mocode_jax.evaluation.label_free import matched_labels
from mocode_jax.evaluation.metrics import segmentation_scores
from mocode_jax.io.points import is_sensor, named_points
from mocode_jax.io.reading import find_files


def main(recordings, written):
    tables = [table for path in find_files(recordings) for table in mc.read(path)]
    groups = [pd.read_csv(written / f"{table.name}.csv")["group"].to_numpy() for table in tables]
    classes = sorted(set().union(*(table.classes for table in tables)))
    truths = [np.where(x < 0, -1, pd.Index(classes).get_indexer(t.labels)) for t, x in zip(tables, groups, strict=True)]
    scores = segmentation_scores(truths, matched_labels(truths, groups))
    print(f"MoF {scores['accuracy']:.1f}, F1@50 {scores['f1@50']:.1f}")
    truth, group = np.concatenate(truths), np.concatenate(groups)
    print(f"NMI with labels {normalized_mutual_info_score(truth[truth >= 0], group[truth >= 0]):.3f}")
    subjects = np.repeat([table.attributes.get("subject", "") for table in tables], list(map(len, tables)))
    print(f"NMI with subject {normalized_mutual_info_score(subjects, group):.3f}")
    if points := [[own["x"], own["y"]] for name, own in named_points(tables[0].names).items() if not is_sensor(name)]:
        places = np.ma.masked_invalid(np.concatenate([table.values[:, points] for table in tables])).mean(1)
        quadrant, seen = (places > np.ma.median(places, 0)).filled(False) @ [1, 2], ~np.ma.getmaskarray(places)[:, 0]
        print(f"NMI with place {normalized_mutual_info_score(quadrant[seen], group[seen]):.3f}")


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
