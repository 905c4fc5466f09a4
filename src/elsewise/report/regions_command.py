"""What `maps explain --atlas` adds to a run."""

from pathlib import Path
from typing import Any

from elsewise.core.progress import Progress
from elsewise.maps.answer import MapAnswer
from elsewise.maps.asking import Sitting
from elsewise.maps.regional import RegionTally, check_space
from elsewise.mri.atlas import open_atlas
from elsewise.report.regions import write_tables

DEFAULT_REFITS = 20


class RegionsRun:
    """Checks the atlas against the scans, makes the refits, and then takes in the answers as they come."""

    def __init__(
        self, sitting: Sitting, atlas: Path, names: Path | None, fitted_on: str | None, count: int | None, context: Any
    ) -> None:
        maps, opened = sitting.explainer, open_atlas(atlas, names)
        check_space(opened, sitting.images)
        refits = None if fitted_on is None else maps.refits(fitted_on, count or DEFAULT_REFITS, context=context)
        self.tally = RegionTally(opened, maps, refits)
        self.held_out = self.tally.is_held_out(sitting.images)

    def add(self, answer: MapAnswer) -> None:
        self.tally.add(answer)

    def write(self, folder: Path) -> dict[str, Any]:
        """Write the tables, and return their part of the summary."""
        tables = self.tally.tables(self.held_out)
        write_tables(tables, folder)
        for remark in tables.summary["remarks"]:
            Progress().say(remark)
        return tables.summary
