"""The tables of regions as files, and as a page."""

from pathlib import Path

from elsewise.files.tables import as_text
from elsewise.maps.regional_answer import RegionTables
from elsewise.report.rendering import render, write_summary_and_page


def write_tables(tables: RegionTables, folder: Path) -> None:
    for name, table in (("regions.csv", tables.subjects), ("regions_group.csv", tables.group)):
        texts = [column for column in table if table[column].dtype.kind == "O"]
        safe = table.assign(**{column: table[column].map(as_text) for column in texts})
        safe.to_csv(folder / name, index=False, float_format="%.6g")


def write_results(tables: RegionTables, folder: Path) -> None:
    write_tables(tables, folder)
    write_summary_and_page(folder, {"regions": tables.summary}, answer_page(tables))


def answer_page(tables: RegionTables) -> str:
    return render("regions_page.html", summary={"regions": tables.summary})
