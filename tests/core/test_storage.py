import pytest

from elsewise import InputError
from elsewise.core.storage import new_folder, write_file


def write(folder, text, overwrite=False):
    with new_folder(folder, overwrite) as draft:
        (draft / "maps").mkdir()
        (draft / "maps" / "a.npy").write_text(text)
        if text == "fails":
            raise OSError("the disk is full")


def test_earlier_results_go_only_when_asked_and_only_for_whole_new_ones(tmp_path):
    out = tmp_path / "out"
    write(out, "first")
    with pytest.raises(InputError, match="earlier results"):
        write(out, "second")
    with pytest.raises(OSError, match="full"):
        write(out, "fails", overwrite=True)
    assert (out / "maps" / "a.npy").read_text() == "first"
    write(out, "third", overwrite=True)
    assert (out / "maps" / "a.npy").read_text() == "third"
    assert list(tmp_path.iterdir()) == [out]


def test_a_users_file_among_our_results_is_never_overwritten(tmp_path):
    write(tmp_path / "out", "first")
    (tmp_path / "out" / "maps" / "mine.txt").write_text("notes")
    with pytest.raises(InputError, match=r"other files \(maps/mine.txt\)"):
        write(tmp_path / "out", "second", overwrite=True)
    assert (tmp_path / "out" / "maps" / "mine.txt").read_text() == "notes"


def test_a_file_is_not_overwritten_unasked_nor_taken_for_a_folder(tmp_path):
    write_file(tmp_path / "page.html", b"first")
    with pytest.raises(InputError, match="exists"):
        write_file(tmp_path / "page.html", b"second")
    with pytest.raises(InputError, match="is a file"):
        write(tmp_path / "page.html", "x")
    with pytest.raises(InputError, match="not a writable folder"):
        write(tmp_path / "page.html" / "out", "x")
    assert (tmp_path / "page.html").read_bytes() == b"first"
