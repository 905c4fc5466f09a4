"""Hugging Face image classifiers, with their own preprocessing and class names."""

from pathlib import Path
from typing import Any

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from elsewise.core.errors import InputError, explained
from elsewise.core.libraries import required
from elsewise.files.pictures import read_picture
from elsewise.nets.classifier import Classifier, Normalise
from elsewise.nets.fingerprint import wavy_pattern


def huggingface_classifier(name: str) -> Classifier:
    """Return a model from the hub or a folder. Resizing and cropping become `load`; the rest, `preprocess`."""
    transformers = required("transformers", "hf")
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    with explained(f"The model hf:{name} cannot be loaded", "Check its name, and that it classifies images."):
        net, loading = transformers.AutoModelForImageClassification.from_pretrained(
            name, use_safetensors=True, trust_remote_code=False, output_loading_info=True
        )
        processor = transformers.AutoImageProcessor.from_pretrained(name, trust_remote_code=False)
    if loading["missing_keys"]:
        raise InputError(
            f"hf:{name} has no trained classifier head, so its classes would be random. Fine-tune it first."
        )

    def load(path: Path) -> Tensor:
        pixels = np.rint(read_picture(path, 3).transpose(1, 2, 0) * 255).clip(0, 255)
        return _resized(processor, pixels)

    return Classifier(net.float(), load=load, preprocess=_normalisation(processor, name))


def _processed(processor: Any, pixels: np.ndarray, **changes: bool) -> Tensor:
    picture = Image.fromarray(pixels.astype(np.uint8))
    return processor(picture, return_tensors="pt", **changes)["pixel_values"][0].float()


def _resized(processor: Any, pixels: np.ndarray) -> Tensor:
    return _processed(processor, pixels, do_rescale=False, do_normalize=False) / 255


def _normalisation(processor: Any, name: str) -> Normalise:
    """Measure the scaling rather than read its settings, which each family of models spells its own way."""
    black, white = (_processed(processor, np.full((64, 64, 3), value)).flatten(1).median(1)[0] for value in (0, 255))
    normalise = Normalise((black / (black - white)).tolist(), (1 / (white - black)).tolist())
    pattern = np.rint(255 * wavy_pattern((64, 64, 3)))
    if not torch.allclose(normalise(_resized(processor, pattern)[None])[0], _processed(processor, pattern), atol=1e-3):
        raise InputError(
            f"The preprocessing of hf:{name} is more than resizing and scaling. "
            "Write a factory that returns Classifier(net, load=..., preprocess=...)."
        )
    return normalise
