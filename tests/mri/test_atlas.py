import nibabel as nib
import numpy as np
import pytest
from scipy import ndimage
from scipy.spatial.transform import Rotation

from elsewise import InputError
from elsewise.mri.atlas import open_atlas
from elsewise.mri.regions import place
from elsewise.mri.regions_brain import brain_of

NAMES = {7: "Box_L", 300: "Box_R", 2001: "Speck"}


def centred(size, side):
    affine = np.diag([*np.broadcast_to(side, 3), 1.0])
    affine[:3, 3] = -(np.array(size) - 1) / 2 * side
    return affine


def millimetres(size, affine):
    return np.moveaxis(nib.affines.apply_affine(affine, np.moveaxis(np.indices(size), 0, -1)), -1, 0)


def ball(size, affine, radius=27):
    return (np.linalg.norm(millimetres(size, affine), axis=0) < radius).astype(np.float32)


@pytest.fixture(scope="module")
def image():
    labels = np.zeros((40, 44, 36), np.float32)
    labels[4:16, 16:30, 12:22], labels[24:36, 10:24, 14:26], labels[20, 30, 9] = NAMES
    return nib.Nifti1Image(labels, centred(labels.shape, 1))


@pytest.mark.parametrize("seed", range(6))
def test_a_ramp_is_read_at_each_regions_centre_on_any_grids(image, seed, tmp_path):
    random = np.random.default_rng(seed)
    order = np.stack([random.permutation(3), random.choice([-1, 1], 3)], 1)
    nib.save(image.as_reoriented(order), tmp_path / "atlas.nii.gz")
    atlas = open_atlas(tmp_path / "atlas.nii.gz", NAMES)
    sides, turn = random.uniform(1.6, 3.5, 3), np.eye(4)
    turn[:3, :3] = Rotation.random(rng=random).as_matrix() * random.choice([-1, 1])
    size = (38, 40, 39)
    affine = turn @ centred(size, sides)
    placed = place(atlas, ball(size, affine)[None], affine, "scan")
    means = placed.change(millimetres(size, affine))[0]
    places, labels = millimetres(image.shape, image.affine), image.get_fdata()
    centres = np.stack([places[:, labels == label].mean(1) for label in NAMES], 1)
    assert atlas.labels == list(NAMES) and not atlas.doubts()
    np.testing.assert_allclose(means[:, :2], centres[:, :2], atol=0.15)
    assert np.linalg.norm(means[:, 2] - centres[:, 2]) < np.linalg.norm(sides) / 2
    np.testing.assert_allclose(placed.voxels[:2] * sides.prod(), [12 * 14 * 10, 12 * 14 * 12], rtol=0.02)
    assert placed.voxels[2] * sides.prod() == pytest.approx(1, rel=0.5)


@pytest.mark.parametrize("factor", [1, 2, 4])
def test_sums_are_exact_where_the_grids_nest(image, factor):
    size = tuple(side // factor for side in image.shape)
    affine, map = centred(size, factor), np.random.default_rng(0).normal(size=size)
    mean, share = place(open_atlas(image), np.ones((1, *size)), affine, "scan").change(map[None])[:, 0]
    fine, labels = np.kron(map, np.ones((factor,) * 3)), image.get_fdata()
    np.testing.assert_allclose(mean, [fine[labels == label].mean() for label in NAMES])
    np.testing.assert_allclose(share, [abs(fine[labels == label]).sum() / abs(fine).sum() for label in NAMES])


def test_an_atlas_may_be_coarser_than_the_scan(image):
    coarse = nib.Nifti1Image(image.get_fdata()[::2, ::2, ::2], centred((20, 22, 18), 2))
    placed = place(open_atlas(coarse), np.ones((1, *image.shape)), image.affine, "scan")
    np.testing.assert_allclose(placed.voxels, [12 * 14 * 10, 12 * 14 * 12])


@pytest.mark.parametrize("kind", ["zero", "negative", "standardised", "noisy", "rippled"])
def test_the_background_is_found_whatever_its_value(kind):
    random, size = np.random.default_rng(0), (32, 32, 32)
    brain = ball(size, centred(size, 1), 12) > 0
    tissue = brain * random.uniform(0.5, 1, size)
    tissue[13:19, 13:19, 13:19] = tissue[16, 16, :16] = 0  # A clipped ventricle, and a sulcus that leads to it.
    scan = {
        "zero": tissue,
        "negative": 3 * tissue - 1.2,
        "standardised": np.where(brain, tissue - 0.75, 0),
        "noisy": np.hypot(tissue + random.normal(0, 0.02, size), random.normal(0, 0.02, size)),
        "rippled": tissue + random.normal(0, 1e-3, size) * (random.random(size) < 0.4),
    }[kind]
    found = brain_of(scan[None])
    assert found[13:19, 13:19, 13:19].all() and (found != brain).sum() < 0.02 * brain.sum()


def test_a_view_that_cuts_through_tissue_has_no_background():
    assert brain_of(np.random.default_rng(0).normal(1, 0.1, (1, 12, 12, 12))).all()


def test_background_counts_in_neither_mean_nor_share():
    size = (20, 20, 20)
    affine, halves = centred(size, 4), np.ones(size)
    halves[10:] = 2
    brain = ball(size, affine, 24)
    map = np.where(brain, np.where(halves == 1, -1, 3), 100)
    change = place(open_atlas(nib.Nifti1Image(halves, affine)), brain[None], affine, "scan").change(map[None])
    np.testing.assert_allclose(change[:, 0], [[-1, 3], [0.25, 0.75]])


def test_a_scan_in_another_space_is_refused(image):
    size, affine = (30, 30, 30), centred((30, 30, 30), 2)
    scan = ball(size, affine)[None]
    for shift in (29, 500):
        affine[:3, 3] += shift
        with pytest.raises(InputError, match="brain of sub-7, so the two are not in one space"):
            place(open_atlas(image), scan, affine, "sub-7")
    with pytest.raises(InputError, match="no affines"):
        place(open_atlas(image), np.ones((1, *image.shape)), None, "sub-7")
    with pytest.raises(InputError, match="array of 40×44×36"):
        place(open_atlas(image.get_fdata()), scan, affine, "sub-7")


def test_swapped_sides_are_doubted(image):
    mirrored = nib.Nifti1Image(image.get_fdata()[::-1], image.affine)
    assert "named left lie to the right" in open_atlas(mirrored, NAMES).doubts()[0]


def test_what_is_not_a_label_image_is_refused(image, tmp_path):
    labels, path = image.get_fdata(), tmp_path / "atlas.nii"
    grey = np.random.default_rng(0).normal(90, 15, labels.shape).clip(0).round()
    blended = ndimage.affine_transform(labels, Rotation.from_rotvec([0.1] * 3).as_matrix(), order=1).round()
    for values, message in [
        (np.stack([labels, labels], -1), "probabilistic"),
        (labels / 2001, "fractions"),
        (-labels, "negative"),
        (grey, "scattered"),
        (blended, "interpolation"),
        (0 * labels, "no region"),
        (np.arange(labels.size).reshape(labels.shape) / 1.0, "limit"),
    ]:
        nib.save(nib.Nifti1Image(values, image.affine), path)
        with pytest.raises(InputError, match=message) as caught:
            open_atlas(path)
        assert str(path) in str(caught.value)
    nib.save(nib.Nifti1Image(np.where(labels, labels * (1 + 1e-7), np.nan)[..., None], image.affine), path)
    assert open_atlas(path).labels == list(NAMES)
    path.write_bytes(path.read_bytes()[:2000])
    with pytest.raises(InputError, match="cut short"):
        open_atlas(path)
