"""Results of DICOM scans: their names, and their SEGs and structured reports."""

import pydicom
import pytest

import lgeseg

from exports import heart, images, study, write
from reviewing import Oracle, edit, rows, snapshot

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


def names(batch):
    return [result.name for result in batch.results]


def test_a_second_series_gets_a_result_of_its_own(tmp_path):
    scan = write(tmp_path / "scan", images(heart(1), 1) + images(heart(2), 2))
    with pytest.raises(lgeseg.InputError, match="--series 2"):
        lgeseg.predict(scan, tmp_path / "out", model=Oracle())
    for series in (1, 2, 1):
        lgeseg.predict(scan, tmp_path / "out", model=Oracle(), series=series)
    assert list(rows(tmp_path / "out")) == ["scan", "scan_series2"]


def test_namesakes_are_not_named_after_a_patient(tmp_path):
    for patient, folder in enumerate(("first", "case2", "Secret_Name"), 1):
        scan = write(tmp_path / folder / "LGE", images(heart(patient)))
        lgeseg.predict(scan, tmp_path / "out", model=Oracle())
    assert list(rows(tmp_path / "out")) == ["LGE", "case2_LGE", "LGE_series7"]


def test_an_export_is_worked_through_past_a_study_that_needs_a_choice(tmp_path):
    def tags(n):
        return {"PatientID": f"H{n}", "StudyInstanceUID": f"2.25.{n}"}

    export, out = tmp_path / "export", tmp_path / "out"
    for number, series in enumerate(study("GE", heart(1), **tags(1))):
        write(export / f"a/{number}", series)
    write(export / "b/1", study("GE", heart(2), **tags(2))[1])
    write(export / "c", images(heart(3), 1, **tags(3)) + images(heart(4), 2, **tags(3)))
    batch = lgeseg.predict(export, out, model=Oracle())
    assert names(batch) == ["H1_20260304"] and "phase-sensitive" in str(batch.results[0])
    assert len(batch.without_lge) == len(batch.failures) == 1 and len(batch.passed_over) > 5
    leaks = {name for name, (_, content) in snapshot(out).items() if b"Secret" in content}
    assert leaks == {"H1_20260304_seg.dcm", "H1_20260304_sr.dcm"}

    [chosen] = lgeseg.predict(export / "c", out, model=Oracle(), series=2).results
    assert "failed." not in batch.index.read_text()
    [again] = lgeseg.predict(export / "a/8", out, model=Oracle()).results
    assert again.action == "skipped" and list(rows(out)) == ["H1_20260304", chosen.name]


def test_a_series_that_was_asked_for_but_is_not_lge_is_flagged(tmp_path):
    scan = write(tmp_path / "scan", images(heart(1), 3, "T1 MAP", "T1 MAP"))
    [result] = lgeseg.predict(scan, tmp_path / "out", model=Oracle(), series=1).results
    assert "short-axis LGE: a map" in "".join(result.measures.flags)


def test_a_correction_reaches_the_seg_and_the_structured_report(tmp_path):
    scan, out = write(tmp_path / "scan", images()), tmp_path / "out"
    [first] = lgeseg.predict(scan, out, model=Oracle()).results
    edit(first.mask)
    [updated] = lgeseg.measure(out).results
    from_seg = lgeseg.measure(scan, out / "scan_seg.dcm")
    assert from_seg.lv_mass_g == updated.measures.lv_mass_g < first.measures.lv_mass_g
    assert from_seg.scar_g == updated.measures.scar_g > 0
    assert lgeseg.evaluate(out / "scan_seg.dcm", first.mask).mean["dice/mean"] == 1
    seg = pydicom.dcmread(out / "scan_seg.dcm")
    assert seg.SegmentSequence[0].SegmentAlgorithmType == "SEMIAUTOMATIC"
    assert seg.SOPInstanceUID.encode() in (out / "scan_sr.dcm").read_bytes()


@pytest.mark.parametrize("tags", [{"FrameOfReferenceUID": None}, {"SOPInstanceUID": ""}])
def test_a_seg_that_cannot_be_made_costs_nothing_else(tags, tmp_path):
    scan, out = write(tmp_path / "scan", images(**tags)), tmp_path / "out"
    [result] = lgeseg.predict(scan, out, model=Oracle()).results
    assert result.mask.exists() and result.report.exists() and not list(out.glob("*.dcm"))
    assert "no DICOM SEG" in rows(out)["scan"]["remarks"] and next(iter(tags)) in str(result)
