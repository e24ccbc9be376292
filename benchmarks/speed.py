"""Time mocode_jax beside its peers, on whatever device is here. All inputs are generated.

python benchmarks/speed.py                      # everything
python benchmarks/speed.py attention quantize   # some tables
"""

import argparse
import os
import time
from itertools import product

from race import Case, Entry, Track

PRESETS = {"paper": "hugadb_paper", "small": "hugadb_small"}
CHANNELS, FRAMES, HEADS, DIM, CODES = 36, 1024, 4, 64, 512
DENSE_FRAMES = 4096
"""Beyond this, peers that form all T × T logits are left out. They have long since lost."""


def step_flops(size):
    """Per frame: the matrix products that the model calls for, forward and backward. Waste at a band's edge is not."""
    from mocode_jax.config import load_config  # it imports JAX, which the other tables keep out of this process

    model = load_config(PRESETS[size]).model
    width, decoders = model.width, 2 * model.decoder_layers
    dense = 12 * width**2 * (model.encoder_layers + decoders) + 3 * CHANNELS * width
    attention = 3 * width * (model.encoder_layers * model.encoder_window + decoders * model.decoder_window)
    return 6 * (dense + attention) + 2 * width * model.codes


def step(track, options):
    track.agree("The step", Entry("jax", "step_check", ()), Entry("torch", "step_check", ()))
    batch = options.batch or (32 if track.accelerated else 2)
    for dtype, size in product(options.dtypes, options.sizes):
        shape = size, batch, FRAMES, dtype
        peers = {"PyTorch eager": (False, False), "PyTorch compiled": (True, False)}
        if track.accelerated:
            peers |= {f"{name}, CUDA graph": (compiled, True) for name, (compiled, _) in peers.items()}
        yield Case(
            f"{size}, {dtype}, {batch} × {FRAMES:,}",
            Entry("jax", "motion_code_step", (PRESETS[size], *shape[1:])),
            {name: [Entry("torch", "motion_code_step", (*shape, *how))] for name, how in peers.items()},
            step_flops(size) * batch * FRAMES,
            dtype,
        )


def attention(track, options):
    dtype = "bfloat16" if track.accelerated else "float32"
    for window, frames in product((10, 100, 512), (1000, 10_000, 100_000)):
        shape = (frames, HEADS, DIM), window, dtype
        blocks = {10: (16, 32), 100: (32, 64), 512: (64, 128)}[window]
        peers = {"fused, in blocks": [Entry("torch", "blocked_attention", (*shape, block)) for block in blocks]}
        if track.accelerated or frames * window <= 10**7:  # the largest size would need some 14 GB
            peers["local-attention"] = [Entry("torch", "local_attention", shape)]
        if frames <= DENSE_FRAMES:
            peers["fused, whole"] = [Entry("torch", "dense_attention", shape)]
            peers["jax.nn"] = [Entry("jax", "library_attention", (*shape, "xla"))]
        if track.accelerated:
            peers["cuDNN"] = [Entry("jax", "library_attention", (*shape, "cudnn"))]
            peers["FlexAttention"] = [Entry("torch", "flex_attention", shape)]
        flops = 12 * frames * window * HEADS * DIM
        yield Case(f"window {window}, {frames:,} frames", Entry("jax", "attention", shape), peers, flops, dtype)


def quantize(track, options):
    for width, frames in product((64, 256), (2000, 20_000, 200_000)):
        shape = frames, width, CODES
        peers = {"vector-quantize-pytorch": [Entry("torch", "quantization", shape)]}
        flops = 2 * frames * width * CODES
        yield Case(f"width {width}, {frames:,} frames", Entry("jax", "quantization", shape), peers, flops)


def presets(track, options):
    for preset in ("t20_paper", "nwucla_paper", "t20", "nwucla", "hugadb_multiscale", "hugadb_small"):
        yield Case(preset, Entry("jax", "preset_step", (preset,)), {})


RACES = {table.__name__: table for table in (step, quantize, presets, attention)}


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("tables", nargs="*", metavar="table", help=f"any of {', '.join(RACES)} and commands")
    parser.add_argument("--batch", type=int, help="of the MotionCode step; default 2, and 32 on a GPU")
    parser.add_argument("--sizes", nargs="+", choices=PRESETS, default=list(PRESETS), help="of that step")
    parser.add_argument("--dtypes", nargs="+", default=["float32", "bfloat16"], help="of that step")
    parser.add_argument("--minutes", type=float, help="start no row after this; default 6 on a GPU, else no limit")
    options, began = parser.parse_args(), time.monotonic()
    if unknown := set(options.tables) - {*RACES, "commands"}:
        parser.error(f"there is no table called {unknown.pop()}")
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")  # the peers need some of the card

    with Track() as track:
        deadline = began + 60 * (options.minutes or (6 if track.accelerated else float("inf")))
        for name in options.tables or [*RACES, "commands"]:
            print(f"\n## {name}\n", flush=True)
            if name == "commands":
                import commands

                commands.run(deadline)
            else:
                track.table(RACES[name](track, options), deadline)


if __name__ == "__main__":
    main()
