"""Loading a weights file into a network: safetensors, a state dict or a Lightning checkpoint."""

import argparse
import pickle
from collections.abc import Mapping
from pathlib import Path, PosixPath
from typing import Any

import torch
from safetensors.torch import load_file
from torch import Tensor, nn

from elsewise.core.errors import InputError, dimensions, explained, listing

_USUAL_KEYS = ("state_dict", "model_state_dict", "model", "net")


def load_weights(net: nn.Module, path: Path, trust_pickle: bool = False) -> None:
    """Load every weight of `net` from `path`, or none."""
    stored, wanted = _read(path, trust_pickle), net.state_dict()
    prefix = _prefix(stored, wanted, path)
    found = {name.removeprefix(prefix): value for name, value in stored.items() if name.startswith(prefix)}
    # safetensors keeps one name of weights that are tied.
    given = {wanted[name].data_ptr() for name in found if name in wanted}
    faults = {
        "missing from the file": [
            name
            for name, value in wanted.items()
            if name not in found and value.data_ptr() not in given and not name.endswith("num_batches_tracked")
        ],
        "not in the network": [name for name in found if name not in wanted],
        "of another shape": [
            f"{name} ({dimensions(value.shape)} in the file, {dimensions(wanted[name].shape)} in the network)"
            for name, value in found.items()
            if name in wanted and not nn.parameter.is_lazy(wanted[name]) and value.shape != wanted[name].shape
        ],
    }
    if causes := [f"{kind}: {listing(names, 3)}" for kind, names in faults.items() if names]:
        raise InputError(
            f"The weights in {path} do not match the network; {'; '.join(causes)}. "
            "Have the factory build the network that was trained."
        )
    if broken := [name for name, value in found.items() if value.isnan().any()]:
        raise InputError(f"The weights in {path} hold NaN, in {listing(broken, 3)}. Use an earlier checkpoint.")
    net.load_state_dict(found, strict=False)


def _read(path: Path, trust_pickle: bool) -> dict[str, Tensor]:
    if not path.is_file():
        raise InputError(f"There is no weights file {path}. Check the path.")
    with explained(f"{path} cannot be read as weights", "Give a whole .safetensors file or a saved state dict."):
        if path.suffix.lower() == ".safetensors":
            return load_file(path)
        try:
            # Plain containers that Lightning keeps hyperparameters in. Neither runs code when it is built.
            with torch.serialization.safe_globals([argparse.Namespace, PosixPath]):
                content: Any = torch.load(path, map_location="cpu", weights_only=not trust_pickle)
        except pickle.UnpicklingError as error:
            raise InputError(
                f"{path} is damaged, or holds Python objects that could run code when opened. "
                "Save the state dict alone, or pass --trust-pickle if you trust the file."
            ) from error
        for key in _USUAL_KEYS:
            if isinstance(content, Mapping) and isinstance(content.get(key), Mapping | nn.Module):
                content = content[key]
        content = content.state_dict() if isinstance(content, nn.Module) else content
        return {name: value for name, value in content.items() if isinstance(value, Tensor)}


def _prefix(stored: Mapping[str, Tensor], wanted: Mapping[str, Any], path: Path) -> str:
    """Return what a wrapper, such as a LightningModule or DataParallel, put before the network's names."""
    first = next(iter(wanted), "")
    prefixes = [name.removesuffix(first) for name in stored if name.endswith(f".{first}")]
    whole = [prefix for prefix in prefixes if all(prefix + name in stored for name in wanted)]
    if first in stored or not prefixes:
        return ""
    if len(whole) > 1:
        raise InputError(
            f"{path} holds several copies of the network ({listing(whole)}). "
            "Load the one that you mean inside the factory, and leave --weights out."
        )
    return (whole or prefixes)[0]
