"""The picture by which a prepared scan is judged."""

from functools import cache

import numpy as np

from elsewise.files.pictures import png_bytes
from elsewise.files.scans import Scan
from elsewise.mri.pipeline import Prepared
from elsewise.mri.resampling import moved, placed, resampled
from elsewise.mri.template import standard_grid, template
from elsewise.report.planes import three_planes

# In mm. It is off the midline, where a sagittal plane would show only the cleft between the hemispheres.
PLACE = np.array([12.0, -20.0, 8.0])
GRID = standard_grid(1.25)
AT = np.rint(moved(np.linalg.inv(GRID.affine), PLACE)).astype(int).tolist()


def picture(result: Prepared) -> bytes:
    """Return a PNG: the head with the edge of its mask, and beside it the prepared scan with the template's edge."""
    mask = resampled(placed(result.raw_mask, result.to_mni), GRID).values > 0.5
    halves = [_planes(result.head, _edge(mask), white=1.4), _planes(result.scan, -_template_edge(), white=1.0)]
    return png_bytes(np.hstack(halves))


def _planes(scan: Scan, edge: np.ndarray, white: float) -> np.ndarray:
    values = resampled(scan, GRID).values
    return three_planes(values, GRID.affine, edge, at=AT, window=(0, white), scale=1, side=max(GRID.shape) + 20)


@cache
def _template_edge() -> np.ndarray:
    return _edge(resampled(template().outside, GRID, outside=1).values < 0)


def _edge(mask: np.ndarray) -> np.ndarray:
    """Return the mask's outline within each plane that is shown. Its surface would fill any plane that grazes it."""
    edge = np.zeros(mask.shape, np.float32)
    for axis, place in enumerate(AT):
        plane = np.pad(mask.take(place, axis), 1)
        inner = plane[2:, 1:-1] & plane[:-2, 1:-1] & plane[1:-1, 2:] & plane[1:-1, :-2]
        np.moveaxis(edge, axis, 0)[place] = plane[1:-1, 1:-1] & ~inner
    return edge
