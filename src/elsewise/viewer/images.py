"""An edit's images as floats in the input's units. No folder holds its inputs: each is counterfactual − map."""

import json
import math
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from elsewise.core.errors import InputError, dimensions, explained
from elsewise.files.pictures import png_bytes, read_picture
from elsewise.files.scans import is_scan, read_result
from elsewise.viewer.folder import Folder

_THUMBNAIL_SIDE = 72
_MOST_PIXELS_FOR_THUMBNAILS = 512**2  # A page of the list reads fifty maps to make them.


class EditImages:
    def __init__(self, folder: Folder, edits: list[dict[str, Any]]) -> None:
        self._folder, self._shape = folder, tuple(folder.summary["shape"])
        self._largest = max(edits, key=lambda edit: (edit.get("l1", 0), edit["status"] != "already"))
        self.has_thumbnails = len(self._shape) == 3 and math.prod(self._shape[1:]) <= _MOST_PIXELS_FOR_THUMBNAILS

    def packed(self, edit: dict[str, Any]) -> bytes:
        """Return the length of a JSON header, that header, and the input, the map and any decisive part as float32.

        Channels come first. Within one, a picture runs row by row, and a volume as in NIfTI.
        """
        before, change, affine = self._input_and_map(edit)
        parts = [before, change, *([self._read(edit["decisive"]["map"])[0]] if "decisive" in edit else [])]
        low, high = self._range(before, change)
        about = {
            "shape": before.shape,
            "affine": None if affine is None else affine.tolist(),
            "low": low.tolist(),
            "high": high.tolist(),
            "largest": float(np.abs(change).max()),
        }
        header = json.dumps(about).encode()
        header += b" " * (-len(header) % 4)  # A Float32Array must start at a multiple of four.
        parts = [part.transpose(0, 3, 2, 1) if part.ndim == 4 else part for part in parts]
        return b"".join([len(header).to_bytes(4, "little"), header, *(np.asarray(p, "<f4").tobytes() for p in parts)])

    def thumbnail(self, edit: dict[str, Any]) -> bytes:
        before, change, _ = self._input_and_map(edit)
        low, high = (end[:, None, None] for end in self._range(before, change))
        unit = ((before - low) / (high - low)).clip(0, 1)
        pixels = np.moveaxis(unit, 0, -1) if len(unit) == 3 else unit.mean(0)
        small = Image.fromarray((255 * pixels).round().astype(np.uint8))
        small.thumbnail((_THUMBNAIL_SIDE, _THUMBNAIL_SIDE))
        return png_bytes(np.asarray(small))

    def _range(self, before: np.ndarray, change: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return black and white for each channel: the ends of the fit's values if the summary has them."""
        if values := self._folder.summary.get("values"):
            low, high = np.array(values["low"]), np.array(values["high"])
        else:
            low, high = (np.full(len(before), end([before, before + change]), float) for end in (np.min, np.max))
        return low, np.where(high > low, high, low + 1)

    def _input_and_map(self, edit: dict[str, Any]) -> tuple[np.ndarray, np.ndarray, np.ndarray | None]:
        change, affine = self._read(edit["map"])
        after = self._read(edit["counterfactual"])[0]
        if edit["counterfactual"].endswith(".png") and self._holds_whole_numbers:
            with Image.open(self._folder.file(edit["counterfactual"])) as picture:
                after = (after * (65535 if picture.mode.startswith("I") else 255)).round()
        return after - change, change, affine

    @cached_property
    def _holds_whole_numbers(self) -> bool:
        """Say whether the PNGs' 255 stands for 255, as for a network that takes bytes, and not for 1."""
        if values := self._folder.summary.get("values"):
            return max(values["high"]) > 1.5
        change, after = (self._read(self._largest[part])[0] for part in ("map", "counterfactual"))
        return bool((change == change.round()).all() and np.abs(after - change - 0.5).max() > 0.5001)

    def _read(self, name: str) -> tuple[np.ndarray, np.ndarray | None]:
        """Return one file with its channels first, and its affine if it has one."""
        path = self._folder.file(name)
        if is_scan(name):
            values, affine = read_result(path)
        else:
            values, affine = read_picture(path, self._shape[0]) if name.endswith(".png") else self._array(path), None
        if (len(values), *sorted(values.shape[1:])) != (self._shape[0], *sorted(self._shape[1:])):
            raise InputError(f"{path} is not {dimensions(self._shape)}, as the summary says. Write the results again.")
        return np.nan_to_num(values, posinf=0, neginf=0), affine

    def _array(self, path: Path) -> np.ndarray:
        with explained(f"{path} cannot be read as {dimensions(self._shape)} numbers", "Write the results again."):
            values = np.load(path, mmap_mode="r", allow_pickle=False)
            channels_last = values.shape != self._shape and values.shape == (*self._shape[1:], self._shape[0])
            return np.array((np.moveaxis(values, -1, 0) if channels_last else values).reshape(self._shape), np.float32)
