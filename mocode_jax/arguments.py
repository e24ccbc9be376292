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

    probe = command("probe", "score a trained model with a linear probe, and keep its classifier")
    report = command("report", "write report.html, in which to see and name the groups; and its figures as files")
    figures = command("figures", "write only the figures")
    compare = command("compare", "test usage, duration and transitions of the groups between cohorts")
    for own in (probe, report, figures, compare):
        own.add_argument(
            "words", nargs="*", metavar="key=value", help="paths of the data, such as data.table=FILE; or probe.*"
        )
    compare.add_argument("--out", required=True, metavar="DIR", help="where comparison.csv is written")
    compare.add_argument("--by", required=True, metavar="COLUMN", help="the column of data.table that gives cohorts")
    for own in (report, figures, compare):
        own.add_argument("--groups", type=_groups, metavar="K|auto", help="default: as last time, or else auto")
        own.add_argument("--seconds", type=float, help="the groups' time scale")
    for own in (report, figures):
        own.add_argument("--by", metavar="COLUMN", help="of data.table; default: those that give a few cohorts")
    report.add_argument("--videos", metavar="FOLDER", help="put clips of the recordings' videos into the report")

    encode = command("encode", "give each row of each file a code")
    segment = command("segment", "give each row of each file one of a few groups, and write tables of their bouts")
    predict = command("predict", "give each row of each file a label, by the classifier of the last probe")
    for own in (encode, segment, predict):
        own.add_argument("words", nargs="+", metavar="FILE", help="files, or folders of them")
        own.add_argument("--out", required=True, metavar="DIR", help="where <stem>.csv is written")
        own.add_argument(
            "--rate", type=float, metavar="HZ", help="of files that state none; default: the training data's"
        )
    export = command("export", "write the streaming model as ONNX, preprocessing and classifier included")
    export.add_argument("--out", required=True, metavar="FILE.onnx")
    export.add_argument(
        "--rate", type=float, metavar="HZ", help="of the rows it will get; default: the training data's"
    )
    export.add_argument("--delay", type=float, default=0, metavar="SECONDS", help="of its labels; default: 0")
    for own in (encode, segment, predict, compare):
        own.add_argument("--force", action="store_true", help="also take files with other units or a faulty sensor")
    for own in (encode, segment, predict, compare, export):
        own.add_argument("--unfinished", action="store_true", help="use a run whose training has not finished")
    encode.add_argument("--keyframes", action="store_true", help="add a column that marks keyframes")
    encode.add_argument("--latents", action="store_true", help="also write <stem>.latents.npy")
    encode.add_argument("--means", action="store_true", help="also write the segment means, as <stem>.means.npy")
    segment.add_argument("--groups", type=_groups, required=True, metavar="K|auto", help="the number of groups")
    segment.add_argument("--seconds", type=float, help="their time scale; default: probe.seconds, or chosen with auto")
    segment.add_argument("--boris", action="store_true", help="also write the bouts as a BORIS project")
    segment.add_argument("--elan", action="store_true", help="also write the bouts as ELAN files")
    segment.add_argument("--videos", metavar="FOLDER", help="the videos that BORIS and ELAN are to open")
    segment.epilog = "data.table=FILE names the facts to join to the tables; by default those of the run."
    command("trust", "let a run import the model or dataset that it names, which is code")
    return parser


def _groups(text: str) -> int | str:
    if not text.isdecimal() and text.lower() != "auto":
        raise argparse.ArgumentTypeError("give a whole number, or auto")
    return int(text) if text.isdecimal() else "auto"


def _share(text: str) -> tuple[int, int]:
    index, _, count = text.partition("/")
    if not (index.isdecimal() and count.isdecimal()):
        raise argparse.ArgumentTypeError("write it as I/N, such as 0/4")
    return int(index), int(count)
