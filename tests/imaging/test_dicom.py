import shutil

import highdicom as hd
import nibabel as nib
import numpy as np
import pydicom
import pytest
import SimpleITK as sitk
from pydicom.uid import MRImageStorage, generate_uid

from lgeseg.cohorts.phantom import make_phantom
from lgeseg.imaging.dicom import read_series
from lgeseg.results.outputs import write_labels
from lgeseg.schemas.errors import InputError
from lgeseg.schemas.labels import MSCMRSEG
from lgeseg.schemas.sequence import Sequence

from support import real_data

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

IMAGE = make_phantom(1, Sequence.LGE).image[:, :200]
ROW, COLUMN, NORMAL = nib.eulerangles.euler2mat(0.4, -0.3, 0.5).T
IDENTITY = {"PatientName": "Secret^Name", "PatientID": "Secret1", "PatientBirthDate": "19010203"}


def write_series(folder, phases=1, number=1):
    """File names and instance numbers are out of order, and SliceThickness is not the spacing."""
    folder.mkdir(exist_ok=True)
    uids = {
        f"{k}UID": generate_uid() for k in ("StudyInstance", "SeriesInstance", "FrameOfReference")
    }
    for index, pixels in enumerate(IMAGE):
        for phase in range(phases):
            image = pydicom.Dataset()
            image.set_pixel_data((2 * pixels + 20 + 2 * phase).astype(np.uint16), "MONOCHROME2", 16)
            image.update(
                uids
                | IDENTITY
                | {
                    "SOPClassUID": MRImageStorage,
                    "Modality": "MR",
                    "SeriesNumber": number,
                    "InstanceNumber": index * 5 % 12,
                    "TriggerTime": 300 * phase + 40 * index,
                    "ImageOrientationPatient": [*ROW.round(8), *COLUMN.round(8)],
                    "ImagePositionPatient": [*(NORMAL * 6 * index + (5, -90, 40)).round(6)],
                    "PixelSpacing": [1.1, 1.2],
                    "SliceThickness": 5,
                    "RescaleSlope": 0.5,
                    "RescaleIntercept": -10,
                }
            )
            image.save_as(folder / f"{number}-{index * 7 % 12}-{phase}", enforce_file_format=True)
    return folder


def assert_seg_is_the_mask(seg_path, mask_path):
    """Every voxel of each segment lies, in patient coordinates, on a voxel with its value."""
    volume = hd.seg.segread(seg_path).get_volume(combine_segments=True)
    mask = sitk.ReadImage(mask_path)
    inside = np.argwhere(volume.array)
    assert len(inside) == np.count_nonzero(sitk.GetArrayViewFromImage(mask)) > 0
    points = volume.map_indices_to_reference(inside).tolist()
    found = [mask[mask.TransformPhysicalPointToIndex(point)] for point in points]
    assert found == np.array(MSCMRSEG.table)[volume.array[tuple(inside.T)]].tolist()


def test_slices_are_ordered_spaced_and_rescaled(tmp_path):
    shutil.copy(write_series(tmp_path) / "1-0-0", tmp_path / "a copy")
    scan = read_series(tmp_path)
    np.testing.assert_array_equal(scan.voxels, IMAGE)
    assert scan.spacing_mm == pytest.approx((6, 1.1, 1.2))


def test_series_and_phases_are_listed_and_chosen(tmp_path):
    write_series(write_series(tmp_path), phases=2, number=2)
    with pytest.raises(InputError, match="--series 2: no description, 24 images"):
        read_series(tmp_path)
    with pytest.raises(InputError, match="--phase 2"):
        read_series(tmp_path, series=2)
    np.testing.assert_array_equal(read_series(tmp_path, 2, 2).voxels, IMAGE + 1)


@pytest.mark.parametrize("phases", [1, 2])
def test_a_missing_slice_is_an_error(phases, tmp_path):
    (write_series(tmp_path, phases) / "1-4-0").unlink()
    with pytest.raises(InputError, match="is missing"):
        read_series(tmp_path, phase=1)


def test_a_cut_file_is_an_error(tmp_path):
    file = write_series(tmp_path) / "1-4-0"
    file.write_bytes(file.read_bytes()[:5000])
    with pytest.raises(InputError, match="cannot be read"):
        read_series(tmp_path)


def test_predict_writes_a_seg_and_nothing_else_identifies_the_patient(model, tmp_path, command):
    series, out = write_series(tmp_path / "scan"), tmp_path / "out"
    status, output, errors = command("predict", series, "--model", model, "--out", out)
    assert status == 0, errors
    assert_seg_is_the_mask(out / "scan_seg.dcm", out / "scan_seg.nii.gz")
    seg = hd.seg.segread(out / "scan_seg.dcm")
    sources = {pydicom.dcmread(path).SOPInstanceUID for path in series.iterdir()}
    assert {uids[2] for uids in seg.get_source_image_uids()} == sources
    assert seg.PatientID == IDENTITY["PatientID"]

    texts = [output, errors, str(nib.load(out / "scan_seg.nii.gz").header)]
    texts += [(out / name).read_text() for name in ("scan_report.html", "measurements.csv")]
    assert not [value for value in IDENTITY.values() if value in "".join(texts)]


def test_a_real_series_with_its_faults(tmp_path):
    folder = real_data("dicom-cine")
    scan = read_series(folder, phase=2)
    assert len(scan.voxels) == 12
    labels = np.zeros(scan.voxels.shape, np.uint8)
    labels[2:5, 100:120, 90:100], labels[3:9, 50:55, 70:90], labels[0, 5, 9] = 1, 2, 3
    mask = write_labels(folder, scan, labels, MSCMRSEG, tmp_path)
    assert_seg_is_the_mask(tmp_path / "dicom-cine_seg.dcm", mask)
