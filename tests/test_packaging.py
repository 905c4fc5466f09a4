"""What an install holds. benchmarks/packaging_check.py builds and installs it."""

import re
import tomllib
from pathlib import Path

ROOT = Path(__file__).parents[1]
PACKAGE = ROOT / "src" / "elsewise"
SETTINGS = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))


def test_every_file_that_is_not_code_is_shipped():
    patterns = SETTINGS["tool"]["setuptools"]["package-data"]["elsewise"]
    shipped = {pattern: set(PACKAGE.glob(pattern)) for pattern in patterns}
    files = {path for path in PACKAGE.rglob("[!.]*") if path.is_file() and "__pycache__" not in path.parts}
    assert all(shipped.values())
    assert {path for path in files if path.suffix != ".py"} <= set().union(*shipped.values())
    assert PACKAGE / "py.typed" in files
    assert all((ROOT / name).is_file() for name in SETTINGS["project"]["license-files"])


def test_every_extra_that_a_message_names_exists():
    source = "".join(path.read_text("utf-8") for path in PACKAGE.rglob("*.py"))
    named = set(re.findall(r'required\("[\w.]+", "(\w+)"\)', source))
    assert {"hf", "dask"} <= named <= set(SETTINGS["project"]["optional-dependencies"])
