"""A ViT's weights, in the form in which Hugging Face publishes them."""

import json
from collections.abc import Iterator

import huggingface_hub
import numpy as np
import safetensors.numpy
from etils import epath
from flax.traverse_util import flatten_dict, unflatten_dict
from huggingface_hub.errors import EntryNotFoundError, LocalEntryNotFoundError

from mocode_jax.datasets.jigsaws.video.preprocessor import PREPROCESSOR, Preprocessor, write_preprocessor
from mocode_jax.errors import MocodeError
from mocode_jax.io.failures import StorageError
from mocode_jax.io.storage import write_json, write_whole
from mocode_jax.models.base import Tree
from mocode_jax.nn.vit import ViT
from mocode_jax.paths import absolute_path

CONFIG, WEIGHTS = "config.json", "model.safetensors"
SIZES = {
    "size": "image_size",
    "patch": "patch_size",
    "width": "hidden_size",
    "hidden": "intermediate_size",
    "layers": "num_hidden_layers",
    "heads": "num_attention_heads",
    "epsilon": "layer_norm_eps",
}
LAYER = {
    "before": "layernorm_before",
    "q": "attention.attention.query",
    "k": "attention.attention.key",
    "v": "attention.attention.value",
    "out_proj": "attention.output.dense",
    "after": "layernorm_after",
    "mlp_in": "intermediate.dense",
    "mlp_out": "output.dense",
}


def find_weights(name: str, *, with_preprocessor: bool = True) -> epath.Path:
    """A folder as it is, or a model of the Hugging Face hub, downloaded on first use."""
    if absolute_path(name).is_dir():
        return epath.Path(absolute_path(name))
    try:
        huggingface_hub.hf_hub_download(name, CONFIG)
        if with_preprocessor:
            _download_preprocessor(name)
        return epath.Path(huggingface_hub.hf_hub_download(name, WEIGHTS)).parent
    except Exception as error:  # the client's types differ between its releases
        raise MocodeError(
            f"data.video.weights={name} is no folder, and could not be downloaded ({type(error).__name__}). "
            f"Give a folder with {CONFIG} and {WEIGHTS}."
        ) from error


def _download_preprocessor(name: str) -> None:
    """A model may have none. That must not be taken for granted when the hub is merely out of reach."""
    try:
        huggingface_hub.hf_hub_download(name, PREPROCESSOR)
    except EntryNotFoundError as error:
        if isinstance(error, LocalEntryNotFoundError) and not huggingface_hub.try_to_load_from_cache(
            name, PREPROCESSOR
        ):
            raise


def read_vit(folder: epath.Path, preprocessor: Preprocessor | None = None) -> tuple[ViT, Tree]:
    try:
        config = json.loads((folder / CONFIG).read_text())
        if config.get("model_type") != "vit" or config.get("hidden_act", "gelu") != "gelu":
            raise ValueError("it is another kind of model")
        vit = ViT(**{ours: config[theirs] for ours, theirs in SIZES.items() if theirs in config})
        arrays = {
            key.removeprefix("vit."): x for key, x in safetensors.numpy.load((folder / WEIGHTS).read_bytes()).items()
        }
        params = {
            ours: (
                arrays[theirs].reshape(len(arrays[theirs]), -1).T if ours[-1] == "kernel" else arrays[theirs]
            ).astype(np.float32)
            for ours, theirs in _names(vit.layers)
        }
    except StorageError:
        raise
    except (OSError, ValueError, KeyError, safetensors.SafetensorError) as error:
        raise MocodeError(
            f"{folder} does not hold a ViT as {CONFIG} and {WEIGHTS} ({error!r}). Download it again."
        ) from None
    return preprocessor.normalizing(vit) if preprocessor else vit, unflatten_dict(params)


def write_vit(folder: epath.Path, vit: ViT, params: Tree, preprocessor: Preprocessor | None = None) -> None:
    """The weights come last, so a folder that has them is whole."""
    flat = flatten_dict(params)
    arrays = {
        theirs: np.ascontiguousarray(flat[ours].T if ours[-1] == "kernel" else flat[ours])
        for ours, theirs in _names(vit.layers)
    }
    key = "embeddings.patch_embeddings.projection.weight"
    arrays[key] = arrays[key].reshape(vit.width, 3, vit.patch, vit.patch)
    write_json(folder / CONFIG, {"model_type": "vit", **{theirs: getattr(vit, ours) for ours, theirs in SIZES.items()}})
    write_preprocessor(folder, preprocessor)
    write_whole(folder / WEIGHTS, safetensors.numpy.save(arrays))


def _names(layers: int) -> Iterator[tuple[tuple[str, ...], str]]:
    """Each parameter's path here, and its name there."""
    yield ("token",), "embeddings.cls_token"
    yield ("positions",), "embeddings.position_embeddings"
    modules = {f"{ours}_{i}": f"encoder.layer.{i}.{theirs}" for i in range(layers) for ours, theirs in LAYER.items()}
    for ours, theirs in {"patches": "embeddings.patch_embeddings.projection", "last": "layernorm", **modules}.items():
        yield (ours, "scale" if "layernorm" in theirs else "kernel"), f"{theirs}.weight"
        yield (ours, "bias"), f"{theirs}.bias"
