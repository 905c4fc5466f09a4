import subprocess
import sys
from pathlib import Path

import pytest


@pytest.mark.skipif(sys.platform != "linux", reason="It forks a process that has imported torch.")
def test_killed_commands_and_full_disks_lose_nothing():
    commands = ["maps fit", "attribute", "mri prepare", "recourse"]
    script = Path(__file__).parents[2] / "benchmarks/crashes.py"
    run = subprocess.run([sys.executable, script, *commands, "--trials", "1"], capture_output=True, text=True)
    assert run.returncode == 0, run.stdout + run.stderr
    assert run.stdout.count("runs were stopped") == len(commands) and ": 0 of" not in run.stdout
