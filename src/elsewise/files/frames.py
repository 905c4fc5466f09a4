"""A table file as a DataFrame."""

from pathlib import Path

import pandas as pd

from elsewise.core.errors import explained


def read_frame(path: Path, like: pd.DataFrame | None = None) -> pd.DataFrame:
    """Return the table in a CSV, Parquet or xlsx file, with the types of `like` for the columns that they share."""
    reader = {".parquet": pd.read_parquet, ".xlsx": pd.read_excel}.get(Path(path).suffix.lower(), pd.read_csv)
    with explained(f"{path} cannot be read as a table", "Save it as CSV in UTF-8, Parquet or xlsx."):
        frame = reader(path)
        return frame if like is None else frame.astype({name: like[name].dtype for name in frame if name in like})
