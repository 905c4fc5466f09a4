import os
import sys
from unicodedata import normalize

import numpy as np
import pytest
from PIL import Image
from torch import nn

import elsewise as ew
from elsewise.cli.options import class_names
from elsewise.core.classes import Classes
from elsewise.files.further import read_context
from elsewise.files.images import PictureFormat, open_images
from elsewise.files.listing import short_names
from elsewise.files.scans import scan_bytes
from elsewise.nets.survey import true_classes


def opened(source):
    return open_images(source, ew.Classifier(nn.Flatten()), PictureFormat(None, 1))


def turned(picture):
    exif = Image.Exif()
    exif[0x0112] = 6
    return picture.transpose(Image.Transpose.ROTATE_90), {"exif": exif}


def deep(picture, order="<"):
    return Image.fromarray((np.asarray(picture, np.uint16) * 257).astype(f"{order}u2"))


# In the order in which a folder lists them.
FORMS = {
    "00 grey.PNG": lambda p: (p, {}),
    "01 palette #1 100%.png": lambda p: (p.convert("P"), {"transparency": bytes(range(256))}),
    "02 Пубе.png": lambda p: (Image.merge("RGBA", [p] * 4), {}),
    "03 合踞 👩.Png": lambda p: (Image.merge("LA", [p] * 2), {}),
    "04 cmyk.TIF": lambda p: (p.convert("CMYK"), {}),
    normalize("NFD", "05 café.png"): lambda p: (deep(p), {}),
    "06 <b>=&.tiff": lambda p: (deep(p, ">"), {}),
    "07 twin.bmp": lambda p: (p, {}),
    "07 twin.gif": lambda p: (p, {}),
    "08 turned.png": turned,
    "09 turned.tif": turned,
    "10 turned and deep.png": lambda p: turned(deep(p)),
    "11 deep.pgm": lambda p: (deep(p).convert("I"), {}),
    "12" + "長" * 83 + ".png": lambda p: (p.convert("RGB"), {}),
    os.fsdecode(b"13 caf\xe9.png" if sys.platform == "linux" else b"13.png"): lambda p: (p, {}),
}


@pytest.fixture(scope="module")
def untidy(project, tmp_path_factory):
    """The pictures of `project` in every form, among stray files; and the same ones as plain PNG."""
    folder = tmp_path_factory.mktemp("my photos (2), é")
    for label in ("top", "middle", "bottom"):
        for kind in ("untidy", "tidy"):
            (folder / kind / label).mkdir(parents=True)
        for number, (path, name) in enumerate(zip(sorted((project / "photos" / label).iterdir()), FORMS)):
            picture, options = FORMS[name](Image.open(path))
            picture.save(folder / "untidy" / label / name, **options)
            Image.open(path).save(folder / "tidy" / label / f"{number:02}.png")
        for stray in ("Thumbs.db", ".DS_Store", "._00.png", "notes.txt", "__MACOSX/a.png", "@eaDir/a.png/THUMB.jpg"):
            (folder / "untidy" / label / stray).parent.mkdir(parents=True, exist_ok=True)
            (folder / "untidy" / label / stray).write_text("stray")
    return folder


def test_every_form_of_a_picture_reads_alike(untidy):
    found, plain = (opened(untidy / kind) for kind in ("untidy", "tidy"))
    rows = np.arange(len(plain))
    assert found.labels == plain.labels
    np.testing.assert_allclose(found.read(rows), plain.read(rows), atol=1e-7)


@pytest.mark.parametrize(
    "command",
    [
        "maps explain {net} {}/top --using {maps} --to middle --out {out}",
        "attribute {net} {}/top --method saliency --out {out}",
        "check {net} {}/top {}/middle --reference {}",
        "swap {net} {}/top {}/middle --out {out}",
        "concepts {net} {}/top --concept band={}/middle --random {}/bottom --out {out}",
    ],
    ids=lambda command: command.split(" {")[0],
)
def test_commands_take_every_form_and_name(command, cli, project, untidy, maps, tmp_path):
    maps.save(tmp_path / "maps")
    results = []
    for kind in ("untidy", "tidy"):
        places = {"net": f"{project}/net.py:build", "maps": tmp_path / "maps", "out": tmp_path / kind}
        words = [word.format(untidy / kind, **places) for word in command.split()]
        summary = cli(*words, "--weights", project / "net.safetensors", "--classes", "top,middle,bottom")
        answers = [answer.get("status") for answer in summary.get("answers", ())]
        scores = [finding["score"] for finding in summary.get("findings", ())]
        results.append((answers or scores, len(list((tmp_path / kind).rglob("*")))))
    assert results[0] == results[1] and results[0][0]


@pytest.mark.parametrize("mode", ["RGB", "CMYK"])
def test_a_turned_jpeg_stands_upright(mode, tmp_path):
    values = np.kron(np.uint8([[0, 90, 250], [200, 30, 140]]), np.ones((8, 8), np.uint8))
    picture, options = turned(Image.fromarray(values).convert(mode))
    picture.save(tmp_path / "a.JPG", quality=100, **options)
    np.testing.assert_allclose(opened(tmp_path).read(np.arange(1))[0, 0] * 255, values, atol=2)


def test_a_drawing_on_a_transparent_canvas_is_not_read_as_blank(tmp_path):
    Image.fromarray(np.uint8(np.eye(8)[..., None] * [0, 0, 0, 255])).save(tmp_path / "a.png")
    with pytest.raises(ew.InputError, match="transparency alone"):
        opened(tmp_path)


def test_scans_with_endings_in_capitals(tmp_path):
    for name in ("a.NII.GZ", "b.nii.GZ"):
        (tmp_path / name).write_bytes(scan_bytes(np.ones((6, 6, 6)), np.eye(4)))
    scans = opened(tmp_path)
    assert [scans.name(row) for row in (0, 1)] == ["a", "b"] and scans.read(np.arange(2)).mean() == 1


def test_names_that_macos_would_take_for_one_differ():
    assert len(set(short_names(["/d/é.png", normalize("NFD", "/d/É.png")]))) == 2


@pytest.fixture
def manifest(tmp_path):
    def manifest(text):
        for name in ("é.png", "~b.png", "c.png"):
            Image.new("L", (8, 8)).save(tmp_path / name)
        (tmp_path / "list.csv").write_text(text.format(normalize("NFD", "é.png"), "~b.png", "c.png"), "utf-8")
        return opened(tmp_path / "list.csv")

    return manifest


@pytest.mark.parametrize(
    ("labels", "classes", "expected"),
    [
        ("1.0 NaN 0.0", "0 1 2", [1, -1, 0]),
        ("1.000e+00 n/a 2", "a b c", [1, -1, 2]),
        ("1.0 2.0 3.0", "1 2 3", [0, 1, 2]),
        ("1.0 2.0 0.5", "0.5 1.0 2.0", [1, 2, 0]),
        (normalize("NFD", "None na é"), "é na none", [2, 1, 0]),
    ],
)
def test_labels_as_programs_write_them(labels, classes, expected, manifest):
    images = manifest("path,label\n" + "".join(f"{{}},{label}\n" for label in labels.split()))
    assert true_classes(images, range(3), Classes(classes.split())).tolist() == expected


def test_a_european_manifest_gives_its_subjects_and_numbers(manifest):
    images = manifest("Path;Subject ID;Age;Dose\n{};a;71,5;1.250\n{};b;68;−3\n{};a;80,25;2.300\n")
    assert images.subjects == ["a", "b", "a"]
    assert read_context("age,dose", images).positional[0].tolist() == [[71.5, 1250], [68, -3], [80.25, 2300]]


def test_an_open_quotation_does_not_swallow_the_rows_below(manifest):
    with pytest.raises(ew.InputError, match="quotation mark"):
        manifest('path,label\n{},"top\n{},middle\n{},top\n')


def test_a_file_of_classes_may_have_a_comma_in_its_path_but_not_be_empty(tmp_path):
    (path := tmp_path / "cats, dogs.txt").write_bytes("\ufeffcat \r\ndog\r\n\r\n".encode())
    assert class_names(str(path)) == ["cat", "dog"]
    path.write_text("")
    with pytest.raises(ew.InputError, match="names no classes"):
        class_names(str(path))


def test_an_archives_labels_may_be_bytes_and_are_never_unpickled(tmp_path):
    np.savez(tmp_path / "a.npz", x=np.zeros((2, 8, 8)), y=np.array([b"cat", b"dog"]))
    np.savez(tmp_path / "b.npz", x=np.zeros((2, 8, 8)), y=np.array(["cat", "dog"], object))
    assert opened(tmp_path / "a.npz").labels == {0: "cat", 1: "dog"}
    with pytest.warns(UserWarning, match="pickled"):
        assert opened(tmp_path / "b.npz").labels == {}
