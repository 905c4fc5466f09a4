"""The last checkpoint of a fit: one safetensors file, replaced whole."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import safetensors.torch
from safetensors import safe_open
from torch import Tensor

from elsewise.core.errors import InputError, explained, listing
from elsewise.core.storage import as_json, check_file, write_file
from elsewise.nets.team import ALONE, Team


@dataclass(frozen=True)
class Checkpoint:
    """`identity` is all that must be the same for a fit to go on from here."""

    identity: dict[str, Any]
    facts: dict[str, Any]
    tensors: dict[str, Tensor]

    def differences(self, identity: dict[str, Any]) -> list[str]:
        return [key for key, value in json.loads(as_json(identity)).items() if self.identity.get(key) != value]


class Checkpoints:
    """Keeps the last checkpoint in memory, where it survives Ctrl-C in a notebook, and in a file if given one.

    In a team only the leader touches the file, so the machines need not share a disk.
    """

    def __init__(self) -> None:
        self.path: Path | None = None
        self.identity: dict[str, Any] = {}
        self.last: Checkpoint | None = None
        self.team = ALONE

    def open(self, path: Path | None, identity: dict[str, Any], team: Team = ALONE) -> None:
        """Look for a checkpoint of the fit that `identity` describes."""
        path = path if team.leads else None
        self.path, self.identity, self.team = path, {}, team
        if path is not None:
            check_file(path, overwrite=True)
            if path.exists():
                with (
                    explained(f"{path} is not a whole checkpoint", "Delete or move it."),
                    safe_open(path, "pt") as file,
                ):
                    notes = json.loads(file.metadata()["elsewise"])
                    tensors = {name: file.get_tensor(name).clone() for name in file.keys()}  # noqa: SIM118
                    self.last = Checkpoint(notes["identity"], notes["facts"], tensors)
        self.last = team.agreed(self.last)
        self.expect(identity)

    def expect(self, identity: dict[str, Any]) -> None:
        """Add to what the fit is known by."""
        self.identity |= identity
        first, *others = self.team.everyones(identity)
        if unlike := [key for key in identity if any(other[key] != first[key] for other in others)]:
            raise InputError(
                f"The processes of this fit differ in: {listing(unlike)}. Give each the same classifier, settings "
                "and images, all of them and in one order. For a separate fit in each process, pass together=False."
            )
        if self.last and (differences := self.last.differences(identity)):
            self.last = None
            if self.path and self.path.exists():
                raise InputError(
                    f"{self.path} is the checkpoint of another fit, which differs in: {listing(differences)}. "
                    "Repeat that fit to finish it, or delete the file to start afresh."
                )

    def keep(self, facts: dict[str, Any], tensors: dict[str, Tensor]) -> None:
        notes = as_json({"identity": self.identity, "facts": facts})
        self.last = Checkpoint(**json.loads(notes), tensors=tensors)
        if self.path:
            write_file(self.path, safetensors.torch.save(tensors, {"elsewise": notes}), overwrite=True)
