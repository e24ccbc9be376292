"""Time a whole MotionCode training step, ours and PyTorch's, side by side.

    python benchmarks/motion_code_step.py --size paper

Each contender lives in a process of its own, and they take turns, so that noise falls on all alike.
PyTorch is timed with and without the allocator setting that our commands use. Before any timing, both
implementations are given the same weights and must agree on the loss and its gradient.
"""

import argparse
import multiprocessing
import resource
import statistics
import time
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack
from functools import partial

import numpy as np

from mocode_jax.process import compile_small_loops, keep_freed_memory

PRESETS = {"paper": "hugadb_paper", "small": "hugadb_small"}
contender = {}  # in each worker: the function that takes one step


def experiment(options):
    from mocode_jax.configs.loading import load_config
    from mocode_jax.data.recording import Dataset, Recording
    from mocode_jax.data.summary import summarize
    from mocode_jax.training.experiment import Experiment

    peers_weights = {"position": 1, "velocity": 1, "commitment": 1, "codebook": 1, "variation": 0.1}
    settings = {f"train.{key}": getattr(options, key) for key in ("batch", "frames", "dtype")}
    settings |= {f"model.loss.{name}": weight for name, weight in peers_weights.items()}
    noise = np.random.default_rng(0).standard_normal((8, 16 * options.frames, 36), np.float32)
    recordings = [Recording("", x, np.ones(len(x), bool), tuple(map(str, range(36))), 60) for x in noise]
    dataset = Dataset(recordings, [])
    return Experiment(load_config(PRESETS[options.size], settings), dataset, summarize(dataset))


def prepare_ours(options):
    from mocode_jax.configs.numbers import numbers_of
    from mocode_jax.training.devices import Devices

    compile_small_loops()
    ours, devices = experiment(options), Devices(options.batch)
    update, state = devices.parallelize(ours.step), devices.place([ours.start(0)])
    arguments = (
        devices.shard([partial(ours.batch, 0, 1)]),
        devices.place([numbers_of(ours.config)]),
        devices.place([False]),
    )

    def step():
        nonlocal state
        state, report = update(state, *arguments)
        return report.metrics["loss"][0]

    return step


def prepare_peer(options, attention, compiled):
    import motion_code_torch as peer
    import torch

    device = "cuda" if torch.cuda.is_available() else "cpu"
    torch.set_float32_matmul_precision("high" if device == "cuda" else "highest")  # as JAX's defaults
    model = peer.MotionCode(*peer.SIZES[options.size], getattr(peer, attention)).to(device)
    optimizer = torch.optim.Adam(model.parameters(), 1e-4, fused=True)
    forward = torch.compile(model) if compiled else model
    x = torch.randn(options.batch, options.frames, peer.CHANNELS, device=device)

    def step():
        with torch.autocast(device, torch.bfloat16, enabled=options.dtype == "bfloat16"):
            loss = forward(x)
        loss.backward()
        optimizer.step()
        optimizer.zero_grad()
        return loss

    return step


def start(keep_memory, prepare, *arguments):
    if keep_memory:
        keep_freed_memory()
    contender["step"] = prepare(*arguments)
    seconds_per_step(2)


def seconds_per_step(steps):
    began = time.perf_counter()
    for _ in range(steps):
        loss = contender["step"]()
    loss.item()  # waits for the device
    return (time.perf_counter() - began) / steps


def peak_gigabytes():
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9


def matrix_gigaflops():
    import jax

    x, product = jax.numpy.ones((2048, 2048)), jax.jit(jax.numpy.matmul)
    contender["step"] = lambda: product(x, x)[0, 0]
    return 2 * 2048**3 / min(seconds_per_step(3) for _ in range(5)) / 1e9


def check_agreement():
    import jax
    import motion_code_torch as peer
    import torch

    ours = experiment(argparse.Namespace(size="small", batch=2, frames=320, dtype="float32"))
    variables, batch = ours.start(0).variables, ours.batch(0, 1)
    params, theirs = variables.params, peer.MotionCode(*peer.SIZES["small"], peer.banded)

    def copy(weights, linear):  # the norms need no copying: they start as the identity on both sides
        linear.weight.data = torch.tensor(np.array(weights["kernel"].T))
        linear.bias.data = torch.tensor(np.array(weights["bias"]))

    copy(params["encoder"]["embed"], theirs.encoder[0])
    copy(params["decoder"]["read"], theirs.decoder[-1])
    theirs.codebook.data = torch.tensor(np.array(params["codebook"]))
    for part, layers in (("encoder", theirs.encoder[1:-1]), ("decoder", theirs.decoder[:-2])):
        for i, layer in enumerate(layers):
            weights = params[part]["stack"][f"layer_{i}"]
            copy(weights["qkv"], layer.qkv)
            copy(weights["mix"], layer.out)
            copy(weights["expand"], layer.mlp[1])
            copy(weights["contract"], layer.mlp[3])

    def objective(params):
        return ours.method.loss(variables._replace(params=params), batch, jax.random.key(0))[0]

    with jax.default_matmul_precision("highest"):
        loss, gradient = jax.jit(jax.value_and_grad(objective))(params)
    their_loss = theirs(torch.tensor(batch.inputs))
    their_loss.backward()
    np.testing.assert_allclose(loss, their_loss.item(), rtol=1e-4)
    np.testing.assert_allclose(gradient["encoder"]["embed"]["kernel"].T, theirs.encoder[0].weight.grad, atol=1e-4)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--size", choices=PRESETS, default="paper")
    parser.add_argument("--dtype", choices=["float32", "bfloat16"], default="float32")
    parser.add_argument("--batch", type=int, default=2)
    parser.add_argument("--frames", type=int, default=1024, help="a multiple of 32")
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--steps", type=int, default=1, help="per round; use 10 or more on a GPU")
    parser.add_argument("--compile", action="store_true", help="add torch.compile, which takes minutes")
    options = parser.parse_args()

    entries = {"mocode_jax": (True, prepare_ours, options)}
    for attention, compiled in [("banded", False), ("literal", False)] + [("banded", True)] * options.compile:
        for keep in (False, True):
            name = f"PyTorch {attention}{', compiled' * compiled}{', memory kept' * keep}"
            entries[name] = (keep, prepare_peer, options, attention, compiled)

    def worker():
        return ProcessPoolExecutor(1, mp_context=multiprocessing.get_context("spawn"))

    with worker() as checker:
        checker.submit(check_agreement).result()
        print(f"Same loss and gradient. Matrix rate: {checker.submit(matrix_gigaflops).result():.0f} GFLOP/s")
    with ExitStack() as stack:
        workers = {name: stack.enter_context(worker()) for name in entries}
        for name, arguments in entries.items():
            workers[name].submit(start, *arguments).result()
        rounds = [
            {name: process.submit(seconds_per_step, options.steps).result() for name, process in workers.items()}
            for _ in range(options.rounds)
        ]
        seconds = {name: statistics.median(times[name] for times in rounds) for name in workers}
        print(f"{'':40}{'frames/s':>10}{'ours is':>10}{'peak host GB':>14}")
        for name, process in workers.items():
            rate, ratio = options.batch * options.frames / seconds[name], seconds[name] / seconds["mocode_jax"]
            print(f"{name:40}{rate:10,.0f}{ratio:9.2f}×{process.submit(peak_gigabytes).result():14.1f}")


if __name__ == "__main__":
    main()
