"""The longitudinal test subjects of Oh, Yoon and Suk, "Born Identity Network", Table S4."""

import re
from collections.abc import Sequence

from elsewise.core.errors import InputError, listing
from elsewise.mri.splits_manifest import Entry

# Each subject's image IDs as CN, MCI and AD.
TABLE = {
    "023_S_0061": (9046, 401795, 473765),
    "123_S_0106": (10126, 213947, 865961),
    "131_S_0123": (10042, 292389, 475755),
    "005_S_0223": (11645, 26115, 143296),
    "037_S_0467": (14861, 169074, 372375),
    "129_S_0778": (20543, 205611, 388698),
    "024_S_0985": (27607, 342890, 396124),
    "023_S_1190": (35585, 780686, 1135165),
    "002_S_4262": (259653, 397601, 788894),
    "029_S_4385": (285589, 421501, 642470),
    "098_S_4506": (286987, 714545, 1073489),
    "051_S_5285": (396288, 1055626, 1182436),
}


def in_table_s4(subjects: Sequence[str]) -> list[str]:
    """Return the twelve as `subjects` spells them."""
    found = {_adni_id(subject): subject for subject in subjects}
    if absent := [subject for subject in TABLE if subject not in found]:
        raise InputError(
            f"These subjects of Table S4 lack a scan in some stage: {listing(absent, len(TABLE))}. "
            "Add their scans, each labelled with the diagnosis at that visit, or give --longitudinal all."
        )
    return [found[subject] for subject in TABLE]


def is_papers_scan(entry: Entry) -> bool:
    """Say whether the `image_id` column, or an I and a number in the file's name, gives one of the table's scans."""
    ids = [entry.cells.get("image_id", "").lstrip("Ii"), *re.findall(r"(?<![A-Za-z0-9])I(\d+)", entry.path.name)]
    return any(str(number) in ids for number in TABLE.get(_adni_id(entry.key), ()))


def _adni_id(subject: str) -> str:
    """BIDS allows no underscores, so 023_S_0061 may be written sub-ADNI023S0061."""
    return re.sub(r"^(?:adni)?(\d{3})_?s_?(\d{4})$", r"\1_S_\2", subject)
