"""What `maps explain --atlas` adds to a run."""

from pathlib import Path
from typing import Any

from elsewise.core.errors import InputError
from elsewise.core.progress import Progress
from elsewise.files.cohorts import Cohort
from elsewise.maps.answer import MapAnswer
from elsewise.maps.asking import Sitting
from elsewise.maps.fitted import Fitted
from elsewise.maps.regional import RegionTally, check_space
from elsewise.mri.atlas import open_atlas
from elsewise.nets.inputs import Images
from elsewise.report.regions import write_tables

DEFAULT_REFITS = 20


class RegionsRun:
    """Checks the atlas against the scans, makes the refits, and then takes in the answers as they come."""

    def __init__(
        self, sitting: Sitting, atlas: Path, names: Path | None, fitted_on: str | None, count: int | None, context: Any
    ) -> None:
        maps, opened = sitting.explainer, open_atlas(atlas, names)
        check_space(opened, sitting.images)
        self.subjects, self.held_out, refits = sitting.images.subjects, False, None
        if fitted_on is not None:
            fitting = maps.opened(fitted_on)
            _check_same(fitting, maps.fitted, fitted_on)
            self.held_out = _nobody_in_both(fitting, sitting.images)
            refits = maps.refits(fitting, count or DEFAULT_REFITS, context=context)
        self.tally = RegionTally(opened, maps, refits)

    def add(self, answer: MapAnswer) -> None:
        self.tally.add(answer, self.subjects and [self.subjects[row] for row in answer.source.tolist()])

    def write(self, folder: Path) -> dict[str, Any]:
        """Write the tables, and return their part of the summary."""
        tables = self.tally.tables(self.held_out)
        write_tables(tables, folder)
        for remark in tables.summary["remarks"]:
            Progress().say(remark)
        return tables.summary


def _check_same(fitting: Images, fitted: Fitted, given: str) -> None:
    """Files may have moved since the fit, so only their number and their subjects are compared."""
    count, members = fitted.record["survey"]["images"], fitted.cohort.members
    if len(fitting) != count or (fitting.subjects and members and Cohort.of(fitting).members != members):
        raise InputError(
            f"The {len(fitting):,} images of {given} are not the {count:,} that the explainer was fitted on. "
            "Give --fitted-on what `maps fit` was given."
        )


def _nobody_in_both(one: Images, other: Images) -> bool:
    """Say whether two sets of scans are known to share no subject."""
    ours, theirs = Cohort.of(one).members, Cohort.of(other).members
    return bool(ours and theirs and (one.subjects is None) == (other.subjects is None) and ours.isdisjoint(theirs))
