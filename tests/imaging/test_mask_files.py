"""Masks as editors save them."""

import gzip

import highdicom as hd
import nibabel as nib
import numpy as np
import pydicom
import pytest
import SimpleITK as sitk
from pydicom.sr.codedict import codes

from lgeseg.imaging.inputs import common_grid, find_scan, read_labels, read_mask, read_scan, stem
from lgeseg.imaging.masks import parse_values
from lgeseg.schemas.errors import InputError
from lgeseg.schemas.labels import ACDC, Label, region

from exports import heart, images, write
from support import blocks, noise, save, stored_as

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

LABELS = blocks((1, 2, 3)).T


@pytest.fixture
def scan(tmp_path):
    return read_scan(save(tmp_path / "scan.nii.gz", noise()))


def as_itk(tmp_path, voxels):
    return sitk.ReadImage(save(tmp_path / "plain.nii", voxels))


def saved(image, path, compressed=True, **fields):
    for key, value in fields.items():
        image.SetMetaData(key, str(value))
    sitk.WriteImage(image, path, compressed)
    return path


@pytest.mark.parametrize("name", ["a.nrrd", "a.seg.nrrd", "a.nhdr", "a.mha", "a.mhd", "a.nii.gz"])
@pytest.mark.parametrize("cut", [np.s_[:, :, :], np.s_[2:12, 1:8, 1:5]])
def test_any_format_whole_or_cropped(name, cut, scan, tmp_path):
    path = saved(as_itk(tmp_path, blocks())[cut], tmp_path / name)
    np.testing.assert_array_equal(read_labels(path, scan)[0], LABELS)
    assert stem(path) == "a"


@pytest.mark.parametrize("name", ["a.nrrd", "a.mhd"])
def test_a_scan_in_those_formats(name, scan, tmp_path):
    source = find_scan(saved(as_itk(tmp_path, noise()), tmp_path / name))
    np.testing.assert_array_equal(source.read().voxels, scan.voxels)
    np.testing.assert_allclose(source.read().affine, scan.affine, atol=1e-4)
    before = source.digest()
    saved(as_itk(tmp_path, noise(1)), tmp_path / name)
    assert source.digest() != before


def test_a_crop_in_another_axis_order_and_a_padded_mask(scan, tmp_path):
    turned = nib.load(stored_as(tmp_path / "turned.nii", blocks(), (1, 0, 2), (-1, -1, 1)))
    turned.slicer[2:, 1:, 1:6].to_filename(tmp_path / "crop.nii")
    saved(sitk.ConstantPad(as_itk(tmp_path, blocks()), (2, 3, 1), (1, 0, 0)), tmp_path / "pad.mha")
    for name in ("crop.nii", "pad.mha"):
        np.testing.assert_array_equal(read_labels(tmp_path / name, scan)[0], LABELS)


def test_two_crops_are_compared_on_a_grid_that_holds_both(tmp_path):
    whole = as_itk(tmp_path, blocks())
    paths = [
        saved(whole[2:9, 1:8, 1:5], tmp_path / "a.nrrd"),
        saved(whole[2:, 1:, 2:], tmp_path / "b.mha"),
    ]
    grid = common_grid(*map(read_mask, paths))
    one, other = (read_labels(path, grid)[0] for path in paths)
    assert np.count_nonzero((one == other) & (one > 0)) == 7 * 7 * 3
    assert np.count_nonzero(other == Label.RV) == np.count_nonzero(LABELS == Label.RV)


def segment_fields(*segments):
    return {
        f"Segment{n}_{key}": value
        for n, own in enumerate(segments)
        for key, value in zip(("Name", "Layer", "LabelValue"), own, strict=True)
    }


def test_slicers_segments_are_known_by_name_in_any_layer(scan, tmp_path):
    scar = np.zeros_like(blocks())
    scar[2:4, 1:8, 1:3] = 1
    layers = sitk.Compose([as_itk(tmp_path, own) for own in (blocks((3, 1, 2)), scar)])
    named = [
        ("LV blood pool", 0, 1),
        ("right ventricle", 0, 2),
        ("Myocardium", 0, 3),
        ("Scar", 1, 1),
    ]
    path = saved(layers, tmp_path / "a.seg.nrrd", **segment_fields(*named))
    labels, values = read_labels(path, scan, ACDC)
    np.testing.assert_array_equal(labels, np.where(scar.T, Label.Scar, LABELS))
    assert Label.MVO not in values.labelled


def test_segments_with_unknown_names_are_listed(scan, tmp_path):
    fields = segment_fields(("Segment_1", 0, 1), ("LV", 0, 2), ("Segment_3", 0, 3))
    path = saved(as_itk(tmp_path, blocks((1, 2, 3))), tmp_path / "a.seg.nrrd", **fields)
    with pytest.raises(InputError, match="1 'Segment_1', 2 'LV'"):
        read_labels(path, scan)
    np.testing.assert_array_equal(
        read_labels(path, scan, parse_values("myo=1,lv=2,rv=3"))[0], LABELS
    )


@pytest.mark.parametrize("name", ["a.nrrd", "a.mha"])
@pytest.mark.parametrize("compressed", [True, False])
def test_a_damaged_file_is_refused(name, compressed, scan, tmp_path):
    path = saved(as_itk(tmp_path, noise()), tmp_path / name, compressed)
    whole = path.read_bytes()
    damaged = [whole[:-300], whole[:100], whole.replace(b"14 12 9", b"30000 30000 400")]
    if compressed:
        damaged += [whole[:-n] + bytes([whole[-n] ^ 1]) + whole[-n + 1 :] for n in (3, 6, 400)]
    for content in damaged:
        path.write_bytes(content)
        with pytest.raises(InputError, match=f"{name}.*(cut short|at most)"):
            read_mask(path)


def test_a_nrrd_far_larger_than_its_header_says(tmp_path):
    path = saved(as_itk(tmp_path, blocks()), tmp_path / "a.nrrd")
    path.write_bytes(path.read_bytes() + gzip.compress(bytes(10**7)) * 1000)
    with pytest.raises(InputError, match="far larger"):
        read_mask(path)


@pytest.mark.parametrize("kind", ["BINARY", "FRACTIONAL", "LABELMAP"])
def test_another_tools_dicom_seg_that_omits_empty_frames(kind, tmp_path):
    made = images(PatientSex="", AccessionNumber="", SpacingBetweenSlices=None)
    scan, labels = read_scan(write(tmp_path / "scan", made)), heart().labels.copy()
    labels[[0, 2, 4, 6, 7]] = 0
    names = {Label.RV: "RV", Label.Scar: "infarct", Label.Myo: "LV wall", Label.LV: "LV endo"}
    planes = [labels == own if kind == "LABELMAP" else region(labels, own) for own in names]
    tissue = codes.SCT.Tissue
    hd.seg.Segmentation(
        [pydicom.dcmread(path) for path in sorted((tmp_path / "scan").iterdir())],
        np.stack(planes, -1),
        kind,
        [
            hd.seg.SegmentDescription(n, name, tissue, tissue, "MANUAL")
            for n, name in enumerate(names.values(), 1)
        ],
        *(hd.UID(), 1, hd.UID(), 1, "maker", "editor", "1", "1"),
    ).save_as(tmp_path / "outline")
    np.testing.assert_array_equal(read_labels(tmp_path / "outline", scan)[0], labels)
    with pytest.raises(InputError, match="not a segmentation"):
        read_mask(tmp_path / "scan/IM000.dcm")
