"""Decompression bombs. Each is small, or is refused on its header, which is all that is written of it."""

import gzip
import io
import struct
import zipfile
import zlib

import nibabel as nib
import numpy as np
import openpyxl
import pytest
from PIL import Image
from torch import nn

import elsewise as ew
from elsewise.core import limits
from elsewise.files import tables
from elsewise.files.frames import read_frame
from elsewise.files.images import PictureFormat, open_images
from elsewise.files.scans import read_scan

ZEROS = gzip.compress(bytes(2**20))  # Members of a gzip file may follow one another.


def opened(source, size=None):
    return open_images(source, ew.Classifier(nn.Flatten()), PictureFormat.of(size, 1))


def npy_header(shape):
    header = io.BytesIO()
    np.lib.format.write_array_header_1_0(header, {"descr": "<f4", "fortran_order": False, "shape": shape})
    return header.getvalue()


@pytest.mark.parametrize("lifted", [False, True])
@pytest.mark.parametrize(("side", "size"), [(5_000, None), (13_000, 8), (100_000, 8)])
def test_a_picture_is_refused_on_its_header(side, size, lifted, tmp_path, monkeypatch):
    if lifted:
        monkeypatch.setattr(Image, "MAX_IMAGE_PIXELS", None)
    Image.new("L", (1, 1)).save(tmp_path / "a.png")
    png = (tmp_path / "a.png").read_bytes()
    header = b"IHDR" + struct.pack(">II", side, side) + png[24:29]
    (tmp_path / "a.png").write_bytes(png[:12] + header + struct.pack(">I", zlib.crc32(header)) + png[33:])
    with pytest.raises(ew.InputError, match=r"a\.png is .*past the limit"):
        opened(tmp_path, size)


def test_arrays_are_refused_before_they_are_unpacked(tmp_path, monkeypatch):
    (tmp_path / "a.npy").write_bytes(npy_header((50_000, 50_000)))
    with zipfile.ZipFile(tmp_path / "wide.npz", "w") as archive:
        archive.writestr("x.npy", npy_header((2, 50_000, 50_000)))
    monkeypatch.setitem(limits.MOST_UNPACKED, ".npz", (2**20, 100))
    np.savez_compressed(tmp_path / "long.npz", x=np.zeros((1000, 32, 32)))
    for source in ([tmp_path / "a.npy"], tmp_path / "wide.npz", tmp_path / "long.npz"):
        with pytest.raises(ew.InputError, match="past the limit"):
            opened(source)
    np.savez_compressed(tmp_path / "sound.npz", x=np.random.default_rng(0).random((200, 32, 32)))
    assert len(opened(tmp_path / "sound.npz")) == 200


@pytest.mark.parametrize("where", ["voxels", "before", "after"])
def test_a_scan_cannot_hide_gigabytes(where, tmp_path):
    whole = nib.Nifti1Image(np.ones((4, 4, 4), np.float32), np.eye(4)).to_bytes()
    header = nib.Nifti1Header(whole[:348])
    if where == "voxels":
        header.set_data_shape((2000, 2000, 2000))
    if where == "before":
        header["vox_offset"] = 2**30
    (tmp_path / "a.nii.gz").write_bytes(gzip.compress(header.binaryblock + whole[348:]) + ZEROS * 2000)
    with pytest.raises(ew.InputError, match="the limit of"):
        read_scan(tmp_path / "a.nii.gz")


@pytest.mark.parametrize("filling", [b"\n", b"a", b"1,"])
def test_a_gzipped_table_of_gigabytes_of_nothing_is_refused(filling, tmp_path):
    (tmp_path / "t.csv.gz").write_bytes(gzip.compress(b"a,b\n1,2\n") + gzip.compress(filling * 2**20) * 2000)
    with pytest.raises(ew.InputError, match="past the limit"):
        read_frame(tmp_path / "t.csv.gz")


def test_a_workbook_is_refused_on_the_sizes_that_it_states(tmp_path):
    openpyxl.Workbook().save(tmp_path / "t.xlsx")
    with zipfile.ZipFile(tmp_path / "t.xlsx", "a", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        archive.writestr("xl/sharedStrings.xml", b"<sst><si><t>" + b"a" * 2**26 + b"</t></si></sst>")
    with pytest.raises(ew.InputError, match="past the limit"):
        read_frame(tmp_path / "t.xlsx")


def test_a_huge_manifest_is_not_read(tmp_path, monkeypatch):
    monkeypatch.setattr(tables, "MOST_TEXT_BYTES", 9)
    (tmp_path / "list.csv").write_text("path\na.png\n")
    with pytest.raises(ew.InputError, match="past the limit"):
        opened(tmp_path / "list.csv")
