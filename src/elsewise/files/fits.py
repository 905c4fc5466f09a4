"""What every fitted explainer remembers of its classifier and images, and how it is stored, with no pickle."""

import hashlib
import json
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import asdict, dataclass, field, replace
from importlib.metadata import version
from pathlib import Path
from typing import Any, Self

import safetensors.torch
import torch
from torch import Tensor

from elsewise.core.errors import InputError, explained
from elsewise.core.storage import as_json, new_folder
from elsewise.core.version import VERSION
from elsewise.files.cohorts import Cohort
from elsewise.files.images import FileImages, PictureFormat, ScanImages, loaded_pattern, open_images
from elsewise.nets.classifier import Classifier, Normalise
from elsewise.nets.context import Context
from elsewise.nets.devices import plain_copies
from elsewise.nets.examination import names_of, working_device
from elsewise.nets.fingerprint import Fingerprint, alike, check_fingerprint, some_values
from elsewise.nets.inputs import Images
from elsewise.nets.network import Anatomy, Network, running
from elsewise.nets.values import Values

MANIFEST = "manifest.json"
_CURE = "Copy it again, or fit again."
Manifest = dict[str, Any]


@dataclass(frozen=True, kw_only=True)
class Fit:
    """What an explainer was fitted to. Each method adds what it has learnt."""

    anatomy: Anatomy
    values: Values
    fingerprint: Fingerprint
    blank_context: Context
    pictures: PictureFormat | None  # How picture files were read, if the fit read any.
    loader: list[float] | None  # What the user's own loader made of a test picture, if it was used and could.
    normalise: Normalise | None
    cohort: Cohort = field(default_factory=Cohort)

    def opened(self, images: Any, classifier: Classifier, size: int | tuple[int, int] | None, what: str) -> Images:
        """Return images read as those of the fit were. `what` is what messages call the explainer."""
        channels = self.anatomy.shape[0] if self.anatomy.shape[0] in (1, 3) else None
        usual = PictureFormat((self.pictures or PictureFormat()).size, channels)
        source = open_images(images, classifier, PictureFormat.of(size, None), usual)
        if isinstance(source, FileImages):
            self._check_loader(classifier, what)
        if isinstance(source, ScanImages) and self.cohort.own_loader:
            raise InputError(f"{what} came from a fit that read its scans with load=. Give the same load= as then.")
        self.cohort.check_grid(source, "the fitting images")
        self.anatomy.check_layout(source.layout)
        return source

    def check_classifier(self, network: Network, what: str) -> None:
        check_fingerprint(self.fingerprint, network, self.values, self.blank_context, what)

    def adopted(
        self, classifier: Classifier, wanted: str | torch.device | None, what: str
    ) -> tuple[Self, torch.device]:
        """Return a stored fit under the classifier's names, and where to compute, once it proves to be its own."""

        def check(device: torch.device) -> None:
            self.check_classifier(Network(classifier, self.anatomy, device), what)

        device = working_device(classifier, wanted, check)
        with running(classifier, device):
            check(device)
        if classifier.load is not None:
            self._check_loader(classifier, what)
        if classifier.classes is None:
            return self, device
        names, label_names = names_of(classifier, self.anatomy.reading)
        return replace(self, anatomy=replace(self.anatomy, names=names, label_names=label_names)), device

    def _check_loader(self, classifier: Classifier, what: str) -> None:
        other = self.loader is not None and not alike(loader_sample(classifier) or [], self.loader, 0.02)
        if other or (classifier.load is not None and self.pictures):
            raise InputError(f"{what} came from a fit that read its files another way. Give the same load= as then.")


@dataclass(frozen=True)
class Storage:
    """How one kind of explainer is stored: a manifest, and one file of tensors."""

    kind: str
    format: int
    file: str

    def save(self, fit: Fit, own: Manifest, tensors: dict[str, Tensor], folder: Path, overwrite: bool) -> None:
        """Write what every fit holds, with the method's `own` entries and tensors."""
        context = fit.blank_context
        rows = {f"context/{place}": values for place, values in enumerate(context.tensors)}
        content = safetensors.torch.save(plain_copies(tensors | rows))
        manifest = {
            "kind": self.kind,
            "format": self.format,
            "classifier": fit.anatomy.stored(),
            "values": fit.values.stored(),
            "preprocessing": {
                "pictures": fit.pictures and asdict(fit.pictures),
                "normalise": fit.normalise and asdict(fit.normalise),
                "loader": fit.loader,
                "context": {
                    "positional": len(context.positional),
                    "named": list(context.named),
                    "columns": context.columns,
                },
            },
            "cohort": fit.cohort.stored(),
            "fingerprint": fit.fingerprint.stored(),
            **own,
            "weights_sha256": hashlib.sha256(content).hexdigest(),
            "versions": {"elsewise": VERSION, **{name: version(name) for name in ("torch", "numpy", "safetensors")}},
        }
        with new_folder(folder, overwrite) as draft:
            (draft / self.file).write_bytes(content)
            (draft / MANIFEST).write_text(as_json(manifest), "utf-8")

    @contextmanager
    def reading(self, folder: Path) -> Iterator[tuple[Manifest, dict[str, Tensor], dict[str, Any]]]:
        """Yield the manifest, the tensors and the fields of `Fit`. A failure in the block is taken for damage."""
        manifest = read_manifest(folder)
        with _blaming(folder):
            if manifest["kind"] != self.kind:
                raise InputError(f"{folder} holds {manifest['kind']}, not {self.kind}. Name another folder.")
            if manifest["format"] > self.format:
                raise InputError(
                    f"{folder} holds {self.kind} in format {manifest['format']}, and this release reads them up to "
                    f"format {self.format}. Upgrade elsewise."
                )
            content = (folder / self.file).read_bytes()
            if hashlib.sha256(content).hexdigest() != manifest["weights_sha256"]:
                raise InputError(f"{folder / self.file} is damaged or cut short. {_CURE}")
            tensors = safetensors.torch.load(content)
            yield manifest, tensors, _shared_fields(manifest, tensors)


def read_manifest(folder: Path) -> Manifest:
    if not (folder / MANIFEST).is_file():
        raise InputError(f"{folder} is not a saved explainer: it has no {MANIFEST}. Name the folder that a fit wrote.")
    with _blaming(folder):
        manifest = json.loads((folder / MANIFEST).read_bytes())
        return manifest | {"kind": str(manifest["kind"])}


def _blaming(folder: Path) -> AbstractContextManager[None]:
    return explained(f"The explainer {folder} is damaged or cut short", _CURE)


def _shared_fields(manifest: Manifest, tensors: dict[str, Tensor]) -> dict[str, Any]:
    preprocessing = manifest["preprocessing"]
    positional, named = preprocessing["context"]["positional"], preprocessing["context"]["named"]
    rows = [tensors[f"context/{place}"] for place in range(positional + len(named))]
    pictures, columns = preprocessing["pictures"], tuple(preprocessing["context"].get("columns", ()))
    return {
        "anatomy": Anatomy.from_stored(manifest["classifier"]),
        "values": Values.from_stored(manifest["values"]),
        "fingerprint": Fingerprint(**manifest["fingerprint"]),
        "blank_context": Context(tuple(rows[:positional]), dict(zip(named, rows[positional:])), columns),
        "pictures": pictures and PictureFormat(pictures["size"] and tuple(pictures["size"]), pictures["channels"]),
        "loader": preprocessing["loader"],
        "normalise": preprocessing["normalise"] and Normalise(**preprocessing["normalise"]),
        "cohort": Cohort.from_stored(manifest["cohort"]) if "cohort" in manifest else Cohort(),
    }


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
