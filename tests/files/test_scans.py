import gzip
import subprocess
import sys

import nibabel as nib
import numpy as np
import pytest
import SimpleITK as sitk
import torch
from monai.data import MetaTensor
from scipy.spatial.transform import Rotation
from torch import nn

import elsewise as ew
import zoo
from elsewise.files.cohorts import Cohort
from elsewise.files.further import read_context
from elsewise.files.grids import Grid, axis_letters
from elsewise.files.images import PictureFormat, open_images
from elsewise.files.masks import Masks
from elsewise.files.scans import read_scan, scan_bytes
from scan_zoo import AFFINE, MARK, ORDERS, SHAPE, cohort, head, in_order, save

FIRST = np.array([0])


def opened(source, load=None, net=None):
    return open_images(source, ew.Classifier(net or zoo.Plain(dims=3), load=load), PictureFormat())


def with_forms(path, qform=None, sform=None, units="mm"):
    image = nib.Nifti1Image(head(), None)
    image.header.set_qform(qform, "scanner" if qform is not None else "unknown")
    image.header.set_sform(sform, "mni" if sform is not None else "unknown")
    image.header.set_xyzt_units(units)
    nib.save(image, path)
    return path


def itk_place(path, voxel):
    return np.array(sitk.ReadImage(path).TransformIndexToPhysicalPoint(voxel)) * (-1, -1, 1)


@pytest.mark.parametrize("order", ORDERS)
def test_voxels_stay_as_stored_and_another_library_places_the_copy_alike(order, tmp_path):
    path = save(tmp_path / "a.nii", head(), order)
    scan = read_scan(path)
    assert np.array_equal(scan.values, nib.load(path).get_fdata()) and axis_letters(scan.affine) == order
    (copy := tmp_path / "b.nii.gz").write_bytes(scan_bytes(scan.values, scan.affine))
    voxel = [int(at) for at in np.unravel_index(scan.values.argmax(), scan.values.shape)]
    assert np.allclose(itk_place(copy, voxel), (scan.affine @ [*voxel, 1])[:3], atol=1e-3)
    assert itk_place(copy, voxel)[0] < 0
    assert np.allclose(nib.load(copy).get_qform(), nib.load(copy).get_sform(), atol=1e-4)


def test_axes_of_tilted_grids_agree_with_nibabel():
    random = np.random.default_rng(0)
    for order in ORDERS * 6:
        tilt = nib.affines.from_matvec(Rotation.from_rotvec(random.uniform(-0.3, 0.3, 3)).as_matrix())
        image = in_order(head(), order, tilt @ AFFINE)
        grid, canonical = Grid(image.shape, image.affine), nib.as_closest_canonical(image)
        assert axis_letters(image.affine) == "".join(nib.aff2axcodes(image.affine))
        turned, axes, flipped = grid.reordered(Grid(SHAPE, AFFINE))
        assert np.allclose(turned.affine, canonical.affine)
        assert np.array_equal(np.flip(image.get_fdata().transpose(axes), flipped), canonical.get_fdata())


def test_the_sform_leads_and_a_result_keeps_both_forms(tmp_path):
    moved = nib.affines.from_matvec(np.eye(3), (9, 0, 0)) @ AFFINE
    assert np.allclose(read_scan(with_forms(tmp_path / "q.nii", qform=moved)).affine, moved)
    scan = read_scan(source := with_forms(tmp_path / "both.nii", moved, AFFINE))
    assert np.allclose(scan.affine, AFFINE)
    header = nib.Nifti1Image.from_bytes(gzip.decompress(scan_bytes(scan.values, scan.affine, source))).header
    assert np.allclose(header.get_qform(), moved) and np.allclose(header.get_sform(), AFFINE)
    assert (header["qform_code"], header["sform_code"]) == (1, 4)
    elsewhere = nib.Nifti1Image.from_bytes(gzip.decompress(scan_bytes(scan.values, 2 * moved - AFFINE, source)))
    assert np.allclose(elsewhere.affine, 2 * moved - AFFINE)


def test_a_shear_is_not_forced_into_a_qform():
    sheared = AFFINE + np.eye(4, k=1) * [0, 1, 0, 0]
    image = nib.Nifti1Image.from_bytes(gzip.decompress(scan_bytes(head(), sheared)))
    assert np.allclose(image.affine, sheared) and image.header["qform_code"] == 0


@pytest.mark.parametrize("flips", [(-1, 1, 1, 1), (-1, -1, 1, 1)])
def test_forms_that_disagree_about_left_are_named(flips, tmp_path):
    path = with_forms(tmp_path / "two.nii", np.diag(flips) @ AFFINE, AFFINE)
    with pytest.warns(UserWarning, match=r"two\.nii.*left and right"):
        assert np.allclose(opened(path).affine(0), AFFINE)


@pytest.mark.parametrize(("units", "per_mm"), [("meter", 1e-3), ("micron", 1e3), ("unknown", 1)])
def test_affines_come_in_mm(units, per_mm, tmp_path):
    path = with_forms(tmp_path / "a.nii", sform=np.diag([per_mm] * 3 + [1]) @ AFFINE, units=units)
    assert np.allclose(read_scan(path).affine, AFFINE, atol=1e-4)


@pytest.mark.parametrize("kind", [nib.Nifti1Image, nib.Nifti2Image])
def test_a_slope_is_applied_and_never_reaches_a_result(kind, tmp_path):
    counts = np.arange(np.prod(SHAPE), dtype=">i2").reshape(*SHAPE, 1)
    image = kind(counts, AFFINE)
    image.header.set_slope_inter(0.5, -3)
    nib.save(image, path := tmp_path / "a.nii.gz")
    assert np.array_equal(read_scan(path).values, counts[..., 0] * 0.5 - 3)
    tiny = head() * 1e-4
    written = nib.Nifti1Image.from_bytes(gzip.decompress(scan_bytes(tiny, AFFINE, path)))
    assert written.get_data_dtype() == np.float32 and np.array_equal(written.get_fdata(), tiny)


def damaged(path, change):
    path.write_bytes(change(save(path, head()).read_bytes()))


BAD = {
    "series.nii": (lambda path: save(path, np.stack([head()] * 3, -1)), "time series"),
    "cut.nii": (lambda path: damaged(path, lambda data: data[:-40]), "cut short"),
    "cut.nii.gz": (lambda path: damaged(path, lambda data: data[: len(data) // 2]), "cut short"),
    "sum.nii.gz": (lambda path: damaged(path, lambda data: data[:-8] + bytes(4) + data[-4:]), "damaged"),
    "empty.nii": (lambda path: path.touch(), "cut short"),
    "unplaced.nii": (with_forms, "left and right are unknown"),
    "flat.nii": (lambda path: with_forms(path, sform=np.diag([1, 0, 1, 1])), "flat"),
    "nan.nii": (lambda path: save(path, np.where(head() == 0, np.nan, head())), "NaN"),
    "small.nii": (lambda path: save(path, head()[1:]), "11×16×10 voxels"),
    "mirrored.nii": (lambda path: save(path, head(), "LAS"), "run LAS, not RAS"),
    "thick.nii": (lambda path: save(path, head(), affine=AFFINE * [1, 1, 1.2, 1]), "4×2×6 mm"),
    "moved.nii": (lambda path: save(path, head(), affine=AFFINE + np.eye(4, k=3)), "1 mm elsewhere"),
}


@pytest.mark.parametrize("name", BAD)
def test_a_bad_scan_is_named(name, tmp_path):
    save(tmp_path / "a.nii", head())
    BAD[name][0](tmp_path / name)
    with pytest.raises(ew.InputError) as refusal:
        opened(tmp_path).extremes()
    assert name in str(refusal.value) and BAD[name][1] in str(refusal.value)


def test_every_way_to_name_scans(tmp_path):
    manifest = cohort(tmp_path, count=3)
    paths = sorted((tmp_path / "scans").iterdir())
    (tmp_path / "scans" / "s00.json").write_text("{}")
    for source in (manifest, tmp_path / "scans", paths, paths[0]):
        images = opened(source)
        assert images.name(0) == "s00" and np.array_equal(images.affine(0), AFFINE)
        assert torch.equal(images.read(FIRST), torch.from_numpy(head(0))[None, None])
    assert opened(manifest).subjects == ["person0", "person1", "person2"] and opened(paths).subjects is None
    assert opened(manifest).columns["age"] == ["60", "61", "62"]


def test_a_folder_of_our_own_brings_its_manifest(tmp_path):
    cohort(tmp_path, count=3).rename(tmp_path / "manifest.csv")
    (tmp_path / "scans/s00.nii.gz").unlink()
    assert not opened(tmp_path).columns
    (tmp_path / ".elsewise-files").write_text("[]")
    assert opened(tmp_path).labels == {0: "MCI", 1: "AD"} and opened(tmp_path).columns["age"] == ["61", "62"]


def test_a_bids_tree_gives_its_t1_scans_and_participants(tmp_path):
    wanted = ["sub-01/ses-a/anat/sub-01_ses-a_T1w", "sub-01/ses-b/anat/sub-01_ses-b_T1w", "sub-02/anat/sub-02_T1w"]
    for name in [*wanted, "sub-02/anat/sub-02_T2w", "sub-02/func/sub-02_bold", "derivatives/sub-02/anat/sub-02_T1w"]:
        save(tmp_path / f"{name}.nii.gz", head())
    (tmp_path / "participants.tsv").write_text("participant_id\tage\nsub-02\t80\nsub-01\t70\n")
    images = opened(tmp_path)
    assert [images.name(row) for row in range(len(images))] == wanted and not images.labels
    assert images.subjects == ["sub-01", "sub-01", "sub-02"] and images.columns["age"] == ["70", "70", "80"]
    assert opened([save(tmp_path / "sub-set" / name, head()) for name in ("a.nii", "b.nii")]).subjects is None


def test_a_subject_is_known_after_a_spreadsheet_and_a_missing_one_is_nobody(tmp_path):
    for name in "ab":
        save(tmp_path / f"{name}.nii", head())

    def listed(rows):
        (tmp_path / "m.csv").write_text(f"path,subject\n{rows}")
        return opened(tmp_path / "m.csv")

    assert "b.nii" in Cohort.of(listed("a.nii,007")).overlap(listed("b.nii,7"), "ours")
    assert Cohort.of(listed("a.nii,70")).shares_nobody_with(Cohort.of(listed("b.nii,7")))
    assert not Cohort.of(listed("a.nii,n/a")).shares_nobody_with(Cohort.of(listed("b.nii,NA\na.nii,1")))
    assert listed("a.nii,n/a\nb.nii,n/a").subjects is None


@pytest.mark.parametrize("shape", [(9, 8, 3), (3, 8, 9), (9, 8, 1), (2, 8, 9, 1), (9, 8, 7, 1)])
@pytest.mark.parametrize("own_loader", [False, True])
def test_a_short_side_is_not_taken_for_channels(shape, own_loader, tmp_path):
    values = np.random.default_rng(0).random(shape, "f4")
    load = (lambda path: (nib.load(path).get_fdata(dtype="f4"), AFFINE)) if own_loader else None
    images = opened(save(tmp_path / "a.nii", values), load)
    assert np.array_equal(images.read(FIRST), values.reshape(1, 1, *shape[:3]))


@pytest.mark.parametrize("wrap", [lambda x: x, lambda x: (x, None), lambda x: (x, 1), MetaTensor])
def test_a_loader_with_no_affine_gets_none(wrap, tmp_path):
    images = opened(save(tmp_path / "a.nii", head()), lambda _: wrap(torch.from_numpy(head())[None]))
    assert images.affine(0) is None and images.layout.shape == (1, *SHAPE)


def test_a_slice_with_an_affine_stays_a_picture(tmp_path):
    images = opened(save(tmp_path / "a.nii", head()), lambda _: (head()[:3], AFFINE), zoo.Plain(3))
    assert images.layout.shape == (3, 16, 10) and images.affine(0) is None


def test_a_metatensor_in_lps_is_brought_to_ras(tmp_path):
    loaded = MetaTensor(head()[None], np.diag([-1, -1, 1, 1]) @ AFFINE, {"space": "LPS"})
    assert np.allclose(opened(save(tmp_path / "a.nii", head()), lambda _: loaded).affine(0), AFFINE)


def test_a_network_may_add_the_channel_axis_itself(tmp_path):
    net = zoo.Wrapped(zoo.Plain(dims=3), before=lambda x: x.unsqueeze(1))
    answer = ew.Attribution(net, "saliency").explain(save(tmp_path / "a.nii", head()))
    expected = ew.Attribution(net.net, "saliency").explain(torch.from_numpy(head())[None, None])
    assert torch.allclose(answer.maps, expected.maps)


@pytest.mark.parametrize("order", ORDERS)
def test_a_mask_in_any_order_covers_the_same_side(order, tmp_path):
    mask = np.zeros(SHAPE, "u1")
    mask[MARK] = 1
    images = opened(save(tmp_path / "a.nii", head(), "LAS"))
    read = Masks.of(save(tmp_path / "mask.nii.gz", mask, order), images, None).read(FIRST)
    assert torch.equal(read.bool(), images.read(FIRST) > 0.7)
    with pytest.raises(ew.InputError, match=r"moved\.nii is not on the grid of .*a\.nii"):
        Masks.of(save(tmp_path / "moved.nii", mask, order, AFFINE + 3 * np.eye(4, k=3)), images, None)


def test_columns_become_one_tensor_in_the_order_named(tmp_path):
    images = opened(cohort(tmp_path, count=2))
    context = read_context("Sex = f:1/M:-1, age", images)
    assert context.positional[0].tolist() == [[1, 60], [-1, 61]] and context.columns == ("sex=f:1/m:-1", "age")
    for again in (None, ["sex", "age"], context.columns):
        assert torch.equal(read_context(again, images, context.columns).positional[0], context.positional[0])
    for other in ("age,sex", "sex=F:0/M:1,age", "age"):
        with pytest.raises(ew.InputError, match="The fit's context was"):
            read_context(other, images, context.columns)


@pytest.mark.parametrize(
    ("named", "cell", "message"),
    [
        ("sex", "61", "sex=F:<number>/M:<number>"),
        ("sex=F:0", "61", r"s01\.nii\.gz is 'M'"),
        ("sex=F/M", "61", "cannot be read"),
        ("site", "61", "needs the column 'site'"),
        *[("age", cell, r"s01\.nii\.gz.*Fill it in") for cell in ("", "n/a", "nan")],
        *[("age", cell, r"s01\.nii\.gz.*Write a number") for cell in ('"1,250"', "inf", "90+")],
    ],
)
def test_no_column_is_guessed(named, cell, message, tmp_path):
    manifest = cohort(tmp_path, count=2)
    manifest.write_text(manifest.read_text().replace(",61,", f",{cell},"))
    with pytest.raises(ew.InputError, match=message):
        read_context(named, opened(manifest))


class Apart(nn.Module):
    def forward(self, x, age, sex=0):
        return x.flatten(1)[:, :2] + age + sex


class Broadcasts(nn.Module):
    def forward(self, x, age):
        return x.flatten(1).mean(1) + age


@pytest.mark.parametrize(("net", "named"), [(Apart(), "age,sex=F:0/M:1"), (Broadcasts(), "age"), (nn.Flatten(), "age")])
def test_a_network_that_takes_columns_in_another_shape_is_refused(net, named, tmp_path):
    with pytest.raises(ew.InputError, match="one second argument"):
        ew.Attribution(net, "saliency").explain(cohort(tmp_path, count=2), context=named)


def test_reading_scans_needs_no_torch_and_names_the_extra(monkeypatch):
    code = "import sys, elsewise.files.scans; assert not {'torch', 'nibabel'} & set(sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)
    monkeypatch.setitem(sys.modules, "nibabel", None)
    with pytest.raises(ew.InputError, match=r"elsewise\[mri\]"):
        read_scan("a.nii")
