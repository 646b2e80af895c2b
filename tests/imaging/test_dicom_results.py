"""The SEG and the structured report, as validators, readers and an archive take them."""

import io
import json
import subprocess
import sys
from pathlib import Path

import highdicom as hd
import nibabel as nib
import numpy as np
import pydicom
import pytest
from pydicom.sr.codedict import codes

from lgeseg.analysis.measures import measure
from lgeseg.analysis.segments import RINGS
from lgeseg.imaging.dicom_seg import segmentation_bytes
from lgeseg.imaging.dicom_sr import report_bytes
from lgeseg.imaging.inputs import read_labels, read_scan
from lgeseg.schemas.errors import InputError
from lgeseg.schemas.labels import STRUCTURES, Label, limited_to, region
from lgeseg.schemas.measures import ScarRule, Segment

from exports import IDENTITY, apart, change, decimals, enhanced, heart, images, tool, write
from support import real_data

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

HEART = heart()
NAMES = [f"{ring} {name}" for ring, names in RINGS.items() for name in names]
LABELS = HEART.labels.copy()
LABELS[3][LABELS[3] == Label.Scar] = Label.MVO


def last_digit():
    made = images()
    cosines = np.array(made[3].ImageOrientationPatient, float) + np.eye(6)[0] * 1e-6
    change(made[3], ImageOrientationPatient=decimals(cosines))
    return made


SOURCES = {
    "classic": images,
    "an orientation's last digit": last_digit,
    "a series for each slice": lambda: apart(images()),
    "enhanced": lambda: [enhanced(images()[::-1])],
    "enhanced, a file for each slice": lambda: [enhanced([one]) for one in images()],
    "anonymised": lambda: images(
        **dict.fromkeys(("PatientID", "PatientName", "StudyID", "SliceThickness", "SeriesNumber")),
        **dict.fromkeys(("PatientBirthDate", "StudyDate"), "00000000"),
        **{"PatientSex": "ANON", "PatientAge": "45", "AccessionNumber": "9" * 40},
        PatientIdentityRemoved="YES",
    ),
    "Latin-1": lambda: images(PatientName="Müller^Zoë", SpecificCharacterSet="ISO_IR 100"),
}


def results(folder, made, labelled=tuple(Label), rule=None):
    scan = read_scan(write(folder / "scan", made))
    labels = limited_to(LABELS, labelled)
    measures = measure(scan, labels, labelled, rule)[0]
    measures.segments = [
        Segment(number=n, name=name, thickness_mm=n / 3) for n, name in enumerate(NAMES, 1)
    ]
    measures.flags.append("a doubt")
    (folder / "seg.dcm").write_bytes(seg := segmentation_bytes(scan, labels, labelled))
    (folder / "sr.dcm").write_bytes(report_bytes(scan, measures, seg))
    return scan, measures


def errors_in(path):
    done = tool("dciodvfy", path, check=False)
    return [line for line in done.stderr.splitlines() if "Error" in line]


@pytest.mark.parametrize("form", SOURCES)
def test_the_seg_lies_on_its_images_and_refers_to_them(form, tmp_path):
    made = SOURCES[form]()
    scan, _ = results(tmp_path, made)
    np.testing.assert_array_equal(read_labels(tmp_path / "seg.dcm", scan)[0], LABELS)

    seg = hd.seg.segread(tmp_path / "seg.dcm")
    assert str(seg.PatientName) == str(made[0].get("PatientName", ""))
    assert {uids[1:] for uids in seg.get_source_image_uids()} == {
        (image.SeriesInstanceUID, image.SOPInstanceUID) for image in made
    }
    slices = {(f.tags["SOPInstanceUID"], f.index + 1): n for n, f in enumerate(scan.frames)}
    for pixels, group in zip(seg.pixel_array, seg.PerFrameFunctionalGroupsSequence, strict=True):
        source = group.DerivationImageSequence[0].SourceImageSequence[0]
        index = slices[source.ReferencedSOPInstanceUID, source.get("ReferencedFrameNumber", 1)]
        label = Label(group.SegmentIdentificationSequence[0].ReferencedSegmentNumber)
        np.testing.assert_array_equal(pixels, region(LABELS[index], label))
        position = group.PlanePositionSequence[0].ImagePositionPatient
        np.testing.assert_allclose(position, (HEART.affine @ [index, 0, 0, 1])[:3], atol=1e-4)
    evidence = hd.sr.srread(tmp_path / "sr.dcm").get_evidence(current_procedure_only=True)
    assert {uids[2] for uids in evidence} == {one.SOPInstanceUID for one in (seg, *made)}
    assert errors_in(tmp_path / "seg.dcm") + errors_in(tmp_path / "sr.dcm") == []


@pytest.mark.parametrize(("labelled", "rule"), [(tuple(Label), None), (STRUCTURES, ScarRule.FWHM)])
def test_the_report_carries_the_measures(labelled, rule, tmp_path):
    _, measures = results(tmp_path, images(), labelled, rule)
    content = hd.sr.srread(tmp_path / "sr.dcm").content
    assert content[0].template_id == "1500"
    groups = (
        content.get_volumetric_roi_measurement_groups() + content.get_image_measurement_groups()
    )
    values = {g.tracking_identifier: [m.value for m in g.get_measurements()] for g in groups}
    assert values["LV"] + values["RV"] + values["Myo"] + values["Scar"][:2] == pytest.approx(
        [getattr(measures, name) for name in measures.titles][:5], abs=1e-5
    )
    assert values.get("MVO") == (None if rule else [pytest.approx(measures.mvo_g)])
    for segment in measures.segments:
        [group] = content.get_image_measurement_groups(
            finding_site=getattr(
                codes.SCT, f"LeftVentricle{segment.name.title().replace(' ', '')}Segment"
            )
        )
        assert group.tracking_identifier == f"AHA segment {segment.number}"
        assert group.get_measurements()[0].value == pytest.approx(segment.thickness_mm, abs=1e-5)
    assert b"Check: a doubt" in (tmp_path / "sr.dcm").read_bytes()
    assert errors_in(tmp_path / "sr.dcm") == []


@pytest.mark.parametrize(
    "tags",
    [
        {"FrameOfReferenceUID": None},
        {"SeriesInstanceUID": None},
        {"SOPInstanceUID": ""},
        {"SOPInstanceUID": "1.2"},
    ],
)
def test_no_seg_refers_to_nothing(tags, tmp_path):
    scan = read_scan(write(tmp_path, images(**tags)))
    with pytest.raises(InputError, match=next(iter(tags))):
        segmentation_bytes(scan, LABELS, Label)


def test_a_real_series_with_its_faults(tmp_path):
    scan = read_scan(real_data("dicom-cine"), phase=2)
    labels = np.zeros(scan.voxels.shape, np.uint8)
    labels[2:5, 100:120, 90:100], labels[3:9, 50:55, 70:90], labels[0, 5, 9] = 1, 2, 3
    volume = hd.seg.segread(io.BytesIO(segmentation_bytes(scan, labels, STRUCTURES))).get_volume(
        combine_segments=True
    )
    inside = np.argwhere(volume.array)
    in_ras = volume.map_indices_to_reference(inside) * [-1, -1, 1]
    indices = np.rint(nib.affines.apply_affine(np.linalg.inv(scan.affine), in_ras)).astype(int)
    assert len(inside) == np.count_nonzero(labels)
    np.testing.assert_array_equal(labels[*indices.T], volume.array[*inside.T])


def test_they_come_back_whole_from_an_archive(tmp_path):
    """Orthanc listens on every interface, so it runs in a network that has only loopback."""
    results(tmp_path, apart(images()))
    for name in ("Orthanc", "storescu", "ip"):
        tool(name, "--version", check=False)
    if tool("unshare", "--map-root-user", "--net", "true", check=False).returncode:
        pytest.skip("this user may not make a network namespace")
    script = Path(__file__).with_name("orthanc_round_trip.py")
    command = ["unshare", "--map-root-user", "--net", sys.executable, script, tmp_path]
    held = json.loads(subprocess.run(command, check=True, capture_output=True, timeout=120).stdout)
    assert [held[f"Count{level}"] for level in ("Patients", "Studies", "Instances")] == [1, 1, 10]
    for name in ("seg", "sr"):
        sent = pydicom.dcmread(tmp_path / f"{name}.dcm")
        assert pydicom.dcmread(tmp_path / "back" / sent.SOPInstanceUID) == sent
    np.testing.assert_array_equal(read_scan(tmp_path / "back").voxels, HEART.voxels)


def test_predict_writes_both_and_nothing_else_identifies_the_patient(model, tmp_path, command):
    series, out = write(tmp_path / "scan", images()), tmp_path / "out"
    status, output, errors = command("predict", series, "--model", model, "--out", out)
    assert status == 0, errors
    scan = read_scan(series)
    as_dicom, as_nifti = (read_labels(out / f"scan_seg.{end}", scan) for end in ("dcm", "nii.gz"))
    np.testing.assert_array_equal(as_dicom[0], as_nifti[0])
    assert as_dicom[0].any() and Label.Scar in as_dicom[1].labelled
    assert pydicom.dcmread(out / "scan_sr.dcm").PatientID == IDENTITY["PatientID"]

    texts = [output, errors, str(nib.load(out / "scan_seg.nii.gz").header)]
    texts += [p.read_text() for p in out.rglob("*") if p.suffix in (".html", ".csv", ".json")]
    assert not [value for value in IDENTITY.values() if value in "".join(texts)]
