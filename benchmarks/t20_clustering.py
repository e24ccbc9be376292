"""The MCAE paper's clustering baselines on Trajectory20: k-means, DTW k-means and k-Shape.

    python benchmarks/t20_clustering.py [--source t20_reference.npz]

Each finds 20 clusters in generated trajectories. Clusters are matched one to one with classes on those
same trajectories, and the match is scored on the held-out ones.
"""

import argparse
import time

import numpy as np
from scipy.optimize import linear_sum_assignment
from sklearn.cluster import KMeans
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer
from tslearn.clustering import KShape, TimeSeriesKMeans
from tslearn.preprocessing import TimeSeriesScalerMeanVariance

from mocode_jax.datasets.loading import load_dataset
from mocode_jax.datasets.t20 import CLASSES, T20Config


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--source", default="", help="score on this file, not on generated trajectories")
    parser.add_argument("--count", type=int, default=2000, help="trajectories to cluster")
    parser.add_argument("--iterations", type=int, default=10, help="of DTW k-means and k-Shape")
    options = parser.parse_args()

    dataset = load_dataset(T20Config(source=options.source, count=options.count), frames=32)
    (train, labels), (test, truth) = (
        (np.array([clip.values for clip in clips], float), np.array([clip.label for clip in clips]))
        for clips in (dataset.train, dataset.held_out)
    )
    limits = {"max_iter": options.iterations, "random_state": 0}
    methods = {
        "k-means": make_pipeline(FunctionTransformer(lambda x: x.reshape(len(x), -1)), KMeans(CLASSES, random_state=0)),
        "DTW k-means": TimeSeriesKMeans(CLASSES, metric="dtw", max_iter_barycenter=options.iterations, **limits),
        "k-Shape": make_pipeline(TimeSeriesScalerMeanVariance(), KShape(CLASSES, **limits)),
    }
    for name, method in methods.items():
        began, overlap = time.perf_counter(), np.zeros((CLASSES, CLASSES))
        np.add.at(overlap, (method.fit_predict(train), labels), 1)
        match = linear_sum_assignment(overlap, maximize=True)[1]
        accuracy = 100 * np.mean(match[method.predict(test)] == truth)
        print(f"{name:12} {accuracy:5.1f}%  ({time.perf_counter() - began:.0f} s)", flush=True)


if __name__ == "__main__":
    main()
