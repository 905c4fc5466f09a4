import io
import struct
import zlib

import numpy as np
import pytest
import torch
from PIL import Image

import elsewise as ew
import zoo
from elsewise.files.images import PictureFormat, open_images
from elsewise.files.listing import short_names
from elsewise.files.pictures import as_png, read_picture
from elsewise.files.spool import Spool


def opened(source, net=None, size=None, **options):
    return open_images(source, ew.Classifier(net or zoo.Plain(), **options), PictureFormat.of(size, None))


def everything(images):
    return images.read_checked(np.arange(len(images)))


@pytest.mark.parametrize(
    "text",
    [
        "path,label\n{0},top\n{1},middle\n",
        "\ufeffMy scans\r\n\r\nLabel; Path \r\ntop;{0}\r\n;\r\nmiddle; {1}\r\n",
        'PATH\tclass\n"{0}"\ttop\n\n"{1}"\tmiddle',
    ],
)
def test_manifests_as_people_save_them(text, project, images, tmp_path):
    (tmp_path / "photos").symlink_to(project / "photos")
    (tmp_path / "list.csv").write_bytes(text.format(project / "photos/top/0.png", "photos\\middle\\1.png").encode())
    found = opened(tmp_path / "list.csv")
    assert torch.equal(everything(found), images[:2])
    assert found.labels == {0: "top", 1: "middle"}


@pytest.mark.parametrize(
    ("text", "message"),
    [("file\na.png", "no column called 'path'"), ("path\n\nb.png", "Line 3 .* 'b.png'"), ("path\n", "lists no images")],
)
def test_bad_manifests_name_the_cause(text, message, tmp_path):
    (tmp_path / "list.csv").write_text(text)
    with pytest.raises(ew.InputError, match=message):
        opened(tmp_path / "list.csv")


@pytest.mark.parametrize(
    "stored",
    [lambda a: a, np.asfortranarray, lambda a: a.astype(">f8"), lambda a: a[:, 0], lambda a: a.transpose(0, 2, 3, 1)],
)
def test_arrays_are_read_as_they_are_in_any_order(stored, images, tmp_path):
    np.save(tmp_path / "a.npy", stored(images.numpy() * 7))
    assert torch.equal(opened(tmp_path / "a.npy").read(np.array([5, 2, 5])), images[[5, 2, 5]] * 7)


def test_an_archive_gives_its_labels_and_asks_which_array(data, tmp_path):
    images, labels = (part.numpy() for part in data)
    np.savez_compressed(tmp_path / "a.npz", train_images=images, train_labels=labels[:, None], test_images=images[:3])
    with pytest.raises(ew.InputError, match=r"a\.npz:train_images"):
        opened(tmp_path / "a.npz")
    found = opened(f"{tmp_path}/a.npz:train_images")
    assert torch.equal(everything(found), data[0]) and list(found.labels.values()) == labels.tolist()


def test_an_array_that_is_cut_short_or_pickled_is_refused(images, tmp_path):
    np.save(tmp_path / "a.npy", images.numpy())
    (tmp_path / "a.npy").write_bytes((tmp_path / "a.npy").read_bytes()[:-9])
    np.save(tmp_path / "b.npy", np.full((2, 3, 3), None))
    for name, message in [("a.npy", "cannot be read"), ("b.npy", "Expected numbers")]:
        with pytest.raises(ew.InputError, match=message):
            opened(tmp_path / name)


def test_pictures_get_the_channels_that_the_network_takes_and_the_size_asked_for(project):
    assert opened(project / "photos", zoo.Plain(3), size=(12, 20)).layout.shape == (3, 12, 20)


def test_the_users_loader_reads_any_file(images, tmp_path):
    for number in range(3):
        torch.save(images[number], tmp_path / f"{number}.scan")
    (tmp_path / "README.txt").write_text("notes")
    assert torch.equal(everything(opened(tmp_path, load=lambda path: (torch.load(path), np.eye(4)))), images[:3])


def test_16_bit_colour_is_refused_and_not_cut_to_8(tmp_path):
    def chunk(kind, content):
        return struct.pack(">I", len(content)) + kind + content + struct.pack(">I", zlib.crc32(kind + content))

    header = chunk(b"IHDR", struct.pack(">IIBBBBB", 1, 1, 16, 2, 0, 0, 0))
    pixels = chunk(b"IDAT", zlib.compress(b"\0" + struct.pack(">HHH", 4095, 100, 7)))
    (tmp_path / "a.png").write_bytes(b"\x89PNG\r\n\x1a\n" + header + pixels + chunk(b"IEND", b""))
    with pytest.raises(ew.InputError, match="16 bits in each"):
        read_picture(tmp_path / "a.png", 3)


@pytest.mark.parametrize(("channels", "top"), [(1, 255), (3, 255), (1, 65535)])
def test_a_png_is_written_only_where_it_reads_back_exactly(channels, top, tmp_path):
    image = np.random.default_rng(0).integers(top + 1, size=(channels, 9, 7)).astype(np.float32) / np.float32(top)
    (tmp_path / "a.png").write_bytes(as_png(image))
    assert np.array_equal(read_picture(tmp_path / "a.png", channels), image)
    assert Image.open(io.BytesIO(as_png(image))).size == (7, 9)
    assert as_png(image + np.float32(3e-6)) is None and as_png(image - 1) is None


def test_whole_numbers_keep_their_own_depth_however_dark():
    assert Image.open(io.BytesIO(as_png(np.ones((1, 2, 2), np.uint16)))).mode == "I;16"
    assert as_png(np.ones((1, 2, 2), np.int16)) is None


def test_files_of_other_kinds_are_not_left_out_silently(tmp_path):
    Image.new("L", (16, 16)).save(tmp_path / "a.png")
    (tmp_path / "b.HEIC").write_bytes(b"")
    with pytest.warns(UserWarning, match=r"1 files of other kinds \(.heic\)"):
        assert len(opened(tmp_path)) == 1


def test_no_two_images_share_a_name():
    paths = ["/d/a/1.png", "/d/b/1.png", "/d/b/x.png", "/d/b/X.jpg", "/d/a/1.png", "/d/s.nii.gz"]
    assert short_names(paths) == ["a/1.png", "b/1", "b/x.png", "b/X.jpg", "a/1.png-2", "s"]


@pytest.mark.parametrize("room", [0, 3000, 10**9])
def test_a_spool_gives_the_same_images_with_any_room(room, images):
    mixed = [image if number % 2 else image * 3 - 1 for number, image in enumerate(images)]
    spool = Spool(opened(mixed))
    spool.room = room
    for rows in ([3, 0, 3, 8], [8, 1, 0, 3]):
        assert torch.equal(spool.read(np.array(rows)), torch.stack(mixed)[rows])
    assert spool.end <= room
