"""What `elsewise.regions` returns."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from pandas import DataFrame  # It is slow to import, and a report of another kind does not need it.


@dataclass(frozen=True, eq=False, repr=False)
class RegionTables:
    """The signed change in each region of an atlas. `summary` is plain data, with the largest regions and remarks."""

    subjects: "DataFrame"
    group: "DataFrame"
    summary: dict[str, Any]

    def __len__(self) -> int:
        return len(self.subjects)

    def __repr__(self) -> str:
        directions = ", ".join(f"{each['from']} to {each['to']}" for each in self.summary["directions"])
        return f"<RegionTables: {self.summary['regions']} regions; {directions or 'no change was asked for'}>"
