"""Running the command line as a user does, for its time and peak memory."""

import json
import os
import subprocess
import sys
import time


def run(*arguments):
    """Return a command's summary, its seconds, and its peak memory in MB."""
    started = time.perf_counter()
    process = subprocess.Popen(
        [sys.executable, "-m", "elsewise", *map(str, arguments), "--json"], stdout=subprocess.PIPE
    )
    output = process.stdout.read()
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"elsewise {arguments[0]} failed")
    return json.loads(output), time.perf_counter() - started, usage.ru_maxrss / 1024
