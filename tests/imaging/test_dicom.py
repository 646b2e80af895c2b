"""Stacks as scanners and anonymisers leave them."""

import gzip
import shutil
import struct
import tracemalloc

import nibabel as nib
import numpy as np
import pydicom
import pytest
from pydicom import uid

from lgeseg.imaging import nifti
from lgeseg.imaging.inputs import find_scan, read_scan
from lgeseg.imaging.volume import align
from lgeseg.schemas.errors import InputError

from exports import (
    LPS,
    Heart,
    another,
    apart,
    change,
    decimals,
    enhanced,
    heart,
    images,
    together,
    tool,
    write,
)
from support import real_data

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

HEART = heart()
OTHER = HEART.showing(np.abs(HEART.voxels - 450))
NORMAL, COLUMN, ROW = (axis / np.linalg.norm(axis) for axis in HEART.affine[:3, :3].T)


def assert_is_the_heart(scan, atol=1e-3):
    np.testing.assert_array_equal(scan.voxels, HEART.voxels)
    np.testing.assert_allclose(scan.affine, LPS @ HEART.affine, atol=atol)
    assert scan.spacing_mm == pytest.approx((10, 3.3, 3.4), rel=1e-4)


def with_one(index, **tags):
    made = images()
    change(made[index], **tags)
    return made


def moved(index, shift):
    position = (HEART.affine @ [index, 0, 0, 1])[:3] + shift
    return with_one(index, ImagePositionPatient=decimals(position))


def tilted(index, degrees):
    column = COLUMN * np.cos(np.radians(degrees)) + NORMAL * np.sin(np.radians(degrees))
    return with_one(index, ImageOrientationPatient=decimals([*ROW, *column]))


def repeated(indices, **tags):
    """The first tries show something else."""
    made, spoilt = images(), images(OTHER)
    again = [another(made[n], AcquisitionTime="130000", InstanceNumber=99, **tags) for n in indices]
    for n in indices:
        made[n].PixelData = spoilt[n].PixelData
    return again + made


def each(made, **makers):
    return [change(one, **{k: make(n) for k, make in makers.items()}) for n, one in enumerate(made)]


def new_uid(_):
    return uid.generate_uid()


def both_kinds(**tags):
    return together(images(OTHER, **tags), images(kind="R", **tags))


AS_LEFT = {
    "plain": images,
    "shuffled, with odd instance numbers": lambda: each(images()[::-1], InstanceNumber=lambda n: 5),
    "rescaled": lambda: images(
        HEART.showing(2 * HEART.voxels + 20), RescaleSlope=0.5, RescaleIntercept=-10
    ),
    "a file twice": lambda: (made := images()) + made[2:3],
    "a file twice, with no UIDs": lambda: (made := images(SOPInstanceUID="")) + made[2:3],
    "white for low": lambda: images(
        HEART.showing(4095 - HEART.voxels), PhotometricInterpretation="MONOCHROME1"
    ),
    "a series for each slice": lambda: apart(images(SpacingBetweenSlices=4)),
    "a series for each slice, numbered by name": lambda: each(
        apart(images()), SeriesDescription=lambda n: f"LGE_SAX_{n} TI {280 + 10 * n}"
    ),
    "a series for three slices": lambda: apart(images(), 3),
    "two series": lambda: apart(images(), 5),
    "enhanced": lambda: [enhanced(images()[::-1])],
    "enhanced, a file for each slice": lambda: [enhanced([one]) for one in images()],
    "enhanced, of both kinds": lambda: [enhanced(both_kinds())],
    "both kinds": both_kinds,
    "both kinds, with no UIDs": lambda: both_kinds(SOPInstanceUID=""),
    "both kinds, with one UID": lambda: both_kinds(SOPInstanceUID="1.2.3"),
    "a slice repeated": lambda: repeated([3]),
    "most slices repeated": lambda: repeated([0, 1, 2, 4, 7]),
    "a slice repeated in a later series": lambda: repeated(
        [7], SeriesInstanceUID="2.25.5", SeriesNumber=9, SeriesDescription="LGE SAX repeat"
    ),
    "a slice tilted": lambda: tilted(3, 0.1),
    "the first slice tilted": lambda: tilted(0, 0.3),
    "a slice to the side": lambda: moved(3, 2 * ROW),
    "the first slice to the side": lambda: moved(0, 2 * ROW),
    "a slice off its depth": lambda: moved(7, 0.8 * NORMAL),
    "a screenshot beside": lambda: [
        *images(),
        another(
            images(number=99)[0],
            SOPClassUID=uid.SecondaryCaptureImageStorage,
            ImagePositionPatient="",
        ),
    ],
    "a long axis in the series": lambda: together(images(), images(OTHER.turned("rows"))[:1]),
    "no series UID": lambda: images(SeriesInstanceUID=None),
    "no UIDs, numbers or names": lambda: images(
        **dict.fromkeys(("SeriesInstanceUID", "StudyInstanceUID", "FrameOfReferenceUID")),
        **dict.fromkeys(("SeriesNumber", "InstanceNumber", "SeriesDescription", "ImageType")),
    ),
    "a study and series for each image": lambda: each(
        images(), SeriesInstanceUID=new_uid, StudyInstanceUID=new_uid, FrameOfReferenceUID=new_uid
    ),
    "a study for each image": lambda: each(images(), StudyInstanceUID=new_uid),
    "a name in Latin-1": lambda: images(name="Spätaufnahme KA", SpecificCharacterSet="ISO_IR 100"),
    "a long header": lambda: images(ImageComments="x" * 10000, ReasonForVisit="y" * 30000),
}


@pytest.mark.parametrize("form", AS_LEFT)
def test_an_untidy_stack_reads_as_a_tidy_one(form, tmp_path):
    assert_is_the_heart(read_scan(write(tmp_path, AS_LEFT[form]())))


def test_slices_in_folders_of_their_own(tmp_path):
    for n, image in enumerate(apart(images())):
        write(tmp_path / f"Se{n}", [image])
    assert_is_the_heart(read_scan(tmp_path))
    assert find_scan(tmp_path).note == "Joined 8 series into one stack."


def test_an_enhanced_file_is_a_scan_and_a_classic_one_is_not(tmp_path):
    write(tmp_path, [enhanced(images()), images()[0]], "scan{}.dcm")
    assert find_scan(tmp_path / "scan0.dcm").name == "scan0"
    assert_is_the_heart(read_scan(tmp_path / "scan0.dcm"))
    with pytest.raises(InputError, match="Give the folder of its series"):
        read_scan(tmp_path / "scan1.dcm")


def test_files_with_no_preamble(tmp_path):
    for n, image in enumerate(images()):
        del image.file_meta
        image.save_as(tmp_path / str(n), implicit_vr=True)
    assert_is_the_heart(read_scan(tmp_path))


def recoded(folder, *command):
    for file in write(folder, images()).iterdir():
        tool(*command, file, file)
    return folder


@pytest.mark.parametrize(
    "command",
    [
        "dcmconv +ti",
        "dcmconv +tb",
        "dcmconv +td",
        "dcmconv -e",
        "dcmcrle",
        "dcmcjpeg +e1",
        "dcmcjpeg +el",
        "dcmcjpls",
        "dcmcjpeg +e1 +fs 1 -ot",
    ],
)
def test_transfer_syntaxes(command, tmp_path):
    assert_is_the_heart(read_scan(recoded(tmp_path, *command.split())))


def test_jpeg_2000(tmp_path):
    image_module = pytest.importorskip("PIL.Image")
    for n, image in enumerate(images()):
        image_module.fromarray(image.pixel_array).save(
            stream := tmp_path / ".j2k", "JPEG2000", no_jp2=True
        )
        image.PixelData = pydicom.encaps.encapsulate([stream.read_bytes()])
        change(image, BitsStored=16, HighBit=15)["PixelData"].VR = "OB"
        write(tmp_path, [image], str(n), uid.JPEG2000Lossless)
    assert_is_the_heart(read_scan(tmp_path))


def test_slices_that_slide_sideways_keep_their_volume(tmp_path):
    affine = HEART.affine.copy()
    affine[:3, 0] += 3.6 * COLUMN
    scan = read_scan(write(tmp_path / "scan", slid(affine)))
    np.testing.assert_allclose(scan.affine, LPS @ affine, atol=1e-3)
    (tmp_path / "mask.nii.gz").write_bytes(nifti.mask_bytes(HEART.labels, scan))
    for volume in (scan, nifti.read_volume(tmp_path / "mask.nii.gz")):
        assert volume.spacing_mm == pytest.approx((10, 3.3, 3.4), rel=1e-4)


def slid(affine):
    return each(images(), ImagePositionPatient=lambda n: decimals((affine @ [n, 0, 0, 1])[:3]))


@pytest.mark.parametrize(
    "second",
    [
        {"InversionTime": 220, "AcquisitionNumber": 2},
        {"InversionTime": 220},
        {"AcquisitionNumber": 2},
        {"AcquisitionTime": "140000"},
    ],
)
def test_two_passes_are_never_mixed_by_trigger_times_that_wander(second, tmp_path):
    first = each(images(InversionTime=300), TriggerTime=lambda n: 600 + 2.5 * (-1) ** n)
    write(tmp_path, together(first, images(OTHER, **{"InversionTime": 300} | second)))
    with pytest.raises(InputError, match="--phase 2"):
        read_scan(tmp_path)
    assert_is_the_heart(read_scan(tmp_path, phase=1))
    np.testing.assert_array_equal(read_scan(tmp_path, phase=2).voxels, OTHER.voxels)


def test_series_and_phases_count_as_in_the_first_release(tmp_path):
    phases = [
        each(images(view, 5, None), TriggerTime=lambda n, ms=ms: ms + 40 * n)
        for view, ms in ((HEART, 300), (OTHER, 0))
    ]
    write(tmp_path, images(OTHER, 3, None) + together(*phases))
    with pytest.raises(InputError, match="--series 2: no description, 16 images"):
        read_scan(tmp_path, series=3)
    with pytest.raises(InputError, match="--series 2 --phase 2"):
        read_scan(tmp_path, series=2)
    assert_is_the_heart(read_scan(tmp_path, 2, 2))
    sources = [find_scan(tmp_path, *choice) for choice in ((1,), (2, 1), (2, 2))]
    assert [s.qualifier for s in sources] == ["series3", "series5_phase1", "series5_phase2"]
    assert len({source.digest() for source in sources}) == 3


def without(made, *indices):
    return [image for n, image in enumerate(made) if n not in indices]


REFUSED = [
    ("missing a slice", lambda: without(images(), 3)),
    ("missing a slice", lambda: images()[::2]),
    ("missing a slice", lambda: without(apart(images()), 1)),
    ("missing a slice", lambda: without(apart(images(), 5), 5)),
    ("missing a slice", lambda: [enhanced(without(images(), 6))]),
    ("missing a slice", lambda: without(both_kinds(), 12)),
    ("missing images", lambda: without(both_kinds(), 15)),
    ("missing images", lambda: without(together(images(), images(TriggerTime=100)), 0)),
    ("missing images", lambda: without(together(*(images(InversionTime=t) for t in (2, 99))), 4)),
    ("differs in orientation", lambda: tilted(7, 4)),
    ("differs in orientation or size", lambda: apart(with_one(0, PixelSpacing=[3, 3]))),
    ("20 mm to the side", lambda: moved(3, 20 * ROW)),
    ("IM007.dcm has no position", lambda: with_one(7, ImagePositionPatient=None)),
    ("no tag says", lambda: images(SOPInstanceUID="", SeriesInstanceUID="2.25.1")
        + images(OTHER, SOPInstanceUID="", SeriesInstanceUID="2.25.1")),
    ("more pixels than", lambda: images(Rows=60)),
    ("at most 134,217,728 voxels|cut short", lambda: images(Rows=60000, Columns=60000)),
]  # fmt: skip


@pytest.mark.parametrize(("cause", "make"), REFUSED)
def test_a_flawed_stack_is_refused(cause, make, tmp_path):
    write(tmp_path, make())
    with pytest.raises(InputError, match=cause):
        read_scan(tmp_path, phase=1 if "tag" in cause else None)


@pytest.mark.parametrize("length", [0, 100, 140, 200, 400, 700, 5000, -2])
@pytest.mark.parametrize("layout", ["IM{:03d}.dcm", "{}", "a folder each"])
def test_an_end_slice_that_is_cut_short_is_named(layout, length, tmp_path):
    if layout == "a folder each":
        for n, image in enumerate(apart(images())):
            write(tmp_path / f"Se{n}", [image])
    else:
        write(tmp_path, images(), layout)
    last = max(path for path in tmp_path.rglob("*") if path.is_file())
    last.write_bytes(last.read_bytes()[:length])
    with pytest.raises(InputError, match=f"{last} cannot be read"):
        read_scan(tmp_path)


def test_files_that_would_fill_memory_are_refused_undecoded(tmp_path):
    padded = with_one(3, PixelData=bytes(80_000_000))
    write(tmp_path / "deflated", padded, syntax=uid.DeflatedExplicitVRLittleEndian)
    with pytest.raises(InputError, match="far larger than its header says"):
        read_scan(tmp_path / "deflated")

    file = recoded(tmp_path / "jpeg", "dcmcjpeg") / "IM003.dcm"
    size = struct.pack(">2H", *HEART.voxels.shape[1:])
    file.write_bytes(file.read_bytes().replace(size, struct.pack(">2H", 60000, 60000), 1))
    tracemalloc.start()
    with pytest.raises(InputError, match=r"IM003\.dcm .* not of the size that its header says"):
        read_scan(tmp_path / "jpeg")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 10**7


@pytest.mark.parametrize(
    "tags", [{"BitsAllocated": 32}, {"BitsAllocated": 8}, {"SamplesPerPixel": 3}]
)
def test_a_header_that_would_crash_the_decoder_is_refused(tags, tmp_path):
    file = recoded(tmp_path, "dcmcjpeg") / "IM003.dcm"
    change(pydicom.dcmread(file), **tags).save_as(file)
    with pytest.raises(InputError, match="not of the size that its header says"):
        read_scan(tmp_path)


def test_a_source_finds_its_scan_again_and_knows_it_by_content(tmp_path):
    source = find_scan(write(tmp_path / "a", both_kinds()))
    assert_is_the_heart(source.model_validate_json(source.model_dump_json()).read())
    shutil.copytree(tmp_path / "a", tmp_path / "b")
    (tmp_path / "b/IM009.dcm").rename(tmp_path / "b/renamed")
    (tmp_path / "b/notes.txt").write_text("not a part of it")
    assert find_scan(tmp_path / "b").digest() == source.digest()
    file = tmp_path / "b/renamed"
    file.write_bytes(file.read_bytes()[:-1] + b"\1")
    assert find_scan(tmp_path / "b").digest() != source.digest()


def test_a_ct_says_so(tmp_path):
    source = find_scan(write(tmp_path, images(Modality="CT")))
    assert source.read().modality == "CT" and "CT, not MR" in source.doubt


def assert_agrees_with_dcm2niix(folder, out, phase=None):
    tool("dcm2niix", "-m", "y", "-z", "y", "-f", "theirs", "-o", out, folder)
    [file] = out.glob("theirs*.nii.gz")
    ours, theirs = read_scan(folder, phase=phase), read_scan(file, phase=phase)
    np.testing.assert_array_equal(align(theirs, ours), ours.voxels)
    assert theirs.spacing_mm == pytest.approx(ours.spacing_mm, rel=1e-4)
    upright = [
        nib.as_closest_canonical(image).affine
        for image in (
            nib.load(file),
            nib.Nifti1Image.from_bytes(gzip.decompress(nifti.mask_bytes(ours.voxels, ours))),
        )
    ]
    np.testing.assert_allclose(*upright, atol=0.01)


@pytest.mark.parametrize("form", ["plain", "rescaled", "enhanced", "a slice to the side"])
def test_stacks_agree_with_dcm2niix(form, tmp_path):
    assert_agrees_with_dcm2niix(write(tmp_path / "scan", AS_LEFT[form]()), tmp_path)


@pytest.mark.parametrize("phase", [1, 2])
def test_a_real_series_agrees_with_dcm2niix(phase, tmp_path):
    assert_agrees_with_dcm2niix(real_data("dicom-cine"), tmp_path, phase)


def test_a_single_slice_has_its_stated_spacing(tmp_path):
    view = Heart(HEART.voxels[:1], HEART.affine)
    assert read_scan(write(tmp_path, images(view))).spacing_mm == pytest.approx((10, 3.3, 3.4))
