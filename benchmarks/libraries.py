"""Time our hand-written pieces beside the library's own, at the sizes that the presets use. Inputs are generated."""

import statistics
import time
from functools import partial

import flax.linen as nn
import jax
import numpy as np
from race import normal, row
from scipy.signal import lfilter
from sklearn import cluster, linear_model, metrics, neighbors, preprocessing

from mocode_jax.evaluation.clip_probe import nearest_neighbour
from mocode_jax.evaluation.frame_probe import PENALTIES
from mocode_jax.nn import layers, tracks
from mocode_jax.ops import ALONE
from mocode_jax.process import keep_freed_memory
from mocode_jax.segmentation.grouping import STARTS, kmeans
from mocode_jax.segmentation.logistic import LogisticRegression


def both_ways(module, x, *more, **options):
    """A compiled call that gives the gradients of a module's parameters and input."""
    variables = jax.jit(lambda x: module.init(jax.random.key(0), x, *more, **options))(x)

    def total(params, x):
        y, _ = module.apply({**variables, "params": params}, x, *more, mutable=True, **options)
        return (y**2).sum()

    return partial(jax.jit(jax.grad(total, (0, 1))), variables["params"], jax.device_put(x))


def modules():
    (x,) = normal((2560, 64))
    plain = nn.Sequential([nn.LayerNorm(), nn.Dense(256)])
    yield "`LayerNorm` and `Dense`, 2,560 × 64 to 256", both_ways(layers.Dense(256, norm=True), x), both_ways(plain, x)
    (x,) = normal((8, 4, 15_360))
    theirs = both_ways(nn.Conv(16, (4,), 2, padding=1, use_bias=False), x.T)
    yield "`Conv` of MCAE, 15,360 snippets", both_ways(tracks.HalvingConv(16), x), theirs
    (x,) = normal((16, 8, 3, 1280))
    ours = both_ways(tracks.BatchNorm(), x, tracks.Training(np.ones(1280, bool), None, None, ALONE))
    theirs = both_ways(nn.BatchNorm(use_running_average=False), x.T, mask=np.ones(x.T.shape, bool))
    yield "`BatchNorm` with a mask, 15,360 snippets", ours, theirs
    for width, steps, batch, units in ((56, 4, 3840, 32), (2, 32, 64, 256)):
        (x,) = normal((width, steps, batch))
        theirs = nn.Bidirectional(*(nn.RNN(nn.OptimizedLSTMCell(units), unroll=4 if steps < 8 else 1) for _ in "fb"))
        yield f"`RNN`, {steps} steps of {units} units", both_ways(tracks.BiLSTM(units), x), both_ways(theirs, x.T)


def estimators():
    rng = np.random.default_rng(0)
    labels = rng.integers(12, size=200).repeat(100)
    signal = rng.normal(size=(12, 64))[labels] + 4 * lfilter([0.2], [1, -0.98], rng.normal(size=(20_000, 64)), axis=0)
    x = np.hstack([np.roll(signal, shift, 0) for shift in range(-20, 20, 5)]).astype("f")  # like a frame probe's spans

    def loss(logits):
        return f"log loss {metrics.log_loss(labels, jax.nn.softmax(logits)):.3f}"

    def ours():
        regression = LogisticRegression(x)
        kernel, bias = [regression.fit(labels, 12, penalty) for penalty in PENALTIES][-1]
        return loss(x @ kernel + bias)

    def theirs():
        standard, model = (
            preprocessing.StandardScaler().fit_transform(x),
            linear_model.LogisticRegression(warm_start=True, max_iter=1000),
        )
        for penalty in PENALTIES:
            model.set_params(alpha=penalty * len(x)).fit(standard, labels)
        return loss(model.decision_function(standard))

    yield "`LogisticRegression`, 20,000 × 512, four penalties", ours, theirs
    for width, groups in ((9, 10), (64, 32)):
        points = x[:, :width].copy()
        library = cluster.KMeans(groups, n_init=STARTS, max_iter=30, random_state=0)
        yield (
            f"`KMeans`, 20,000 × {width}, {groups} groups",
            partial(kmeans, points, groups),
            partial(library.fit, points),
        )
    train, test = x[:10_000, :128].copy(), x[10_000:, :128].copy()
    library = neighbors.KNeighborsClassifier(1, metric="cosine").fit(train, labels[:10_000])
    ours = partial(nearest_neighbour, train, labels[:10_000], test)
    yield "`KNeighborsClassifier`, 10,000² × 128", ours, partial(library.predict, test)


def seconds(call):
    began, calls = time.perf_counter(), 0
    while time.perf_counter() - began < 0.2:
        jax.block_until_ready(call())
        calls += 1
    return (time.perf_counter() - began) / calls


def main():
    keep_freed_memory()
    row("Library's", "Ours, ms", "Theirs, ms", "Ours is", "")
    row(*["---"] * 5)
    for name, *pair in (*modules(), *estimators()):
        notes = [note for call in pair if isinstance(note := jax.block_until_ready(call()), str)]
        ours, theirs = map(statistics.median, zip(*([seconds(call) for call in pair] for _ in range(5)), strict=True))
        row(name, f"{1000 * ours:,.1f}", f"{1000 * theirs:,.1f}", f"{theirs / ours:.1f}×", " and ".join(notes))


if __name__ == "__main__":
    main()
