"""Which stacks of an export are taken, what they are called, and what is said of the rest."""

import json
import os
import shlex
import shutil
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pydicom
import pytest
from pydicom.fileset import FileSet

from lgeseg.imaging import dicom_catalogue, dicom_protocols
from lgeseg.imaging.dicom_seg import segmentation_bytes
from lgeseg.imaging.inputs import find_scans, read_scan
from lgeseg.imaging.volume import align
from lgeseg.schemas.labels import Label

from exports import LPS, VENDORS, Heart, apart, enhanced, heart, images, study, together, write
from support import blocks, noise, real_data, save

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

HEART = heart()
OTHER = HEART.showing(np.abs(HEART.voxels - 450))


def whose(patient, **tags):
    return {"PatientID": f"H{patient}", "StudyInstanceUID": f"2.25.1{patient}"} | tags


def export(folder, series):
    for n, made in enumerate(series):
        write(folder / f"SE{n:03d}", made, "IM{}")
    return folder


def shows(source, view):
    return np.array_equal(source.read().voxels, view.voxels)


@pytest.fixture(scope="module")
def hospital(tmp_path_factory):
    folder = tmp_path_factory.mktemp("hospital")
    for patient, vendor in enumerate(VENDORS, 1):
        export(
            folder / f"Secret_Name_{patient}/ST0", study(vendor, heart(patient), **whose(patient))
        )
    return folder


def test_each_vendors_phase_sensitive_stack_is_found(hospital):
    search = find_scans([hospital])
    assert [scan.name for scan in search.scans] == [f"H{n}_20260304" for n in (1, 2, 3)]
    assert not (search.undecided or search.without_lge)
    for patient, scan in enumerate(search.scans, 1):
        assert shows(scan, heart(patient))
        assert scan.note.startswith("Took the phase-sensitive images") and not scan.doubt
    reasons = {remark.subject.split()[1].strip(","): remark.reason for remark in search.passed_over}
    for name, word in {
        "trufi_loc_multi_iPAT": "localiser",
        "tf2d14_retro_SAX": "cine",
        "SA_FIESTA": "cine",
        "sBTFE_BH_SA": "no inversion",
        "Triple_IR": "black-blood",
        "T1_native": "before contrast",
        "IR_TFE_LL_2beats": "scout",
        "4CH_MDE": "long-axis",
        "SA_MDE": "magnitude",
        "Results": "screenshot",
    }.items():
        assert word in reasons[name]


@pytest.mark.parametrize("vendor", VENDORS)
def test_one_flat_folder_with_no_descriptions(vendor, tmp_path):
    made = [image for series in study(vendor, HEART, named=False) for image in series]
    np.random.default_rng(0).shuffle(made)
    search = find_scans([write(tmp_path, made, "{:X}")])
    [scan] = search.scans
    assert shows(scan, HEART) and scan.name == "H0042_20260304" and not search.undecided


def test_every_option_that_is_offered_takes_its_series(hospital):
    for remark in find_scans([hospital / "Secret_Name_2"]).passed_over:
        for candidate in remark.candidates:
            folder, _, series, *phase = shlex.split(candidate)
            search = find_scans([Path(folder)], int(series), int(phase[1]) if phase else 1)
            [scan] = search.scans
            assert scan.title.startswith(remark.subject)


def test_a_dicomdir_with_several_studies_of_one_patient(tmp_path):
    files = FileSet()
    for n, view in enumerate((HEART, OTHER), 1):
        tags = {"StudyInstanceUID": f"2.25.{n}", "StudyDate": f"202{n}0101"}
        for file in write(tmp_path / "loose", images(view, **tags)).iterdir():
            files.add(pydicom.dcmread(file))
    files.write(tmp_path / "disc")
    for given in (tmp_path / "disc", tmp_path / "disc/DICOMDIR"):
        first, second = find_scans([given]).scans
        assert (first.name, second.name) == ("H0042_20210101", "H0042_20220101")
        assert shows(first, HEART) and shows(second, OTHER)


def test_a_study_that_is_unclear_is_listed_and_holds_up_no_other(tmp_path, command):
    cine = images(OTHER, 2, "cine SAX", **whose(1))
    export(tmp_path / "a", [cine, images(OTHER, 7, **whose(1)), images(HEART, 9, **whose(1))])
    export(tmp_path / "b", [images(**whose(2))])
    export(tmp_path / "c", [images(OTHER, 2, "cine SAX", **whose(3))])
    search = find_scans([tmp_path])
    assert [scan.name for scan in search.scans] == ["H2_20260304"]
    assert [remark.subject for remark in search.without_lge] == ["study H3 20260304"]
    assert search.undecided[0].candidates[1].startswith(f"{tmp_path / 'a'} --series 3: #9")
    np.testing.assert_array_equal(read_scan(tmp_path / "a", 3).voxels, HEART.voxels)

    status, output, _ = command("scans", tmp_path)
    assert status == 2 and "a cine, by its name" in output and "--series 3" in output
    assert "Secret" not in output
    status, output, _ = command("scans", tmp_path / "a", "--series", 3, "--json")
    assert status == 0 and len(json.loads(output)["scans"][0]["images"]) == 8


RIVALS = {
    "a thin stack": lambda: images(OTHER.showing(OTHER.voxels[:3]), 9, "SAX PSIR", "R"),
    "a four-chamber stack": lambda: images(OTHER.turned("rows"), 9, "PSIR", "R"),
    "early enhancement": lambda: images(OTHER, 9, "EGE SAX PSIR", "R"),
    "phase images": lambda: images(OTHER, 9, kind="P", RescaleIntercept=-4096),
    "a reformat": lambda: images(OTHER, 9, kind="MPR"),
    "nothing known": lambda: images(OTHER, 9, None),
    "T2 with an inversion": lambda: images(OTHER, 9, "SAX", ScanningSequence=["SE", "IR"]),
    "an unnamed cine": lambda: together(
        *(images(OTHER, 9, None, TriggerTime=40 * n) for n in range(6))
    ),
    "an enhanced cine": lambda: [
        enhanced([i for n in range(6) for i in images(OTHER, 9, "LGE", TriggerTime=40 * n)])
    ],
}


@pytest.mark.parametrize("rival", RIVALS)
def test_what_is_not_the_lge_stack_is_passed_over(rival, tmp_path):
    search = find_scans([export(tmp_path, [images(), RIVALS[rival]()])])
    [scan], [remark] = search.scans, search.passed_over
    assert shows(scan, HEART) and remark.subject.startswith("#9") and not search.undecided


@pytest.mark.parametrize(
    ("magnitude", "real"),
    [
        ("DE_overview_psir_MAG", "DE_overview_psir_PSIR"),
        ("SA MDE", "SA PS MDE"),
        ("PSIR_SAX_MOCO_MAG", "PSIR_SAX_MOCO_PSIR"),
        ("LGE SAX PSIR", "LGE SAX PSIR MOCO"),
    ],
)
def test_names_alone_may_show_the_better_stack(magnitude, real, tmp_path):
    [scan] = find_scans(
        [export(tmp_path, [images(OTHER, 7, magnitude), images(HEART, 8, real)])]
    ).scans
    assert shows(scan, HEART)


@pytest.mark.parametrize(
    ("name", "verdict"),
    [
        *((n, "") for n in ("DE SAX", "Rehaussement tardif PA", "PSIR_TFE_BH", "LGE FIESTA SAO")),
        *(
            (n, "")
            for n in ("SAX 2D MDE", "LGE_SAX_2ch_4ch", "post perf LGE", "3D_IR_TFE", "DE_b2c")
        ),
        *((n, "long-axis") for n in ("PSIR_2CH", "LGE 4 chamber", "DE-HLA", "MDE 3CV", "lge lax")),
        *(
            (n, "scout")
            for n in ("LGE TI scout", "TIScout", "Look-Locker", "CINE IR", "3 Plane Loc")
        ),
        *((n, "map") for n in ("T1Map_LongT1_post", "ShMOLLI_192i", "ECV", "T2star")),
        *((n, "cine") for n in ("CINE_segmented_SAX", "SAXcine", "post gad cine")),
        ("Etude de perfusion", "perfusion"),
    ],
)
def test_series_names(name, verdict):
    found = dicom_protocols.ruled_out({"SeriesDescription": name})
    assert verdict in found and bool(verdict) == bool(found)


def test_folders_of_series_are_taken_and_named_as_in_the_first_release(tmp_path):
    """Whatever their orientation, with no description, and even from one anonymous patient."""
    axial = Heart(HEART.voxels, np.diag([10, 3.3, 3.4, 1])[[2, 1, 0, 3]])
    write(tmp_path / "site/one", images(axial, name=None, **whose(1)))
    write(tmp_path / "site/two", images(HEART.showing(HEART.voxels[:2]), **whose(2)))
    for name in ("three", "four"):
        write(tmp_path / f"site/{name}", images(PatientID="ANON", StudyInstanceUID="1.2"))
    search = find_scans([tmp_path])
    assert sorted(scan.name for scan in search.scans) == ["four", "one", "three", "two"]
    assert not search.passed_over and not search.undecided


def test_a_series_that_is_named_is_taken_with_its_doubt(tmp_path):
    write(tmp_path / "study/map", images(name="T1 map"))
    assert not find_scans([tmp_path]).scans
    [scan] = find_scans([tmp_path / "study/map"]).scans
    assert scan.name == "map" and "LGE: a map" in scan.doubt


def test_a_heart_that_lies_otherwise_is_known_by_its_short_axis_cine(tmp_path):
    mirrored = Heart(HEART.voxels, np.diag([-1, 1, 1, 1]) @ HEART.affine)
    export(tmp_path / "a", [images(mirrored, 2, "cine"), images(mirrored, 7, "PSIR")])
    assert "do not show which stack" in find_scans([tmp_path / "a"]).undecided[0].reason
    export(tmp_path / "b", [images(mirrored, 2, "cine SA"), images(mirrored, 7, "PSIR")])
    assert len(find_scans([tmp_path / "b"]).scans) == 1


def test_ges_phase_images_do_not_rule_out_their_series(tmp_path):
    both = [
        images(view, kind="OTHER", Manufacturer="GE MEDICAL SYSTEMS") for view in (OTHER, HEART)
    ]
    for component, made in zip((1, 2), both, strict=True):
        for image in made:
            image.private_block(0x43, "GEMS_PARM_01", True).add_new(0x2F, "SS", component)
    [scan] = find_scans([export(tmp_path, [together(*both)])]).scans
    assert shows(scan, HEART)


def test_results_kept_in_the_export_change_nothing(tmp_path):
    for patient in (1, 2):
        write(tmp_path / f"p{patient}", images(**whose(patient)))
    before = find_scans([tmp_path]).scans
    seg = segmentation_bytes(before[0].read(), HEART.labels, Label)
    (tmp_path / "p1_seg.dcm").write_bytes(seg)
    assert find_scans([tmp_path]).scans == before


def test_two_studies_on_one_day_get_names_of_their_own(tmp_path):
    for n in (1, 2):
        tags = {"StudyInstanceUID": f"2.25.{n}"}
        export(tmp_path / f"Secret/ST{n}", [images(OTHER, 2, "cine", **tags), images(**tags)])
    names = [scan.name for scan in find_scans([tmp_path]).scans]
    assert names == ["H0042_ST1_20260304", "H0042_ST2_20260304"]


def test_a_copy_is_not_another_scan_unless_it_differs(tmp_path):
    export(tmp_path / "a", [images(OTHER, 2, "cine"), made := images()])
    shutil.copytree(tmp_path / "a", tmp_path / "backup")
    assert len(find_scans([tmp_path, tmp_path / "a"]).scans) == 1
    made[0].PixelData = images(OTHER)[0].PixelData
    write(tmp_path / "backup/SE001", made, "IM{}")
    assert len(find_scans([tmp_path]).undecided[0].candidates) == 2


@pytest.mark.parametrize(
    ("tags", "name"),
    [
        ({"PatientID": "../a/b c"}, "a_b_c_20260304"),
        ({"PatientID": "", "StudyDate": "00000000"}, "visit2"),
        ({"PatientID": "SecretN"}, "visit2_20260304"),
        ({"PatientID": "case6", "PatientName": "case6"}, "case6_20260304"),
    ],
)
def test_a_name_never_holds_the_patients(tags, name, tmp_path):
    export(tmp_path / "SECRET, Name/visit2", [images(OTHER, 2, "cine", **tags), images(**tags)])
    assert [scan.name for scan in find_scans([tmp_path]).scans] == [name]


def test_loops_pipes_and_damaged_files_stop_nothing(tmp_path):
    export(tmp_path, [images(OTHER, 2, "cine"), apart(images(), 8)])
    (tmp_path / "SE000/up").symlink_to(tmp_path)
    (tmp_path / "SE001/self").symlink_to("self")
    (tmp_path / "SE001/gone").symlink_to("nowhere")
    os.mkfifo(tmp_path / "SE001/pipe")
    (tmp_path / "SE001/junk.dcm").write_bytes(bytes(128) + b"DICM" + bytes(range(256)))
    (tmp_path / "SE001/VERSION").write_bytes(b"")
    (tmp_path / "SE000/IM7").write_bytes((tmp_path / "SE000/IM7").read_bytes()[:400])
    search = find_scans([tmp_path])
    assert len(search.scans) == 1 and not search.undecided
    unread = {r.path.name for r in search.passed_over if r.reason.startswith("cannot be read")}
    assert unread == {"self", "gone", "junk.dcm", "VERSION", "IM7"}


def test_a_cine_is_parsed_once_and_a_long_search_reports(tmp_path, monkeypatch):
    first = write(tmp_path, images(name="cine")[:1]) / "IM000.dcm"
    for n in range(2000):
        (tmp_path / str(n)).hardlink_to(first)
    parsed, heard, read_tags = [], [], dicom_catalogue.read_tags
    monkeypatch.setattr(dicom_catalogue, "read_tags", lambda p: parsed.append(p) or read_tags(p))
    write(tmp_path / "lge", images(number=8))
    assert len(find_scans([tmp_path], on_progress=heard.append).scans) == 1
    assert len(parsed) == 9 and [progress.done for progress in heard] == [0, 1000, 2000]


def test_masks_in_a_folder_are_not_scans(tmp_path):
    save(tmp_path / "a_LGE.nii.gz", noise())
    save(tmp_path / "blank.nii.gz", 0 * noise())
    for name in ("a_gd", "a-label", "Segmentation", "a_remote", "drawn by Kim", "uncompressed"):
        mask = np.kron(blocks(), np.ones((6, 6, 1), np.int16))
        save(tmp_path / f"{name}.nii{'' if name == 'uncompressed' else '.gz'}", mask)
    assert [scan.name for scan in find_scans([tmp_path]).scans] == ["a_LGE", "blank"]


def test_the_sunnybrook_cine_is_passed_over_unless_asked_for():
    search = find_scans([real_data("dicom-cine")])
    assert not search.scans and "a cine or scout of 20 phases" in search.passed_over[0].reason
    assert len(read_scan(real_data("dicom-cine"), phase=2).voxels) == 12


def test_real_hearts_in_an_export_read_as_their_nifti_files(tmp_path):
    scans = [read_scan(real_data(f"mscmrseg/c0t2lge/patient{n}_LGE.nii.gz")) for n in (4, 19, 20)]
    cut = np.s_[:, 200:264, 200:264]
    for patient, (vendor, scan) in enumerate(zip(VENDORS, scans, strict=True)):
        view = Heart(np.rint(scan.voxels[cut]), LPS @ scan.affine)
        export(tmp_path / str(patient), study(vendor, view, named=False, **whose(patient)))
    for source, scan in zip(find_scans([tmp_path]).scans, scans, strict=True):
        grid = replace(scan, voxels=np.rint(scan.voxels[cut]))
        np.testing.assert_array_equal(align(source.read(), grid), grid.voxels)


def test_scans_needs_no_tensorflow(hospital):
    code = "import sys; sys.modules['tensorflow'] = None; from lgeseg.cli import main; main()"
    done = subprocess.run([sys.executable, "-c", code, "scans", hospital], capture_output=True)
    assert done.returncode == 0 and b"3 to segment" in done.stdout
