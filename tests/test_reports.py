"""Both reports, opened in a real browser."""

import shutil

import pytest
from playwright.sync_api import sync_playwright

from support import needs_pipeline

pytestmark = [
    pytest.mark.skipif(not shutil.which("chromium"), reason="Chromium is not installed"),
    pytest.mark.xdist_group("pipeline"),
]


@pytest.fixture
def opened():
    """Opens a file, and at the end checks that it asked for nothing else and logged no error."""
    complaints = []
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        page = browser.new_page(offline=True)
        page.on("console", lambda message: complaints.append(message.text))

        def open_(path):
            page.on("request", lambda r: r.url == path.as_uri() or complaints.append(r.url))
            page.goto(path.as_uri())
            return page

        yield open_
        browser.close()
    assert not complaints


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


@needs_pipeline
def test_a_runs_report(opened, trained, tiny):
    run, outcome = trained
    page = opened(run.report)
    assert page.inner_text(".good") == outcome.evaluation.verdict(tiny.dice_floor)
    dice = outcome.evaluation.cohort["dice/mean"]
    assert page.inner_text("tr:has-text('Adapted to LGE')").endswith(f"{dice:.3f}")
    assert page.is_visible("text=Source only") and page.locator("h3").count() == 3
    assert page.evaluate("[...document.images].map(image => image.naturalWidth > 0)") == [True] * 2
