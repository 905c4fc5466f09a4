"""The tables of regions as files, and as a page."""

from pathlib import Path

from elsewise.files.tables import csv_bytes
from elsewise.maps.regional_answer import RegionTables
from elsewise.report.rendering import render, write_summary_and_page


def write_tables(tables: RegionTables, folder: Path) -> None:
    for name, table in (("regions.csv", tables.subjects), ("regions_group.csv", tables.group)):
        (folder / name).write_bytes(csv_bytes(table))


def write_results(tables: RegionTables, folder: Path) -> None:
    write_tables(tables, folder)
    write_summary_and_page(folder, {"kind": "regions", "regions": tables.summary}, answer_page(tables))


def answer_page(tables: RegionTables) -> str:
    return render("regions_page.html", summary={"regions": tables.summary})
