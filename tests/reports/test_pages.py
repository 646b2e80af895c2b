"""The pages of a results folder and of a validation, in a real browser."""

import shlex

import pytest
from playwright.sync_api import expect

import lgeseg
from lgeseg.reports.index_page import Entry, index_page
from lgeseg.schemas.measures import TITLES

from reviewing import Oracle, edit, scan_of

ODD = "<img src=x> a&b #1 100% 'é'"
NAMES = {1: "one", 2: ODD, 3: "three", 4: "four", 5: "five"}
LAPTOP, PHONE = 1366, 375


@pytest.fixture(scope="module")
def folder(cohort, tmp_path_factory):
    """`five` is corrected. By confidence, the others come in the order ODD, four, one, three."""
    root = tmp_path_factory.mktemp("pages")
    for patient, name in NAMES.items():
        scan_of(cohort, patient, root / f"scans/{name}.nii.gz")
    (root / "scans/<b>broken.nii").write_bytes(b"broken")
    lgeseg.predict(root / "scans", root / "out", model=Oracle(licence="Research only."))
    edit(root / "out/five_seg.nii.gz")
    lgeseg.measure(root / "out")
    return root / "out"


def listed(page):
    return page.locator("#scans td:nth-child(2) a").all_inner_texts()


@pytest.mark.parametrize("width", [LAPTOP, PHONE])
def test_the_index(opened, folder, width):
    page = opened(folder / "index.html", width)
    assert listed(page) == [ODD, "four", "one", "three", "five"]
    first = page.locator("#scans tbody tr").first
    assert "low confidence" in first.inner_text() and "<b>broken" in page.inner_text("ul")
    first.scroll_into_view_if_needed()
    expect(first.locator("img")).to_have_js_property("naturalWidth", 176)
    first.get_by_label("accept").check()
    assert shlex.split(page.inner_text("code")) == ["lgeseg", "accept", ".", "--", ODD]

    for _ in range(2):
        page.get_by_role("button", name="LV mass").click()
    masses = [float(t) for t in page.locator("#scans td:nth-child(6)").all_inner_texts()]
    assert masses == sorted(masses, reverse=True)
    page.get_by_label("Show", exact=True).select_option("corrected")
    assert listed(page) == ["five"]
    page.get_by_label("Show", exact=True).select_option("")
    page.get_by_label("Find").fill("A&B")
    assert listed(page) == [ODD]


@pytest.mark.parametrize("width", [LAPTOP, PHONE])
def test_a_scans_report(opened, folder, width):
    page = opened(folder / f"{ODD}_report.html", width)
    assert page.inner_text("h1") == ODD and "Research only." in page.inner_text("#origin")
    # The phantom is stored apex first.
    assert page.locator(".slices text").all_text_contents() == [*map(str, range(12, 0, -1))]
    assert page.locator(".bullseye path").count() == 3 * 16
    assert page.locator("#viewer").bounding_box()["width"] > min(500, 0.9 * width)
    page.locator(".slices .slice").nth(4).click()
    page.keyboard.press("ArrowRight")
    assert page.text_content("#viewer text") == "7"
    for key, left in (("", 5), ("m", 4), ("s", 3), ("o", 0)):
        page.keyboard.type(key)
        assert page.locator("#viewer .outline:visible").count() == left


def test_keys_lead_from_scan_to_scan_in_the_order_of_the_index(opened, folder):
    page = opened(folder / "index.html")
    page.get_by_role("button", name="Scan", exact=True).click()
    order = listed(page)
    page.get_by_role("link", name=order[0]).click()
    for key, name in (("n", order[1]), ("n", order[2]), ("p", order[1]), ("p", order[0])):
        page.wait_for_load_state()
        page.keyboard.press(key)
        expect(page.locator("h1")).to_have_text(name)
    page.wait_for_load_state()
    page.keyboard.press("p")
    expect(page.locator("#count")).to_have_text("5 of 5")


def test_a_large_cohort_and_its_outlier(opened, tmp_path):
    def entry(number):
        values = dict.fromkeys(TITLES, 900 if number == 150 else 100 + number % 20)
        return Entry(f"s{number}", "r.html", "", values, [], 0.9, 0.1, "unreviewed", False, "model")

    (tmp_path / "index.html").write_bytes(index_page([*map(entry, range(2000))], []))
    page = opened(tmp_path / "index.html")
    assert page.inner_text("#count") == "2000 of 2000" and len(listed(page)) == 100
    page.keyboard.press("End")
    expect(page.locator("#scans tbody tr")).to_have_count(200)
    page.get_by_label("Show", exact=True).select_option("outliers")
    assert listed(page) == ["s150"] and page.locator("circle").count() == len(TITLES)


@pytest.mark.parametrize("width", [LAPTOP, PHONE])
def test_the_validation_page(opened, cohort, tmp_path, width):
    lgeseg.predict(cohort, tmp_path, model=Oracle(), scar="fwhm")
    found = lgeseg.evaluate(tmp_path, cohort / "lgegt", report=tmp_path / "validation.html")
    page = opened(tmp_path / "validation.html", width)
    assert page.locator("img.chart").count() == 5
    assert f"{found.agreement['scar_g'].icc:.3f}" in page.inner_text("#agreement")
