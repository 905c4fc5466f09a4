"""Brain extraction by HD-BET 2 (Isensee et al., 2019), through its own command."""

import os
import shutil
import subprocess
import sysconfig
import tempfile
from pathlib import Path

import numpy as np

from elsewise.core.errors import InputError
from elsewise.files.grids import Grid
from elsewise.files.scans import Scan, read_scan, scan_bytes
from elsewise.mri.head import UnusableScanError
from elsewise.mri.resampling import resampled


def program() -> str | None:
    """Return HD-BET's command. It is also sought beside ours, in case that environment is not activated."""
    return shutil.which("hd-bet", path=os.pathsep.join([*os.get_exec_path(), sysconfig.get_path("scripts")]))


def chosen_extractor(asked: str) -> str:
    if asked == "hd-bet" and not program():
        raise InputError("HD-BET is not installed. Run pip install hd-bet, or give --extractor builtin.")
    return asked if asked != "auto" else "hd-bet" if program() else "builtin"


def brain_mask(scan: Scan) -> Scan:
    """Return HD-BET's mask of a head, in the scan's own millimetres."""
    import torch

    device = ["-device", "cuda"] if torch.cuda.is_available() else ["-device", "cpu", "--disable_tta"]
    # Numbered as in the template, since the network reads the voxels as they are stored.
    upright = resampled(scan, scan.grid.reordered(Grid(scan.grid.shape, np.eye(4)))[0])
    with tempfile.TemporaryDirectory() as folder:
        head, brain, mask = (Path(folder, f"{name}.nii.gz") for name in ("head", "brain", "brain_bet"))
        # Without any tilt or shear, which the network does not use and ITK may refuse.
        head.write_bytes(scan_bytes(upright.values, np.diag([*np.linalg.norm(upright.affine[:3, :3], axis=0), 1])))
        command = [str(program()), "-i", str(head), "-o", str(brain), *device, "--save_bet_mask", "--no_bet_image"]
        ran = subprocess.run(command, capture_output=True, text=True, errors="replace", stdin=subprocess.DEVNULL)
        if ran.returncode or not mask.is_file():
            # No falling back: masks of two kinds in one cohort are something for a classifier to learn.
            said = "".join(ran.stderr.strip().splitlines()[-1:])[:300] or f"exit status {ran.returncode}"
            raise UnusableScanError(f"made HD-BET fail ({said})", "Mend HD-BET 2, or give --extractor builtin.")
        return Scan((read_scan(mask).values > 0).astype(np.float32), upright.affine)
