"""What a practitioner would do without us: window statistics, then boosted trees, a linear model or k-means.

It looks ahead, and answers ten times a second. Nothing is tuned.
"""

import itertools

import numpy as np
from scipy.ndimage import uniform_filter1d
from sklearn.cluster import KMeans
from sklearn.decomposition import PCA
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from suite_data import GROUPS, labels_from, named, score, truth

WINDOWS, RATE, EXAMPLES = (0.3, 1.0, 3.0), 10, 15_000


def signals(table):
    """Sensor channels as they are; keypoints as distances, speeds and (in 3-D) offsets from their centre."""
    table = table.drop(columns=["time", "label", "subject"]).filter(regex="^(?!.*likelihood)")
    table = table.interpolate(limit_direction="both").fillna(0)
    if table.filter(regex="acc|gyr").shape[1] or not table.columns[0].endswith("_x"):
        return table.to_numpy()
    points = table.to_numpy().reshape(len(table), -1, 3 if table.columns[2].endswith("_z") else 2)
    pairs = list(itertools.combinations(range(points.shape[1]), 2))
    pairs = pairs[:: len(pairs) // 50 + 1]
    parts = [np.stack([np.linalg.norm(points[:, i] - points[:, j], axis=1) for i, j in pairs], 1)]
    parts.append(np.log1p(np.linalg.norm(np.gradient(points, axis=0), axis=2) / (parts[0].mean() or 1) * 100))
    if points.shape[2] == 3:
        up = 1 if "hip_center_x" in table or "spine_x" in table else 2
        parts.append(points[..., up] - points[..., up].mean(1, keepdims=True))
    return np.concatenate(parts, 1)


def describe(x, rate):
    """Centred mean, deviation and trend over each window."""
    parts = []
    for seconds in WINDOWS:
        size = max(3, round(seconds * rate))
        mean = uniform_filter1d(x, size, axis=0)
        deviation = np.sqrt(np.maximum(uniform_filter1d(x * x, size, axis=0) - mean**2, 0))
        parts += [mean, np.log(deviation + 0.02), uniform_filter1d(np.gradient(x, axis=0), size, axis=0) * size]
    return np.concatenate(parts, 1).astype(np.float32)


def described(task):
    """Each recording's statistics, and how many rows each of them stands for."""
    tables = task.train | task.scored
    raw = {name: signals(table) for name, table in tables.items()}
    scaler = StandardScaler().fit(np.concatenate([raw[name][::10] for name in task.train]))
    rates = {name: (len(table) - 1) / np.ptp(table.time) for name, table in tables.items()}
    strides = {name: max(1, round(rate / RATE)) for name, rate in rates.items()}
    return {
        name: describe(scaler.transform(x), rates[name])[:: strides[name]].copy() for name, x in raw.items()
    }, strides


def kmeans(x, count, seed):
    pipeline = make_pipeline(StandardScaler(), PCA(16, random_state=seed), KMeans(count, n_init=4, random_state=seed))
    return pipeline.fit(x[np.random.default_rng(seed).permutation(len(x))[:EXAMPLES]])


def of_rows(answer, task, features, strides):
    """For the scored recordings."""
    return np.concatenate([answer(features[name]).repeat(strides[name])[: len(x)] for name, x in task.scored.items()])


def clusters(task, count, seed):
    features, strides = described(task)
    return of_rows(
        kmeans(np.concatenate([features[name] for name in task.train]), count, seed).predict, task, features, strides
    )


def scores(task, seed):
    """Of each task, by the better of the two classifiers on the scored subjects themselves."""
    features, strides = described(task)
    x = np.concatenate([features[name] for name in task.train])
    order, true, found = np.random.default_rng(seed).permutation(len(x)), truth(task.scored), {}

    def sampled(labels):
        return np.concatenate([labels(name, table)[:: strides[name]] for name, table in task.train.items()])

    def by_row(answer):
        return of_rows(answer, task, features, strides)

    def classified(classifier, y):
        rows = order[y[order] != ""][:EXAMPLES]
        classes = classifier.fit(x[rows], y[rows]).classes_
        return score(
            true, by_row(lambda x: classes[uniform_filter1d(classifier.predict_proba(x), 5, axis=0).argmax(1)])
        )

    every, few = sampled(lambda name, table: truth({name: table})), sampled(lambda *own: labels_from(task.few, *own))
    for name, y, leaf in (("all labels", every, 20), ("few labels", few, 3)):
        trees = HistGradientBoostingClassifier(
            max_iter=60, max_features=0.15, max_bins=63, l2_regularization=1, min_samples_leaf=leaf, random_state=seed
        )
        linear = make_pipeline(StandardScaler(), LogisticRegression(alpha=20, max_iter=150))
        found[name] = max(classified(trees, y), classified(linear, y))
    fitted = kmeans(x, GROUPS, seed)
    return found | {"no labels": score(true, named(by_row(fitted.predict), fitted.predict(x), every))}
