"""Preparing many scans: in parallel, only those that need it, and on past those that fail."""

import hashlib
import os
from collections import Counter, defaultdict
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor, as_completed
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

from joblib import cpu_count
from threadpoolctl import threadpool_limits

from elsewise.core.errors import InputError, brief, listing
from elsewise.core.interrupts import deferred_interrupts
from elsewise.core.libraries import required
from elsewise.core.progress import Progress
from elsewise.core.storage import as_json
from elsewise.core.version import VERSION
from elsewise.files.scans import mirrored_forms_warning, read_grid, read_scan, scan_bytes
from elsewise.mri.hd_bet import chosen_extractor
from elsewise.mri.head import UnusableScanError
from elsewise.mri.pipeline import Prepared, prepared
from elsewise.mri.records import FORMAT, PreparedFolder, Record, files_of
from elsewise.mri.settings import Settings
from elsewise.mri.sources import Source, list_sources, manifest_bytes
from elsewise.mri.template import standard_grid, template

SUITS = (
    "These scans suit only a classifier that was trained on scans prepared in the same way. "
    "For any other, bring the scans in with its own preprocessing, as Classifier(net, load=...)."
)
STATUSES = ("failed", "doubtful", "ok")
MOST_JOBS = 8  # By default. Each takes about half a gigabyte.


@dataclass(frozen=True)
class _Work:
    folder: PreparedFolder
    settings: Settings
    draw: Callable[[Prepared], bytes]

    def done(self, found: dict[str, Record | None], digests: dict[str, str | None]) -> dict[str, Record]:
        """Return the records of the scans that would come out the same again."""
        return {
            name: record
            for name, digest in digests.items()
            if (record := found.get(name))
            and (record["format"], record["sha256"], record["settings"]) == (FORMAT, digest, asdict(self.settings))
        }

    def do(self, source: Source, digest: str | None) -> Record:
        """Prepare one scan and return its record, or the `error` that stopped it. A full disk stops the run."""
        try:
            raw = read_scan(source.path, warn=False)
            mirrored = read_grid(source.path)[1]
            result = prepared(raw, self.settings)
        except InputError as error:
            return {"error": str(error)}
        except UnusableScanError as error:
            return {"error": f"{source.path} {error}"}
        except Exception as error:
            return {"error": f"{source.path} could not be prepared ({brief(error)}). Look at it in a viewer."}
        record = {
            "format": FORMAT,
            "version": VERSION,
            "source": os.fspath(source.path.absolute()),
            "sha256": digest,
            "settings": asdict(self.settings),
            "raw": raw.grid.stored(),
            "prepared": result.scan.grid.stored(),
            "to_mni": result.to_mni.tolist(),
            "extracted_by": result.extracted_by,
            "quality": asdict(result.quality),
            "doubts": [mirrored_forms_warning([source.path])] * mirrored + result.doubts,
        }
        contents = {
            "picture": self.draw(result),
            "raw_mask": scan_bytes(result.raw_mask.values, raw.affine, like=source.path),
            "mask": scan_bytes(result.mask.values, result.mask.affine),
            "scan": scan_bytes(result.scan.values, result.scan.affine),
            "transform": as_json(record).encode(),  # Last, so that a scan with a record is whole.
        }
        for role, content in contents.items():
            self.folder.write(files_of(source.name)[role], content)
        return record


def prepare_all(
    source: Path,
    folder: PreparedFolder,
    settings: Settings,
    draw: Callable[[Prepared], bytes],
    *,
    jobs: int | None,
    overwrite: bool,
    progress: Progress,
) -> dict[str, Any]:
    """Write the prepared scans and their manifest, and return a summary. `draw` gives the picture of each."""
    jobs = cpu_count() if jobs == -1 else jobs
    if jobs is not None and jobs < 1:
        raise InputError(f"The number of jobs is {jobs}. Give 1 or more, or -1 for all cores.")
    required("nibabel")
    work = _Work(folder, replace(settings, extractor=chosen_extractor(settings.extractor)), draw)
    sources = list_sources(source)
    names = [each.name for each in sources]
    folder.check(names, [source, *(each.path for each in sources)], overwrite)
    # Threads suffice, since numpy, scipy, ITK and zlib all let go of the lock. HD-BET takes every core, or the GPU.
    pool = ThreadPoolExecutor(jobs or (1 if work.settings.extractor == "hd-bet" else min(cpu_count(), MOST_JOBS)))
    try:
        digests = dict(zip(names, pool.map(_digest, sources)))
        earlier = {name: folder.record(name) for name in folder.names()}
        if not overwrite:
            _check_same_cohort(folder, earlier, sources, digests)
        records = work.done(earlier, digests)
        kept = set(records)
        if replacing := any(earlier[name] for name in earlier.keys() - kept) or folder.aside.path.exists():
            work = replace(work, folder=folder.aside)
            records = work.done({name: folder.aside.record(name) for name in names}, digests) | records
        skipped = set(records)
        if waiting := [each for each in sources if each.name not in skipped]:
            template()  # Once, and so that a missing library is named before anything is removed.
        progress.say(f"{len(waiting):,} to prepare, {len(skipped):,} done already.")
        work.folder.claim(names, kept=skipped)
        with progress.task("Preparing") as show, threadpool_limits(1, user_api="blas"):
            running = {pool.submit(work.do, each, digests[each.name]): each.name for each in waiting}
            for future in as_completed(running):
                records[running[future]] = future.result()
                show((len(records) - len(skipped)) / len(waiting), running[future])
    finally:
        with deferred_interrupts():  # To leave while a thread is inside ITK would abort the process.
            pool.shutdown(cancel_futures=True)

    if replacing:
        folder.take_in(names, kept)
    twins = _twins(digests)
    rows = [_row(each, records[each.name], each.name in skipped, twins[each.name]) for each in sources]
    listed = [(row["scan"], each.cells, row["status"]) for each, row in zip(sources, rows) if "scan" in row]
    folder.write("manifest.csv", manifest_bytes(listed, list(sources[0].cells)))
    counts = Counter(row["status"] for row in rows)
    return {
        "version": VERSION,
        "suits": SUITS,
        "settings": asdict(work.settings),
        "grid": standard_grid(settings.spacing).stored(),
        "status": {status: counts[status] for status in STATUSES},
        "skipped": len(skipped),
        "scans": sorted(rows, key=lambda row: (STATUSES.index(row["status"]), row.get("likeness", 0))),
    }


def _digest(source: Source) -> str | None:
    try:
        with source.path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()
    except OSError:
        return None  # Reading the scan will say why.


def _check_same_cohort(
    folder: PreparedFolder, earlier: dict[str, Record | None], sources: list[Source], digests: dict[str, str | None]
) -> None:
    """Refuse to drop scans unasked, or to give their names to others. A file that moved or changed is the same scan."""
    paths = {each.name: each.path.resolve() for each in sources}
    others = [
        name
        for name, record in earlier.items()
        if name not in paths
        or (record and record["sha256"] != digests[name] and Path(record["source"]).resolve() != paths[name])
    ]
    if others:
        raise InputError(
            f"{folder.path} holds prepared scans that are not from this input ({listing(others, 3)}). Choose a new "
            "folder, or remove them with --overwrite (overwrite=True in Python)."
        )


def _twins(digests: dict[str, str | None]) -> dict[str, list[str]]:
    """Return for each scan the others that are the same file. They could land on both sides of a split."""
    alike = defaultdict(list)
    for name, digest in digests.items():
        alike[digest].append(name)
    return {name: [other for other in alike[digest] if other != name] for name, digest in digests.items()}


def _row(source: Source, record: Record, skipped: bool, twins: list[str]) -> dict[str, Any]:
    row = {"name": source.name, "source": os.fspath(source.path)}
    if "error" in record:
        return row | {"status": "failed", "error": record["error"]}
    doubts = record["doubts"] + [f"Its file is a copy of {listing(twins, 3)}."] * bool(twins)
    found = {"status": "doubtful" if doubts else "ok", "doubts": doubts, "skipped": skipped}
    return row | found | {"extracted_by": record["extracted_by"]} | record["quality"] | files_of(source.name)
