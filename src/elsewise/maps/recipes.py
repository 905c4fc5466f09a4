"""Recipes: all that sets one way of fitting maps apart from another. There is one trainer."""

from dataclasses import asdict, dataclass, fields, replace
from typing import Any, Protocol, Self, TypeVar

from torch import nn

from elsewise.core.errors import InputError, listing
from elsewise.maps.blueprint import Blueprint
from elsewise.maps.critics import ClassCritic, Critic, PaperCritic
from elsewise.maps.pyramid import Pyramid
from elsewise.maps.unet import UNet

Built = TypeVar("Built", bound=nn.Module, covariant=True)
# A saved explainer names its designs and holds no code, so only these can be opened again.
DESIGNS = {kind.__name__: kind for kind in (Pyramid, UNet, ClassCritic, PaperCritic)}


class Design(Protocol[Built]):
    """A frozen dataclass that builds one of a fit's networks."""

    def build(self, blueprint: Blueprint) -> Built: ...


@dataclass(frozen=True)
class Weights:
    """The weight of each loss term; zero switches it off. The first six are the paper's λ1 to λ6."""

    l1: float = 0.0
    l2: float = 0.0
    critic: float = 0.0
    adversarial: float = 0.0
    cycle: float = 0.0
    classification: float = 0.0
    referee: float = 0.0
    analogy: float = 0.0
    own_class: float = 0.0


@dataclass(frozen=True)
class Recipe:
    """Networks, losses and schedule. Vary one with `dataclasses.replace` or `without`."""

    name: str
    generator: Design[nn.Module]
    critic: Design[Critic]
    weights: Weights
    rate: float
    betas: tuple[float, float] = (0.9, 0.999)
    batch: int | None = None  # None suits it to the images' size and the device.
    epochs: int | None = None  # The length of a fit that is given no budget.
    decay: float | None = None  # Of the rate, each epoch. None warms up, holds, and falls to zero at the end.
    label_smoothing: float = 0.0
    sees_target: bool = True
    # Measure the map in units of the gap between the classes, so that one weight suits any data.
    relative_size: bool = False
    eases_size: bool = False  # Whether the L1 term gives way while the maps miss their targets.
    analogy_until: float = 0.5  # The share of the fit over which that term fades away.
    clips: bool = False  # Whether critic and classifier see the counterfactual clipped to the range.
    most_gradient: float | None = None
    averaging: float = 0.0  # How slowly the kept weights follow the trained ones.
    # The shares of a batch whose target is their own class, or a mixture. None draws as the paper does:
    # images as they come, and any target alike.
    own_share: float | None = None
    mixture_share: float = 0.0
    critic_steps: int = 1  # The generator learns in one step of so many.
    morphometry: bool = False  # Whether aligned volumes are measured first, and trained on only if that falls short.

    def without(self, *terms: str) -> Self:
        """Return the recipe with loss terms switched off. `target` hides the target from the generator.

        `morphometry` trains on volumes that would be measured, and so does switching off any term.
        """
        known = [field.name for field in fields(Weights)]
        if unknown := set(terms) - {*known, "target", "morphometry"}:
            raise InputError(
                f"There is no term {min(unknown)!r}. Choose from {listing([*known, 'target', 'morphometry'], 20)}."
            )
        weights = replace(self.weights, **{term: 0.0 for term in terms if term in known})
        if not any(weight for term, weight in asdict(weights).items() if term != "critic"):
            raise InputError("No loss term is left to train the generator. Keep at least one.")
        sees_target = self.sees_target and "target" not in terms
        return replace(self, weights=weights, sees_target=sees_target, morphometry=self.morphometry and not terms)

    def stored(self) -> dict[str, Any]:
        """Return the recipe as the plain data that a saved explainer holds."""
        designs = {part: getattr(self, part) for part in ("generator", "critic")}
        return asdict(self) | {part: {"design": type(d).__name__, **asdict(d)} for part, d in designs.items()}

    @classmethod
    def from_stored(cls, stored: dict[str, Any]) -> Self:
        """Return the recipe that `stored` wrote."""

        def tupled(values: dict[str, Any]) -> dict[str, Any]:
            return {k: tuple(v) if isinstance(v, list) else v for k, v in values.items() if k != "design"}

        parts = {part: DESIGNS[stored[part]["design"]](**tupled(stored[part])) for part in ("generator", "critic")}
        settings: dict[str, Any] = tupled(stored) | parts | {"weights": Weights(**stored["weights"])}
        return cls(**settings)


FAST = Recipe(
    "fast",
    Pyramid(volume_heads=("warp", "add")),  # Repainting a volume draws a chequered pattern.
    ClassCritic(),
    Weights(l1=1.8, critic=1.0, adversarial=1.0, classification=0.1, referee=1.9, analogy=0.5, own_class=1.0),
    rate=2e-3,
    betas=(0.5, 0.99),
    relative_size=True,
    eases_size=True,
    clips=True,
    most_gradient=5.0,
    averaging=0.99,
    own_share=0.06,
    mixture_share=0.12,
    morphometry=True,
)

# Oh, Yoon and Suk, "Born Identity Network", Tables S17 to S19.
PAPER = Recipe(
    "paper",
    UNet(conv_after_upsampling=True, convs=(1,), output="deconvolution, tanh"),
    PaperCritic((32, 64, 128, 256), plain_convs=(1, 1, 1, 1), norm="batch"),
    Weights(1.0, 0.0, 0.5, 1.0, 1.0, 1.0),
    rate=1e-3,
    batch=256,
    epochs=100,
    decay=0.99,
)
PAPER_SHAPES = Recipe(
    "paper-shapes",
    UNet(conv_after_upsampling=False, convs=(1,), output="normalised, tanh"),
    PaperCritic((32, 32, 64, 64), plain_convs=(0, 0, 0, 0), norm="spectral"),
    Weights(1.0, 0.0, 5.0, 10.0, 1.0, 1.0),
    rate=1e-3,
    batch=128,
    epochs=50,
    decay=0.98,
    label_smoothing=0.1,
)
PAPER_ADNI = Recipe(
    "paper-adni",
    UNet(conv_after_upsampling=False, convs=(2, 2, 3), output="linear"),
    PaperCritic((16, 32, 64, 128, 256), plain_convs=(1, 1, 2, 2, 2), norm="batch", pooled=True),
    Weights(1.0, 10.0, 5.0, 10.0, 1.0, 1.0),
    rate=1e-2,
    batch=3,
    epochs=100,
    decay=1.0,
)
RECIPES = {recipe.name: recipe for recipe in (FAST, PAPER, PAPER_SHAPES, PAPER_ADNI)}


def suited(recipe: Recipe, shape: tuple[int, ...]) -> Recipe:
    """Return the paper's settings for scans in place of those for digits, whose batch of volumes would fit nowhere."""
    if len(shape) < 4 or max(shape[1:]) < 32 or replace(recipe, weights=PAPER.weights, sees_target=True) != PAPER:
        return recipe
    changed = {
        term: weight for term, weight in asdict(recipe.weights).items() if weight != getattr(PAPER.weights, term)
    }
    return replace(PAPER_ADNI, weights=replace(PAPER_ADNI.weights, **changed), sees_target=recipe.sees_target)


def find_recipe(recipe: str | Recipe) -> Recipe:
    """Return the recipe of that name."""
    if isinstance(recipe, Recipe):
        return recipe
    if recipe not in RECIPES:
        raise InputError(f"There is no recipe {recipe!r}. Choose from {listing(RECIPES)}.")
    return RECIPES[recipe]
