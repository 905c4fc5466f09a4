"""What a fit of maps leaves behind, and how it is stored."""

from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from torch import nn

from elsewise.core.errors import InputError
from elsewise.files.fits import Fit, Storage
from elsewise.maps.blueprint import Blueprint
from elsewise.maps.learners import placed
from elsewise.maps.morphometry.generator import MorphGenerator
from elsewise.maps.recipes import DESIGNS, Recipe
from elsewise.metrics.changes import Change
from elsewise.nets.devices import CPU

STORAGE = Storage("counterfactual maps", 2, "generator.safetensors")


@dataclass(frozen=True)
class Fitted(Fit):
    """A trained generator and all that it was fitted to. It holds none of the images."""

    recipe: Recipe
    known: tuple[int, ...]  # The classes that the fitting images held.
    targets: tuple[int, ...]  # Those that maps can lead to.
    harmless: tuple[Change, ...]  # What the decisions on those images survived.
    record: dict[str, Any]
    generator: nn.Module


def save_fitted(fitted: Fitted, folder: Path, overwrite: bool) -> None:
    for design in (fitted.recipe.generator, fitted.recipe.critic):
        if type(design) not in DESIGNS.values():
            raise InputError(
                f"The recipe's {type(design).__name__} is not one of Elsewise's own designs, so a saved explainer "
                "could not be opened again. Use these maps without saving, or keep the fit with checkpoint=."
            )
    own = {
        "recipe": fitted.recipe.stored(),
        "measured": isinstance(fitted.generator, MorphGenerator),
        "classes": {"known": fitted.known, "targets": fitted.targets},
        "harmless": [asdict(change) for change in fitted.harmless],
        "fit": fitted.record,
    }
    tensors = {f"generator/{name}": value for name, value in fitted.generator.state_dict().items()}
    STORAGE.save(fitted, own, tensors, folder, overwrite)


def load_fitted(folder: Path) -> Fitted:
    with STORAGE.reading(folder) as (manifest, tensors, shared):
        recipe, anatomy = Recipe.from_stored(manifest["recipe"]), shared["anatomy"]
        known, targets = (tuple(manifest["classes"][key]) for key in ("known", "targets"))
        state = {name.removeprefix("generator/"): t for name, t in tensors.items() if name.startswith("generator/")}
        if manifest.get("measured"):
            generator: nn.Module = MorphGenerator.from_stored(state)
        else:
            generator = recipe.generator.build(Blueprint(anatomy.shape, anatomy.taps, len(known)))
            generator.load_state_dict(state)
        placed(nn.ModuleList([generator]), CPU).eval().requires_grad_(False)
        harmless = tuple(Change(**change) for change in manifest["harmless"])
        return Fitted(recipe, known, targets, harmless, manifest["fit"], generator, **shared)
