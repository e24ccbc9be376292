"""Writing a model's stream as ONNX."""

import logging
from importlib.util import find_spec
from pathlib import Path

from etils import epath

from mocode_jax.api.encoding import coding, load_finished
from mocode_jax.errors import MocodeError
from mocode_jax.io.storage import location, write_whole
from mocode_jax.paths import Place

log = logging.getLogger(__name__)


def export(
    workdir: Place, out: Place, *, rate: float | None = None, delay: float = 0.0, unfinished: bool = False
) -> Path | epath.Path:
    """Write `out`, which takes raw rows at `rate` and gives codes; and after `probe`, probabilities and labels.

    `delay` is as in `model.stream`.
    """
    if not find_spec("onnx"):
        raise MocodeError("Exporting needs the onnx package. Install mocode-jax[export].")
    from mocode_jax.inference.export.model import PRODUCER, onnx_model

    model, target = coding(load_finished(workdir, unfinished)), location(out)
    if target.suffix.lower() != ".onnx" or target.is_dir():
        raise MocodeError(f"{target} is no name for an ONNX file. Give --out FILE.onnx.")
    if target.exists() and PRODUCER.encode() not in target.read_bytes()[:32]:
        raise MocodeError(f"{target} exists and is not one of our models. Choose another --out.")
    if not (classified := model.workdir.classifier.exists() or delay):
        log.warning("%s has no classifier, so the model gives only codes. `mocode probe` fits one", model.workdir.path)
    write_whole(target, onnx_model(model, rate, delay if classified else None).SerializeToString())
    return target
