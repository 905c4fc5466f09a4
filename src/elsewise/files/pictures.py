"""Picture files, read as floats in [0, 1] and written without loss."""

import io
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps

from elsewise.core.errors import InputError, dimensions, explained
from elsewise.core.limits import MOST_PIXELS, check_size

ENDINGS = (".png", ".jpg", ".jpeg", ".jfif", ".bmp", ".gif", ".tif", ".tiff", ".webp", ".pgm", ".ppm")
_GREY = ("1", "L", "LA", "I", "F")


def is_colour(path: Path) -> bool:
    """Say whether a picture is stored in colour, from its header alone."""
    with _opened(path) as picture:
        return picture.mode.split(";")[0] not in _GREY


def read_picture(path: Path, channels: int, size: tuple[int, int] | None = None) -> np.ndarray:
    """Return an upright picture as (channels, height, width), stretched to `size` if one is given.

    Transparency is dropped, as the usual training pipelines drop it.
    """
    with _opened(path) as picture:
        check_size(size or picture.size[::-1], path)
        top = _top_value(picture, path)
        ImageOps.exif_transpose(picture, in_place=True)
        if top == 255:
            # Through RGBA, because Pillow warns when a palette's transparency is dropped at once.
            plain = picture.convert("RGBA") if picture.mode in ("P", "PA") else picture
            if plain.mode in ("LA", "RGBA"):
                _check_drawn_in_colour(plain, path)
            plain = plain.convert("L" if channels == 1 else "RGB")
        else:
            plain = Image.fromarray(np.asarray(picture, np.float32))
        if size:
            plain = plain.resize(size[::-1], Image.Resampling.BILINEAR)
        values = np.asarray(plain, np.float32)
    if top == 65535 and not 0 <= values.min() <= values.max() <= top:
        raise InputError(f"{path} holds values beyond 16 bits. Save it as .npy, or read it with your own load=.")
    values = (values if top == 1 else values.round()) / np.float32(top)
    return values.transpose(2, 0, 1) if values.ndim == 3 else np.repeat(values[None], channels, 0)


def as_png(image: np.ndarray) -> bytes | None:
    """Return a PNG that reads back as `image` (channels first), or None if there is none."""
    if image.ndim != 3 or len(image) not in (1, 3):
        return None
    depths: list[type[np.unsignedinteger]] = [np.uint8, np.uint16] if len(image) == 1 else [np.uint8]
    # Whole numbers are written as they are, so only their own depth gives every image one scale.
    for kind in depths if image.dtype.kind == "f" else [depth for depth in depths if depth == image.dtype]:
        top = np.iinfo(kind).max
        counts = image * np.float64(top) if image.dtype.kind == "f" else image
        whole = np.rint(counts).clip(0, top)
        if np.abs(counts - whole).max() <= 2e-7 * top:
            pixels = whole.astype(kind)
            return png_bytes(pixels[0] if len(image) == 1 else pixels.transpose(1, 2, 0))
    return None


def png_bytes(pixels: np.ndarray) -> bytes:
    """Return whole-number pixels, shaped (height, width) or (height, width, 3), as a PNG."""
    buffer = io.BytesIO()
    Image.fromarray(pixels).save(buffer, "PNG", compress_level=3)
    return buffer.getvalue()


@contextmanager
def _opened(path: Path) -> Iterator[Image.Image]:
    with explained(f"{path} cannot be read as a picture", "Repair or remove it."), warnings.catch_warnings():
        # Pillow's own limit is a global setting, which users' code often lifts.
        warnings.simplefilter("ignore", Image.DecompressionBombWarning)
        too_large = f"past the limit of {MOST_PIXELS:,} pixels. Save a smaller copy, or read it with your own load=."
        try:
            with Image.open(path) as picture:
                if picture.width * picture.height > MOST_PIXELS:
                    raise InputError(f"{path} is {dimensions(picture.size[::-1])}, {too_large}")
                yield picture
        except Image.DecompressionBombError:
            raise InputError(f"{path} is {too_large}") from None


def _check_drawn_in_colour(picture: Image.Image, path: Path) -> None:
    """Strokes on a transparent canvas are often saved as one colour throughout."""
    *colours, alpha = np.ptp(picture.getextrema(), axis=1)
    if alpha > 127 and not any(colours):
        raise InputError(
            f"{path} is drawn in its transparency alone, and would be read as blank. Save it on the background "
            "that the network was trained on (a mask in white on black), or read it with your own load=."
        )


def _top_value(picture: Image.Image, path: Path) -> int:
    """Return the value that stands for white."""
    if picture.format != "MPO" and getattr(picture, "n_frames", 1) > 1:  # A phone's JPEG may carry a preview.
        raise InputError(f"{path} holds several frames. Save each as a picture, or the stack as .npy.")
    if picture.mode.startswith("I"):
        return 65535
    if any(";16B" in str(tile[3]) or ";16L" in str(tile[3]) for tile in getattr(picture, "tile", ())):
        raise InputError(
            f"{path} has 16 bits in each of several channels, of which Pillow would keep 8. "
            "Save it as 16-bit grey or as .npy, or read it with your own load=."
        )
    return 1 if picture.mode == "F" else 255
