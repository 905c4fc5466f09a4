"""`elsewise.load`: opening a saved explainer of any kind."""

import importlib
import os
from pathlib import Path
from typing import Any

import torch
from torch import nn

from elsewise.core.errors import InputError
from elsewise.files.fits import read_manifest
from elsewise.nets.classifier import Classifier

# For each kind that a manifest may name, the room whose explainer loads it. By name, so that only one is imported.
_ROOMS = {"counterfactual maps": "maps", "concepts": "concepts"}


def load(
    folder: str | os.PathLike[str], net: nn.Module | Classifier, *, device: str | torch.device | None = None
) -> Any:
    """Open saved maps or concepts with the classifier that they were fitted to. This never runs stored code."""
    kind = read_manifest(Path(folder).expanduser())["kind"]
    if kind not in _ROOMS:
        raise InputError(f"{folder} holds {kind}, which this release cannot open. Upgrade elsewise.")
    return importlib.import_module(f"elsewise.{_ROOMS[kind]}.explainer").load(folder, net, device=device)
