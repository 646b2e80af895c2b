"""A scan's report, opened in a real browser."""

import shutil


def test_a_scans_report(opened, cohort, tmp_path, command):
    scan = shutil.copy(cohort / "c0t2lge/patient2_LGE.nii.gz", tmp_path / "<i>a & b.nii.gz")
    command("measure", scan, cohort / "lgegt/patient2_LGE_manual.nii.gz", "--out", tmp_path)
    page = opened(tmp_path / "<i>a & b_report.html")
    assert page.inner_text("h1") == "<i>a & b"
    assert page.locator(".slices svg").count() == 12
    assert page.locator(".bullseye path").count() == 3 * 16
    assert page.locator(".outline:visible").count() >= 3 * 12
    page.get_by_label("Show outlines").uncheck()
    assert page.locator(".outline:visible").count() == 0
