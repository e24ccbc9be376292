"""What can be typed after `mocode`."""

import argparse
from pathlib import Path

from mocode_jax.settings.files import presets

RUNS = Path("runs")


def make_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="mocode", description="Learn the structure of motion without labels.")
    commands = parser.add_subparsers(required=True, metavar="COMMAND", dest="command")

    def command(name: str, summary: str, workdir: str = f"the only run in {RUNS}/") -> argparse.ArgumentParser:
        own = commands.add_parser(name, help=summary, description=f"{summary[0].upper()}{summary[1:]}.")
        own.add_argument("--workdir", metavar="DIR", help=f"default: {workdir}")
        return own

    train = command("train", "train a model, or resume training", f"{RUNS}/NAME")
    sweep = command("sweep", "train many trials, and rank them on validation data", f"{RUNS}/NAME_sweep")
    train.add_argument("words", nargs="*", metavar="key=value", help="such as data.source=PATH train.steps=500")
    sweep.add_argument(
        "words",
        nargs="*",
        metavar="key=values",
        help="such as 'seed=[0,1,2]'; or sweep.samples=20 'train.learning_rate=loguniform(1e-4,1e-2)'",
    )
    sweep.add_argument("--share", type=_share, default=(0, 1), metavar="I/N", help="run the I-th of N shares, from 0")
    sweep.add_argument("--stack", type=int, default=8, metavar="N", help="most trials on a device at once; default: 8")
    for own in (train, sweep):
        own.add_argument("--config", required=True, metavar="NAME|FILE.toml", help=f"presets: {', '.join(presets())}")
        hosts = own.add_argument_group("several hosts")
        hosts.add_argument("--coordinator", metavar="HOST:PORT", help="the address of process 0")
        hosts.add_argument("--processes", type=int, metavar="N")
        hosts.add_argument("--process", type=int, metavar="I", help="this one's number, from 0")
        hosts.add_argument("--cluster", choices=("tpu", "slurm"), help="take those three from the environment")

    for name, summary in (
        ("probe", "score a trained model with a linear probe, and keep its classifier"),
        ("report", "write report.html, and its figures as files"),
        ("figures", "write only the figures"),
    ):
        command(name, summary).add_argument(
            "words", nargs="*", metavar="key=value", help="paths of the data, such as data.labels=FILE; or probe.*"
        )

    encode = command("encode", "give each row of each file a code")
    segment = command("segment", "give each row of each file one of a few activities")
    predict = command("predict", "give each row of each file a label, by the classifier of the last probe")
    for own in (encode, segment, predict):
        own.add_argument("words", nargs="+", metavar="FILE", help="files, or folders of them")
        own.add_argument("--out", required=True, metavar="DIR", help="where <stem>.csv is written")
        own.add_argument(
            "--rate", type=float, metavar="HZ", help="of files that state none; default: the training data's"
        )
        own.add_argument("--force", action="store_true", help="also take files with other units or a faulty sensor")
        own.add_argument("--unfinished", action="store_true", help="use a run whose training has not finished")
    encode.add_argument("--keyframes", action="store_true", help="add a column that marks keyframes")
    encode.add_argument("--latents", action="store_true", help="also write <stem>.latents.npy")
    encode.add_argument("--means", action="store_true", help="also write the segment means, as <stem>.means.npy")
    segment.add_argument("--groups", type=int, required=True, metavar="K", help="the number of activities")
    segment.add_argument("--seconds", type=float, help="the time scale; default: the run's probe.seconds")
    command("trust", "let a run import the model or dataset that it names, which is code")
    return parser


def _share(text: str) -> tuple[int, int]:
    index, _, count = text.partition("/")
    if not (index.isdecimal() and count.isdecimal()):
        raise argparse.ArgumentTypeError("write it as I/N, such as 0/4")
    return int(index), int(count)
