"""What the user's own `load=` returns: an image, and for a scan its affine."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from elsewise.core.errors import InputError, dimensions, explained
from elsewise.files.grids import is_affine
from elsewise.files.listing import SCANS
from elsewise.nets.classifier import Classifier
from elsewise.nets.examination import accepts, volume_channels
from elsewise.nets.inputs import Layout, as_tensor

Loaded = tuple[Tensor, np.ndarray | None]


def loaded_image(load: Callable[[Path], Any], path: Path) -> Loaded:
    with explained(f"{path} cannot be loaded", "Repair or remove it."):
        loaded = load(path)
        image, *rest = loaded if isinstance(loaded, tuple) else (loaded,)
        beside = rest[0] if rest and not isinstance(rest[0], Mapping) else ()
        affine = as_tensor(beside).double().numpy() if np.shape(beside) == (4, 4) else _carried_affine(image)
        return as_tensor(image), affine


def reader_for(classifier: Classifier, load: Callable[[Path], Any], first: Path) -> Callable[[Path], Loaded]:
    """Return `load`, made to give volumes a channel axis in front. Only volumes keep their affine."""
    image, affine = loaded_image(load, first)
    arrange = _arrangement(classifier, image, affine is not None, first)

    def read(path: Path) -> Loaded:
        loaded, affine = loaded_image(load, path)
        loaded = arrange(loaded) if loaded.ndim == image.ndim else loaded
        if affine is None or loaded.ndim != 4:
            return loaded, None
        if not is_affine(affine):
            raise InputError(f"load= gave {path} an affine that is flat or holds NaN. Return the scan's own, or none.")
        return loaded, affine

    return read


def _arrangement(classifier: Classifier, image: Tensor, placed: bool, path: Path) -> Callable[[Tensor], Tensor]:
    """Three axes may be a volume or a picture's channels, height and width. Its sides cannot tell; the network can."""
    channels = volume_channels(classifier)
    if image.ndim == 3:
        if channels is not None:
            is_volume = placed or not accepts(classifier, torch.stack([image, image]).float())
        else:
            flat = any(isinstance(module, nn.Conv2d) for module in classifier.net.modules())
            is_volume = placed and not flat and len(image) > 1 and path.name.lower().endswith(SCANS)
        if is_volume:
            return lambda volume: volume[None]
    if image.ndim == 4 and placed:
        if image.shape[-1] == 1 and len(image) != (channels or 1):
            return lambda volume: volume.movedim(-1, 0)
        if Layout(tuple(image.shape)).channels_last and len(image) == channels != image.shape[-1]:
            raise InputError(
                f"load= gave {path} the shape {dimensions(image.shape)}, whose last side would pass for channels. "
                "Put a longer side last, and order the affine's columns to match."
            )
    return lambda image: image


def _carried_affine(image: Any) -> np.ndarray | None:
    """Return the affine of a MONAI MetaTensor, unless MONAI or nibabel made it up."""
    meta = getattr(image, "meta", None)
    if not isinstance(meta, Mapping) or np.shape(meta.get("affine", ())) != (4, 4):
        return None
    affine = as_tensor(meta["affine"]).double().numpy()
    never_read = "original_affine" not in meta and np.array_equal(affine, np.eye(4))
    if never_read or all(int(meta.get(code, 1)) == 0 for code in ("sform_code", "qform_code")):
        return None
    return np.diag([-1.0, -1, 1, 1]) @ affine if meta.get("space") == "LPS" else affine
