"""DICOM files as scanners, archives and anonymisers leave them, made from any stack of voxels."""

import copy
import shutil
import subprocess
from dataclasses import dataclass
from functools import cache

import numpy as np
import pytest
from pydicom import Dataset, uid
from pydicom.dataset import FileMetaDataset

from lgeseg.cohorts.phantom import make_phantom
from lgeseg.schemas.sequence import Sequence

LPS = np.diag([-1.0, -1, 1, 1])
IDENTITY = {"PatientName": "Secret^Name", "PatientID": "H0042", "PatientBirthDate": "19010203"}


@dataclass(frozen=True)
class Heart:
    """Axes are slices, rows and columns. The affine leads to DICOM's patient coordinates."""

    voxels: np.ndarray
    affine: np.ndarray
    labels: np.ndarray | None = None

    def showing(self, voxels):
        return Heart(voxels, self.affine)

    def turned(self, about):
        """A view at a right angle to this one, such as a long axis."""
        steps = np.linalg.norm(self.affine[:3, :3], axis=0)
        order = {"rows": [2, 1, 0], "columns": [1, 0, 2]}[about]
        affine = self.affine.copy()
        affine[:3, :3] = (self.affine[:3, :3] / steps)[:, order] * steps
        return Heart(self.voxels, affine)


@cache
def heart(patient=1):
    """A small phantom, in a short-axis view. Its sides are odd, so 1-bit frames split bytes."""
    phantom = make_phantom(patient, Sequence.LGE, pixel_mm=3.3)
    normal = np.array([0.62, -0.68, -0.39 + patient / 500])
    normal /= np.linalg.norm(normal)
    row = np.cross(normal, [0.1, 0.1, 1])
    row /= np.linalg.norm(row)
    affine = np.eye(4)
    affine[:3].T[:] = 10 * normal, 3.3 * np.cross(normal, row), 3.4 * row, (5, -90, 40)
    cut = np.s_[2:10, :, 2:]
    voxels = np.minimum(phantom.image[cut], 2000)
    return Heart(voxels - voxels.min(), affine, phantom.nested[cut])


def decimals(values):
    return [f"{value:.6f}" for value in values]


def images(view=None, number=7, name="LGE SAX", kind="M", **tags):
    """A series of classic MR images. A tag that is given as None is left out."""
    view = view or heart()
    steps = np.linalg.norm(view.affine[:3, :3], axis=0)
    series, made = uid.generate_uid(), []
    for index, pixels in enumerate(view.voxels):
        image = Dataset()
        image.set_pixel_data(np.rint(pixels).astype(np.uint16), "MONOCHROME2", 16)
        own = {
            "SOPClassUID": uid.MRImageStorage,
            "Modality": "MR",
            "StudyInstanceUID": "2.25.11",
            "FrameOfReferenceUID": "2.25.21",
            "StudyDate": "20260304",
            "StudyTime": "101500",
            "StudyID": "1",
            "SeriesInstanceUID": series,
            "SeriesNumber": number,
            "SeriesDescription": name,
            "ImageType": ["ORIGINAL", "PRIMARY", *kind.split("/")],
            "InstanceNumber": index + 1,
            "AcquisitionNumber": 1,
            "AcquisitionTime": f"12{index:02d}00",
            "TriggerTime": 600,
            "ImagePositionPatient": decimals((view.affine @ [index, 0, 0, 1])[:3]),
            "ImageOrientationPatient": decimals((view.affine[:3, :3] / steps).T[:0:-1].ravel()),
            "PixelSpacing": decimals(steps[1:]),
            "SliceThickness": round(0.8 * steps[0], 3),
            "SpacingBetweenSlices": round(steps[0], 3),
        }
        made.append(change(image, **IDENTITY | own | tags))
    return made


def change(image, **tags):
    for keyword, value in tags.items():
        image.pop(keyword, None) if value is None else setattr(image, keyword, value)
    return image


def another(image, **tags):
    return change(copy.deepcopy(image), **{"SOPInstanceUID": uid.generate_uid()} | tags)


def together(*series):
    """As one series."""
    made = [image for own in series for image in own]
    first = made[0]
    shared = {"SeriesInstanceUID": first.SeriesInstanceUID, "SeriesNumber": first.SeriesNumber}
    return [change(image, InstanceNumber=n, **shared) for n, image in enumerate(made, 1)]


def apart(made, size=1, first=20):
    """As a series for each breath-hold of `size` slices."""
    uids = [uid.generate_uid() for _ in made]
    return [
        change(image, SeriesInstanceUID=uids[n // size], SeriesNumber=first + n // size)
        for n, image in enumerate(made)
    ]


def item(**tags):
    return [change(Dataset(), **tags)]


def enhanced(made):
    """Classic images as the frames of one Enhanced MR file."""
    first = made[0]
    image = another(first, SOPClassUID=uid.EnhancedMRImageStorage, NumberOfFrames=len(made))
    image.PixelData = b"".join(own.PixelData for own in made)
    image.SharedFunctionalGroupsSequence = item(
        PixelMeasuresSequence=item(PixelSpacing=first.PixelSpacing, SliceThickness=8),
        PlaneOrientationSequence=item(ImageOrientationPatient=first.ImageOrientationPatient),
    )
    image.PerFrameFunctionalGroupsSequence = [
        item(
            PlanePositionSequence=item(ImagePositionPatient=own.ImagePositionPatient),
            CardiacSynchronizationSequence=item(NominalCardiacTriggerDelayTime=own.TriggerTime),
            PixelValueTransformationSequence=item(
                RescaleSlope=own.get("RescaleSlope", 1),
                RescaleIntercept=own.get("RescaleIntercept", 0),
            ),
            MRImageFrameTypeSequence=item(
                FrameType=["ORIGINAL", "PRIMARY", "CARDIAC", "NONE"],
                ComplexImageComponent="REAL" if "R" in own.ImageType else "MAGNITUDE",
            ),
        )[0]
        for own in made
    ]
    moved = ("ImagePositionPatient", "ImageOrientationPatient", "PixelSpacing", "SliceThickness")
    return change(image, **dict.fromkeys((*moved, "RescaleSlope", "RescaleIntercept")))


def write(folder, made, name="IM{:03d}.dcm", syntax=uid.ExplicitVRLittleEndian):
    folder.mkdir(parents=True, exist_ok=True)
    for n, image in enumerate(made):
        image.preamble, image.file_meta = bytes(128), FileMetaDataset()
        image.file_meta.MediaStorageSOPClassUID = image.SOPClassUID
        image.file_meta.MediaStorageSOPInstanceUID = image.get("SOPInstanceUID", "")
        image.file_meta.TransferSyntaxUID = syntax
        image.file_meta.FileMetaInformationGroupLength = 0
        image.save_as(folder / name.format(n))
    return folder


def tool(name, *arguments, check=True):
    if not shutil.which(name):
        pytest.skip(f"{name} is not installed")
    command = [name, *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, check=check, errors="replace")


VENDORS = ("Siemens", "GE", "Philips")
# The names of the localiser, cines, T2, map, TI scout, long-axis LGE and short-axis LGE.
_NAMES = {
    "Siemens": "trufi_loc_multi_iPAT tf2d14_retro_SAX tf2d14_retro_4ch tirm_15_db_t2 "
    "MOLLI_MOCO_T1 TI-Scout DE_high-res_tfl25_psir_4ch DE_high-res_tfl25_psir",
    "GE": "3-Plane_Loc SA_FIESTA 4CH_FIESTA Triple_IR SMART1Map CINE_IR 4CH_MDE SA_MDE",
    "Philips": "Survey sBTFE_BH_SA sBTFE_BH_4CH T2W_STIR_BB T1_native IR_TFE_LL_2beats "
    "PSIR_TFE_BH_4CH PSIR_TFE_BH",
}


def study(vendor, view, named=True, **tags):
    """A whole cardiac examination, as a list of series. Only the right stack shows `view`."""
    names = iter(_NAMES[vendor].split())
    inverted = {
        "Siemens": {"ScanningSequence": ["GR", "IR"], "InversionTime": 300},
        "GE": {"ScanningSequence": "RM", "InversionTime": 250},
        "Philips": {"SequenceVariant": "MP"},
    }[vendor]
    tags = {"Manufacturer": vendor, "ScanningSequence": "GR", "SequenceVariant": "SK"} | tags
    numbers = iter(range(1, 99))

    def series(shown, name, kind="M", **own):
        return images(shown, next(numbers), name if named else None, kind, **tags | own)

    def dynamic(shown, name, count, **own):
        return together(*(series(shown, name, TriggerTime=40 * n, **own) for n in range(count)))

    other = view.showing(view.voxels[:, ::-1])
    long_axis = other.turned("rows").showing(other.voxels[:1])
    three = other.showing(other.voxels[:3])
    name = next(names)
    made = [
        together(
            *(series(v, name) for v in (three, three.turned("rows"), three.turned("columns")))
        ),
        dynamic(other, next(names), 5, CardiacNumberOfImages=5 if vendor != "Philips" else None),
        dynamic(long_axis, next(names), 5),
        series(other, next(names), ScanningSequence=["SE", "IR"], InversionTime=170),
        series(other, next(names), "T1 MAP", **inverted),
        dynamic(other.showing(other.voxels[4:5]), next(names), 8, **inverted),
        series(long_axis, next(names), **inverted),
    ]
    screenshot = series(long_axis, "Results", SOPClassUID=uid.SecondaryCaptureImageStorage)
    made.append([change(screenshot[0], ImagePositionPatient=None, ImageOrientationPatient=None)])
    name, magnitude = next(names), view.showing(np.abs(view.voxels - 450))
    if vendor == "Siemens":
        signed = {"RescaleSlope": 1, "RescaleIntercept": -2048, **inverted}
        real = series(view.showing(view.voxels + 2048), f"{name}_PSIR", "R/ND", **signed)
        made += [
            [one] for one in apart(series(magnitude, f"{name}_MAG", "M/ND", **inverted), 1, 100)
        ]
        return made + [[one] for one in apart(real, 1, 200)]
    if vendor == "GE":
        both = [series(shown, name, "OTHER", **inverted) for shown in (magnitude, view)]
        for component, own in zip((0, 2), both, strict=True):
            for image in own:
                image.private_block(0x43, "GEMS_PARM_01", True).add_new(0x2F, "SS", component)
        return [*made, together(*both)]
    kinds = ((other, "M_FFE/M/FFE"), (magnitude, "M_IR/M/IR"), (view, "CR_IR/CR/IR"))
    return [*made, together(*(series(shown, name, kind, **inverted) for shown, kind in kinds))]
