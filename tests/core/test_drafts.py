import errno
import os
import subprocess
import sys
from pathlib import Path

import pytest

from elsewise import InputError
from elsewise.core import drafts
from elsewise.core.storage import check_folder, new_folder, write_file

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="It has no SIGKILL and no flock.")

# Kills itself before its nth change to the disk.
KILLED = """
import os, sys
from pathlib import Path
from elsewise.core import drafts
from elsewise.core.storage import new_folder

def watch(event, details, left=[int(sys.argv[2])]):
    if event in ("open", "os.mkdir", "os.rename", "os.remove", "os.rmdir") and ".py" not in str(details[0]):
        left[0] -= 1
        if not left[0]:
            os.kill(os.getpid(), 9)

if sys.argv[3] == "False":
    drafts._exchanged = lambda *_: False
drafts.Draft.flush = lambda _: None
sys.addaudithook(watch)
with new_folder(Path(sys.argv[1]), True) as draft:
    for name in "ab":
        (draft / name).write_text("new")
"""


def write(folder, text):
    with new_folder(folder, overwrite=True) as draft:
        for name in "ab":
            (draft / name).write_text(text)


def held(folder):
    return [path.read_text() for path in folder.glob("[ab]")]


@pytest.mark.parametrize("in_one_step", [False, True][: 1 + (sys.platform == "linux")])
def test_a_kill_before_any_change_leaves_the_old_or_the_new(in_one_step, tmp_path):
    out, seen = tmp_path / "out", set()
    for moment in range(1, 100):
        write(out, "old")
        code = subprocess.run([sys.executable, "-c", KILLED, out, str(moment), str(in_one_step)]).returncode
        seen.add(tuple(held(out)))
        with pytest.raises(InputError, match="earlier results"):
            check_folder(out, overwrite=False)
        assert held(out) in (["old"] * 2, ["new"] * 2) and list(tmp_path.iterdir()) == [out]
        if code != -9:
            break
    assert code == 0 and seen == {("old", "old"), ("new", "new"), *[()] * (not in_one_step)}


def test_a_live_draft_stays_and_so_does_another_outputs(tmp_path):
    (other := tmp_path / ".out.b.partial-0123abcd").mkdir()
    with new_folder(tmp_path / "out", overwrite=True) as draft:
        (draft / "a").write_text("slow")
        write(tmp_path / "out", "quick")
        (draft / "b").write_text("slow")
    assert held(tmp_path / "out") == ["slow"] * 2 and other.exists()


def test_a_draft_that_was_taken_for_dead_is_never_published(tmp_path, monkeypatch):
    write(tmp_path / "out", "old")
    monkeypatch.setattr(drafts, "_locked", lambda *_, **__: True)  # As between machines whose locks are their own.
    with pytest.raises(OSError, match="was removed"), new_folder(tmp_path / "out", overwrite=True) as draft:
        check_folder(tmp_path / "out", overwrite=True)
        draft.mkdir()
    assert held(tmp_path / "out") == ["old"] * 2


def test_a_failed_second_rename_puts_the_earlier_folder_back(tmp_path, monkeypatch):
    write(tmp_path / "out", "old")
    rename = Path.rename

    def failing(path, to):
        if "partial" in path.name:
            raise KeyboardInterrupt
        return rename(path, to)

    monkeypatch.setattr(drafts, "_exchanged", lambda *_: False)
    monkeypatch.setattr(Path, "rename", failing)
    with pytest.raises(KeyboardInterrupt):
        write(tmp_path / "out", "new")
    assert held(tmp_path / "out") == ["old"] * 2 and len(list(tmp_path.iterdir())) == 1


def test_a_disk_that_reports_being_full_only_when_flushed_costs_nothing(tmp_path, monkeypatch):
    write(tmp_path / "out", "old")
    write_file(tmp_path / "page", b"old")

    def full(_):
        raise OSError(errno.EDQUOT, "Disk quota exceeded")

    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(OSError, match=r"quota.*out'"):
        write(tmp_path / "out", "new")
    with pytest.raises(OSError, match=r"quota.*page'"):
        write_file(tmp_path / "page", b"new", overwrite=True)
    assert held(tmp_path / "out") == ["old"] * 2 and (tmp_path / "page").read_bytes() == b"old"
    assert len(list(tmp_path.iterdir())) == 2
