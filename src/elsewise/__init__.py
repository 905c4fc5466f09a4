"""What would have to be different for a classifier to decide otherwise?"""

import importlib
from typing import TYPE_CHECKING, Any

from elsewise.core.errors import InputError
from elsewise.core.status import Status
from elsewise.core.version import VERSION

if TYPE_CHECKING:
    from elsewise.attribution.answer import AttributionAnswer
    from elsewise.attribution.explainer import Attribution
    from elsewise.concepts.answer import ConceptAnswer
    from elsewise.concepts.explainer import TCAV
    from elsewise.maps.answer import MapAnswer
    from elsewise.maps.checking import check
    from elsewise.maps.evaluation import evaluate
    from elsewise.maps.explainer import CounterfactualMaps
    from elsewise.maps.recipes import RECIPES, Recipe
    from elsewise.maps.regional import regions
    from elsewise.mri.restoring import restore_map
    from elsewise.nets.classifier import Classifier, Normalise
    from elsewise.recourse.actions import Actions
    from elsewise.recourse.answer import Plans
    from elsewise.recourse.explainer import Recourse
    from elsewise.report.dispatch import report, save_results
    from elsewise.report.preparation import prepare_scans
    from elsewise.saved import load
    from elsewise.swaps.answer import SwapAnswer
    from elsewise.swaps.explainer import FeatureSwap

__version__ = VERSION
__all__ = [
    "RECIPES",
    "TCAV",
    "Actions",
    "Attribution",
    "AttributionAnswer",
    "Classifier",
    "ConceptAnswer",
    "CounterfactualMaps",
    "FeatureSwap",
    "InputError",
    "MapAnswer",
    "Normalise",
    "Plans",
    "Recipe",
    "Recourse",
    "Status",
    "SwapAnswer",
    "check",
    "evaluate",
    "load",
    "prepare_scans",
    "regions",
    "report",
    "restore_map",
    "save_results",
]

# Imported on first use, because torch takes a second to import and not every path needs it.
_HOMES = {
    "RECIPES": "maps.recipes",
    "Actions": "recourse.actions",
    "Attribution": "attribution.explainer",
    "AttributionAnswer": "attribution.answer",
    "Classifier": "nets.classifier",
    "ConceptAnswer": "concepts.answer",
    "TCAV": "concepts.explainer",
    "CounterfactualMaps": "maps.explainer",
    "FeatureSwap": "swaps.explainer",
    "MapAnswer": "maps.answer",
    "Normalise": "nets.classifier",
    "Plans": "recourse.answer",
    "Recipe": "maps.recipes",
    "Recourse": "recourse.explainer",
    "SwapAnswer": "swaps.answer",
    "check": "maps.checking",
    "evaluate": "maps.evaluation",
    "load": "saved",
    "prepare_scans": "report.preparation",
    "restore_map": "mri.restoring",
    "save_results": "report.dispatch",
    "regions": "maps.regional",
}


def __getattr__(name: str) -> Any:
    if name == "report":
        return importlib.import_module("elsewise.report")
    if name not in _HOMES:
        raise AttributeError(f"module 'elsewise' has no attribute {name!r}")
    return getattr(importlib.import_module(f"elsewise.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
