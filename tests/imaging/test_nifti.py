import gzip
import tracemalloc

import nibabel as nib
import numpy as np
import pytest
import SimpleITK as sitk
from hypothesis import given, settings
from hypothesis import strategies as st

from lgeseg.cohorts.case import Case
from lgeseg.imaging import masks, nifti
from lgeseg.imaging.inputs import find_scan, read_labels
from lgeseg.imaging.volume import align
from lgeseg.schemas.errors import InputError
from lgeseg.schemas.labels import ACDC, EMIDEC, MSCMRSEG, Label
from lgeseg.schemas.sequence import Sequence

from support import AFFINE, SPACING, blocks, noise, save, stored_as

PIXDIM = [1, *SPACING[::-1], 1, 1, 1, 1]
PLACEHOLDER = np.diag([-1.0, -1, 1, 1])


def scaled(factor):
    return np.diag([factor] * 3 + [1]) @ AFFINE


def big_endian(path):
    header = nib.Nifti1Header(endianness=">")
    nib.Nifti1Image(noise(), AFFINE, header, dtype=">i2").to_filename(path)
    return path


def with_slope(path):
    image = nib.Nifti1Image(noise() * 2 - 20, AFFINE)
    image.header.set_slope_inter(0.5, 10)
    image.to_filename(path)
    return path


ORDINARY = {
    "uncompressed": lambda p: save(p.with_name("a.nii"), noise()),
    "capitals": lambda p: save(p, noise()).rename(p.with_name("A.NII.GZ")),
    "odd name": lambda p: save(p.with_name("мой scan.v1.2 心.nii.gz"), noise()),
    "nifti-2": lambda p: save(p, noise(), kind=nib.Nifti2Image),
    "big-endian": big_endian,
    "slope": with_slope,
    "trailing axes": lambda p: save(p, noise()[..., None, None]),
    "qform only": lambda p: save(p, noise(), sform_code=0),
    "sform only": lambda p: save(p, noise(), qform_code=0),
    "sform with unit pixdim": lambda p: save(p, noise(), qform_code=0, pixdim=[1] * 8),
    "neither form": lambda p: save(p, noise(), None, pixdim=PIXDIM),
    "placeholder sform": lambda p: save(p, noise(), PLACEHOLDER, qform_code=0, pixdim=PIXDIM),
    "metres": lambda p: save(p, noise(), scaled(0.001), xyzt_units=1),
    "microns": lambda p: save(p, noise(), scaled(1000), xyzt_units=3),
    "skewed": lambda p: save(p, noise(), srow_x=AFFINE[0] + [0, 0.002, 0, 0]),
    **{
        kind: lambda p, kind=kind: save(p, noise().astype(kind))
        for kind in ("uint8", "int8", "uint16", "int32", "int64", "float32", "float64")
    },
}


@pytest.mark.parametrize("form", ORDINARY)
def test_an_ordinary_file_reads_as_a_clean_one_and_its_mask_fits_it(form, tmp_path):
    path = ORDINARY[form](tmp_path / "scan.nii.gz")
    scan = nifti.read_scan(path)
    np.testing.assert_array_equal(scan.voxels, noise().T)
    assert scan.spacing_mm == pytest.approx(SPACING, rel=1e-3)

    (tmp_path / "mask.nii.gz").write_bytes(nifti.mask_bytes(blocks().T, scan))
    written, original = nib.load(tmp_path / "mask.nii.gz"), nib.load(path)
    assert written.shape == original.shape
    assert (written.dataobj.slope, written.dataobj.inter) == (1, 0)
    assert written.header.get_zooms() == original.header.get_zooms()
    for form_of in (nib.Nifti1Header.get_qform, nib.Nifti1Header.get_sform):
        np.testing.assert_equal(form_of(written.header, True), form_of(original.header, True))
    np.testing.assert_array_equal(np.squeeze(written.dataobj), blocks())


@pytest.mark.parametrize("shape", [(14, 12), (14, 12, 1), (14, 1, 12)])
def test_a_single_slice(shape, tmp_path):
    scan = nifti.read_scan(save(tmp_path / "a.nii", noise()[..., 0].reshape(shape), np.eye(4)))
    assert scan.voxels.shape == (1, 12, 14)


@settings(derandomize=True, deadline=None, max_examples=60)
@given(st.permutations(range(3)), st.lists(st.sampled_from([1, -1]), min_size=3, max_size=3))
def test_any_orientation_goes_there_and_back(tmp_path_factory, order, flips):
    folder = tmp_path_factory.mktemp("turned")
    scan = nifti.read_scan(stored_as(folder / "scan.nii", noise(), order, flips))
    assert scan.spacing_mm[0] == pytest.approx(SPACING[0])

    upright = nifti.read_volume(save(folder / "upright.nii", blocks()))
    (folder / "mask.nii.gz").write_bytes(nifti.mask_bytes(align(upright, scan), scan))
    written = sitk.ReadImage(folder / "mask.nii.gz")
    assert written.IsSameImageGeometryAs(sitk.ReadImage(folder / "scan.nii"))
    grid = sitk.ReadImage(folder / "upright.nii")
    back = sitk.Resample(written, grid, interpolator=sitk.sitkNearestNeighbor)
    np.testing.assert_array_equal(sitk.GetArrayFromImage(back), blocks().T)


def test_a_written_mask_holds_none_of_the_scans_text(tmp_path):
    fields = dict.fromkeys(("descrip", "aux_file", "intent_name", "db_name"), b"Secret")
    image = nib.load(save(tmp_path / "a.nii", noise(), **fields))
    image.header.extensions.append(nib.nifti1.Nifti1Extension("comment", b"Secret"))
    image.to_filename(tmp_path / "b.nii")
    (tmp_path / "m.nii.gz").write_bytes(
        nifti.mask_bytes(blocks().T, nifti.read_scan(tmp_path / "b.nii"))
    )
    assert b"Secret" not in gzip.decompress((tmp_path / "m.nii.gz").read_bytes())


def rewritten(path, change):
    path.write_bytes(change(path.read_bytes()))
    return path


def with_one(value):
    voxels = noise().astype(np.float32)
    voxels[1, 2, 3] = value
    return voxels


def with_wrong_checksum(packed):
    return gzip.compress(gzip.decompress(packed)[:-1] + b"\1")[:-8] + packed[-8:]


REFUSED = {
    "CRC check failed": lambda p: rewritten(save(p, noise()), with_wrong_checksum),
    "far larger than": lambda p: rewritten(
        save(p, noise()), lambda b: b + gzip.compress(bytes(10**7)) * 1000
    ),
    "far larger than its header": lambda p: rewritten(
        save(p.with_name("a.nii"), noise()),
        lambda b: b[:108] + np.float32(2**40).tobytes() + b[112:],
    ),
    "like a cine": lambda p: save(p, np.stack([noise()] * 2, -1)),
    "1 voxels that are NaN": lambda p: save(p, with_one(np.nan)),
    "NaN or infinite": lambda p: save(p, with_one(np.inf)),
    "blank": lambda p: save(p, noise() * 0 + 7),
    "complex64": lambda p: save(p, noise().astype(np.complex64)),
    "cut short": lambda p: rewritten(save(p, noise()), lambda b: b[: len(b) // 2]),
    "cut short, damaged": lambda p: rewritten(
        save(p.with_name("a.nii"), noise()), lambda b: b[:900]
    ),
    "not NIfTI": lambda p: rewritten(save(p, noise()), lambda b: b"text"),
    "does not exist": lambda p: p,
    "spacing is 0 x": lambda p: save(p, noise(), None, pixdim=[1, 1.25, 1.5, 0, 1, 1, 1, 1]),
    "spacing is 8000": lambda p: save(p, noise(), xyzt_units=1),
    "two voxel sizes": lambda p: save(p, noise(), pixdim=[1, 2, 2, 5, 1, 1, 1, 1]),
    "not a 3D grid": lambda p: save(p, noise(), srow_z=[0, 0, 0, 0]),
}


@pytest.mark.parametrize("cause", REFUSED)
def test_a_bad_scan_is_refused_by_name_and_cause(cause, tmp_path):
    path = REFUSED[cause](tmp_path / "scan.nii.gz")
    with pytest.raises(InputError, match=cause) as refusal:
        nifti.read_scan(path)
    assert path.name in str(refusal.value)


def test_a_vast_header_is_refused_before_memory_is_taken(tmp_path):
    header = nib.load(save(tmp_path / "a.nii", noise())).header
    header.set_data_shape((30000, 30000, 400))
    (tmp_path / "a.nii").write_bytes(header.binaryblock + bytes(1000))
    tracemalloc.start()
    with pytest.raises(InputError, match="at most 134,217,728 voxels"):
        nifti.read_scan(tmp_path / "a.nii")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 10**7


@pytest.mark.parametrize("pixdim", [{}, {"pixdim": PIXDIM}])
def test_a_sheared_grid_keeps_its_voxels_volume(pixdim, tmp_path):
    affine = AFFINE.copy()
    affine[:3, 2] += 2 * affine[:3, 1]
    scan = nifti.read_scan(save(tmp_path / "a.nii", noise(), affine, **pixdim))
    assert scan.spacing_mm == pytest.approx(SPACING, rel=1e-5)


def test_one_phase_of_a_4d_file_with_a_mask_of_either_kind(tmp_path):
    path = save(tmp_path / "a.nii.gz", np.stack([noise(0), noise(1)], -1))
    scan = find_scan(path, phase=2).read()
    np.testing.assert_array_equal(scan.voxels, noise(1).T)
    assert find_scan(path, phase=1).digest() != find_scan(path, phase=2).digest()
    (tmp_path / "3d.nii.gz").write_bytes(nifti.mask_bytes(blocks().T, scan))
    assert nib.load(tmp_path / "3d.nii.gz").shape == noise().shape
    save(tmp_path / "4d.nii.gz", np.stack([0 * blocks(), blocks()], -1))
    for name in ("3d.nii.gz", "4d.nii.gz"):
        np.testing.assert_array_equal(read_labels(tmp_path / name, scan)[0].T, blocks((1, 2, 3)))
    with pytest.raises(InputError, match="--phase 1 to --phase 2"):
        nifti.read_scan(path, 3)


def labels_of(tmp_path, mask, values=None, scan=None):
    scan = scan or save(tmp_path / "scan.nii", noise())
    return Case("p", Sequence.LGE, scan, mask, values).read()[1].T


@pytest.mark.parametrize(
    ("stored", "values", "expected"),
    [
        (blocks(), None, (1, 2, 3)),
        (blocks((2221, 500, 1220)), None, (4, 2, 1)),
        (blocks() * np.float32(1.00001), MSCMRSEG, (1, 2, 3)),
        (blocks((2, 3, 1)), ACDC, (1, 2, 3)),
        (blocks((3, 1, 4)), EMIDEC, (4, 2, 5)),
        (blocks((2, 3, 7)), masks.parse_values("acdc,background=7"), (1, 2, 0)),
    ],
)
def test_mask_values_become_labels(stored, values, expected, tmp_path):
    labels = labels_of(tmp_path, save(tmp_path / "mask.nii", stored), values)
    np.testing.assert_array_equal(labels, blocks(expected))


@pytest.mark.parametrize(
    ("stored", "values", "cause"),
    [
        (blocks((1, 2, 3)), None, "mask_values = "),
        (blocks((2, 3, 7)), ACDC, "holds the value 7"),
        (blocks((2, 3, -1)), ACDC, "holds the value -1"),
        (blocks((2, 3, 1)) / 2, ACDC, "not whole numbers"),
    ],
)
def test_unclear_mask_values_are_never_guessed(stored, values, cause, tmp_path):
    with pytest.raises(InputError, match=cause):
        labels_of(tmp_path, save(tmp_path / "mask.nii", stored), values)


def test_a_true_affine_fits_a_placeholder_as_in_emidec(tmp_path):
    scan = ORDINARY["placeholder sform"](tmp_path / "scan.nii")
    mask = save(tmp_path / "mask.nii", blocks(), PLACEHOLDER @ np.diag([*SPACING[::-1], 1]))
    np.testing.assert_array_equal(labels_of(tmp_path, mask, scan=scan), blocks((1, 2, 3)))


@pytest.mark.parametrize(
    ("voxels", "affine"),
    [
        (blocks()[1:], AFFINE),
        (blocks(), scaled(1.1)),
        (blocks()[1:], AFFINE @ nib.affines.from_matvec(np.eye(3), [0.5, 0, 0])),
        (blocks()[1:], AFFINE @ nib.affines.from_matvec(np.eye(3), [9, 0, 0])),
        (blocks(), AFFINE @ nib.affines.from_matvec(np.eye(3), [1, 0, 0])),
        (blocks(), AFFINE @ np.diag([1, 1, -1, 1])),
    ],
)
def test_a_mask_on_another_grid_is_refused_with_both_grids(voxels, affine, tmp_path):
    with pytest.raises(InputError, match="does not lie on the grid") as refusal:
        labels_of(tmp_path, save(tmp_path / "mask.nii", voxels, affine))
    assert str(refusal.value).count("voxels of") == 2


def test_mask_values_from_text():
    assert masks.parse_values("Myo=2, LV=1, scar=3, MVO=4") == EMIDEC
    assert masks.parse_values("MS-CMRSeg") == MSCMRSEG
    assert masks.parse_values("myo=2,lv=1,myo=3").labelled == {1: (2, 3), 2: (1,)}
    # Values that are given to the wall alone say nothing about scar.
    assert Label.Scar not in masks.parse_values("myo=2+3+4,lv=1").labelled
    assert masks.parse_values("myo=2+3+4,lv=1,scar=3+4,mvo=4").labelled == EMIDEC.labelled
    for text, cause in {
        "myo=1,lv=1": "one structure only",
        "myo=1,background=1": "one structure only",
        "myo=1,mvo=2": "MVO lies within Scar",
        "heart=1": "does not give mask values",
    }.items():
        with pytest.raises(InputError, match=cause):
            masks.parse_values(text)
