"""The scans, their split and their classifier, which every job of `adni.py` meets."""

import hashlib
import json
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import numpy as np
import torch

import elsewise as ew
from elsewise.core.errors import InputError, explained, listing
from elsewise.core.progress import Progress
from elsewise.datasets.paper_classifiers import SONONET_LAYERS, sononet16
from elsewise.datasets.scan_training import SUMMARY, WEIGHTS, Schedule, train_sononet
from elsewise.files.images import ScanImages
from elsewise.files.spool import Spool
from elsewise.files.weights import load_weights
from elsewise.mri.regions_brain import brain_of
from elsewise.mri.splits import Split, check_complete, split_manifest
from elsewise.mri.splits_manifest import TRAIN, WHOLE_MANIFEST
from elsewise.nets.context import Context
from elsewise.nets.examination import examined
from elsewise.nets.freezing import private_state
from elsewise.nets.inputs import Images
from elsewise.nets.survey import take_survey

# Table S1's pairs of stages, each both ways.
PAIRS = [(2, 0), (2, 1), (1, 0)]
DIRECTIONS = [way for pair in PAIRS for way in (pair, pair[::-1])]


class SomeScans(Images):
    """Rows of other images, which stay on disk."""

    quick_to_read = True

    def __init__(self, source, rows):
        super().__init__(len(rows), source.layout.given, source.dtype)
        self.source, self.rows = source, rows

    def fetch(self, rows):
        return self.source.fetch(self.rows[rows])

    def affine(self, row):
        return self.source.affine(int(self.rows[row]))

    def __getitem__(self, rows):
        return SomeScans(self.source, self.rows[rows])


@dataclass(frozen=True)
class Study:
    split: Split
    folder: Path
    trained: Path  # The classifier's folder.
    schedule: Schedule  # For training it, if that folder is not there yet.

    @classmethod
    def of(cls, scans, out, epochs=None, longitudinal=None, classes=None, column=None):
        schedule, manifest = Schedule() if epochs is None else Schedule(epochs), scans
        made_by = repr(schedule).encode()
        if scans.is_dir():
            if (epochs, longitudinal, classes, column) != (None,) * 4:
                raise InputError(f"{scans} has its classifier and its split already. Leave out the options for those.")
            # Its own split, since under any other the classifier may have been trained on the test subjects.
            with explained(f"{scans} is not from `elsewise mri train`", "Give such a folder, or a manifest."):
                classes, made_by = json.loads((scans / SUMMARY).read_bytes())["classes"], (scans / WEIGHTS).read_bytes()
            manifest = scans / WHOLE_MANIFEST
        split = split_manifest(manifest, longitudinal=longitudinal, classes=classes, column=column)
        if len(split.classes) != 3:
            raise InputError(f"{manifest} has the classes {listing(split.classes)}. Give scans of three stages.")
        if not split.courses():
            raise InputError(f"No held-out subject in {manifest} has a scan in each stage. Add such subjects.")
        check_complete(split, manifest)
        # Named by its content, so that results of other scans or of another classifier are never taken up.
        facts = [split.classes, [(e.digest, e.key, e.label, e.side) for e in split.entries]]
        folder = out / f"adni-{hashlib.sha256(json.dumps(facts).encode() + made_by).hexdigest()[:10]}"
        return cls(split, folder, scans if scans.is_dir() else folder / "classifier", schedule)

    def direction_name(self, source, target):
        return f"{self.split.classes[source]} → {self.split.classes[target]}"

    @property
    def training(self):
        """The classifier's summary, or None until it has been trained."""
        return json.loads((self.trained / SUMMARY).read_bytes()) if (self.trained / SUMMARY).exists() else None

    @cached_property
    def classifier(self):
        training = self.training or train_sononet(self.split, self.trained, self.schedule, Progress())
        net = sononet16(training["size"])
        load_weights(net, self.trained / WEIGHTS)
        return ew.Classifier(net.eval(), classes=self.split.classes)

    @property
    def papers_classifier(self):
        return replace(self.classifier, layers=SONONET_LAYERS)

    @cached_property
    def _scans(self):
        return Spool(ScanImages(([str(entry.path) for entry in self.split.entries], {})))

    @cached_property
    def train(self):
        return SomeScans(self._scans, np.flatnonzero([entry.side == TRAIN for entry in self.split.entries]))

    @cached_property
    def labels(self):
        return np.array([self.split.classes.index(entry.label) for entry in self.split.on(TRAIN)])

    @cached_property
    def decisions(self):
        """The classifier's class for each training scan."""
        with private_state(), examined(self.classifier, self.train, Context()) as network:
            return take_survey(network, self.train, Context(), np.arange(len(self.train)), Progress()).predicted

    def courses(self):
        """Yield each longitudinal subject's scans, one for each stage, and where any of them shows brain."""
        for course in self.split.courses():
            scans = self._scans.read_checked(np.array([self.split.entries.index(entry) for entry in course]))
            yield scans, torch.from_numpy(brain_of(scans[:, 0].numpy()))
