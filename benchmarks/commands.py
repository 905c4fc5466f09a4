"""Running the command line as a user does, for its time and peak memory."""

import json
import os
import subprocess
import sys
import time


def python(*arguments, clock="wall"):
    """Return what a Python process prints, its seconds by the `wall` or the `cpu` clock, and its peak memory in MB.

    On Linux a child's peak memory starts at its parent's, so call this from a small process.
    """
    started = time.perf_counter()
    process = subprocess.Popen([sys.executable, *map(str, arguments)], stdout=subprocess.PIPE)
    output = process.stdout.read()
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"python {' '.join(map(str, arguments))} failed")
    seconds = usage.ru_utime + usage.ru_stime if clock == "cpu" else time.perf_counter() - started
    return output, seconds, usage.ru_maxrss / 1024


def run(*arguments, clock="wall"):
    """Return a command's summary, its seconds, and its peak memory in MB."""
    output, seconds, memory = python("-m", "elsewise", *arguments, "--json", clock=clock)
    return json.loads(output), seconds, memory
