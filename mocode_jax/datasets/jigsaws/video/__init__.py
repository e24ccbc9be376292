"""Video as input (§4.2.1): each frame becomes the features of a ViT that was tuned to predict kinematics."""

from importlib.util import find_spec

from mocode_jax.errors import MocodeError

if not all(map(find_spec, ("av", "huggingface_hub", "safetensors"))):
    raise MocodeError('Video needs the extra of that name. In a clone, run: pip install ".[video]"')
