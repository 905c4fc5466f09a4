"""How quick `elsewise view` is in Chromium, on the demos' results repeated to two sizes.

python benchmarks/viewer.py DIGITS_DEMO CREDIT_DEMO WORK

The repeated folders are kept in WORK, and a second run reuses them. The peer reads the same files whole, in a fresh
Python: the summary with json, or the details with pandas.
"""

import json
import shutil
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pandas as pd
from playwright.sync_api import sync_playwright

from elsewise.files.sheet_writers import writer_for

PEERS = {".json": "json.load(open(p))", ".csv": "pandas.read_csv(p)", ".xlsx": "pandas.read_excel(p)"}
PEERS[".parquet"] = "pandas.read_parquet(p)"


def repeated_maps(demo, folder, count):
    """Each input gets one answer. The copies share the demo's files."""
    shutil.copytree(demo, folder)
    summary = json.loads((demo / "summary.json").read_text())
    answers = summary["answers"]
    summary["answers"] = [answers[row % len(answers)] | {"name": f"image-{row}"} for row in range(count)]
    (folder / "summary.json").write_text(json.dumps(summary, indent=1))


def repeated_plans(demo, folder, count, ending):
    folder.mkdir()
    files = {name: name + ending for name in ("plans", "details")}
    for name, file in files.items():
        table = pd.read_csv(demo / f"{name}.csv")
        table = table.take(np.arange(count) % len(table))
        table = table.assign(**{label: np.arange(count) for label in ("row", "line", "id") if label in table})
        writer = writer_for(folder / file, tuple(table))
        writer.add(table, ".")
        writer.close()
    summary = json.loads((demo / "summary.json").read_text()) | {"count": count, "files": files}
    (folder / "summary.json").write_text(json.dumps(summary))


def milliseconds_to(page, act, title):
    """Return how long it takes until the chosen input or row has a title that `title` accepts."""
    started = time.perf_counter()
    act()
    page.wait_for_function(
        f"() => !document.querySelector('[aria-busy=true]') && ({title})(document.querySelector('h2').textContent)"
    )
    return 1000 * (time.perf_counter() - started)


def measure(browser, folder, count, file):
    page, started = browser.new_page(), time.perf_counter()
    command = [sys.executable, "-m", "elsewise", "view", folder, "--no-browser"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            page.goto(server.stdout.readline().split()[1])
            page.wait_for_function("() => document.querySelector('[aria-busy=false], [data-test=row]')")
            first = time.perf_counter() - started
            page.wait_for_function("() => !document.querySelector('[data-test=progress]:not([hidden])')", timeout=1e5)
            whole, last, search = time.perf_counter() - started, str(count - 1), page.locator("[data-test=search]")
            is_last = f"text => text.endsWith('{last}')"
            searching = milliseconds_to(page, lambda: search.fill(last), is_last)
            milliseconds_to(page, lambda: search.fill(""), "text => /[- ]0$/.test(text)")
            sorting = ""
            if file.suffix != ".json":
                sort = page.locator("[data-test=sort-id]")
                sort.press("Enter")
                sorting = f"{milliseconds_to(page, lambda: sort.press('Enter'), is_last):.0f} ms"
            status = Path(f"/proc/{server.pid}/status").read_text()
            memory = int(status.split("VmHWM:")[1].split()[0]) / 1024
        finally:
            server.terminate()
            page.close()
    started, reading = time.perf_counter(), PEERS[file.suffix]
    subprocess.run([sys.executable, "-c", f"import {reading.split('.')[0]}; p = {str(file)!r}; {reading}"], check=True)
    peer = time.perf_counter() - started
    times = f"{first:.1f} s | {whole:.1f} s | {peer:.2f} s | {searching:.0f} ms | {sorting}"
    print(f"| {folder.name} | {times} | {memory:.0f} MB |", flush=True)


def main(digits, credit, work):
    work.mkdir(exist_ok=True)
    cases = [(count, ".json") for count in (1_000, 10_000)]
    cases += [(10_000, ".csv"), *((100_000, ending) for ending in (".csv", ".parquet", ".xlsx"))]
    folders = [work / f"{count}{ending}" for count, ending in cases]
    for folder, (count, ending) in zip(folders, cases):
        if not folder.exists():
            repeated_maps(digits, folder, count) if ending == ".json" else repeated_plans(credit, folder, count, ending)
    print("| Folder | First view | All read | Peer | Search | Sort | Server's memory |")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        for folder, (count, ending) in zip(folders, cases):
            measure(browser, folder, count, folder / ("summary.json" if ending == ".json" else f"details{ending}"))


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
