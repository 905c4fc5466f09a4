"""Keeping decoded images in a temporary file, so that a fit decodes each once and holds none in memory."""

import shutil
import tempfile
import weakref

import numpy as np
import torch
from torch import Tensor

from elsewise.nets.inputs import Images

MOST_BYTES = 32 * 2**30


class Spool(Images):
    """The same images, quicker to read again. Those that find no room on disk are decoded each time."""

    quick_to_read = True

    def __init__(self, source: Images) -> None:
        super().__init__(len(source), source.layout.given, source.dtype)
        self.source, self.labels = source, source.labels
        self.columns, self.subjects, self.paths = source.columns, source.subjects, source.paths
        self.file = tempfile.TemporaryFile(buffering=0)  # noqa: SIM115
        weakref.finalize(self, self.file.close)
        self.room = min(MOST_BYTES, shutil.disk_usage(tempfile.gettempdir()).free // 2)
        self.end = 0
        self.starts = np.full(len(source), -1, np.int64)
        self.in_bytes = np.zeros(len(source), bool)  # 8-bit pictures take a quarter of the room.

    def name(self, row: int) -> str:
        return self.source.name(row)

    def affine(self, row: int) -> np.ndarray | None:
        return self.source.affine(row)

    def fetch(self, rows: np.ndarray) -> Tensor:
        batch = np.empty((len(rows), *self.layout.given), np.float32)
        kept = self.starts[rows] >= 0
        for place in np.flatnonzero(kept).tolist():
            row = rows[place]
            self.file.seek(self.starts[row])
            if self.in_bytes[row]:
                counts = np.frombuffer(self.file.read(batch[place].size), np.uint8)
                np.divide(counts, np.float32(255), out=batch[place].reshape(-1))
            else:
                self.file.readinto(batch[place].data)
        if not kept.all():
            batch[~kept] = fresh = self.source.fetch(rows[~kept]).float().numpy()
            for row, image in zip(rows[~kept].tolist(), fresh):
                self._keep(row, image)
        return torch.from_numpy(batch).to(self.dtype)

    def _keep(self, row: int, image: np.ndarray) -> None:
        counts = np.rint(np.nan_to_num(image).clip(0, 1) * 255).astype(np.uint8)
        self.in_bytes[row] = np.array_equal(counts / np.float32(255), image)
        content = (counts if self.in_bytes[row] else image).tobytes()
        if self.end + len(content) <= self.room:
            self.file.seek(self.end)
            if self.file.write(content) == len(content):
                self.starts[row], self.end = self.end, self.end + len(content)


def spooled(images: Images) -> Images:
    """Return the images in a form that is quick to read again."""
    return images if images.quick_to_read else Spool(images)
