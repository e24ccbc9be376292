"""Arrays and images as text in a page. `data.js` unpacks the arrays."""

import base64
import io
import zlib
from typing import Any

import numpy as np
from jaxtyping import Float
from PIL import Image


def packed_integers(x: np.ndarray) -> str:
    """As the deflated differences between neighbours, in float64."""
    return _text(np.diff(np.round(x), prepend=0).astype("<f8"))


def packed_motion(times: Float[np.ndarray, " frames"], values: Float[np.ndarray, "frames width"]) -> dict[str, Any]:
    """Times in milliseconds. Values from 0 to 1 become bytes from 1 to 255, with 0 for NaN, column by column."""
    levels = np.nan_to_num(1 + 254 * values.clip(0, 1)).round().astype(np.uint8).T.ravel()
    return {"times": packed_integers(1000 * times), "values": _text(np.diff(levels, prepend=np.uint8(0)))}


def image_address(image: Image.Image, *, lossless: bool = True) -> str:
    image.save(buffer := io.BytesIO(), "webp", lossless=lossless, quality=10 if lossless else 60, method=1)
    return "data:image/webp;base64," + base64.b64encode(buffer.getvalue()).decode()


def _text(array: np.ndarray) -> str:
    return base64.b64encode(zlib.compress(array.tobytes(), 4)).decode()
