"""How a ViT wants its images, as the `preprocessor_config.json` beside its weights says."""

import msgspec
import numpy as np
from etils import epath
from jaxtyping import UInt8
from PIL import Image

from mocode_jax.errors import MocodeError
from mocode_jax.io.storage import write_json
from mocode_jax.nn.vit import ViT

PREPROCESSOR = "preprocessor_config.json"


class Rectangle(msgspec.Struct, frozen=True):
    height: int
    width: int


class Preprocessor(msgspec.Struct, frozen=True):
    """The names and defaults are those of `ViTImageProcessor` in `transformers`."""

    do_resize: bool = True
    size: int | Rectangle = 224
    resample: Image.Resampling = Image.Resampling.BILINEAR
    do_center_crop: bool | None = False
    crop_size: int | Rectangle | None = None
    do_rescale: bool = True
    rescale_factor: float = 1 / 255
    do_normalize: bool = True
    image_mean: float | tuple[float, float, float] = 0.5
    image_std: float | tuple[float, float, float] = 0.5

    def __post_init__(self) -> None:
        """`msgspec.Meta` would say the same, but inside these unions it crashes msgspec."""
        numbers = _shape(self.size), _shape(self.crop_size or 1), self.rescale_factor, self.image_std
        if np.hstack(numbers).min() <= 0:
            raise ValueError("size, crop_size, rescale_factor and image_std must be above 0")

    def resized(self, frame: UInt8[np.ndarray, "height width 3"]) -> UInt8[np.ndarray, "rows columns 3"]:
        if self.do_resize:
            frame = np.asarray(Image.fromarray(frame).resize(_shape(self.size)[::-1], self.resample))
        if self.do_center_crop and self.crop_size:
            rows, columns = _shape(self.crop_size)
            top, left = max(0, len(frame) - rows) // 2, max(0, frame.shape[1] - columns) // 2
            frame = frame[top : top + rows, left : left + columns]
        return frame

    def normalizing(self, vit: ViT) -> ViT:
        """Frames stay bytes until they are on the device, so it is the network that rescales and normalises them."""
        factor = self.rescale_factor if self.do_rescale else 1
        moments = (self.image_mean, self.image_std) if self.do_normalize else (0, 1)
        mean, std = (tuple((np.broadcast_to(x, 3) / factor).tolist()) for x in moments)
        return vit.clone(pixel_mean=mean, pixel_std=std)


def read_preprocessor(folder: epath.Path) -> Preprocessor | None:
    if not (file := folder / PREPROCESSOR).exists():
        return None
    try:
        return msgspec.json.decode(file.read_bytes(), type=Preprocessor)
    except msgspec.DecodeError as error:
        raise MocodeError(f"{file} cannot be followed ({error}). Correct it, in a copy of that folder.") from None


def write_preprocessor(folder: epath.Path, preprocessor: Preprocessor | None) -> None:
    if preprocessor:
        write_json(folder / PREPROCESSOR, preprocessor)
    else:
        (folder / PREPROCESSOR).unlink(missing_ok=True)


def _shape(size: int | Rectangle) -> tuple[int, int]:
    return (size, size) if isinstance(size, int) else (size.height, size.width)
