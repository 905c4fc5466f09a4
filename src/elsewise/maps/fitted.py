"""What a fit leaves behind, and how it is stored: a manifest and safetensors, with no pickle."""

import hashlib
import json
from dataclasses import asdict, dataclass, field
from importlib.metadata import version
from pathlib import Path
from typing import Any

import safetensors.torch
import torch
from torch import nn

from elsewise.core.errors import InputError, explained
from elsewise.core.storage import as_json, new_folder
from elsewise.core.version import VERSION
from elsewise.files.cohorts import Cohort
from elsewise.files.images import PictureFormat, loaded_pattern
from elsewise.maps.blueprint import Blueprint
from elsewise.maps.learners import placed, plain_copies
from elsewise.maps.morphometry.generator import MorphGenerator
from elsewise.maps.recipes import DESIGNS, Recipe
from elsewise.metrics.changes import Change
from elsewise.nets.classifier import Classifier, Normalise
from elsewise.nets.context import Context
from elsewise.nets.devices import CPU
from elsewise.nets.fingerprint import Fingerprint, some_values
from elsewise.nets.network import Anatomy
from elsewise.nets.values import Values

FORMAT = 2
KIND = "counterfactual maps"
MANIFEST, WEIGHTS = "manifest.json", "generator.safetensors"


@dataclass(frozen=True)
class Fitted:
    """A trained generator and all that it was fitted to. It holds none of the images."""

    recipe: Recipe
    anatomy: Anatomy
    values: Values
    known: tuple[int, ...]  # The classes that the fitting images held.
    targets: tuple[int, ...]  # Those that maps can lead to.
    harmless: tuple[Change, ...]  # What the decisions on those images survived.
    fingerprint: Fingerprint
    blank_context: Context
    pictures: PictureFormat | None  # How picture files were read, if the fit read any.
    loader: list[float] | None  # What the user's own loader made of a test picture, if it was used and could.
    normalise: Normalise | None
    record: dict[str, Any]
    generator: nn.Module
    cohort: Cohort = field(default_factory=Cohort)


def save_fitted(fitted: Fitted, folder: Path, overwrite: bool) -> None:
    for design in (fitted.recipe.generator, fitted.recipe.critic):
        if type(design) not in DESIGNS.values():
            raise InputError(
                f"The recipe's {type(design).__name__} is not one of Elsewise's own designs, so a saved explainer "
                "could not be opened again. Use these maps without saving, or keep the fit with checkpoint=."
            )
    context = fitted.blank_context
    tensors = {f"generator/{name}": value for name, value in fitted.generator.state_dict().items()}
    tensors |= {f"context/{place}": values for place, values in enumerate(context.tensors)}
    weights = safetensors.torch.save(plain_copies(tensors))
    manifest = {
        "kind": KIND,
        "format": FORMAT,
        "recipe": fitted.recipe.stored(),
        "measured": isinstance(fitted.generator, MorphGenerator),
        "classifier": fitted.anatomy.stored(),
        "classes": {"known": fitted.known, "targets": fitted.targets},
        "values": fitted.values.stored(),
        "harmless": [asdict(change) for change in fitted.harmless],
        "preprocessing": {
            "pictures": fitted.pictures and asdict(fitted.pictures),
            "normalise": fitted.normalise and asdict(fitted.normalise),
            "loader": fitted.loader,
            "context": {
                "positional": len(context.positional),
                "named": list(context.named),
                "columns": context.columns,
            },
        },
        "cohort": fitted.cohort.stored(),
        "fingerprint": fitted.fingerprint.stored(),
        "weights_sha256": hashlib.sha256(weights).hexdigest(),
        "fit": fitted.record,
        "versions": {"elsewise": VERSION, **{name: version(name) for name in ("torch", "numpy", "safetensors")}},
    }
    with new_folder(folder, overwrite) as draft:
        (draft / WEIGHTS).write_bytes(weights)
        (draft / MANIFEST).write_text(as_json(manifest), "utf-8")


def load_fitted(folder: Path) -> Fitted:
    if not (folder / MANIFEST).is_file():
        raise InputError(f"{folder} is not a saved explainer: it has no {MANIFEST}. Name the folder that a fit wrote.")
    cure = "Copy it again, or fit again."
    with explained(f"The explainer {folder} is damaged or cut short", cure):
        manifest = json.loads((folder / MANIFEST).read_text("utf-8"))
        if manifest["kind"] != KIND or manifest["format"] > FORMAT:
            raise InputError(
                f"{folder} holds {manifest['kind']} in format {manifest['format']}, and this release reads {KIND} "
                f"up to format {FORMAT}. Upgrade elsewise."
            )
        weights = (folder / WEIGHTS).read_bytes()
        if hashlib.sha256(weights).hexdigest() != manifest["weights_sha256"]:
            raise InputError(f"{folder / WEIGHTS} is damaged or cut short. {cure}")
        return _from_stored(manifest, safetensors.torch.load(weights))


def _from_stored(manifest: dict[str, Any], tensors: dict[str, torch.Tensor]) -> Fitted:
    recipe, anatomy = Recipe.from_stored(manifest["recipe"]), Anatomy.from_stored(manifest["classifier"])
    known, targets = (tuple(manifest["classes"][key]) for key in ("known", "targets"))
    state = {name.removeprefix("generator/"): t for name, t in tensors.items() if name.startswith("generator/")}
    if manifest.get("measured"):
        generator: nn.Module = MorphGenerator.from_stored(state)
    else:
        generator = recipe.generator.build(Blueprint(anatomy.shape, anatomy.taps, len(known)))
        generator.load_state_dict(state)
    placed(nn.ModuleList([generator]), CPU).eval().requires_grad_(False)
    preprocessing = manifest["preprocessing"]
    positional, named = preprocessing["context"]["positional"], preprocessing["context"]["named"]
    rows = [tensors[f"context/{place}"] for place in range(positional + len(named))]
    pictures, columns = preprocessing["pictures"], tuple(preprocessing["context"].get("columns", ()))
    return Fitted(
        recipe,
        anatomy,
        Values.from_stored(manifest["values"]),
        known,
        targets,
        tuple(Change(**change) for change in manifest["harmless"]),
        Fingerprint(**manifest["fingerprint"]),
        Context(tuple(rows[:positional]), dict(zip(named, rows[positional:])), columns),
        pictures and PictureFormat(pictures["size"] and tuple(pictures["size"]), pictures["channels"]),
        preprocessing["loader"],
        preprocessing["normalise"] and Normalise(**preprocessing["normalise"]),
        manifest["fit"],
        generator,
        Cohort.from_stored(manifest["cohort"]) if manifest["format"] > 1 else Cohort(),
    )


def blank_context(context: Context) -> Context:
    """Return one row of context that the network can take, and that is nobody's."""
    return context.each(
        lambda rows: (
            rows.float().mean(0, keepdim=True).to(rows.dtype)
            if rows.is_floating_point()
            else rows.amin(0, keepdim=True)
        )
    )


def loader_sample(classifier: Classifier) -> list[float] | None:
    """Return what the user's loader makes of a test picture, or None if it reads no pictures."""
    pattern = loaded_pattern(classifier)
    return None if pattern is None else some_values(pattern)
