"""Kill every long command and fill its disk, and check that nothing is lost. It needs Linux or macOS.

    python benchmarks/crashes.py --trials 4
    sudo mount -t tmpfs -o size=64m tmpfs small/ && python benchmarks/crashes.py --small-disk small/

Each trial strikes one run, with or without earlier results in its place. Afterwards the output must be as it was, or
whole and new. Then the same command must complete, and leave nothing hidden behind. Every run is forked from this
process, so that the libraries are imported once.
"""

import argparse
import contextlib
import io
import json
import os
import random
import resource
import shutil
import signal
import sys
import tempfile
import time
import traceback
from pathlib import Path

import torch

from crash_project import COMMANDS, skip_the_anatomy, write_project
from elsewise.cli import main
from elsewise.core.storage import INVENTORY, new_folder

FAULTS = ("kill at a time", "kill at a write", "full disk")
CHANGES = ("open", "os.mkdir", "os.rename", "os.remove", "os.rmdir")


def forked(arguments, place, seconds=None, change=None, file_size=None):
    """Return the exit code, what was printed, and how often the run was about to change something in `place`."""
    reading, writing = os.pipe()
    if not (child := os.fork()):
        code = 70
        try:
            sys.stdout = sys.stderr = io.TextIOWrapper(io.FileIO(writing, "w"), write_through=True)
            code = _run_in_child(arguments, place, change, file_size)
        except BaseException:
            traceback.print_exc()
        finally:
            os._exit(code)
    os.close(writing)
    if seconds is not None:
        time.sleep(seconds)
        os.kill(child, signal.SIGKILL)
    with io.FileIO(reading) as pipe:
        text = pipe.readall().decode()
    return os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]), text.replace("\0", ""), text.count("\0")


def _run_in_child(arguments, place, change, file_size):
    changes = 0

    def watch(event, details):
        nonlocal changes
        # shutil.rmtree names what it removes relative to an open folder.
        if event in CHANGES and (str(place) in str(details[0]) or event in ("os.remove", "os.rmdir")):
            if changes == change:
                os.kill(os.getpid(), signal.SIGKILL)
            changes += 1

    sys.addaudithook(watch)
    if file_size is not None:
        resource.setrlimit(resource.RLIMIT_FSIZE, (file_size, file_size))
    code = run_here(arguments)
    print("\0" * changes)
    return code


def run_here(arguments):
    try:
        main(arguments)
    except SystemExit as ended:
        return ended.code


def contents(folder):
    """Return the files that a user sees."""
    names = {path.relative_to(folder).as_posix(): path for path in folder.rglob("*") if path.is_file()}
    return {name: path.read_bytes() for name, path in names.items() if "/." not in f"/{name}"}


class Trials:
    """One command, and what a run of it writes when nothing goes wrong."""

    def __init__(self, name, disk, is_small):
        self.name, self.is_small = name, is_small
        self.place, self.ballast = disk / "results", disk / "ballast"
        self.out = self.place / "out"
        self.arguments = COMMANDS[name].split() + (["--out", str(self.out)] if name != "check" else [])
        self._reset(earlier=False)
        with contextlib.redirect_stdout(io.StringIO()) as text, contextlib.redirect_stderr(text):
            assert run_here(self.arguments) == 0, text.getvalue()  # Here, so that no child imports or compiles.
        self.whole = contents(self.out)
        self.seconds, self.changes = {}, {}
        for earlier in (False, True):
            arguments, started = self._reset(earlier), time.perf_counter()
            self.changes[earlier] = forked(arguments, self.place)[2]
            self.seconds[earlier] = time.perf_counter() - started

    def run(self, fault, earlier, share):
        """Strike at `share` of the run, and return whether that stopped it."""
        arguments, before = self._reset(earlier), contents(self.out)
        code, text, _ = self._struck(arguments, fault, earlier, share)
        if fault == "full disk":
            assert code == 0 or (code == 1 and "There is no room for" in text and "Traceback" not in text), text
            assert self.name == "mri prepare" or not [*self.place.glob(".out.*-*")], "a draft is left"
        else:
            assert code in (0, -signal.SIGKILL), text
        if (after := contents(self.out)) != before or code == 0:
            self._check_new(after, before, finished=code == 0)
            arguments = self._overwriting()
        again, text, _ = forked(arguments, self.place)
        assert again == 0, text
        self._check_new(contents(self.out), before, finished=True)
        left = [path for path in self.place.rglob("*") if path.name[0] == "." and path.name != INVENTORY]
        assert not left and set(self.place.iterdir()) <= {self.out}, [*left, *self.place.iterdir()]
        return code != 0

    def _struck(self, arguments, fault, earlier, share):
        if fault == "kill at a time":
            return forked(arguments, self.place, seconds=share * self.seconds[earlier])
        if fault == "kill at a write":
            return forked(arguments, self.place, change=int(share * self.changes[earlier]))
        if not self.is_small:
            return forked(arguments, self.place, file_size=int(max(map(len, [b"", *self.whole.values()])) ** share))
        room = int(share * sum(len(content) + 4096 for content in self.whole.values()))
        with self.ballast.open("wb") as file:
            os.posix_fallocate(file.fileno(), 0, shutil.disk_usage(self.place).free - room)
        try:
            return forked(arguments, self.place)
        finally:
            self.ballast.unlink()

    def _check_new(self, files, before, finished):
        if self.name == "mri prepare":
            # It goes scan by scan. Each with a record is whole, and all are of one run.
            records = [name for name in files if name.endswith(".transform.json")]
            assert len({json.loads(files[name])["settings"]["spacing"] for name in records}) <= 1, "a mixture"
            for scan in (name.replace(".transform.json", ".nii.gz") for name in records):
                assert files[scan] in (self.whole[scan], before.get(scan))
            made = [*records, *self.out.glob(".replacing/*.transform.json")]
            assert not before or len(made) >= 4, "earlier scans went before the new ones were made"
            if not finished:
                return
        assert files.keys() == self.whole.keys() and all(files.values()), files.keys() ^ self.whole.keys()
        for name in files:
            if name.endswith((".npy", ".png", ".nii.gz", ".safetensors", "plans.csv")):
                assert files[name] == self.whole[name], f"{name} differs from that of an undisturbed run"

    def _reset(self, earlier):
        shutil.rmtree(self.place, ignore_errors=True)
        self.place.mkdir()
        if earlier and self.name == "mri prepare":
            assert forked([*self.arguments, "--spacing", "11"], self.place)[0] == 0
        elif earlier:
            with new_folder(self.out) as draft:
                for name in [*self.whole, "earlier.txt"] if self.whole else ():
                    (draft / name).parent.mkdir(parents=True, exist_ok=True)
                    (draft / name).write_text("earlier")
        return self._overwriting() if earlier else self.arguments

    def _overwriting(self):
        return self.arguments + ["--overwrite"] * (self.name != "check")


def sweep(names, trials, seed, disk, is_small):
    failures = 0
    for name in names:
        command, chance, stopped = Trials(name, disk, is_small), random.Random(f"{seed} {name}"), 0
        for fault in FAULTS:
            for trial in range(trials):
                share, earlier = (trial + chance.random()) / trials, (trial + seed) % 2 == 0
                try:
                    stopped += command.run(fault, earlier, share)
                except AssertionError as error:
                    failures += 1
                    print(f"{name}, {fault}, at {share:.3f}, earlier results: {earlier}\n{error}"[-2000:])
        print(f"{name}: {stopped} of {trials * len(FAULTS)} runs were stopped", flush=True)
    return failures


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("commands", nargs="*", default=list(COMMANDS))
    parser.add_argument("--trials", type=int, default=4, help="Of each fault, for each command.")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--small-disk", type=Path, help="A disk to fill. Without it, the size of files is limited.")
    options = parser.parse_args()
    small = options.small_disk and options.small_disk.resolve()
    if small and shutil.disk_usage(small).total > 2**30:
        parser.error("--small-disk will be filled to the brim, so it must be under 1 GB.")
    torch.set_num_threads(1)  # A pool of threads does not survive a fork.
    os.environ["CUDA_VISIBLE_DEVICES"] = ""
    skip_the_anatomy()
    with tempfile.TemporaryDirectory() as project, tempfile.TemporaryDirectory(dir=small) as disk:
        tempfile.tempdir = disk
        write_project(Path(project))
        with contextlib.chdir(project):
            if {"maps explain", "maps evaluate"} & set(options.commands):
                assert run_here([*COMMANDS["maps fit"].split(), "--out", "saved.maps"]) == 0
            failures = sweep(options.commands, options.trials, options.seed, Path(disk).resolve(), bool(small))
    sys.exit(f"{failures} trials failed." if failures else 0)
